"""Profiles, tried on the example project: as it is, and with one thing changed at a time."""

import asyncio
import dataclasses
import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from benchgate.drivers.pylabrobot import (
    Limit,
    PlrLabware,
    PlrOperation,
    PlrProfile,
    PlrStop,
    PyLabRobotDriver,
)
from benchgate.drivers.pylabrobot.library import plr
from benchgate.sdk import Invalid
from benchgate.testing import Bench
from tests.drivers.pylabrobot.rig import PLATE, correct, load, look, move, succeeds, unmet
from tests.support.labs import refused

EXAMPLE = Path(__file__).parents[3] / "examples" / "pylabrobot-profile"
ROBOT, PROTOCOLS = "assay_robot/robot.py", "assay_robot/protocols.py"
TRANSFER = {
    "tip_rack": "tip_rack",
    "source": "source_plate",
    "source_wells": ["A1", "C1"],
    "target": "dest_plate",
    "target_wells": ["A2", "B2"],
    "volume": 50,
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = shutil.copytree(EXAMPLE, tmp_path / "project")
    monkeypatch.syspath_prepend(root)
    yield root
    for name in [name for name in sys.modules if name.startswith("assay_")]:
        del sys.modules[name]


@pytest.fixture
def assay(project):
    """Makes the example's class, with other attributes and other fields of its profile."""
    original = import_module("assay_profile").Assay

    def changed(attributes=None, **fields):
        profile = dataclasses.replace(original.plr_profile, **fields)
        return type("Changed", (original,), {"plr_profile": profile, **(attributes or {})})

    return changed


def served(driver, mode="official_simulation"):
    return Bench(driver, mode=mode, device_id="star")


def findings(driver, mode="official_simulation"):
    return list(driver.configured(mode, {}).findings)


@pytest.mark.parametrize("mode", ["official_simulation", "mock"])
def test_the_labs_own_object_is_served_with_its_deck_in_the_ledger(assay, mode):
    with served(assay(), mode) as bench:
        assert look(bench, "buffer")["volume_ul"] == 40_000
        assert succeeds(bench, "transfer", **TRANSFER)["result"]["tips"] == ["A1", "B1"]
        mix = {"labware": "dest_plate", "wells": ["A2"], "volume": 20, "cycles": 2}
        succeeds(bench, "mix", tip_rack="tip_rack", **mix)
        succeeds(bench, "transfer_many", moves=[move("A1", "A2", 5, "buffer", "dest_plate")])

        read = succeeds(bench, "tracked_volumes", labware="dest_plate", wells=["A2", "B2"])
        assert read["result"]["volumes"] == [55, 50]
        built = type(bench.driver.upstream).__name__
        assert built == ("PrintingRobot" if mode == "mock" else "AssayRobot")


def test_after_a_restart_the_ledger_overrules_the_fresh_deck(assay):
    with served(assay()) as bench:
        succeeds(bench, "transfer", **TRANSFER)
        bench.restart_server()

        assert succeeds(bench, "tips.remaining")["result"]["value"] == 94
        assert succeeds(bench, "transfer", **TRANSFER)["result"]["tips"] == ["C1", "D1"]
        assert look(bench, "source_plate/A1")["volume_ul"] == 100


def test_only_what_the_profile_declares_can_be_named(assay):
    with served(assay()) as bench:
        for wrong in (
            {"target": "archive_plate"},
            {"source": "tip_rack"},
            {"tip_rack": "dest_plate"},
            {"source_wells": ["A1", "I1"]},
            {"volume": 301},
        ):
            with refused("invalid_arguments"):
                bench.run("transfer", **TRANSFER | wrong)
        assert bench.trace == []


def test_a_plate_can_be_replaced_only_by_one_of_its_type(assay):
    with served(assay(), "mock") as bench:
        load(bench, "dest_plate", PLATE, volume_ul=1)
        succeeds(bench, "transfer", **TRANSFER)
        assert look(bench, "dest_plate/A2")["volume_ul"] == 51

        load(bench, "dest_plate", "hamilton_1_trough_60mL_Vb")
        with unmet("container_type"):
            bench.run("transfer", **TRANSFER | {"target_wells": ["A1", "A1"]})


def test_an_operation_has_its_own_key_and_may_have_its_own_limit(assay):
    operations = {
        "x-cap.lab.small.v1": PlrOperation("transfer", "-", Limit(min=1, max=20, source="a test")),
        "open": PlrOperation("transfer", "-"),
    }
    with pytest.raises(Invalid, match="'open' cannot name an action"):
        assay(operations=operations)
    operations["waiting"] = PlrOperation("transfer", "-", Limit.operator_required("Nobody knows."))
    del operations["open"]

    with served(assay(operations=operations), "mock") as bench:
        succeeds(bench, "x-cap.lab.small.v1", **TRANSFER | {"volume": 20})
        with refused("invalid_arguments"):
            bench.run("x-cap.lab.small.v1", **TRANSFER)
        with refused("limits_unset"):
            bench.run("waiting", **TRANSFER)
        with refused("invalid_arguments"):
            bench.run("waiting", **TRANSFER | {"volume": 0})


def test_a_pick_up_that_tip_tracking_missed_fails_the_run(assay):
    with served(assay(), "mock") as bench, plr("resources").no_tip_tracking():
        record = bench.run("transfer", **TRANSFER)

        assert (record["status"], record["error"]["details"]["step"]) == ("failed", "pick_up_tips")
        assert "tip tracking is off" in record["error"]["message"]
        assert look(bench, "head/1")["tip"]


def test_an_operation_that_outlasts_its_timeout_is_unknown(assay):
    with served(assay(timeout_ms=500), "mock") as bench:
        assert (
            bench.agent.check_execution(bench.request("transfer", **TRANSFER))["deadline_s"] == 0.5
        )
        with bench.hold("pick_up_tips"):
            record = bench.run("transfer", **TRANSFER)

    assert (record["status"], record["error"]["code"]) == ("unknown", "deadline_exceeded")


def test_a_setup_that_outlasts_its_timeout_leaves_the_device_unavailable(assay, monkeypatch):
    robot = import_module("assay_robot.robot").AssayRobot
    monkeypatch.setattr(robot, "start", lambda self: asyncio.sleep(1))
    with (
        refused("backend_unavailable", "still opening after 0.05 s"),
        served(assay(setup_timeout_ms=50)),
    ):
        pass


@pytest.mark.parametrize(
    ("labware", "cause"),
    [("lost_plate", "the deck has no lost_plate"), ("buffer", "buffer is a trough")],
)
def test_a_deck_that_differs_from_its_profile_is_not_opened(assay, labware, cause):
    declared = (PlrLabware("tip_rack", "tip_rack", "-"), PlrLabware(labware, "plate", "-"))
    with refused("backend_unavailable", cause), served(assay(labware=declared), "mock"):
        pass


def test_the_stop_is_the_profiles_and_never_the_teardown(assay, capsys):
    with served(assay(), "mock") as bench:
        assert bench.agent.emergency_stop()["devices"][0]["confirmed"]
        printed = capsys.readouterr().out
        assert ("Halting" in printed, "Stopping" in printed) == (True, False)
    assert "Stopping" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["stop", "lh.stop", "teardown", "close", "disconnect", "shutdown"])
