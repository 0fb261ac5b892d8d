"""The history of runs, and one run."""

from contextlib import suppress
from datetime import datetime
from typing import get_args

from benchgate.api.runs import RunAccount
from benchgate.model.run import ExecutionRecord, Status
from benchgate.serve.console.downloads import attachments_of
from benchgate.serve.console.page import PageContext, View
from benchgate.serve.console.readings import reading_in
from benchgate.serve.console.recovery import deliveries_of, recovery_of
from benchgate.serve.console.situation import Situation, is_remote
from benchgate.serve.console.wording import units_of

PAGE = 25
STEPS_PAGE = 200


async def history(context: PageContext, lab: Situation) -> View:
    context = context.across_benches()
    asked = {
        name: context.asked(name) for name in ("query", "device_id", "status", "since", "until")
    }
    asked = {name: value for name, value in asked.items() if value}
    times = {name: _with_offset(asked[name]) for name in ("since", "until") if name in asked}
    page = await context.call(
        "search_executions", **asked | times, limit=PAGE, cursor=context.asked("cursor")
    )
    devices = list(lab.devices)
    if lab.fleet.others:
        devices = [device.device_id for device in await context.call("list_devices")]
    return View("runs.html", page=page, asked=asked, statuses=get_args(Status), devices=devices)


def _with_offset(time: str | None) -> str | None:
    """A field's time is the lab's. What is no time stays as it is, for the lab to refuse."""
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(time or "").astimezone().isoformat()
    return time


async def run(context: PageContext, lab: Situation) -> View:
    context = context.across_benches()
    account: RunAccount = await context.call("inspect_execution", run_id=context.subject)
    record, recovery = account.record, None
    paused = any(
        n.kind == "paused" and n.plan_id == account.plan_id for n in lab.needs.needs if not n.bench
    )
    device_id, cancellable = record.request.device_id, False
    remote = is_remote(device_id)
    if not record.final:
        described = await context.call("describe_device", device_id=device_id)
        cancellable = described.cancellation_supported
    elif not (paused or remote) and await _may_need_recovery(context, record):
        recovery = await recovery_of(context, lab, [account])
    offered = await lab.capability(context, device_id, record.request.capability_id)
    end = min(context.number("steps") or len(account.steps), len(account.steps))
    return View(
        "run.html",
        run=account,
        deliveries=await deliveries_of(record),
        shown=slice(max(0, end - STEPS_PAGE), end),
        argument_units=units_of(offered.input_schema) if offered else {},
        result_units=units_of(offered.result_schema) if offered else {},
        paused=paused,
        remote=remote,
        cancellable=cancellable,
        recovery=recovery if recovery and recovery.unfinished else None,
        reading=await reading_in(context, record),
        files=attachments_of(context, record),
    )


async def _may_need_recovery(context: PageContext, record: ExecutionRecord) -> bool:
    """Whether it holds its device, or went wrong and was the last run there."""
    if not record.device_released:
        return True
    if record.status == "succeeded":
        return False
    latest = await context.call("list_executions", device_id=record.request.device_id, limit=1)
    return bool(latest.runs[0].run_id == record.run_id)
