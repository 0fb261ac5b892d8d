"""The history of runs, one run, and its readings as a file."""

from typing import get_args

from msgspec import to_builtins
from starlette.responses import Response

from benchgate.api.runs import RunAccount
from benchgate.model.readings import READING_COLUMNS, is_reading, reading_rows
from benchgate.model.refusal import Refusal
from benchgate.model.run import ExecutionRecord, Status
from benchgate.model.tables.writing import ENCODING, csv_lines
from benchgate.serve.console.charts import heat_map
from benchgate.serve.console.page import PageContext, View
from benchgate.serve.console.recovery import recovery_of
from benchgate.serve.console.situation import Situation, is_remote
from benchgate.serve.console.wording import units_of

PAGE = 25
MAX_STEPS_SHOWN = 200


async def history(context: PageContext, lab: Situation) -> View:
    context = context.across_benches()
    asked = {name: context.asked(name) for name in ("query", "device_id", "status")}
    asked = {name: value for name, value in asked.items() if value}
    page = await context.call(
        "search_executions", **asked, limit=PAGE, cursor=context.asked("cursor")
    )
    return View("runs.html", page=page, asked=asked, statuses=get_args(Status))


async def run(context: PageContext, lab: Situation) -> View:
    context = context.across_benches()
    account: RunAccount = await context.call("inspect_execution", run_id=context.subject)
    record, recovery = account.record, None
    paused = any(plan.plan_id == account.plan_id for plan in lab.paused)
    device_id, cancellable = record.request.device_id, False
    remote = is_remote(device_id)
    if not record.final:
        described = await context.call("describe_device", device_id=device_id)
        cancellable = described.cancellation_supported
    elif not (paused or remote) and await _may_need_recovery(context, record):
        recovery = await recovery_of(context, lab, [account])
    offered = await lab.capability(context, device_id, record.request.capability_id)
    reading = is_reading(to_builtins(record))
    return View(
        "run.html",
        run=account,
        steps=account.steps[-MAX_STEPS_SHOWN:],
        argument_units=units_of(offered.input_schema) if offered else {},
        result_units=units_of(offered.result_schema) if offered else {},
        paused=paused,
        remote=remote,
        cancellable=cancellable,
        recovery=recovery if recovery and recovery.unfinished else None,
        reading=reading,
        heat=heat_map(record.result["values"]) if reading else None,
    )


async def _may_need_recovery(context: PageContext, record: ExecutionRecord) -> bool:
    """Whether it holds its device, or went wrong and was the last run there."""
    if not record.device_released:
        return True
    if record.status == "succeeded":
        return False
    latest = await context.call("list_executions", device_id=record.request.device_id, limit=1)
    return bool(latest.runs[0].run_id == record.run_id)


async def readings(context: PageContext, lab: Situation) -> Response:
    context = context.across_benches()
    record = to_builtins(await context.call("get_execution", run_id=context.subject))
    if not is_reading(record):
        raise Refusal("invalid_arguments", "This run has no readings.")
    text = "".join(csv_lines([READING_COLUMNS, *reading_rows(record)]))
    saved = {"Content-Disposition": f'attachment; filename="readings-{record["run_id"][:8]}.csv"'}
    return Response(text.encode(ENCODING), 200, saved, "text/csv")
