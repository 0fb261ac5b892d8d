"""The lab in which heavy requests are made, and the large things in it that they name."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from bench import tour
from bench.heavy.generated import NUMBER, VALUES
from bench.lab import DEVICE, HEADINGS, MOVE, WELLS, require_success, submitting
from bench.star import PLATE as DEEP_PLATE
from bench.tour import STAR
from benchgate import Client, Refusal
from benchgate.api.keys import new_key
from benchgate.client.calls import submission

TOML = f"""{tour.MORE_TOML}
labware.a = {{ type = "{DEEP_PLATE}", volume_ul = 1000 }}
labware.b = {{ type = "{DEEP_PLATE}" }}
labware.pooled = {{ type = "{DEEP_PLATE}" }}
"""
PLATE, POOLED = f"{STAR}/b", f"{STAR}/pooled"
TRANSFER_MANY = "liquid_handler.transfer_many"
ROW = "\na,A1,b,A1,1"
STEP = {"device_id": DEVICE, "capability_id": "stage.move", "arguments": MOVE}
LONG_PLAN = {"name": "long", "steps": [{"manual": "Look."}] * 2 + [STEP] * 9998}
LONG_PATH = {"path": [12.3456] * VALUES}

_EXAMPLES = {
    "device_id": DEVICE,
    "capability_id": "stage.move",
    "container_id": PLATE,
    "type": DEEP_PLATE,
    "name": f"n{NUMBER}",
    "sample_id": f"s{NUMBER}",
    "step_ids[]": NUMBER,
    "steps[]": {"manual": "Look."},
    "wells[]": {"volume_ul": 1},
    "text": HEADINGS + ROW,
}


def move(source: str, source_well: str, target: str, target_well: str, volume: int = 1) -> Any:
    ends = {"source": source, "source_well": source_well, "target": target}
    return ends | {"target_well": target_well, "volume": volume}


class Stock:
    """Each thing is made when a request first needs it."""

    def __init__(self, operator: Client) -> None:
        self.call = operator.call

    def example(self, field: str) -> Any:
        if field in ("run_id", "plan_id"):
            return getattr(self, field)
        return new_key() if field == "idempotency_key" else _EXAMPLES.get(field)

    @cached_property
    def run_id(self) -> str:
        """A run with the largest arguments."""
        require_success(record := self.call("submit_execution", **submitting("follow", LONG_PATH)))
        return record["run_id"]

    @cached_property
    def plan_id(self) -> str:
        """The longest plan, which waits for a manual step."""
        return self.call("submit_plan", plan=LONG_PLAN)["plan_id"]

    @cached_property
    def pooled(self) -> str:
        """A plate with the same 10,000 samples in every well."""
        wells = {
            f"{row}1": {
                "volume_ul": 500,
                "samples": [{"sample_id": f"{row}{n}"} for n in range(2000)],
            }
            for row in "ABCDE"
        }
        items = [{"container_id": POOLED, "wells": wells}]
        self.call("set_container", items=items, note="Filled.")
        pooling = [move("pooled", well, "pooled", "H12", 200) for well in wells]
        for moves in (pooling, [move("pooled", "H12", "pooled", well, 5) for well in WELLS[:-1]]):
            arguments = {"moves": moves, "reuse_tips": "always"}
            asked = submission(STAR, TRANSFER_MANY, arguments, new_key())
            require_success(self.call("submit_execution", **asked))
        return POOLED

    def tidy(self, operation: str) -> None:
        """Undo what an operation did that would have later requests refused at once."""
        if operation in ("submit_plan", "submit_worklist"):
            for plan in self.call("search_plans", unended=True, limit=1000)["plans"]:
                self.call("cancel_plan", plan_id=plan["plan_id"])
        if operation in ("submit_plan", "submit_worklist", "cancel_plan", "confirm_step"):
            vars(self).pop("plan_id", None)
        if operation in ("load_labware", "load_for_protocol"):
            with suppress(Refusal):
                self.call("unload_labware", container_id=DEVICE)
        if operation in ("move_labware", "unload_labware", "set_container"):
            self.call("load_labware", device_id=STAR, name="b", type=DEEP_PLATE, replace=True)
        if operation == "emergency_stop":
            with suppress(Refusal):
                self.call("reset_device", device_id=DEVICE, note="Looked.")
        if operation in ("disable_device", "restart_worker"):
            self.call("enable_device", device_id=DEVICE, note="Looked.")
