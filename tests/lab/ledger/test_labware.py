"""Loading, moving, correcting and reading labware."""

import json

import pytest

from benchgate.journal import reader
from benchgate.lab.ledger import ledger
from tests.support.labs import refused
from tests.support.robots import DYE, moves, robot_bench, volumes
from tests.support.wire import link


def load(bench, name, **placement):
    item = {"device_id": "device", "name": name, "type": "plate6"} | placement
    return bench.operator.load_labware(**item)["labware"][-1]


def addresses(bench, **options):
    return [each.get("address") for each in bench.agent.list_containers(**options)["labware"]]


def test_initial_contents_are_loaded_once_and_never_over_what_has_happened(robot):
    robot.run("transfer", moves=moves(("A1", "B1", 30)))
    robot.operator.unload_labware(container_id="tips")
    robot.restart_server()
    assert addresses(robot) == ["device/head", "device/plate"]
    assert volumes(robot.agent, "plate/A1", "plate/B1") == [70, 60]


def test_yesterdays_plate_keeps_its_history_and_comes_back_by_its_barcode(robot):
    robot.operator.set_container(container_id="plate", barcode="007", note="Labelled.")
    old = robot.agent.get_container("plate")["container_id"]
    run_id = robot.run("transfer", moves=moves(("A1", "B1", 30)))["run_id"]
    new = load(robot, "plate", replace=True)
    assert (new["site"], volumes(robot.agent, "device/plate/B1", "007/b01")) == ("s1", [0, 60])
    (unloaded,) = robot.agent.list_containers(unloaded=True)["labware"]
    assert unloaded["container_id"] == old
    history = [(e["kind"], e.get("run_id")) for e in robot.agent.trace_sample(old)["history"]]
    assert history[:3] == [("unloaded", None), ("transfer", run_id), ("used", run_id)]
    with refused("precondition_unmet", "is not on device"):
        robot.run("seal", plate=old)

    robot.operator.move_labware(container_id="007", device_id="device", name="again")
    assert robot.agent.get_container("device/again")["container_id"] == old


def test_no_two_loaded_plates_have_one_barcode(robot):
    old = load(robot, "first", barcode="007")["container_id"]
    with refused("precondition_unmet", "already has the barcode"):
        load(robot, "second", barcode="007")
    robot.operator.unload_labware(container_id=old)
    load(robot, "second", barcode="007")
    with refused("precondition_unmet", "already has the barcode"):
        robot.operator.move_labware(container_id=old, device_id="device")


def test_a_deck_loads_whole_or_not_at_all_and_lists_every_mistake(robot):
    deck = [
        {"name": "good", "type": "plate6", "site": "s2"},
        {"name": "typo", "type": "plate 6"},
        {"name": "rival", "type": "plate6", "site": "s2", "replace": True},
        {"name": "unfit", "type": "plate6", "site": "t"},
        {"name": "flooded", "type": "plate6", "volume_ul": 101},
    ]
    with refused("precondition_unmet", "Did you mean 'plate6'") as caught:
        robot.operator.load_labware([item | {"device_id": "device"} for item in deck])
    assert [(v["path"][1], v["rule"]) for v in caught.value.details["violations"]] == [
        (1, "type_exists"),
        (2, "site_free"),
        (3, "container_type"),
        (4, "room_available"),
    ]
    assert addresses(robot) == ["device/head", "device/tips", "device/plate"]
    robot.operator.unload_labware(container_id="device")
    assert addresses(robot) == ["device/head"]


def test_a_type_that_resembles_none_of_many_says_where_they_are_listed(demo_lab):
    with refused("precondition_unmet", "'zzz'. list_labware_types lists them"):
        demo_lab.operator.load_labware(device_id="star-sim", name="new", type="zzz")
    with link(demo_lab, "mcp") as chat:
        assert chat.data("list_labware_types", words="plate")["types"]


def test_only_an_operator_corrects_and_must_say_why(robot):
    refill = {"container_id": "plate/B1", "volume_ul": 90}
    with refused("forbidden"):
        robot.agent.set_container(**refill, note="More.")
    with refused("invalid_arguments", "note"):
        robot.operator.set_container(**refill)
    robot.agent.simulate_operator("set_container", refill | {"note": "Practice."})
    entry = robot.agent.trace_sample("plate/B1")["history"][0]
    assert (entry["actor"], entry["note"]) == ("local-agent (simulated operator)", "Practice.")
    assert (entry["data"]["volume_ul"], entry["data"]["was_ul"]) == (90, 30)


def test_three_draws_of_a_third_leave_exactly_the_dead_volume(robot):
    load(robot, "small", dead_ul=5, volume_ul=8.3)
    draw = {"source": "small/A1", "target": "plate/A2", "volume": 1.1}
    with refused("precondition_unmet", "has 0 uL above its dead volume of 5 uL"):
        robot.run("transfer", moves=[draw] * 4)
    assert robot.trace == []
    robot.run("transfer", moves=[draw] * 3)
    assert volumes(robot.agent, "small/A1", "plate/A2") == [5, 3.3]


