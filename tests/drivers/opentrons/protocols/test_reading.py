"""Protocols as Opentrons itself analyses them, replayed and booked by the ledger's own rules."""

import json
import socket
from contextlib import closing
from textwrap import dedent, indent

import pytest

from benchgate.drivers.opentrons.protocols import actions
from benchgate.drivers.opentrons.protocols.actions import Place
from benchgate.drivers.opentrons.protocols.analysis import TASK, Bundle, analyse
from benchgate.drivers.opentrons.protocols.reading import Reading
from benchgate.drivers.opentrons.protocols.usage import Usage
from benchgate.drivers.opentrons.simulator import Simulator
from benchgate.sdk import Unmet
from tests.support.rehearsed_protocols import loaded, rehearsed

OT2 = """
tips = ctx.load_labware("opentrons_96_tiprack_300ul", 1)
plate = ctx.load_labware("corning_96_wellplate_360ul_flat", 2)
trough = ctx.load_labware("nest_12_reservoir_15ml", 3)
one = ctx.load_instrument("p300_single_gen2", "left", [tips])
eight = ctx.load_instrument("p300_multi_gen2", "right", [tips])
"""
FLEX = """
ctx.load_trash_bin("A3")
plate = ctx.load_labware("corning_96_wellplate_360ul_flat", "D1")
trough = ctx.load_labware("nest_12_reservoir_15ml", "D2")
"""


@pytest.fixture(scope="module")
def analyst(opentrons):
    with closing(Simulator(opentrons, task=TASK)) as simulator:
        yield simulator


def bundle(body, level="2.13", robot="OT-2", before="", **more):
    setup = OT2 if robot == "OT-2" else FLEX
    code = f'requirements = {{"robotType": "{robot}", "apiLevel": "{level}"}}\n{dedent(before)}\n'
    code += f"def run(ctx):\n{indent(setup + dedent(body), '    ')}"
    return Bundle({"protocol.py": code.encode()}, **more)


@pytest.fixture
def read(analyst):
    def read(*arguments, **options):
        analysis = analyse(analyst, bundle(*arguments, **options))
        assert not analysis.errors
        return Reading(analysis)

    return read


def moves(reading):
    return [(str(source), str(target), ul) for source, target, ul in reading.loading.moves]


def booked(reading, volumes):
    containers = loaded(reading, {Place(*well.split("/")): ul for well, ul in volumes.items()})
    findings = rehearsed(reading, containers, assumed=False).findings
    return (lambda well: float(containers.well(well).volume_ul)), findings, containers


@pytest.mark.parametrize("level", ["2.13", "2.15", "2.22"])
def test_air_is_not_liquid_however_it_is_drawn(read, level):
    reading = read(
        """
        one.pick_up_tip()
        one.aspirate(10, plate["A1"].top())
        one.aspirate(50, plate["A1"])
        one.air_gap(20)
        one.dispense(45, plate["A2"])
        one.dispense(30, plate["A3"])
        one.blow_out(plate["A4"])
        """,
        level,
    )
    assert moves(reading) == [("2/A1", "2/A2", 25), ("2/A1", "2/A3", 25)]
    volume, _, containers = booked(reading, {"2/A1": 100})
    assert [volume(f"2/A{n}") for n in (1, 2, 3, 4)] == [50, 25, 25, 0]
    assert not containers.well("left/1").tip


def test_a_blow_out_gives_what_is_left_to_its_well(read):
    reading = read("""
        one.distribute(50, trough["A1"], plate.rows()[0][:2], disposal_volume=20)
        one.pick_up_tip()
        one.aspirate(60, trough["A2"])
        one.blow_out(plate["H12"])
    """)
    assert moves(reading)[2:] == [("3/A1", "the trash", 20), ("3/A2", "2/H12", 60)]
    assert reading.start_ul() == {("3", "A1"): 120, ("3", "A2"): 60}


def test_eight_channels_share_a_trough_and_take_every_other_row_of_384(read):
    reading = read("""
        dense = ctx.load_labware("corning_384_wellplate_112ul_flat", 4)
        eight.transfer(30, trough["A2"], dense["B3"], mix_after=(2, 20))
    """)
    assert moves(reading) == [("3/A2", f"4/{row}3", 30) for row in "BDFHJLNP"]
    assert reading.start_ul() == {("3", "A2"): 240}


