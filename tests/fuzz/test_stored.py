"""Good requests with one awkward value each: what the lab accepts, it must also be able to show."""

import re
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgate import Refusal
from benchgate.api.operations import OPERATIONS
from benchgate.cli import main
from tests.fuzz.hostile import SCALE, awkward, examples
from tests.serve.console.plain import Plain
from tests.support.labs import hold, request

pytestmark = pytest.mark.timeout(120 * SCALE)

DYE = {"sample_id": "dye", "concentration": 8, "unit": "uM", "simulated_concentration": 9}
PLATE = {"type": "cor_96_wellplate_360uL_Fb", "name": "plate", "replace": True}
FILLED = {"volume_ul": 200, "samples": [DYE, {"sample_id": "salt"}]}
MOVE = {"source": "plate", "source_well": "A1", "target": "plate", "target_well": "B2", "volume": 5}
WORKLIST = "Source,Source Well,Target,Target Well,Volume (uL)\nplate,B1,plate,B2,7\n"
STEPS = [
    {
        "id": "carry",
        "manual": "Carry it.",
        "move": {"container_id": "star-sim/plate", "device_id": "plate-reader"},
        "set": {"container_id": "plate-reader/plate/C1", **FILLED},
    },
    request("plate-reader", "plate_reader.read_absorbance", wavelength_nm=490),
    hold(device_id="demo-heater-fault"),
]


class Errand:
    """A plate's day. Each request is tried with an awkward value, and then as it should be."""

    def __init__(self, operator):
        self.operator = operator
        self.accepted = set()
        self.accepted_awkward = set()
        self._keys = count()

    def run(self, chance):
        def do(operation, **good):
            return self._first_accepted(operation, [awkward(chance, good) for _ in range(4)], good)

        self._clear_up()
        plate = PLATE | {"device_id": "star-sim", "site": "work-1", "wells": {"A1:B1": FILLED}}
        do("load_labware", items=[plate | {"barcode": self._key(), "dead_ul": 20}], note="New.")
        one_sample = {"volume_ul": 50, "sample": "dye", "concentration": 2, "unit": "uM"}
        do("set_container", items=[{"container_id": "plate/B2", **one_sample}], note="Seen.")
        moving = request("star-sim", "liquid_handler.transfer_many", self._key(), moves=[MOVE])
        do("submit_execution", request=moving)
        do("submit_worklist", device_id="star-sim", text=WORKLIST, name="picks", again=True)
        if plan := do("submit_plan", plan={"name": "day", "steps": STEPS}):
            do("confirm_step", plan_id=plan["plan_id"], note="Carried.")
            do("resume_plan", plan_id=plan["plan_id"], choice="skip", note="It is broken.")
        do("emergency_stop", device_id="plate-reader", reason="Smoke.")
        do("reset_device", device_id="plate-reader", note="It was steam.")
        do("move_labware", items=[{"container_id": "plate", "device_id": "scale", "name": "p"}])

    def _first_accepted(self, operation, odd_ones, good):
        waits = "wait_s" in OPERATIONS[operation].fields
        for params in (*odd_ones, good):
            try:
                result = self.operator.call(operation, **params, **{"wait_s": 25} if waits else {})
            except Refusal as refusal:
                if refusal.code == "internal_error":
                    raise
            else:
                self.accepted.add(operation)
                if params is not good:
                    self.accepted_awkward.add(operation)
                return result
        return None

    def _clear_up(self):
        for plan in self.operator.list_plans()["plans"]:
            if plan["status"] not in ("succeeded", "cancelled"):
                self.operator.cancel_plan(plan["plan_id"])
        for device_id in ("plate-reader", "scale"):
            for labware in self.operator.list_containers(device_id)["labware"]:
                self.operator.unload_labware(container_id=labware["container_id"])
        self.operator.set_container(container_id="star-sim/tip_rack", tip=True, note="Refilled.")

    def _key(self):
        return f"key-{next(self._keys)}"


def browse(console, seen):
    """Follow the links of the pages that change, and of each page that is new."""
    waiting = ["/", "/deck", "/runs", "/plans"]
    while waiting:
        page = console.get(waiting.pop())
        assert page.status_code == 200, page.url
        links = set(re.findall(r'href="(/(?:labware|runs|plans|samples)[^"#]*)', page.text)) - seen
        seen |= links
        waiting += [link.replace("&amp;", "&") for link in links]


def test_whatever_is_stored_can_be_shown(lab, capsys):
    errand, seen = Errand(lab.operator), set()

    def prints(*words):
        return main([*words, "--lab", str(lab.root)]) == 0 and capsys.readouterr().out

    @examples(3)
    @given(st.randoms(use_true_random=True))
    def check(chance):
        errand.run(chance)
        browse(console, seen)
        for labware in lab.agent.list_containers("scale")["labware"]:
            for command in ("containers", "trace"):
                assert prints(command, labware["container_id"])

    with Plain(lab) as console:
        console.sign_in_as(lab.operator)
        check()
    for words in ("runs", "plans", "events", "export runs", "export transfers", "export readings"):
        assert prints(*words.split())
    assert len(errand.accepted) == 10
    assert len(errand.accepted_awkward) >= 5