def test_a_teardown_is_refused_as_a_stop(assay, name):
    with pytest.raises(Invalid, match="is a teardown"):
        assay(stop=PlrStop(name, f"{ROBOT}:17", "It stops nothing."))


def test_hardware_needs_both_stops_before_anything_is_constructed(assay):
    stopless = assay({"mode": "hardware"}, stop=None)
    with refused("backend_unavailable", "G3.NO_ESTOP.*physical_ref"), served(stopless, "hardware"):
        pass
    assert "assay_robot" not in sys.modules
    assert findings(stopless, "mock")[0].startswith("G3.NO_ESTOP")

    real = assay({"mode": "hardware", "estop_physical_ref": "The red button."})
    with served(real, "hardware") as bench:
        assert succeeds(bench, "transfer", **TRANSFER)["device_released"]


def test_hardware_and_simulation_cannot_pass_for_each_other(assay):
    with pytest.raises(Invalid, match="only its fake"):
        findings(assay({"mode": "hardware"}))
    with pytest.raises(Invalid, match="says that it is simulated"):
        findings(assay({"estop_physical_ref": "The red button."}), "hardware")


def test_every_problem_of_a_definition_is_reported_at_once():
    with pytest.raises(Invalid) as caught:

        class Wrong(PyLabRobotDriver):
            writes = ("speed",)
            plr_profile = PlrProfile(
                handler="lh",
                channels=97,
                labware=[PlrLabware("a", "plate", "x:1"), PlrLabware("a", "dish", "x:1")],
                operations={"stir": PlrOperation("mix", "x:1"), "b": PlrOperation("spin", "x:1")},
                well_pattern="A1",
                timeout_ms=0,
            )

            def helper(self):
                pass

    for problem in (
        "the method helper",
        "it sets writes",
        "native must",
        "handler_ref is missing",
        "channels must",
        "'a' is declared twice",
        "the kind of 'a'",
        "the kind of 'b'",
        "stir needs a volume_limit",
        "cycles_limit",
        "tip_tracking_ref",
        "no tip_rack",
        "anchored",
        "timeout_ms",
    ):
        assert problem in str(caught.value)