def test_eight_channels_work_with_only_the_tips_that_they_find(read):
    reading = read("""
        for spot in ("H1", "F1"):
            eight.pick_up_tip(tips[spot])
            eight.aspirate(30, trough["A1"]).dispense(30, plate["C5"])
            eight.drop_tip()
    """)
    assert [target for _, target, _ in moves(reading)] == ["2/C5", "2/C5", "2/D5"]


def test_a_partial_column_lies_behind_its_front_nozzle(read):
    reading = read(
        """
        from opentrons.protocol_api import PARTIAL_COLUMN
        tips = ctx.load_labware("opentrons_flex_96_tiprack_200ul", "B2")
        eight = ctx.load_instrument("flex_8channel_1000", "left")
        eight.configure_nozzle_layout(PARTIAL_COLUMN, start="H1", end="E1", tip_racks=[tips])
        eight.transfer(30, plate["D1"], plate["H2"])
        """,
        "2.20",
        "Flex",
    )
    assert moves(reading) == [
        (f"D1/{a}1", f"D1/{b}2", 30) for a, b in zip("ABCD", "EFGH", strict=True)
    ]


def test_96_channels_and_a_plate_that_the_gripper_moves(read):
    reading = read(
        """
        tips = ctx.load_labware("opentrons_flex_96_tiprack_200ul", "B2", adapter="opentrons_flex_96_tiprack_adapter")
        head = ctx.load_instrument("flex_96channel_1000", tip_racks=[tips])
        ctx.move_labware(plate, "C1", use_gripper=True)
        head.transfer_with_liquid_class(ctx.get_liquid_class("water"), 40, trough["A1"], plate["A1"], group_wells=False)
        """,  # noqa: E501
        "2.24",
        "Flex",
    )
    volume, _, containers = booked(reading, {f"D2/A{n}": 1000 for n in range(1, 13)})
    assert {volume(f"D2/A{n}") for n in range(1, 13)} == {1000 - 8 * 40}
    assert {volume(f"D1/{well}") for well in reading.items["D1"].wells} == {40}
    assert containers.find("D1").labware.position.site == "C1"


def test_a_returned_tip_takes_traces_along_and_a_new_rack_does_not(read):
    reading = read("""
        one.transfer(20, plate["A1"], plate["A2"], trash=False)
        one.reset_tipracks()
        one.transfer(20, plate["B1"], plate["B2"])
        ctx.pause("New tips")
        one.reset_tipracks()
        one.transfer(20, plate["C1"], plate["C2"])
    """)
    _, findings, containers = booked(reading, {f"2/{row}1": 50 for row in "ABC"})
    assert set(containers.well("2/B2").traces) == {"2/A1"}
    assert not containers.well("2/C2").traces
    assert actions.Pause("New tips") in reading.actions
    assert not list(findings.notes())


def test_a_rack_is_not_new_unless_the_protocol_has_paused_for_it(read):
    reading = read("""
        one.transfer(20, plate["A1"], plate["A2"])
        one.reset_tipracks()
        one.transfer(20, plate["A1"], plate["B2"])
    """)
    assert list(booked(reading, {"2/A1": 50})[1].problems) == [("tip_available", "1")]


@pytest.mark.parametrize(("place", "noted"), [("top(-1)", False), ("bottom(1)", True)])
def test_a_tip_takes_traces_back_to_a_supply_unless_it_gave_from_the_top(read, place, noted):
    reading = read(f'one.transfer(200, trough["A1"], [w.{place} for w in plate.wells()[:2]])')
    containers = loaded(reading, {Place("3", "A1"): 400, Place("2", "A1"): 10})
    notes = rehearsed(reading, containers, assumed=True).findings.notes()
    assert any("traces of other samples into 3/A1" in note for note in notes) == noted


def test_an_over_draw_is_listed_and_books_what_was_there(read):
    reading = read('one.transfer(150, plate["A1"], trough["A12"])')
    volume, findings, _ = booked(reading, {"2/A1": 100})
    assert (volume("2/A1"), volume("3/A12")) == (0, 100)
    assert findings.overdrawn_ul == {("2", "A1"): 50}
    assert "50 uL more than there is from 2/A1" in next(findings.notes())
    assert not findings.problems