def test_a_dry_run_and_an_approval_predict_what_the_run_then_does():
    with robot_bench(approval=["transfer"]) as robot:
        asked = robot.request("transfer", moves=moves(("A1", "B1", 10)))
        predicted = robot.agent.check_execution(asked)["effects"]
        with refused("approval_required") as caught:
            robot.agent.submit_execution(asked)
        assert robot.operator.approve(caught.value.details["approval_id"])["effects"] == predicted
        assert volumes(robot.agent, "plate/B1") == [30]
        robot.agent.run(**asked)
        assert [effect["address"] for effect in predicted] == ["device/tips", "device/plate"]
        actual = robot.agent.get_container("plate")["contents"]
        assert predicted[1]["contents"] == [actual[1], actual[0]]


def test_a_trace_follows_a_dilution_back_and_a_sample_forward(robot):
    robot.run("transfer", moves=moves(("A1", "B1", 10), ("B1", "A2", 40)))
    robot.run("transfer", moves=moves(("A1", "B1", 1)))
    trace = robot.agent.trace_sample("plate/A2")
    assert [e["source_address"] for e in trace["history"] if "source" in e] == ["device/plate/B1"]
    flows = [e["data"]["volume_ul"] for e in trace["upstream"] if e["kind"] == "transfer"]
    assert flows == [10]  # What went into B1 later never reached A2.

    found = robot.agent.trace_sample(sample_id="dye")["locations"]
    concentrations = {each["address"][-2:]: each["concentration"] for each in found}
    assert concentrations == {"A1": 8, "B1": 8, "A2": 2}
    first = robot.agent.trace_sample(sample_id="dye", limit=3)
    rest = robot.agent.trace_sample(sample_id="dye", cursor=first["next_cursor"])
    assert [e["kind"] for e in first["history"] + rest["history"]] == ["transfer"] * 3 + ["set"]
    with refused("unknown_sample"):
        robot.agent.trace_sample(sample_id="ink")


def test_a_simulated_concentration_is_diluted_and_shown_only_to_drivers(robot):
    secret = {"sample": "unknown", "simulated_concentration": 77.5, "unit": "nM", "volume_ul": 10}
    robot.operator.set_container(container_id="plate/A2", **secret, note="A blind sample.")
    robot.run("transfer", moves=moves(("A2", "B1", 10)))
    assert robot.run("look", plate="plate")["result"]["hidden"] == {"B1": 19.375}
    shown = json.dumps([robot.agent.list_containers(), robot.agent.trace_sample("plate")])
    assert "19.375" not in shown
    assert "77.5" not in shown


def test_a_mostly_uniform_plate_of_384_wells_is_listed_in_under_600_bytes(robot):
    odd = {"C5": {"volume_ul": 20}, "A23:P24": {"volume_ul": 0}}
    listed = load(robot, "big", type="plate384", wells=odd, **DYE)
    assert [group["wells"] for group in listed["contents"]] == ["C5", "A23:P24", "rest"]
    assert len(json.dumps(listed)) < 600


def test_labware_is_listed_a_page_at_a_time(robot):
    first = robot.agent.list_containers(limit=2)
    assert addresses(robot, cursor=first["next_cursor"]) == ["device/plate"]


@pytest.mark.parametrize(
    ("reference", "hint"),
    [
        ("PLATE", "Did you mean 'plate'"),
        ("device/nope", "On device: head"),
        ("plate/C1", "A1 to B3"),
    ],
)
def test_a_container_that_is_not_there_is_refused_with_the_choices(robot, reference, hint):
    with refused("unknown_container", hint):
        robot.agent.get_container(reference)


def test_wells_are_right_however_few_are_kept_in_memory(robot, monkeypatch):
    monkeypatch.setattr(ledger, "CACHED_WELLS", 1)
    load(robot, "other")
    for done in range(1, 11):
        with robot.hold("after dispense") as hold:
            move = {"source": "plate/A1", "target": "other/A1", "volume": 1}
            run_id = robot.submit("transfer", moves=[move])
            hold.wait()
            seen = volumes(robot.agent, "plate/A1", "other/A1", "plate/A1")
            assert seen == [100 - done, done, 100 - done]
        robot.wait(run_id)


def test_pages_of_large_labware_and_history_end_early_and_lose_nothing(robot, monkeypatch):
    robot.run("transfer", moves=moves(("A1", "B1", 5), ("A1", "B1", 5), ("B1", "A2", 5)))
    for name in ("first", "second", "third"):
        robot.operator.unload_labware(container_id=load(robot, name)["container_id"])
    listings = [
        ("list_containers", "labware", {}),
        ("list_containers", "labware", {"unloaded": True}),
        ("list_transfers", "transfers", {}),
        ("trace_sample", "history", {"sample_id": "dye"}),
        ("trace_sample", "history", {"container_id": "plate"}),
        ("trace_sample", "history", {"container_id": "plate/B1"}),
    ]
    wholes = [robot.agent.call(name, **asked)[key] for name, key, asked in listings]

    monkeypatch.setattr(reader, "PAGE_BYTES", 1)
    for (name, key, asked), whole in zip(listings, wholes, strict=True):
        pages = [robot.agent.call(name, **asked)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(robot.agent.call(name, **asked, cursor=cursor))
        assert len(whole) > 1
        assert [page[key] for page in pages] == [[each] for each in whole]
    trace = robot.agent.trace_sample("plate/A2")
    assert (len(trace["upstream"]), trace["upstream_complete"]) == (1, False)
