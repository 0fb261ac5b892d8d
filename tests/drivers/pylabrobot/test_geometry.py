"""The shapes of labware, and where a layout says that it stands, against PyLabRobot's own."""

import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

from benchgate.drivers.pylabrobot.definitions import items_of, library_types
from benchgate.drivers.pylabrobot.layout import Layout
from benchgate.drivers.pylabrobot.settings import DeckSettings
from benchgate.model.ledger.labware import Labware, Position
from benchgate.sdk import Containers, few_levels
from tests.drivers.pylabrobot.rig import PLATE, SETTINGS

MAGNET = "alpaqua_96_plateadapter_magnum_flx"
TYPES = library_types()


@pytest.fixture(scope="module")
def layout():
    carriers = SETTINGS["carriers"] | {"high": {"type": "PLT_CAR_L5MD_A00", "rails": 15}}
    shaker = {"site": "block", "x_mm": 600, "y_mm": 200, "z_mm": 190}
    more = {"carriers": carriers, "magnets": {"plates-1": MAGNET}, "handoffs": {"shaker": shaker}}
    return Layout(DeckSettings.read(SETTINGS | more))


def labware(type_id, site, device_id="star", number=0, **position):
    return Labware(
        labware_id=f"lw-{number:012x}",
        type=TYPES[type_id],
        position=Position(f"item{number}", device_id, site, **position),
        physical=False,
        loaded_at="",
    )


def height_at(levels, volume_ul):
    (low_mm, low_ul), (high_mm, high_ul) = next(p for p in pairwise(levels) if p[1][1] >= volume_ul)
    return low_mm + (high_mm - low_mm) * (volume_ul - low_ul) / (high_ul - low_ul)


def test_the_first_and_last_well_of_every_type_are_where_the_library_has_them(layout):
    names = ("tips-1", "plates-1", "plates-2", "high-3", "troughs-1", "tubes-1")
    placed = [(s.name, t) for s in layout.sites if s.name in names for t in s.accepts]
    assert len(placed) > 120
    built = {type_id: layout.build(type_id, "it") for type_id in {each for _, each in placed}}
    for site, type_id in placed:
        kind, resource = TYPES[type_id], built[type_id]
        (x_mm, y_mm, z_mm), well = layout.origin(labware(type_id, site)), kind.well
        across_mm = (kind.columns - 1) * (well.column_pitch_mm or 0)
        down_mm = (kind.rows - 1) * (kind.row_pitch_mm or 0)
        layout.holders[site].assign_child_resource(resource)
        for index, right_mm, front_mm in ((0, 0, 0), (-1, across_mm, down_mm)):
            item = items_of(resource)[index]
            x, y, z = item.get_location_wrt(layout.deck, "c", "c")
            ours = (x_mm + well.x_mm + right_mm, y_mm + well.y_mm - front_mm)
            assert ours == pytest.approx((x, y), abs=0.06), (site, type_id)
            if not kind.holds_tips:
                assert z_mm + well.floor_mm == pytest.approx(
                    z + item.material_z_thickness, abs=1e-3
                )
        resource.unassign()


def test_everything_on_the_deck_is_an_obstacle_with_its_top(layout):
    containers = Containers.imagined("star")
    for each in (
        labware("cor_96_wellplate_2mL_Vb", "high-1", number=1),
        labware(PLATE, "plates-1", number=2, lid="closed"),
        labware(PLATE, "block", "shaker", number=3, lid_at=("star", "high-2")),
        labware(PLATE, "tray", "reader", number=4),
    ):
        containers.add(each)
    tops = dict(layout.obstacles(containers))

    assert tops["item1"] == pytest.approx(211.75 - 1.2 + 43.5)
    assert tops["item2"] == pytest.approx(186.15 + 27.5 + 14.2)
    assert tops["the lid of item2"] == pytest.approx(tops["item2"] + 8.9 - 7.6)
    assert tops["shaker/item3"] == pytest.approx(190 + 14.2)
    assert tops["the lid of shaker/item3"] == pytest.approx(211.75 + 8.9)
    assert tops["plates"] == 230
    assert not any("item4" in name for name in tops)


@pytest.mark.parametrize(
    ("type_id", "capacity_ul", "dead_ul"),
    [
        (PLATE, 360, 0),
        ("eppendorf_96_wellplate_500ul_Vb", 500, 0),
        ("thermo_AB_384_wellplate_40uL_Vb_MicroAmp", 40, 0),
        ("celltreat_96_wellplate_350uL_Fb", 300, 0),
        ("Porvair_24_wellplate_Vb", 3500, 0),
        ("VWR_96_wellplate_2mL_Vb", 2200, 0),
        ("hamilton_1_trough_60mL_Vb", 60_000, 500),
        ("nest_12_troughplate_15000uL_Vb", 15_000, 1200),
    ],
)
def test_capacity_is_the_rating_and_only_troughs_have_a_dead_volume(type_id, capacity_ul, dead_ul):
    assert (TYPES[type_id].capacity_ul, TYPES[type_id].dead_ul) == (capacity_ul, dead_ul)


def test_levels_are_given_only_for_a_shape_that_is_known():
    assert height_at(TYPES[PLATE].well.levels, 200) == pytest.approx(6.19, abs=0.2)
    assert TYPES["cor_96_wellplate_2mL_Vb"].well.levels
    # The first formula is of a box, and the second gives less than half of the rating.
    for type_id in ("nest_12_troughplate_15000uL_Vb", "Porvair_24_wellplate_Vb"):
        assert TYPES[type_id].well.levels == ()
    assert max(len(each.well.levels) for each in TYPES.values()) <= 10


@pytest.mark.parametrize("seed", range(20))
def test_few_levels_give_every_height_closely(seed):
    rng = random.Random(seed)
    power, area = rng.uniform(1, 3), rng.uniform(20, 500)
    points = [(h / 2, area * (h / 2) ** power) for h in range(1, rng.randrange(5, 120))]
    capacity_ul = points[-1][1] * rng.uniform(0.5, 0.99)
    levels = few_levels(points, capacity_ul)

    assert (levels[0], len(levels) < 20) == ((0, 0), True)
    for height_mm, volume_ul in (each for each in points if each[1] <= capacity_ul):
        assert height_at(levels, volume_ul) == pytest.approx(height_mm, abs=0.21)
    assert few_levels(points, points[-1][1] + 1) == ()


def test_a_plate_of_the_labs_own_is_built_with_its_wells_where_its_type_says(layout):
    model = TYPES[PLATE]
    kind = replace(model, type_id="ours", well=replace(model.well, thickness_mm=0.5))
    ours, theirs = layout.build_as(kind, "ours"), layout.build(PLATE, "theirs")

    for well in ("A1", "H1", "C12"):
        assert ours.get_item(well).location == theirs.get_item(well).location
    for site in ("plates-1", "plates-2"):
        holder = layout.holders[site]
        assert layout.corner(kind, holder) == layout.corner(model, holder)