def test_the_over_draws_that_follow_from_a_short_supply_are_not_listed(read):
    reading = read("""
        one.transfer(100, trough["A1"], plate.wells()[:2])
        one.transfer(80, plate["B1"], plate["B2"])
    """)
    findings = booked(reading, {"3/A1": 120})[1]
    assert findings.overdrawn_ul == {("2", "B1"): 60}
    assert list(findings.problems) == [("liquid_present", "3")]
    assert not [note for note in findings.notes() if "more than there is" in note]


def test_a_short_or_empty_supply_an_overflow_and_a_missing_tip_refuse_it(read):
    reading = read('one.transfer(200, trough["A1"], plate.wells()[:2])')
    for start_ul in (0, 300):
        (problem,) = booked(reading, {"3/A1": start_ul})[1].problems.values()
        assert problem == f"robot/3/A1 has {start_ul} uL, and the protocol needs 400 uL there"
    (problem,) = booked(reading, {"3/A1": 400, "2/B1": 200})[1].problems.values()
    assert problem == "robot/2/B1 takes 360 uL, and would come to hold 400 uL"
    reading.loading.tips[Place("1", "A1")] = False
    with pytest.raises(Unmet, match="1/A1 has no tip"):
        booked(reading, {"3/A1": 400})


def test_a_tip_well_above_the_liquid_draws_air(read):
    reading = read('one.transfer(50, trough["A1"].bottom(22), plate["A1"])')
    volume, findings, _ = booked(reading, {"3/A1": 1000})
    assert volume("2/A1") == 0
    assert "above the liquid in 3/A1" in next(findings.notes())


def test_a_supply_that_the_tip_does_not_reach_refuses_it_but_an_air_gap_there_does_not(read):
    reading = read('one.transfer(50, trough["A1"].bottom(22), plate.wells()[:2])')
    (problem,) = booked(reading, {"3/A1": 1000})[1].problems.values()
    assert problem == "the tip stays above the 1000 uL in robot/3/A1, so robot/2/A1 would get air"
    assert not booked(reading, {"3/A1": 14000})[1].problems
    reading = read("""
        one.pick_up_tip()
        for well in plate.wells()[:2]:
            one.aspirate(50, trough["A1"]).aspirate(10, trough["A1"].top(-4))
            one.dispense(10, well.top()).dispense(50, well)
    """)
    volume, findings, _ = booked(reading, {"3/A1": 1000})
    assert (volume("2/A1"), volume("3/A1"), findings.problems) == (50, 900, {})


def test_an_offset_into_the_next_well_is_booked_there_and_noted(read):
    reading = read("""
        from opentrons.types import Point
        one.transfer(50, trough["A1"], plate["A1"].bottom(1).move(Point(x=9)))
        one.transfer(50, trough["A1"], plate["B1"].bottom(1).move(Point(x=3)))
    """)
    volume, findings, _ = booked(reading, {"3/A1": 1000})
    assert [volume(f"2/{well}") for well in ("A1", "A2", "B1")] == [0, 50, 50]
    (note,) = findings.notes()
    assert "and into 2/A2, where" in note


@pytest.mark.parametrize("level", ["2.13", "2.15"])
def test_a_tip_stays_in_the_well_that_it_entered_until_it_is_lifted_out(read, level):
    reading = read(
        """
        from opentrons.types import Point
        well, aside = plate["A1"], Point(x=9)
        one.pick_up_tip().move_to(trough["A2"].top())
        one.aspirate(150, trough["A2"].bottom(1).move(Point(x=-6)))
        one.move_to(well.center()).dispense(10, well.bottom(1).move(aside))
        one.dispense(20, well.top(3).move(aside)).dispense(30, well.bottom(1).move(aside))
        one.move_to(well.top(1)).dispense(40, well.bottom(1).move(aside))
        eight.pick_up_tip()
        one.dispense(50, well.bottom(1).move(aside))
        """,
        level,
    )
    given = [("2/A1", 10), ("2/A2", 20), ("2/A2", 30), ("2/A1", 40), ("2/A2", 50)]
    assert moves(reading) == [("3/A2", *each) for each in given]


