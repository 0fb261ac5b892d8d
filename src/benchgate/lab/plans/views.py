"""A plan as callers see it. A reply is small, however long the plan is."""

from collections.abc import Iterator
from itertools import islice

from benchgate.api.plans import DeviceLeft, Overrun, PlanAccount, PlanStepView, SkippedMove
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.runs.registry import Runs
from benchgate.model.blockers import OperatorTask, Remedy
from benchgate.model.data import brief
from benchgate.model.plans.state import ENDED, FINISHED, TROUBLED
from benchgate.model.refusal import MAX_CHOICES, MAX_VIOLATIONS

OUTPUTS_ON = "outputs_on"
"""The field of an observation in which a driver lists what it has left on, such as a heater."""


def account_of(
    record: PlanRecord, registry: DeviceRegistry, runs: Runs, start: int, limit: int
) -> PlanAccount:
    state, total = record.state, len(record.steps)
    paused = state.status == "paused"
    broken_off = paused or state.status == "cancelled"
    open_steps = sorted(record.open_steps)[:MAX_CHOICES]
    done = record.finished_count + sum(_fraction(record, i, runs) for i in record.open_steps)
    return PlanAccount(
        plan_id=state.plan_id,
        name=state.name,
        status=state.status,
        submitted_by=state.submitted_by,
        approved_by=state.grant.approved_by if state.grant else None,
        submitted_at=state.submitted_at,
        finished_at=state.finished_at,
        physical_execution=record.uses_hardware,
        simulated_devices=state.simulated_devices,
        step_count=total,
        counts={str(status): count for status, count in record.counts.items() if count},
        fraction=round(done / total, 4),
        remaining_s=0 if state.status in ENDED else round(_remaining_s(record), 1),
        pause=state.pause,
        devices=list(islice(_devices_left(record, registry), MAX_CHOICES)) if broken_off else [],
        overrun_waits=list(islice(_overruns(record), MAX_CHOICES)) if paused else [],
        operator_tasks=list(_operator_tasks(record, open_steps, runs)),
        current=[_step_view(record, index) for index in open_steps],
        steps=[_step_view(record, index) for index in range(start, min(start + limit, total))],
        next_cursor=str(start + limit) if start + limit < total else None,
    )


def _step_view(record: PlanRecord, index: int) -> PlanStepView:
    state = record.steps[index]
    skipped = islice(sorted(state.skipped_moves.items()), MAX_VIOLATIONS)
    return PlanStepView(
        id=record.outline.ids[index],
        summary=brief(record.plan.steps[index].summary),
        status=state.status,
        run_id=state.run_id,
        earlier_run_ids=state.earlier_run_ids,
        started_at=state.started_at,
        finished_at=state.finished_at,
        error=f"{state.error.code}: {brief(state.error.message, 500)}" if state.error else None,
        decided_by=state.decided_by,
        skipped_moves=tuple(SkippedMove(move, why) for move, why in skipped),
        skipped_move_count=len(state.skipped_moves),
    )


def _fraction(record: PlanRecord, index: int, runs: Runs) -> float:
    if run := runs.live.get(record.steps[index].run_id or ""):
        fraction = run.record.progress.get("fraction")
        return min(max(fraction, 0), 1) if isinstance(fraction, int | float) else 0
    wait_s = record.plan.steps[index].wait_s
    return min(record.elapsed_s(index) / wait_s, 1) if wait_s else 0


def _remaining_s(record: PlanRecord) -> float:
    """The longest way from here to the end. A step that is running late counts as about to end."""
    tails_s, left_s = record.schedule.tails_s, 0.0
    for index, tail_s in tails_s.items():
        status = record.steps[index].status
        if status not in FINISHED:
            elapsed_s = record.elapsed_s(index) if status == "running" else 0
            left_s = max(left_s, tail_s - elapsed_s)
    return left_s


def _devices_left(record: PlanRecord, registry: DeviceRegistry) -> Iterator[DeviceLeft]:
    """What each device that the plan has used says that it is still doing."""
    pairs = zip(record.plan.steps, record.steps, strict=True)
    used = (str(step.device_id) for step, state in pairs if state.run_id or state.earlier_run_ids)
    for device_id in dict.fromkeys(used):
        device = registry.devices.get(device_id)
        seen = device.fresh_observation if device else None
        outputs = seen.values.get(OUTPUTS_ON) if seen else None
        outputs_on = list(map(str, outputs)) if isinstance(outputs, list) else None
        yield DeviceLeft(device_id, outputs_on, seen)


def _overruns(record: PlanRecord) -> Iterator[Overrun]:
    """The waits that are over, while what should follow them has not begun."""
    pending = (i for i, state in enumerate(record.steps) if state.status in ("pending", "refused"))
    for index in dict.fromkeys(j for i in pending for j in record.outline.after[i]):
        wait_s = record.plan.steps[index].wait_s
        if wait_s is not None and (over_s := record.elapsed_s(index) - wait_s) > 0:
            yield Overrun(record.outline.ids[index], round(over_s, 1))


def _operator_tasks(
    record: PlanRecord, open_steps: list[int], runs: Runs
) -> Iterator[OperatorTask]:
    plan_id, troubled = record.plan_id, False
    for index in open_steps:
        state, step_id = record.steps[index], record.outline.ids[index]
        run_id = state.run_id
        troubled |= state.status in TROUBLED
        if state.status == "waiting":
            asked = record.plan.steps[index].manual
            yield OperatorTask(str(asked), Remedy("confirm_step", plan_id, {"step_id": step_id}))
        elif state.status in TROUBLED and run_id and not runs.find(run_id).record.device_released:
            text = f"Find out what step {step_id} did, and record it."
            yield OperatorTask(text, Remedy("resolve_execution", run_id))
    if record.state.status == "paused":
        resume = Remedy("resume_plan", plan_id, needs=("choice",) if troubled else ())
        yield OperatorTask("Once its devices are ready, resume the plan.", resume)
