"""Plans after a restore: any step that had not finished may have been done since the backup."""

from collections.abc import Iterator

from msgspec.structs import replace

from benchgate.journal.kinds import Change
from benchgate.lab.plans.plans import Plans
from benchgate.lab.plans.record import PlanRecord
from benchgate.model.plans.state import FINISHED, Pause
from benchgate.model.refusal import Error
from benchgate.model.roles import SERVER
from benchgate.platform import now

_STEP_IN_DOUBT = Error("restored", "It may have been done after the backup was made.")


def doubt_plans(plans: Plans) -> Iterator[Change]:
    """Take away each live plan's approval, and mark its remaining steps as unknown."""
    for runner in plans.live.values():
        yield from _doubt_plan(runner.record)


def _doubt_plan(record: PlanRecord) -> Iterator[Change]:
    if record.state.status != "paused":
        return
    for step in record.outline.steps.values():
        state = record.steps[step.id]
        if state.status not in FINISHED and step.written.wait_s is None:
            record.set_step(step.id, replace(state, status="unknown", error=_STEP_IN_DOUBT))
            yield record.step_change(step.id, record.steps[step.id])
    message = "The lab was restored from a backup. Any later step may have been done."
    pause = Pause("restore", message, now())
    record.set_state(replace(record.state, pause=pause, grant=None))
    yield from record.state_changes(record.state, "plan.paused", SERVER, pause=pause)