@pytest.mark.parametrize("level", ["2.13", "2.22"])
def test_a_tip_comes_from_above_once_the_robot_has_lifted_it(read, level):
    lifts = {
        "ctx.home()": True,
        "one.home()": True,
        "cycler.open_lid()": True,
        "cycler.close_lid()": True,
        "cycler.set_lid_temperature(40)": False,
    }
    body = """
        from opentrons.types import Point
        cycler, well = ctx.load_module("thermocycler"), plate["A1"]
        aside = well.bottom(1).move(Point(x=9))
        one.pick_up_tip().aspirate(50, trough["A1"])
    """
    stroke = "one.move_to(well.top()).move_to(well.center()); {}; one.dispense(10, aside)\n"
    reading = read(dedent(body) + "".join(map(stroke.format, lifts)), level)
    assert [target == "2/A2" for _, target, _ in moves(reading)] == list(lifts.values())


@pytest.mark.parametrize("level", ["2.13", "2.22"])
def test_a_heater_shaker_lifts_only_a_tip_that_is_in_its_way(read, level):
    reading = read(
        """
        from opentrons.types import Point
        shaker = ctx.load_module("heaterShakerModuleV1", 7)
        shaker.close_labware_latch()
        one.pick_up_tip().aspirate(60, trough["A1"])
        for slot in (4, 5, 8):
            well = ctx.load_labware("corning_96_wellplate_360ul_flat", slot)["A1"]
            one.move_to(well.center())
            shaker.set_and_wait_for_shake_speed(500)
            shaker.deactivate_shaker()
            one.dispense(10, well.bottom(1).move(Point(x=9))).move_to(well.top())
            one.move_to(well.center())
            shaker.open_labware_latch()
            shaker.close_labware_latch()
            one.dispense(10, well.bottom(1).move(Point(x=9)))
        """,
        level,
    )
    targets = [target for _, target, _ in moves(reading)]
    assert targets == ["4/A2", "4/A1", "5/A1", "5/A1", "8/A2", "8/A2"]


def test_labware_that_is_moved_by_hand_leaves_a_tip_in_other_labware_where_it_is(read):
    reading = read(
        """
        from opentrons.types import Point
        one.pick_up_tip().aspirate(20, trough["A1"])
        for labware, slot in ((trough, 5), (plate, 6)):
            one.move_to(plate["A1"].center())
            ctx.move_labware(labware, slot)
            one.dispense(10, plate["A1"].bottom(1).move(Point(x=9)))
        """,
        "2.22",
    )
    assert [target for _, target, _ in moves(reading)] == ["2/A1", "2/A2"]


@pytest.mark.parametrize(("level", "drawn_ul"), [("2.13", 50), ("2.22", 70)])
def test_a_homed_tip_draws_air_unless_opentrons_takes_it_back_down(read, level, drawn_ul):
    reading = read(
        """
        low = plate["A1"].bottom(1)
        one.pick_up_tip().move_to(low).home().aspirate(40, low)
        one.home().aspirate(20, low)
        ctx.home()
        one.aspirate(10, low).dispense(70, plate["A2"])
        """,
        level,
    )
    assert booked(reading, {"2/A1": 100})[0]("2/A2") == drawn_ul


def test_a_stroke_in_place_misses_the_labware_that_the_gantry_has_left(read):
    reading = read(
        """
        from opentrons.types import Location
        one.pick_up_tip().aspirate(50, trough["A1"])
        one.move_to(Location(plate["A1"].top().point, None))
        ctx.load_module("thermocycler").open_lid()
        one.dispense(30).aspirate(20).dispense(20, plate["A2"])
        """,
        "2.22",
    )
    volume, findings, _ = booked(reading, {"3/A1": 1000})
    assert (volume("3/A1"), volume("2/A2"), findings.uncertain) == (950, 0, {})
    assert "dispensed outside all labware" in next(findings.notes())


@pytest.mark.parametrize(
    "stroke",
    [
        'one.transfer(50, trough["A2"].bottom(1).move(Point(x=-4.5)), plate["A1"])',
        'one.transfer(50, trough["A2"], plate["A1"].bottom(1).move(Point(x=5)))',
        'eight.pick_up_tip().aspirate(50, trough["A2"]).dispense(50, plate["B1"])',
    ],
    ids=["on a wall", "nearer to the next well", "past the last row"],
)
def test_a_tip_that_comes_down_on_labware_beside_its_wells_leaves_them_uncertain(read, stroke):
    reading = read(f"from opentrons.types import Point\n{stroke}")
    assert booked(reading, {"3/A1": 1000, "3/A2": 1000})[2].well("2/A1").doubt


