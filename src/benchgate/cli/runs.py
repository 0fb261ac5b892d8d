"""`run`, `runs`, `cancel`, `settle` and `events`."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

from benchgate.cli.arguments import arguments_of
from benchgate.cli.output import (
    agreed,
    compact,
    indented,
    label,
    moment,
    reality,
    say,
    show,
    table,
    with_units,
)
from benchgate.cli.plates import forecast_lines
from benchgate.cli.progress import follow
from benchgate.cli.terminal import Terminal
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.model.run import FINAL, OPERATOR_STEP


def run(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        device = lab.describe_device(given.device)
        schemas = {each["capability_id"]: each["input_schema"] for each in device["capabilities"]}
        full_id = f"{device['model_id']}.{given.capability}"
        capability_id = full_id if full_id in schemas else given.capability
        request = {
            "device_id": given.device,
            "capability_id": capability_id,
            "arguments": arguments_of(given, schemas.get(capability_id, {})),
            "idempotency_key": given.key or None,
        }
        if given.check:
            prediction = lab.check_execution(request)
            show(given, prediction, _prediction_lines)
            return int(not prediction["ready"])
        record = lab.submit_execution(request, wait_s=0 if given.no_wait else 0.2)
        results = {each["capability_id"]: each["result_schema"] for each in device["capabilities"]}
        return see_through(given, lab, record, results.get(capability_id))


def confirm(given: Namespace, lab: Terminal, record: JsonObject) -> int:
    """The step is named, so that the one that was shown is the one that is confirmed."""
    step = record["progress"].get(OPERATOR_STEP) or {"number": None}
    if step["number"]:
        say(f"It asks: {step['message']}", sys.stderr)
        if not agreed(given, "Has that been done?", moves_hardware=record["physical_execution"]):
            return 1
    return see_through(given, lab, lab.confirm_run(record["run_id"], step["number"], given.note))


def see_through(
    given: Namespace, lab: Terminal, record: JsonObject, result_schema: JsonObject | None = None
) -> int:
    """Follow a run until it ends, or until it needs a person and there is no terminal."""
    while not given.no_wait:
        record = _follow(lab, record)
        if not ((step := record["progress"].get(OPERATOR_STEP)) and sys.stdin.isatty()):
            break
        say(f"It waits for you: {step['message']}", sys.stderr)
        if not agreed(Namespace(yes=False), "Has that been done?", moves_hardware=True):
            break
        try:
            record = lab.confirm_run(record["run_id"], step["number"])
        except Refusal as refusal:
            if refusal.code not in ("interlock_open", "confirm_refused"):
                raise
            say(refusal.message, sys.stderr)
            record = lab.get_execution(record["run_id"])
    show(given, record, partial(record_lines, result_schema=result_schema))
    return int(record["status"] in FINAL - {"succeeded"})


def _follow(lab: Terminal, record: JsonObject) -> JsonObject:
    run_id = record["run_id"]

    def progress(now: JsonObject) -> tuple[str, float | None] | None:
        waits = now["status"] == "running" and OPERATOR_STEP in now["progress"]
        if waits or now["status"] in FINAL:
            return None
        stage = now["progress"].get("stage", now["status"])
        fraction = now["progress"].get("fraction")
        return stage, fraction if isinstance(fraction, int | float) else None

    advice = f"The run goes on. To end it: benchgate cancel {run_id}, or benchgate estop"
    return follow(record, lambda: lab.get_execution(run_id, wait_s=0.1), progress, advice)


def record_lines(record: JsonObject, result_schema: JsonObject | None = None) -> Iterator[str]:
    request, evidence = record["request"], record["completion_evidence"]
    mode = label(record["execution_mode"])
    yield f"{record['status']}: {request['capability_id']} on {request['device_id']}, {mode}"
    facts = [("run", record["run_id"]), ("arguments", compact(record["effective_arguments"]))]
    if record["result"]:
        facts.append(("result", with_units(record["result"], result_schema)))
    if step := record["progress"].get(OPERATOR_STEP):
        facts.append(("waits for", step["message"]))
        facts.append(("then", f"benchgate confirm {record['run_id']}"))
    if error := record["error"]:
        facts.append(("error", f"{error['code']}: {error['message']}"))
    details = dict(evidence["details"])
    log = details.pop("instrument_log") if _is_log(details.get("instrument_log")) else None
    if evidence["kind"] != "none" or details:
        facts.append(("evidence", evidence["kind"] + (f" {compact(details)}" if details else "")))
    if log:
        facts.append(("its log", f"From step {log['step']}, {log['name']}: {log['summary']}"))
        facts += (("", entry) for entry in log["entries"])
    if isinstance(said := evidence["details"].get("resolution"), dict) and "resolved_by" in said:
        facts.append(("resolved", f"{said['outcome']}, says {said['resolved_by']}: {said['note']}"))
        if said["outcome"] == "completed":
            facts.append(("", "That covers what was begun. Any later step was not made."))
    if record["status"] in FINAL and not record["device_released"]:
        facts.append(("held", f"`benchgate state {request['device_id']}` says what to do"))
    yield from (f"  {name:<9}  {fact}" for name, fact in facts)


def _is_log(found: object) -> bool:
    """A driver may have that name in its own evidence too."""
    return isinstance(found, dict) and {"step", "name", "summary", "entries"} <= found.keys()


def _prediction_lines(prediction: JsonObject) -> Iterator[str]:
    yield "It would be accepted." if prediction["ready"] else "It is valid, but cannot start yet:"
    yield from (f"  {blocker['message']}" for blocker in prediction["blockers"])
    if prediction["existing_run_id"]:
        yield f"Its key belongs to run {prediction['existing_run_id']}, so nothing new would start."
    yield f"Arguments: {compact(prediction['effective_arguments'])}"
    yield from (f"  {n}. {step['name']}" for n, step in enumerate(prediction["steps"], 1))
    if prediction["effects"]:
        yield from ("Afterwards:", *forecast_lines(prediction["effects"]))
    expected_s, deadline_s = prediction["expected_duration_s"], prediction["deadline_s"]
    yield f"Expected to take {expected_s:g} s; deadline {deadline_s:g} s."
    yield from (f"Not checked: {what}" for what in prediction["unchecked"])


def runs(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        if given.run:
            show(given, lab.inspect_execution(given.run), _account_lines)
        else:
            page = lab.list_executions(given.device, given.status, given.limit, given.cursor)
            show(given, page, _page_lines)
    return 0


def _account_lines(account: JsonObject) -> Iterator[str]:
    yield from record_lines(account["record"])
    approved = f", approved by {account['approved_by']}" if account["approved_by"] else ""
    submitted = moment(account["record"]["submitted_at"])
    yield f"  submitted  {submitted} by {account['submitted_by']}{approved}"
    steps = ((f"step {step['number']}", step["status"], step["name"]) for step in account["steps"])
    yield from indented(table(steps))


def _page_lines(page: JsonObject) -> Iterator[str]:
    rows = (
        (
            run["run_id"],
            moment(run["submitted_at"]),
            run["status"],
            run["request"]["device_id"],
            run["request"]["capability_id"],
            reality(run),
        )
        for run in page["runs"]
    )
    yield from table(rows, "RUN", "SUBMITTED", "STATUS", "DEVICE", "CAPABILITY", "MODE")
    if page["next_cursor"]:
        yield f"For older runs, add: --cursor {page['next_cursor']}"


def cancel(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        record = _follow(lab, lab.cancel_execution(given.run))
    show(given, record, record_lines)
    return int(record["status"] == "unknown")


def settle(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        show(given, lab.settle(given.device, given.key), _settled_lines)
    return 0


def _settled_lines(settled: JsonObject) -> Iterator[str]:
    if settled["run"]:
        yield from record_lines(settled["run"])
    elif settled["plan_id"]:
        yield f"It started plan {settled['plan_id']}."
    else:
        yield "It started nothing, and now never can."


def events(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        page = lab.list_events(given.after, given.limit)
        while page["events"]:
            for event in page["events"]:
                _print_event(given, event)
            if given.after is None:
                break
            page = lab.list_events(page["last_id"], 1000)
        for event in lab.events(page["last_id"]) if given.follow else ():
            _print_event(given, dict(event))
    return 0


def _print_event(given: Namespace, event: JsonObject) -> None:
    if given.json:
        print(json.dumps(event), flush=True)
        return
    where = (event["device_id"], event["run_id"], compact(event["data"]) if event["data"] else "")
    parts = (str(event["id"]), moment(event["at"]), event["kind"], f"by {event['actor']}", *where)
    say("  ".join(filter(None, parts)))
