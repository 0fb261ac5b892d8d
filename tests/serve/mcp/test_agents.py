"""What a model that has only the tools is given: short answers, and advice that it can follow."""

import json
import re
import tomllib

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth

from benchgate.api.readings import Reading, WellReading
from benchgate.cli.setup import relay_command
from benchgate.model.ledger.summary import labware_summary
from benchgate.model.ledger.views import LabwareMap, WellGroup
from benchgate.model.ranges import count_moves, single_move, single_moves
from benchgate.model.signatures import signature
from benchgate.serve.mcp.drafts import MAX_DRAFTS
from benchgate.testing import Bench
from tests.serve.fleet.rig import fleet_in, joined
from tests.support import wire
from tests.support.command import in_process
from tests.support.labs import PUMP, LiveLab, dose, hold

HEATER = '[devices.heater]\ndriver = "demo-heater"\nmode = "mock"\n'


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("agents") / "lab")
    yield lab
    lab.end()


@pytest.fixture(scope="module")
def chat(lab):
    with wire.link(lab, "mcp") as interface:
        yield interface


def size(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())


def on(device_id, capability_id, **arguments):
    return {"device_id": device_id, "capability_id": capability_id, "arguments": arguments}


def copy(well, volume=10):
    ends = {"source": "source_plate", "source_well": well, "target": "dest_plate"}
    moves = [ends | {"target_well": well, "volume": volume}]
    return on("star-sim", "liquid_handler.transfer_many", moves=moves)


def test_the_whole_demo_lab_is_named_in_six_kilobytes(lab, chat):
    reply = chat.call("describe_lab")
    text, found = json.dumps(reply), reply["data"]
    assert (size(reply) <= 6000, "next_cursor" in found) == (True, False)
    for device in lab.agent.list_devices():
        name = device["device_id"]
        offered = {
            c for ids, cs in found["capabilities"].items() if name in ids.split() for c in cs
        }
        assert offered == {
            c["capability_id"] for c in lab.agent.describe_device(name)["capabilities"]
        }
    for each in lab.agent.list_containers(limit=200)["labware"]:
        device_id, name = each["address"].split("/")
        lines = found["labware"][device_id]
        assert any(line.startswith(f"{name}: ") for line in lines) == (each["kind"] != "head")
    assert all(f'"{each["name"]}: ' in text for each in lab.agent.list_methods()["methods"])
    assert (
        "dna_plate: A1:H6 150 uL dna-* (01 to 48); A7:H7 150 uL diluent"
        in found["labware"]["star-sim"]
    )


def test_an_overview_follows_each_change_to_labware():
    with Bench("demo-dispenser", labware={"vial": {"type": "container.vial.example"}}) as bench:
        lines = []
        for change in ({"volume_ul": 5}, {"volume_ul": 7}, {"lid": "closed"}):
            bench.operator.set_container(container_id="device/vial", note="Seen.", **change)
            lines += bench.agent.describe_lab()["labware"]["device"]
    assert lines == ["vial: 5 uL", "vial: 7 uL", "vial: 7 uL, closed"]


def test_a_named_device_is_described_with_its_arguments(chat):
    (lines,) = chat.data("describe_lab", device_ids=["power-supply"])["capabilities"].values()
    assert any("set_current_limit {value: A >=0 <=3," in line for line in lines)
    assert any("read_voltage" in line and "not a measurement" in line for line in lines)
    assert chat.error("describe_lab", device_ids=["star"])["code"] == "unknown_device"


def test_a_thousand_devices_come_in_pages(new_lab):
    names = [f"heater-{number}" for number in range(1000)]
    tables = (f'[devices.{name}]\ndriver = "demo-heater"\nmode = "mock"\n' for name in names)
    lab = new_lab("".join(tables))
    pages = [lab.agent.describe_lab()]
    while cursor := pages[-1].get("next_cursor"):
        pages.append(lab.agent.describe_lab(cursor=cursor))
    assert [line.split(":")[0] for page in pages for line in page["devices"]] == names
    assert max(map(size, pages)) < 8000


