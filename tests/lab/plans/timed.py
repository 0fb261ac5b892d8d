"""A simulated cell whose devices take their time, at the lab's speed."""

from pydantic import BaseModel

from benchgate.sdk import Container, Run, capability
from benchgate.testing import Bench
from tests.lab.plans.workcell import Oven, Pipette, Seconds, on


class Reading(BaseModel):
    container_id: str
    values: dict[str, float | None]
    unit: str = "AU"
    count: int


class Trace(BaseModel):
    values: list[float]


class SlowOven(Oven):
    """Each reading of A1 is one more than the last, and B1 is out of range."""

    readings = 0

    @capability
    def work(self, run: Run, duration: Seconds = 0) -> None:
        """Take so long."""
        run.sleep(duration / (self.lab_speed or 1))
        self._perform(run)

    @capability(containers=[Container("plate", site="shelf")])
    def read(self, run: Run) -> Reading:
        """Read the plate on the shelf."""
        self.readings += 1
        self._perform(run)
        plate = run.containers["plate"].labware.labware_id
        values = {"A1": self.readings, "A2": 0, "B1": None}
        return Reading(container_id=plate, values=values, count=self.readings)

    @capability
    def trace(self, run: Run) -> Trace:
        """Give values that belong to no wells."""
        self._perform(run)
        return Trace(values=[1, 2])


def timed_cell(speed=None):
    plates = {name: {"type": "plate", "volume_ul": 100, "sample": name} for name in "abc"}
    ovens = {"oven": {"driver": SlowOven}, "oven-2": {"driver": SlowOven}}
    return Bench(Pipette, device_id="pipette", labware=plates, beside=ovens, lab_speed=speed)


def work(seconds, device="oven", id=None, after=None, **more):
    return on(device, "work", id, after, duration=seconds) | more


def carry(plate, to, id=None, after=None):
    return on("pipette", "carry", id, after, plate=plate, to=to)


def by_id(account):
    return {step["id"]: step for step in account["steps"]}