def test_a_profile_cannot_be_changed(assay):
    profile = assay().plr_profile
    with pytest.raises(dataclasses.FrozenInstanceError):
        profile.channels = 4
    with pytest.raises(TypeError):
        profile.operations["more"] = PlrOperation("mix", "x:1")


def limit(most, ref):
    return Limit(min=1, max=most, source="the lab", ref=ref)


def operation(kind, ref):
    return {"operations": {"work": PlrOperation(kind, ref)}}


DECOYS = '''\
# self.lh = LiquidHandler(); set_tip_tracking(True); 8
"""self.lh = 8 and set_tip_tracking(True), and Plate("source_plate") from 1 to 300"""
set_tip_tracking(False)
print(self.lh)
name = "source_plate"
CHANNELS = 8.0
self.lh: LiquidHandler
other.pick_up_tips(); other.aspirate(); other.dispense(); other.discard_tips()
'''


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"handler_ref": "absent.py:1"}, "G7.PLR_REF"),
        ({"handler_ref": "../project/decoys.py:1"}, "G7.PLR_REF"),
        ({"handler_ref": ROBOT}, "G7.PLR_REF"),
        ({"handler_ref": f"{ROBOT}:0"}, "G7.PLR_REF"),
        ({"handler_ref": f"{ROBOT}:999"}, "G7.PLR_REF"),
        ({"handler_ref": f"{ROBOT}:14-15"}, "G7.PLR_REF"),
        (operation("transfer", "long.py:1-41"), "G7.PLR_REF"),
        *(({"handler_ref": f"decoys.py:{line}"}, "G7.PLR_SOURCE") for line in (1, 2, 4, 7)),
        *(({"tip_tracking_ref": f"decoys.py:{line}"}, "G7.PLR_SOURCE") for line in (1, 2, 3)),
        *(({"channels_ref": f"decoys.py:{line}"}, "G7.PLR_SOURCE") for line in (1, 2, 6)),
        ({"volume_tracking_ref": f"{ROBOT}:12"}, "G7.PLR_SOURCE"),
        ({"setup_ref": f"{ROBOT}:17"}, "G7.PLR_SOURCE"),
        ({"close_ref": f"{ROBOT}:11"}, "G7.PLR_SOURCE"),
        ({"stop": PlrStop("halt", f"{ROBOT}:18", "It stops little.")}, "G7.PLR_SOURCE"),
        (operation("transfer", f"{PROTOCOLS}:5-9"), "G7.PLR_SOURCE"),
        (operation("transfer", "decoys.py:8"), "G7.PLR_SOURCE"),
        (operation("tracked_volumes", f"{PROTOCOLS}:5-10"), "G7.PLR_SOURCE"),
        ({"volume_limit": limit(1000, f"{PROTOCOLS}:1")}, "G4"),
        ({"volume_limit": limit(300, "decoys.py:2")}, "G4"),
        ({"volume_limit": limit(300, None)}, "G4"),
        ({"cycles_limit": limit(20, f"{PROTOCOLS}:1")}, "G4"),
    ],
)
def test_the_gate_finds_a_reference_that_does_not_show_its_claim(assay, project, fields, code):
    (project / "decoys.py").write_text(DECOYS)
    (project / "long.py").write_text((project / PROTOCOLS).read_text() * 2)

    assert {finding.partition(":")[0] for finding in findings(assay(**fields))} == {code}
    assert "assay_robot" not in sys.modules