def test_a_finished_plan_answers_with_its_results(lab, chat):
    (method,) = chat.data("list_methods", name="normalise", brief=True)["methods"]
    weigh = on("scale", "scale.weigh")
    plan = {
        "name": "DNA",
        "steps": [{"method": "normalise", "arguments": method["example"]}, weigh],
    }
    checked = chat.data("check_plan", plan=plan, brief=True)
    assert "Simulated ones may be much faster" in checked["timing"]
    assert (checked["provisional"], "final" in checked) == (True, False)
    done = chat.data("submit_plan", draft_id=checked["draft_id"], wait_s=25, brief=True)
    before, after, dosed, weighed = done["results"]
    assert dosed["result"]["total_volume"] > 48 * 149
    assert (done["status"], "steps" in done, size(done) < 5000) == ("succeeded", False, True)
    assert before["table"][0] == ["well", "sample", "concentration"]
    assert (after["statistics"]["count"], round(after["statistics"]["mean"])) == (48, 20)
    assert weighed["what"] == "step 2: scale.weigh on scale"
    assert lab.agent.get_plan(done["plan_id"])["results"] == done["results"]

    well = lab.agent.get_container("star-sim/normalised_plate/A1")
    assert sum(sample["volume_ul"] for sample in well["samples"]) == pytest.approx(150)
    assert after["table"][1][2] == pytest.approx(
        well["samples"][1]["measured"]["concentration"], 1e-3
    )
    six = chat.data("get_readings", plan_id=done["plan_id"], wells="A1:F1", brief=True)
    assert ({len(each["table"]) for each in six["readings"]}, size(six) < 2500) == ({7}, True)


def test_a_plans_reads_come_with_their_unit(chat):
    steps = [on("power-supply", "example_supply.read_current")]
    (result,) = chat.data("submit_plan", plan={"name": "p", "steps": steps}, wait_s=25)["results"]
    assert (result["result"]["value"], result["unit"]) == (0, "A")


def test_a_well_gives_the_amount_of_each_sample(lab):
    (dye,) = lab.agent.get_container("star-sim/dye")["samples"]
    assert (dye["volume_ul"], dye["amount"], dye["amount_unit"]) == (20_000, 1_000_000, "pmol")


def test_a_brief_run_has_no_echo_or_log_and_hides_no_trouble(chat):
    done = chat.data("submit_execution", request=copy("A12:H12"), wait_s=25, brief=True)
    assert (done["result"]["moves_completed"], size(done) < 250) == (8, True)
    assert chat.data("get_execution", run_id=done["run_id"])["completion_evidence"]["details"]
    failing = hold(device_id="demo-heater-fault")
    failed = chat.data("submit_execution", request=failing, wait_s=25, brief=True)
    assert (failed["status"], failed["error"]["code"]) == ("failed", "demo_heater_fault")
    assert failed["physical_execution"] is False


def test_a_refused_plan_is_mended_without_sending_it_again(lab, chat):
    steps = [copy("A1"), copy("B1", 900) | {"id": "big"}, {"wait": 1}, copy("C1")]
    error = chat.error("submit_plan", plan={"name": "mended", "steps": steps}, brief=True)
    draft = {"draft_id": error["details"]["draft_id"]}
    for changes, cause in [({"9": None}, "no step '9'"), ({"1/arguments/moves/1": 1}, "from 0")]:
        assert cause in chat.error("submit_plan", **draft, changes=changes)["message"]
    changes = {"big/arguments/moves/0/volume": 20, "3": None, "3+": copy("D1", 30), "1": None}
    sent = draft | {"changes": changes, "idempotency_key": "mended", "wait_s": 25}
    done = chat.data("submit_plan", **sent)
    assert (done["status"], chat.data("submit_plan", **sent)["plan_id"]) == (
        "succeeded",
        done["plan_id"],
    )
    wells = [lab.agent.get_container(f"star-sim/dest_plate/{row}1") for row in "ABCD"]
    assert [well["volume_ul"] for well in wells] == [0, 20, 10, 30]
    assert "no longer kept" in chat.error("submit_plan", draft_id="0" * 12)["message"]


def test_a_checked_worklist_is_not_typed_twice(chat):
    text = "Source Well,Destination Well,Volume (uL)\nA5,A5,7\n"
    names = {"source": "source_plate", "target": "dest_plate"}
    checked = chat.data("check_worklist", device_id="star-sim", text=text, map=names, brief=True)
    assert checked["moves"] == ["source_plate/A5 to dest_plate/A5 7 uL"]
    done = chat.data("submit_worklist", draft_id=checked["draft_id"], wait_s=25)
    assert done["status"] == "succeeded"


def follow(chat, advice):
    return chat.data("simulate_operator", **json.loads(re.search(r"with (\{.*\})\.$", advice)[1]))


def test_advice_is_a_call_that_works_and_one_call_resets_all(lab, chat):
    plan = chat.data("submit_plan", plan={"name": "p", "steps": [{"manual": "Look"}]}, wait_s=25)
    follow(chat, plan["operator_must"][0])
    assert lab.agent.get_plan(plan["plan_id"], wait_s=25)["status"] == "succeeded"
    reply = chat.data("emergency_stop", brief=True)
    assert reply["not_confirmed"] == []
    stopped = reply["stopped"]
    follow(chat, chat.error("submit_execution", request=hold())["message"])
    done = chat.data("simulate_operator", action="reset_device")["result"]
    assert (len(done["reset"]), done["refused"]) == (len(stopped) - 1, {})
    assert "latched" not in json.dumps(chat.data("describe_lab"))


