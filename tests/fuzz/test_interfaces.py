"""Generated requests to every operation, through every interface of one live lab."""

import json
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgate import Refusal
from benchgate.api.operations import OPERATIONS
from benchgate.api.schemas import schema_of
from tests.fuzz.hostile import SCALE, Values, examples, garbled, junk, mutated
from tests.support.wire import INTERFACES, encoded, interface_of, message

pytestmark = pytest.mark.timeout(120 * SCALE)

CHANCE = st.randoms(use_true_random=True)
SCHEMAS = {
    name: schema_of(each.params)
    for name, each in OPERATIONS.items()
    if name != "shutdown" and not name.endswith("_token")  # These would end the fuzzer's access.
}
REMEMBERED = {"run_id", "plan_id", "step_id", "approval_id", "container_id", "sample_id", "site"}
WORKLIST = (
    "Source,Source Well,Target,Target Well,Volume (uL)\nsource_plate,A1,dest_plate,B2,{}\n".format
)
LABWARE = ["source_plate", "dest_plate", "reservoir", "tip_rack", "stock", "vial-1"]
WELLS = ["A1", "H12", "A1:H1", "a01"]


class Fuzzer:
    """Builds requests from what the lab has said so far, so that many get past its first checks."""

    def __init__(self, lab, interfaces):
        self.lab, self.interfaces = lab, interfaces
        self.answers = Counter()
        self.capabilities = []
        devices = [each["device_id"] for each in lab.agent.list_devices()]
        for device_id in devices:
            with suppress(Refusal):
                self.capabilities += [
                    (device_id, each["capability_id"], each["input_schema"])
                    for each in lab.agent.describe_device(device_id)["capabilities"]
                    if device_id != "ot2-sim"  # Each of its runs takes seconds.
                ]
        self.known = defaultdict(
            list,
            dict.fromkeys(["source", "target", "plate", "labware", "name"], LABWARE)
            | dict.fromkeys(["well", "wells", "wells key", "source_well", "target_well"], WELLS),
            device_id=devices + ["star-sim"] * len(devices),
            container_id=[f"star-sim/{name}{well}" for name in LABWARE for well in ("", "/A1")],
            type=["cor_96_wellplate_360uL_Fb", "container.vial.example"],
            text=[WORKLIST(volume) for volume in ("5", "1e-300", "1e300", "299.9999999999")],
            action=list(SCHEMAS),
        )

    def request(self, chance):
        device_id, capability_id, schema = chance.choice(self.capabilities)
        arguments = Values(chance, self.known).of(schema)
        return {"device_id": device_id, "capability_id": capability_id, "arguments": arguments}

    def arguments(self, chance, operation):
        steps = [self.request(chance), {"manual": "Look."}, {"wait_s": 0}]
        plan = {"name": "p", "steps": chance.choices(steps, k=chance.randint(1, 3))}
        plans = [plan, plan, mutated(chance, plan, ["after", "id", "set", "load", "move"])]
        known = self.known | {"request": [self.request(chance)], "plan": plans, "wait_s": [0]}
        arguments = Values(chance, known).of(SCHEMAS[operation])
        if isinstance(arguments, dict) and arguments.get("wait_s") in (1, 2, 25):
            arguments["wait_s"] = 0.01
        return arguments

    def call(self, chance, operation):
        names = INTERFACES if OPERATIONS[operation].is_tool else INTERFACES[::2]
        interface = self.interfaces[chance.choice(names)]
        sent = interface.request(operation, self.arguments(chance, operation))
        reply = interface.exchange(sent)
        self.judge(sent, reply)

    def judge(self, sent, reply):
        assert reply is not None, sent
        said = json.dumps(reply)
        assert not any(sign in said for sign in ("internal_error", "-32603", "Traceback")), sent
        self.answers["refused" if '"error": {"code"' in said else "done"] += 1
        self._remember(reply)

    def _remember(self, value, name=""):
        if isinstance(value, dict):
            for key, inner in value.items():
                if key != "error":
                    self._remember(inner, key)
        elif isinstance(value, list):
            for inner in value[:3]:
                self._remember(inner, name)
        elif name in REMEMBERED and value:
            self.known[name] = [*self.known[name][-30:], value]

    def free_devices(self):
        for device_id in set(self.known["device_id"]):
            with suppress(Refusal):
                self.lab.operator.reset_device(device_id)


@pytest.fixture(scope="module")
def fuzzer(lab):
    with ExitStack() as stack:
        interfaces = {
            n: stack.enter_context(interface_of(lab, n, lab.operator_token)) for n in INTERFACES
        }
        yield Fuzzer(lab, interfaces)


def test_every_capability_takes_or_refuses_what_its_schema_allows(fuzzer):
    @examples(300)
    @given(CHANCE)
    def check(chance):
        fuzzer.call(chance, chance.choice(["check_execution", "submit_execution", "check_plan"]))

    fuzzer.answers.clear()
    check()
    assert min(fuzzer.answers["done"], fuzzer.answers["refused"]) > 30


@examples(300)
@given(CHANCE)
def test_fsp_answers_anything(fuzzer, chance):
    asked, task = fuzzer.request(chance), {"task_id": chance.choice(fuzzer.known["run_id"] or "x")}
    device, command = {"device_id": asked["device_id"]}, asked["capability_id"].rpartition(".")[2]
    calls = {
        "fsp/discover": {},
        "fsp/get_capabilities": device | {"detail_level": "full", "command_ids": [command]},
        "x-fsp/execute": device | {"command_id": command, "arguments": asked["arguments"]},
        "x-fsp/get_task": task,
        "x-fsp/cancel_task": task,
    }
    method = chance.choice(list(calls))
    params = chance.choice([calls[method], mutated(chance, calls[method]), junk(chance)])
    if method == "x-fsp/execute" and isinstance(params, dict):
        params = params | {"wait_s": 0}
    sent = message(method, params)
    fuzzer.judge(sent, fuzzer.interfaces[chance.choice(INTERFACES[::2])].exchange(sent))


@examples(8)
@given(CHANCE)
def test_every_operation_answers_anything(fuzzer, chance):
    for operation in chance.sample(list(SCHEMAS), len(SCHEMAS)):
        fuzzer.call(chance, operation)
    fuzzer.free_devices()


@examples(150)
@given(CHANCE)
def test_a_broken_envelope_is_never_a_fault_of_the_servers(fuzzer, chance):
    interface = fuzzer.interfaces[chance.choice(["http/rpc", "http/mcp"])]
    sent = chance.choice(
        [
            interface.request("list_executions", {"limit": 1}),
            message(chance.choice(["initialize", "ping", "resources/read", "prompts/list"])),
        ]
    )
    words = ['"\\ud800"', "\\ud800", "[", "{", '"', ",", "1e999", "null"]
    body = chance.choice(
        [
            encoded(mutated(chance, sent, ["_meta", "id", "method", "params", "result"])),
            garbled(chance, json.dumps(sent), words).encode(),
            chance.randbytes(20),
        ]
    )
    reply = interface.post(body)
    assert reply.status_code < 500, body
    assert "internal_error" not in reply.text, body