@pytest.mark.parametrize(
    ("ref", "holds"),
    [("deck.json:2", True), ("deck.json:3", False), ("decoys.py:2", False), ("decoys.py:5", False)],
)
def test_labware_is_cited_as_an_argument_or_as_a_name_in_json(assay, project, ref, holds):
    (project / "decoys.py").write_text(DECOYS)
    saved = {"name": "source_plate", "parent_name": "source_plate"}
    (project / "deck.json").write_text(json.dumps(saved, indent=2))
    read = {"read": PlrOperation("tracked_volumes", f"{PROTOCOLS}:23")}

    driver = assay(labware=[PlrLabware("source_plate", "plate", ref)], operations=read)
    assert (findings(driver) == []) == holds


def test_the_gate_finds_a_fake_that_can_do_more_than_the_real_thing(assay, project):
    (project / "kind.py").write_text(
        "class Fake:\n    def halt(self): ...\n    def undo(self): ..."
    )
    (finding,) = findings(assay({"backends": {"fake": ".kind:Fake"}}))
    assert finding.startswith("G7.FAKE")
    assert finding.endswith("lacks: undo")


def test_a_large_deck_is_listed_by_the_ledger_and_still_guarded(assay, project):
    names = [f"a_plate_with_a_long_name_{number}" for number in range(20)]
    with (project / "assay_robot" / "deck.py").open("a") as deck:
        deck.write(
            f"""
small_deck = build_deck

def build_deck():
    from pylabrobot.resources import Coordinate
    deck = small_deck()
    for number, name in enumerate({names}):
        corner = Coordinate(500, 100 + number, 100)
        deck.assign_child_resource(hamilton_1_trough_60mL_Vb(name), corner, ignore_collision=True)
    return deck
"""
        )
    declared = (*assay().plr_profile.labware, *(PlrLabware(n, "trough", "-") for n in names))

    with served(assay(labware=declared), "mock") as bench:
        assert names[0] not in str(bench.agent.describe_device("star"))
        assert names[-1] in str(bench.agent.list_containers(limit=100))
        correct(bench, names[0], volume_ul=100)
        succeeds(bench, "transfer_many", moves=[move("A1", "A1", 5, names[0], names[-1])])
        load(bench, "archive_plate", PLATE)
        with unmet("container_exists", "does not declare archive_plate"):
            bench.run("transfer", **TRANSFER | {"target": "archive_plate"})


def test_check_passes_the_example_and_reports_every_finding_without_importing_it(new_lab):
    lab = new_lab("")
    shutil.copytree(EXAMPLE, lab.root, dirs_exist_ok=True)
    lab.write("assay_robot/__init__.py", "raise SystemExit('It was imported.')")
    assert lab.cli("check").returncode == 0

    profile = (lab.root / "assay_profile.py").read_text()
    long_pattern = "|".join(f"{row}{column}" for row in "ABCDEFGHIJ" for column in range(1, 25))
    for old, new in [
        ("robot.py:14", "robot.py:15"),
        ("max=300", "max=301"),
        ("[1-9]|", long_pattern),
    ]:
        profile = profile.replace(old, new)
    lab.write("assay_profile.py", profile)
    checked = lab.cli("check", "--json")

    (device,) = json.loads(checked.stdout)["devices"]
    assert checked.returncode == 1
    assert all(code in device["error"] for code in ("G7.PLR_SOURCE:", "G4:", "G8.TOOL_SIZE:"))