def test_with_hardware_the_advice_is_what_to_ask_the_operator(new_lab):
    with wire.link(new_lab(PUMP), "mcp") as chat:
        said = [
            chat.error("submit_execution", request=dose())["message"],
            chat.data("get_device_state", device_id="pump")["availability_message"],
            *chat.data("inspect_device", device_id="pump")["operator_must"],
        ]
        assert chat.data("describe_lab")["devices"][0].count("HARDWARE") == 1
    assert all("Ask the operator to enable pump" in s and "benchgate" not in s for s in said)


def test_a_search_that_names_two_devices_finds_both(chat):
    query = "shake on heater-shaker, then spin in centrifuge"
    found = chat.data("search_capabilities", query=query, limit=2)["capabilities"]
    assert [each["capability_id"] for each in found] == ["heater_shaker.shake", "centrifuge.spin"]


@pytest.mark.anyio
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_long_wait_sends_progress_to_the_official_client(lab, transport):
    server, seen = lab.serving(), []

    async def note(progress, total, message):
        seen.append((progress, message))

    over_http = Client(f"{server['url']}/mcp", auth=BearerAuth(server["token"]))
    over_stdio = Client(StdioServerParameters(**relay_command(lab.root)))
    async with over_http if transport == "http" else over_stdio as client:
        asked = {"request": hold(1.6), "wait_s": 25, "brief": True}
        reply = await client.call_tool("submit_execution", asked, progress_callback=note)
    assert reply.structured_content["data"]["status"] == "succeeded"
    assert (seen[0][0], any(message.startswith("running") for _, message in seen)) == (1, True)


def test_codex_is_given_the_same_command_as_toml(lab):
    printed = in_process("mcp-config", "--codex", "--lab", str(lab.root)).stdout
    assert tomllib.loads(printed) == {"mcp_servers": {"benchgate": relay_command(lab.root)}}


def test_the_series_of_wells_that_hold_the_same_are_given_as_their_mean(chat):
    (method,) = chat.data("list_methods", name="make_up")["methods"]
    kinetic = {"reads": 2, "interval_s": 0.1}
    steps = [
        {"method": "make_up", "arguments": method["example"]},
        on(
            "star-sim", "liquid_handler.move_plate", labware="assay_plate", to_device="plate-reader"
        ),
        on("plate-reader", "plate_reader.read_luminescence", focal_height_mm=7, kinetic=kinetic),
        on("star-sim", "liquid_handler.move_plate", labware="plate-reader/assay_plate"),
    ]
    done = chat.data("submit_plan", plan={"name": "assay", "steps": steps}, wait_s=25, brief=True)
    (result,) = done["results"]
    headings, *rows = result["table"]
    assert headings == ["well", "samples", "slope_per_min", "series"]
    assert [row[0] for row in rows] == ["A1,B1", "A2,B2", "A3,B3", "A4,B4"]
    assert "substrate 200 uM" in rows[2][1]
    (each,) = chat.data("get_readings", plan_id=done["plan_id"])["readings"]
    pair = [each["wells"][name]["series"][0] for name in ("A3", "B3")]
    assert rows[2][3][0] == pytest.approx(sum(pair) / 2, rel=1e-3)


def forecast_of(chat, *steps):
    return chat.data("check_plan", plan={"name": "p", "steps": steps}, brief=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"1": None}, "would mean another step"),
        ({"0+": {"wait_s": 1}}, "would mean another step"),
        ({"2": {"wait_s": 5}, "2/wait_s": 9}, "inside another change"),
        ({"4/wait_s": 5, "last/wait_s": 9}, "changed twice"),
        ({"4/afer": None}, "to remove"),
    ],
)
def test_changes_that_would_not_do_what_they_say_are_refused(chat, changes, cause):
    last = {"id": "last", "wait_s": 4, "after": "2"}
    draft_id = forecast_of(chat, *({"wait_s": n} for n in (1, 2, 3)), last)["draft_id"]
    assert cause in chat.error("check_plan", draft_id=draft_id, changes=changes)["message"]
    mended = chat.data("check_plan", draft_id=draft_id, changes={"3": None, "4/after": None})
    assert mended["step_count"] == 3


def test_a_draft_is_only_its_senders_and_outlasts_anothers_flood(lab, chat):
    draft_id = forecast_of(chat, {"wait_s": 1})["draft_id"]
    token = lab.operator.create_token("other", "viewer")["token"]
    with wire.link(lab, "mcp", token) as other:
        assert "no longer kept" in other.error("check_plan", draft_id=draft_id)["message"]
        for _ in range(MAX_DRAFTS):
            other.error("check_plan", plan=1)
    assert chat.data("check_plan", draft_id=draft_id)["ok"]


