"""A Flex on Opentrons' own engine. After a cancellation it must be at rest and ready for more."""

import pytest

from tests.support.labs import refused, until
from tests.support.opentrons_rig import FLEX_TIPS, PCR, PLATE, Rig, at, move

SETTINGS = {
    "robot": "flex",
    "pipettes": {"left": "p50_single_flex", "right": "p1000_multi_flex"},
    "modules": {"D1": "heaterShakerModuleV1", "B1": "thermocyclerModuleV2"},
    "adapters": {"D1": "opentrons_96_pcr_adapter"},
    "trash": "chute",
    "gripper": True,
}
LABWARE = {
    "tips": at("B3", FLEX_TIPS),
    "source": at("D2", PLATE, volume_ul=200),
    "shaken": at("D1", PCR),
    "cycled": at("B1", PCR, volume_ul=20),
    "spare": at("off-deck-1", PCR),
    "small": at("A2", "opentrons_flex_96_tiprack_50ul"),
}
PCR_RUN = {"stages": [{"steps": [{"temperature_c": 95, "hold_s": 60}]}], "lid_temperature_c": 105}


@pytest.fixture(scope="module")
def flex(opentrons):
    with Rig("official_simulation", SETTINGS, LABWARE) as rig:
        yield rig


def test_a_cancelled_transfer_ends_its_trip_and_leaves_no_tips(flex):
    with flex.hold("dispense") as hold:
        run_id = flex.submit(
            "transfer_many", moves=[move("source", "A1:H2", "shaken", "A1:H2", 30)]
        )
        hold.wait()
        flex.agent.cancel_execution(run_id)

    assert flex.wait(run_id)["status"] == "cancelled"
    assert [flex.look(f"shaken/{well}")["volume_ul"] for well in ("H1", "A2")] == [30, 0]
    flex.does("transfer_many", moves=[move("source", "A2:H2", "shaken", "A2:H2", 30)])


@pytest.mark.parametrize(
    ("action", "arguments"),
    [
        ("shake", {"speed_rpm": 500, "duration_s": 60}),
        ("hold", {"site": "D1", "temperature_c": 50, "duration_s": 60}),
        ("thermocycle", PCR_RUN),
    ],
)
def test_a_cancelled_module_is_switched_off(flex, action, arguments):
    def outputs():
        return flex.state()["observation"]["values"]["outputs_on"]

    run_id = flex.submit(action, **arguments)
    until(outputs, "the module to start")
    flex.agent.cancel_execution(run_id)

    assert flex.wait(run_id)["status"] == "cancelled"
    until(lambda: not outputs(), "the module to read as off")
    flex.does("open_lid")
    flex.does("transfer_many", moves=[move("source", "A3:H3", "cycled", "A1:H1", 10)])


@pytest.mark.parametrize(("labware", "site"), [("source", "off-deck-2"), ("spare", "C2")])
def test_the_gripper_is_refused_a_site_beside_the_deck(flex, labware, site):
    with refused("precondition_unmet", "deck"):
        flex.run("move_plate", labware=labware, to_site=site)


def test_a_tip_that_holds_a_low_volume_cannot_mix_more_than_that_mode_takes(flex):
    at_a1 = {"labware": "source", "wells": "A1"}
    strokes = [
        {"stroke": "pick_up", "labware": "small"},
        {"stroke": "aspirate", "volume": 4, **at_a1},
        {"stroke": "dispense", "volume": 2, "options": {"mix_after": 1, "mix_volume": 40}, **at_a1},
        {"stroke": "discard"},
    ]
    with refused("precondition_unmet", "holds at most 30 uL"):
        flex.run("pipette", strokes=strokes)
