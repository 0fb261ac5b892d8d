"""Magnets, a lab's own plates, deck files and the gripper's reach."""

import json
import warnings

import pytest

from benchgate.drivers.pylabrobot.library import plr
from benchgate.testing import Bench
from tests.drivers.pylabrobot.rig import (
    PLATE,
    RACK,
    SETTINGS,
    load,
    look,
    parameter,
    star,
    succeeds,
    transfer,
    unmet,
)
from tests.support.labs import refused
from tests.support.opentrons_labware import definition

MAGNET = "alpaqua_96_plateadapter_magnum_flx"
LOW_PLATE = "thermo_AB_384_wellplate_40uL_Vb_MicroAmp"
SITE = {"site": "block", "x_mm": 600, "y_mm": 200, "z_mm": 190}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    file = tmp_path_factory.mktemp("labware") / "ours.json"
    file.write_text(json.dumps(definition()))
    ours = {"opentrons": str(file)}
    types = {"ours": ours, "flat": ours | {"height_mm": 5}, "tall": ours | {"height_mm": 92}}
    handoffs = {"high": SITE | {"x_mm": -150, "z_mm": 300}, "far": SITE | {"x_mm": 1500}}
    with Bench(
        "liquid-handler",
        mode="official_simulation",
        device_id="star",
        settings=SETTINGS | {"magnets": {"plates-1": MAGNET}, "handoffs": handoffs},
        labware={"tips": {"type": RACK}, "source": {"type": PLATE, "volume_ul": 200}},
        labware_types=types,
    ) as opened:
        yield opened


def dispensed_at(bench, well="A1"):
    """The position and the floor of a well of `target`, in tenths of a mm."""
    record = succeeds(bench, "transfer", **transfer([well], volume=20))
    return [parameter(record, "C0DS", name)[0] for name in ("xp", "yp", "zx")]


def test_a_magnet_raises_its_plate_and_is_used_only_when_named(bench):
    sites = bench.agent.list_decks()["sites"]["star"]
    assert [site["name"] for site in sites if site.get("magnet")] == ["plates-1"]
    load(bench, "target", PLATE, site="plates-5")
    assert succeeds(bench, "move_plate", labware="target")["result"]["site"] == "plates-3"
    before = dispensed_at(bench)
    succeeds(bench, "move_plate", labware="target", to_site="plates-1")
    assert dispensed_at(bench)[2] - before[2] == pytest.approx(275 + 30, abs=1)
    with unmet("container_type"):
        load(bench, "target", LOW_PLATE, site="plates-1")


def test_a_plate_from_opentrons_json_is_pipetted_where_its_file_says(bench):
    load(bench, "target", "ours", site="plates-3")
    # The site is at (239, 263.5, 186.15), and the wells rest on its pedestal.
    assert dispensed_at(bench, "B2") == pytest.approx([2390 + 230, 2635 + 650, 1861.5 + 10], abs=1)
    assert look(bench, "target/B2")["volume_ul"] == 20
    succeeds(bench, "move_plate", labware="target", to_site="plates-1")


def test_a_low_plate_is_gripped_above_its_underside_or_not_at_all(bench):
    load(bench, "target", LOW_PLATE, site="plates-3")
    record = succeeds(bench, "move_plate", labware="target", to_site="plates-4")
    assert parameter(record, "C0PP", "zj") == parameter(record, "C0PR", "zj") == [1895]
    load(bench, "target", "flat", site="plates-3")
    with unmet("gripper_reach", "5 mm high"):
        bench.run("move_plate", labware="target", to_site="plates-4")


def test_a_plate_is_not_carried_through_something_tall(bench):
    load(bench, "target", "tall", site="plates-3")
    with unmet("gripper_reach", "carried at 275.67 mm, and could hit target"):
        bench.run("move_plate", labware="source")
    bench.operator.unload_labware(items=[{"container_id": "star/target"}])


@pytest.mark.parametrize(("device_id", "cause"), [("high", "z = 304.33"), ("far", "x = 1563.88")])
def test_a_hand_off_out_of_reach_is_refused_and_fails_the_check(bench, device_id, cause):
    with unmet("gripper_reach", cause):
        bench.run("move_plate", labware="source", to_device=device_id)
    assert any(f"hand-off to {device_id} is out" in each for each in bench.driver.findings)


def test_a_deck_file_keeps_a_plate_on_a_magnet_and_names_what_it_cannot(tmp_path):
    resources = plr("resources")
    deck = resources.STARLetDeck()
    tips, plates = resources.TIP_CAR_480_A00("left"), resources.PLT_CAR_L5AC_A00("middle")
    tips[0] = getattr(resources, RACK)("tips")
    with warnings.catch_warnings(action="ignore"):
        plates[1] = magnet = getattr(resources, MAGNET)("magnet")
    magnet.assign_child_resource(target := getattr(resources, PLATE)("target"))
    target.barcode = plr("resources.barcode").Barcode("007", "Code 128 (Subset B and C)", "front")
    plates[2] = resources.cor_96_wellplate_2mL_Vb("deep")
    plates[3] = resources.PetriDish("dish", diameter=80, height=15)
    plates[4] = resources.Lid("spare", 127, 85, 9, nesting_z_height=7)
    deck.assign_child_resource(tips, rails=1)
    deck.assign_child_resource(plates, rails=7)
    deck.save(str(tmp_path / "deck.json"))

    source = {"source": {"type": PLATE, "volume_ul": 200}}
    with star(deck=str(tmp_path / "deck.json"), carriers={}, labware=source) as bench:
        assert (look(bench, "target")["site"], look(bench, "target")["barcode"]) == (
            "middle-2",
            "007",
        )
        assert look(bench, "deep")["type"]["type_id"] == "cor_96_wellplate_2mL_Vb"
        assert [site.name for site in bench.driver.sites if site.magnet] == ["middle-2"]
        floor = target.get_item("A1").get_location_wrt(deck, "c", "c", "cavity_bottom")
        assert dispensed_at(bench) == pytest.approx([10 * mm for mm in floor], abs=1)
        assert [finding.split()[0] for finding in bench.driver.findings] == ["dish", "spare"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"magnets": {"plate-1": MAGNET}}, "no such site. Did you mean"),
        ({"magnets": {"tips-1": MAGNET}}, "needs a site for plates"),
        ({"magnets": {"plates-1": "alpaqua"}}, f"magnets are: .*{MAGNET}"),
        ({"gripper": False, "handoffs": {"a": SITE | {"x_mm": -150}}}, "needs gripper"),
        (
            {"magnets": {"plates-2": MAGNET}, "handoffs": {"a": SITE | {"x_mm": 240}}},
            "it is over plates-2",
        ),
    ],
)
def test_a_mistake_about_a_magnet_or_a_module_is_named(settings, cause):
    with refused("backend_unavailable", cause), star(labware={}, **settings):
        pass