def test_wells_with_liquid_that_has_no_name_are_not_taken_for_replicates(chat):
    ends = {"target": "dest_plate", "target_well": "A9:B9"}
    moves = [
        ends | {"source": "source_plate", "source_well": "A9:B9", "volume": 20},
        ends | {"source": "dye", "source_well": "A1", "volume": 80},
    ]
    steps = [
        on("star-sim", "liquid_handler.transfer_many", moves=moves),
        on("star-sim", "liquid_handler.move_plate", labware="dest_plate", to_device="plate-reader"),
        on("plate-reader", "plate_reader.read_absorbance", wavelength_nm=450, wells="A9:B9"),
        on("star-sim", "liquid_handler.move_plate", labware="plate-reader/dest_plate"),
    ]
    done = chat.data("submit_plan", plan={"name": "p", "steps": steps}, wait_s=25, brief=True)
    (result,) = done["results"]
    assert ([row[0] for row in result["table"][1:]], result["simulated"]) == (["A9", "B9"], True)


@pytest.mark.parametrize(
    ("second", "rows"), [(1.1, ["A1,B1"]), (0.2, ["A1", "B1"]), (None, ["A1", "B1"])]
)
def test_no_mean_hides_a_replicate_that_differs(second, rows):
    wells = {"A1": WellReading(["x"], value=1), "B1": WellReading(["x"], value=second, like="A1")}
    reading = Reading(device_id="r", simulated=True, unit="AU", run_ids=["r"], at="", wells=wells)
    (result,) = reading.results(raw=False)
    assert [row[0] for row in result.table[1:]] == rows


@pytest.mark.parametrize(
    ("rows", "empty", "line"), [(8, "A1:H1", "A2:H2 50 uL"), (384, "A1:NT1", "A2:NT2 50 uL")]
)
def test_a_summary_leaves_out_just_the_empty_wells_of_any_labware(rows, empty, line):
    contents = [WellGroup(wells=empty, volume_ul=0), WellGroup(wells="rest", volume_ul=50)]
    facts = {"container_id": "c", "type_id": "t", "kind": "plate", "lid": "open", "revision": 1}
    labware = LabwareMap(
        **facts, rows=rows, columns=2, physical=False, uncertain=False, contents=contents
    )
    assert labware_summary(labware) == line


def test_any_valid_schema_has_a_signature():
    inputs = {"a": True, "b": {"anyOf": [True, {"type": "null"}]}, "c": {"maximum": 1234567.5}}
    assert signature({"properties": inputs}) == "{a?: any, b?: any, c?: any <=1234567.5}"


def test_a_quadrant_is_the_same_moves_when_they_are_counted_made_or_resumed():
    move = {"source_well": "A1:H12", "target_well": "B2:P24 by 2"}
    pairs = [each[:2] for each in single_moves(*move.values(), 1.0)]
    resumed = [tuple(single_move([move], [0], index).values()) for index in range(96)]
    assert (count_moves(move), pairs[1], pairs[-1]) == (96, ("B1", "D2"), ("H12", "P24"))
    assert resumed == pairs


def test_a_page_without_hardware_does_not_say_that_all_is_simulated(new_lab):
    lab = new_lab(PUMP + HEATER)
    assert "HARDWARE" in lab.agent.describe_lab(device_ids=["heater"])["simulated"]


def test_another_benchs_answers_are_brief_and_have_no_commands(tmp_path):
    with fleet_in(tmp_path) as fleet:
        a, _ = joined(fleet.bench("a"), fleet.bench("b", PUMP + HEATER))
        with wire.link(a, "mcp") as chat:
            whole = chat.data("describe_lab")
            assert ("HARDWARE" in whole["simulated"], whole["other_benches"]) == (
                True,
                ["b, with 2 devices: b:pump HARDWARE, b:heater"],
            )
            assert "HARDWARE" in chat.data("describe_lab", device_ids=["b:pump"])["devices"][0]
            heat = {key: hold(device_id="b:heater")[key] for key in on("", "")}
            plan = {"name": "p", "steps": [{"manual": "Look"}, heat]}
            draft_id = chat.data("check_plan", plan=plan, brief=True)["draft_id"]
            said = [
                chat.data("submit_plan", draft_id=draft_id, wait_s=25, brief=True),
                chat.data("list_devices"),
                chat.data("get_device_state", device_id="b:pump"),
                chat.data("inspect_device", device_id="b:pump"),
                chat.data("check_execution", request=dose(device_id="b:pump"), brief=True),
                chat.error("submit_execution", request=dose(device_id="b:pump"), brief=True),
            ]
            for text in map(json.dumps, said):
                assert ("Ask the operator" in text, "benchgate " in text) == (True, False), text
            assert chat.data("emergency_stop", device_id="b:heater", brief=True)["stopped"] == [
                "b:heater"
            ]