def test_tips_that_are_parked_in_an_empty_rack_have_no_others_beside_them(read):
    reading = read("""
        spare = ctx.load_labware("opentrons_96_tiprack_300ul", 4)
        eight.pick_up_tip(tips["F1"]).drop_tip(spare["A1"])
        eight.pick_up_tip(spare["B1"]).aspirate(30, trough["A1"]).dispense(30, plate["A1"])
    """)
    assert [target for _, target, _ in moves(reading)] == ["2/A1", "2/B1"]


@pytest.mark.parametrize(
    ("stored", "tips", "source"),
    [
        ("opentrons_flex_96_tiprack_200ul", "taken", 'late["H1"]'),
        ("nest_96_wellplate_200ul_flat", "rack", 'taken["A1"]'),
    ],
)
def test_labware_from_a_stacker_makes_what_it_serves_uncertain(read, stored, tips, source):
    reading = read(
        f"""
        stacker = ctx.load_module("flexStackerModuleV1", "C4")
        stacker.set_stored_labware("{stored}", count=2)
        ctx.move_labware(taken := stacker.retrieve(), "B2", use_gripper=True)
        late = ctx.load_labware("corning_96_wellplate_360ul_flat", "C1")
        rack = ctx.load_labware("opentrons_flex_96_tiprack_200ul", "B1")
        one = ctx.load_instrument("flex_1channel_1000", "left", tip_racks=[{tips}])
        one.transfer(50, {source}, late["A2"])
        """,
        "2.25",
        "Flex",
    )
    assert booked(reading, {})[2].well("C1/A2").doubt


