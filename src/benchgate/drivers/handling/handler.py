"""What the pipetting capabilities ask of a driver."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from benchgate.sdk import (
    Cancelled,
    Containers,
    Driver,
    Interrupted,
    LabwareType,
    Run,
    Step,
    Unmet,
    exact,
    liquid,
)


class Handler(Driver, ABC):
    model_id = "liquid_handler"
    device_class = "liquid_handler"
    risk = "R2"
    cancellable = True

    @abstractmethod
    def equipment(self, containers: Containers) -> liquid.Equipment:
        """The robot as the planner must know it. Raises `Unmet`."""

    @abstractmethod
    async def perform_strokes(self, run: Run) -> None:
        """Have the robot make the run's steps, and give the evidence."""

    def planned(
        self, containers: Containers, plan: Callable[[liquid.Equipment], list[Step]]
    ) -> list[Step]:
        """The checked steps of a request. A robot that has several ways to work tries each."""
        self.check_steps(containers, steps := plan(self.equipment(containers)))
        return steps

    def check_steps(self, containers: Containers, steps: list[Step]) -> None:
        """Raises `Unmet` for planned strokes that the robot would refuse."""

    def check_labware(self, containers: Containers, labware_ids: set[str]) -> None:
        """Raises `Invalid` or `Unmet` for labware in the ledger that the handler cannot use."""


async def take_steps(run: Run, take: Callable[[Step], Awaitable[None]]) -> None:
    """`take` enters a step and performs it. A cancellation leaves no tips on the head."""
    for index, step in enumerate(run.steps):
        try:
            await take(step)
        except Interrupted:
            if not step.cancellable:
                raise
            if step.name == "aspirate":  # Between two loads, the tips are on and empty.
                discard = next(each for each in run.steps[index:] if each.name == "discard_tips")
                await take(discard)  # An e-stop bars this too.
            raise Cancelled from None
        run.progress((index + 1) / len(run.steps), step=step.name)


def plain_calibration(rack: LabwareType, min_ul: float, max_ul: float) -> liquid.Calibration:
    """What a tip carries, on a channel with those limits. Raises `Unmet`."""
    if not rack.capacity_ul:
        raise Unmet("room_available", f"what the tips of a {rack.type_id} hold is not known")
    return liquid.Calibration(min_ul=exact(min_ul), max_ul=exact(min(rack.capacity_ul, max_ul)))
