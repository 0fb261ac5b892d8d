"""What the rehearsal and the runner share of the steps that work from the ledger or a reading."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice

from benchgate.lab.computing import off_loop
from benchgate.lab.devices.device import Device
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft, LedgerReader
from benchgate.model.ledger.unmet import Unmet, each_of, precondition_unmet
from benchgate.model.plans.definition import PlanStep, by_hand
from benchgate.model.plans.doses import Doses, doses_for
from benchgate.model.plans.outline import Moves, OutlineStep
from benchgate.model.refusal import MAX_VIOLATIONS, Refusal


@contextmanager
def refusing() -> Iterator[None]:
    """Turn `Unmet` into a `Refusal`."""
    try:
        yield
    except Unmet as unmet:
        raise precondition_unmet([unmet.violation]) from None


def enter_manual(draft: Draft, step: PlanStep, setup: LabwareSetup) -> None:
    """Enter a manual step's changes, in a rehearsal and on confirmation alike. Raises `Refusal`."""
    changes = by_hand(step)
    each_of("unload", changes.unload, lambda item: edits.unload(draft, item.container_id))
    each_of("move", changes.move, partial(edits.relocate, draft))
    each_of("load", changes.load, partial(setup.load, draft))
    each_of("set", changes.set, partial(edits.correct, draft))


async def work_out_moves(
    step: OutlineStep, device: Device, view: LedgerReader
) -> tuple[Moves, Doses]:
    """The request of a step that normalises or pools. Raises `Refusal`."""
    if (dosing := step.written.dosing) is None:
        raise TypeError("the step has its moves already")
    with refusing():
        doses = await off_loop(doses_for, Draft(view, device.device_id), dosing)
    return Moves(f"{device.catalogue.manifest.model_id}.transfer_many", doses.arguments), doses


def remark_on(wells: dict[str, str]) -> str | None:
    """`Doses.remarks` in a sentence."""
    if not wells:
        return None
    said = "; ".join(f"{well} {why}" for well, why in islice(wells.items(), MAX_VIOLATIONS))
    return f"{len(wells):,} well{'s' * (len(wells) > 1)} not as asked ({said})"


class StepReadings:
    """Which reading each step uses. It is told of each step after those that it waits for."""

    def __init__(self, registry: DeviceRegistry) -> None:
        self.used: dict[str, str] = {}
        """See `Course.readings`."""
        self._registry = registry
        self._noted: dict[str, OutlineStep] = {}
        self._latest: dict[str, OutlineStep] = {}
        """For each step, the last reading that it waits for, however indirectly, or is."""

    def is_reading(self, step: OutlineStep) -> bool:
        """Whether its result is declared to have `values` by well."""
        served = self._registry.find_capability(step.written.device_id, step.written.capability_id)
        return bool(
            served and "values" in served.action.capability.result_schema.get("properties", ())
        )

    def note(self, step: OutlineStep) -> None:
        self._noted[step.id] = step
        earlier = [self._latest[each] for each in step.after if each in self._latest]
        latest = max(earlier, key=lambda each: each.number, default=None)
        if self.is_reading(step):
            self.used |= {step.id: latest.id} if latest else {}
            latest = step
        if latest:
            self._latest[step.id] = latest

    def used_by(self, step: OutlineStep) -> str:
        """Raises `Refusal` unless there is such a step, and this one waits for it."""
        until = step.written.repeat and step.written.repeat.until
        reading = self._noted.get(step.reading) if step.reading else self._latest.get(step.id)
        if reading is None or not self._waits_for(step, reading):
            what = f"step {step.reading}" if step.reading else "any step that reads a plate"
            raise Refusal("invalid_arguments", f"It does not come after {what}.", path=["after"])
        if not (self.is_reading(reading) or (until and until.field)):
            message = f"Step {reading.id} ({reading.written.summary}) gives no values by well."
            raise Refusal("invalid_arguments", message, path=["reading"])
        if until and not reading.id.startswith(step.id.removesuffix("until")):
            raise Refusal("invalid_arguments", "No step of the repeat reads a plate.", path=[])
        self.used[step.id] = reading.id
        return reading.id

    def _waits_for(self, step: OutlineStep, earlier: OutlineStep) -> bool:
        if step.part == "until" or not step.reading:
            return True
        waiting, seen = [step.id], {step.id}
        for each in waiting:
            after = self._noted[each].after
            if earlier.id in after or self.used.get(each) == earlier.id:
                return True
            waiting += (new := [other for other in after if other not in seen])
            seen.update(new)
        return False