def test_a_labs_own_labware_is_read_with_rows_past_z(analyst):
    rows = [*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB"]
    shape = {"shape": "circular", "diameter": 2, "depth": 10, "totalLiquidVolume": 30, "z": 2}
    names = [f"{row}1" for row in rows]
    definition = {
        "schemaVersion": 2,
        "version": 1,
        "namespace": "custom_beta",
        "metadata": {"displayName": "S", "displayCategory": "other", "displayVolumeUnits": "mL"},
        "brand": {"brand": "Ours"},
        "parameters": {"loadName": "strip", "format": "irregular", "isTiprack": False}
        | {"isMagneticModuleCompatible": False},
        "cornerOffsetFromSlot": {"x": 0, "y": 0, "z": 0},
        "dimensions": {"xDimension": 127, "yDimension": 85, "zDimension": 12},
        "ordering": [names],
        "groups": [],
        "wells": {name: shape | {"x": 20, "y": 80 - 2.5 * n} for n, name in enumerate(names)},
    }
    code = bundle('one.transfer(25, trough["A1"], ctx.load_labware("strip", 5)["AB1"])').files
    analysis = analyse(analyst, Bundle({**code, "strip.json": json.dumps(definition).encode()}))
    assert not analysis.errors
    assert booked(Reading(analysis), {"3/A1": 100})[0]("5/AB1") == 25

    definition["wells"]["A1"]["totalLiquidVolume"] = 1e308
    analysis = analyse(analyst, Bundle({**code, "strip.json": json.dumps(definition).encode()}))
    assert analysis.errors == [
        "A well of strip has a size, a place or a volume over 1,000,000,000."
    ]


@pytest.mark.parametrize("level", ["2.13", "2.15"])
def test_what_cannot_be_booked_is_uncertain_and_said_first(read, level):
    reading = read(
        """
        from opentrons.types import Location
        one.transfer(150, plate["H1"], plate["H2"])
        one.pick_up_tip()
        one.aspirate(50, Location(trough["A1"].bottom(2).point, None))
        one.dispense(50, plate["A1"])
        one.transfer(20, plate["A1"], plate["A2"], new_tip="never")
        """,
        level,
    )
    _, findings, containers = booked(reading, {"2/H1": 100, "2/A1": 30})
    doubted = [w for w in ("3/A1", "3/A12", "2/A1", "2/A2", "2/H2") if containers.well(w).doubt]
    assert doubted == ["3/A1", "3/A12", "2/A1", "2/A2"]
    assert next(findings.notes()).startswith("These wells will be uncertain")


@pytest.mark.parametrize("level", ["2.13", "2.15"])
def test_a_draw_from_a_vessel_that_is_never_loaded_is_not_taken_for_air(read, level):
    reading = read(
        """
        from opentrons.types import Location, Point
        trash = ctx.fixed_trash["A1"]
        one.transfer(50, trash.top(-20), plate["A1"])
        one.transfer(50, trash.top(), plate["A2"])
        one.pick_up_tip().aspirate(50, Location(Point(200, 130, 20), None))
        one.dispense(50, plate["A3"])
        """,
        level,
    )
    assert list(booked(reading, {})[1].uncertain) == [("2", "A1"), ("2", "A3")]


@pytest.mark.parametrize("level", ["2.13", "2.15"])
def test_modules_are_followed(read, level):
    reading = read(
        """
        magnet = ctx.load_module("magnetic module gen2", 4)
        magnet.load_labware("nest_96_wellplate_2ml_deep")
        cycler = ctx.load_module("thermocycler")
        cycler.load_labware("nest_96_wellplate_100ul_pcr_full_skirt")
        ctx.load_module("temperature module gen2", 6).set_temperature(4)
        magnet.engage(height_from_base=5)
        cycler.execute_profile([{"temperature": 95, "hold_time_minutes": 10}], 3)
        ctx.delay(minutes=30)
        """,
        level,
    )
    assert reading.actions[-4:] == [
        actions.Setpoint("6", "temperature", 4),
        actions.Magnet("4", engaged=True),
        actions.Setpoint("7", "temperature", 95),
        actions.Cycle("7"),
    ]
    assert 3600 < reading.duration_s < 4000
    assert booked(reading, {})[2].find("4").labware.position.site == "4-engaged"


@pytest.mark.parametrize(
    ("body", "cleared_mm"),
    [
        ("{load}; {work}", 124.35),
        ("{work}; {load}; {work}", 64.49),
        ("{load}; {work}; ctx.move_labware(tall, OFF_DECK); {work}", 64.49),
        ("{load}; {work}; ctx.move_labware(tall, OFF_DECK); {load}; {work}", 124.35),
    ],
)
def test_tips_clear_only_the_labware_that_is_on_the_deck_at_the_time(read, body, cleared_mm):
    load = 'tall = ctx.load_labware("opentrons_15_tuberack_falcon_15ml_conical", 5)'
    work = 'one.transfer(50, trough["A1"], plate["A1"])'
    body = "from opentrons.protocol_api import OFF_DECK\n" + body.format(load=load, work=work)
    assert read(body, "2.22").cleared_mm() == cleared_mm


def test_parameters_and_tables_reach_the_protocol(read):
    reading = read(
        """
        for well, _ in ctx.params.picks.parse_as_csv():
            one.transfer(ctx.params.volume, trough["A1"], plate[well])
        """,
        "2.20",
        before="""
        def add_parameters(p):
            p.add_int(variable_name="volume", display_name="V", default=20, minimum=20, maximum=99)
            p.add_csv_file(variable_name="picks", display_name="Picks")
        """,
        values={"volume": 70},
        tables={"picks": b"B2,x\nC3,y\n"},
    )
    assert moves(reading) == [("3/A1", "2/B2", 70), ("3/A1", "2/C3", 70)]


def test_an_error_names_its_line(analyst):
    (error,) = analyse(analyst, bundle('one.aspirate(10, plate["Z9"])')).errors
    assert "line 10" in error
    assert analyse(analyst, Bundle({"protocol.py": b"def run("})).errors
    (error,) = analyse(analyst, bundle("input()"), time_s=30).errors
    assert error.startswith("EOFError [line 10]")


def test_a_value_for_a_parameter_that_it_lacks_is_an_error(analyst):
    errors = analyse(analyst, bundle("", values={"volume": 5}, tables={"picks": b""})).errors
    assert errors == ["It has no parameter 'volume'.", "It has no parameter 'picks'."]


def test_a_protocol_reaches_no_socket_program_file_or_secret(analyst, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as robot:
        robot.setblocking(False)
        for attempt in (
            f"import socket; socket.socket().connect({robot.getsockname()!r})",
            f"open({str(tmp_path / 'log')!r}, 'w')",
            f"import os; os.system('mkdir ' + {json.dumps(str(tmp_path / 'made'))})",
        ):
            (error,) = analyse(analyst, bundle(attempt)).errors
            assert "a protocol may not" in error
        with pytest.raises(BlockingIOError):
            robot.accept()
    assert not any(tmp_path.iterdir())
    (error,) = analyse(analyst, bundle("import os; os.environ['PYTEST_VERSION']")).errors
    assert error.startswith("KeyError")


def test_an_analysis_is_capped(analyst, monkeypatch):
    monkeypatch.setattr("benchgate.drivers.opentrons.protocols.analysis.MAX_STROKES", 47)
    (error,) = analyse(analyst, bundle('eight.pick_up_tip().mix(3, 50, plate["A1"])')).errors
    assert "48 times in all, and the limit is 47" in error
    for greedy in ("kept = b'x' * (1 << 30)", "kept = [b'x' * n for n in range(1 << 20, 1 << 21)]"):
        (error,) = analyse(analyst, bundle(greedy), memory_mb=400).errors
        assert "more than 400 MB" in error
    (error,) = analyse(analyst, bundle("import os; os._exit(0)")).errors
    assert "ended the process" in error
    (error,) = analyse(analyst, bundle("import time; time.sleep(60)"), time_s=0.3).errors
    assert "after 0.3 s" in error


def used(reading):
    """The least and the most of each quantity, or why they are not known."""
    found = {each.quantity: each.unknown or each.values for each in reading.usage.settings(())}
    return {quantity: values for quantity, values in found.items() if values}


@pytest.mark.parametrize("level", ["2.13", "2.22"])
def test_a_modules_time_is_its_holds_and_delays_until_it_is_switched_off(read, level):
    reading = read(
        """
        cycler = ctx.load_module("thermocycler")
        cycler.set_lid_temperature(105)
        cycler.set_block_temperature(95, hold_time_minutes=3)
        steps = [{"temperature": c, "hold_time_seconds": s} for c, s in ((95, 10), (60, 30))]
        cycler.execute_profile(steps, repetitions=25)
        cycler.deactivate_lid()
        ctx.delay(minutes=5)
        cycler.deactivate_block()
        shaker = ctx.load_module("heaterShakerModuleV1", 6)
        shaker.close_labware_latch()
        shaker.set_and_wait_for_temperature(40)
        shaker.set_and_wait_for_shake_speed(500)
        ctx.delay(seconds=20)
        shaker.deactivate_shaker()
        ctx.delay(minutes=1)
        shaker.deactivate_heater()
        ctx.pause()
        """,
        level,
    )
    assert used(reading) == {
        "temperature": (40, 95),
        "lid_temperature": (105,),
        "heating_time": (10, 330),
        "thermal_cycles": (1, 25),
        "shaking_speed": (500,),
        "shaking_time": (20,),
    }


@pytest.mark.parametrize("level", ["2.13", "2.22"])
def test_mixes_and_heights_are_read_and_a_time_that_has_pipetting_in_it_is_not(read, level):
    reading = read(
        """
        block = ctx.load_module("temperature module gen2", 4)
        block.set_temperature(37)
        one.transfer(50, plate["A1"].bottom(0.4), plate["A2"].bottom(3), mix_after=(7, 30))
        block.deactivate()
        one.transfer(50, plate["B1"], plate["B2"], mix_before=(2, 30))
        magnet = ctx.load_module("magnetic module gen2", 6)
        magnet.engage(height_from_base=5)
        """,
        level,
    )
    found = used(reading)
    assert (found["mix_cycles"], found["height"]) == ((2, 7), (0.4, 3))
    assert "stays on during pickUpTip" in found["heating_time"]
    assert (
        found["magnet_height"] == (5,) if level > "2.13" else "apiLevel" in found["magnet_height"]
    )


def test_a_delay_that_only_the_robot_makes_is_reported_as_it_begins(read):
    body = 'block = ctx.load_module("temperature module gen2", 4); block.set_temperature(37)\n'
    body += "ctx.delay({}); block.deactivate()"
    foreseen, longer, seen = read(body.format(1), "2.22"), read(body.format(900), "2.22"), Usage()
    for command in longer.analysis.commands[:-1]:
        assert not list(seen.beyond(foreseen.usage))
        seen.add(command)
    assert [(s.quantity, s.values) for s in seen.beyond(foreseen.usage)] == [
        ("heating_time", (900,))
    ]
