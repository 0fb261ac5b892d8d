"""`plan`, `worklist`, `plans`, `confirm` and `resume`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchgate.cli.output import ask, moment, say, show, table
from benchgate.cli.plates import forecast_lines
from benchgate.cli.progress import follow
from benchgate.cli.terminal import Terminal
from benchgate.client.files import read_plan, read_text
from benchgate.model.data import JsonObject
from benchgate.model.tables.reading import MOST_ROWS

_MOVING = ("running", "cancel_requested")
_SHOWN = 12


def plan(given: Namespace) -> int:
    content = read_plan(given.file)
    with Terminal(given) as lab:
        forecast = lab.check_plan(content)
        if given.check or not (forecast["ready"] or given.key):
            show(given, forecast, _forecast_lines)
            return int(not forecast["ok" if given.check else "ready"])
        if not _agreed(given, _forecast_lines(forecast)):
            return 1
        return _see_through(given, lab, lab.submit_plan(content, idempotency_key=given.key))


def worklist(given: Namespace) -> int:
    if unpaired := [pair for pair in given.map if "=" not in pair]:
        given.usage_error(f"--map takes NAME=LABWARE, not {unpaired[0]!r}")
    described = {
        "device_id": given.device,
        "text": read_text(given.file, given.sheet),
        "unit": given.unit,
        "map": dict(pair.rsplit("=", 1) for pair in given.map),
        "ignore": given.ignore,
        "well_order": given.well_order,
        "decimal_mark": given.decimal_mark,
    }
    with Terminal(given) as lab:
        checked = lab.check_worklist(**described, limit=MOST_ROWS if given.json else _SHOWN)
        # Work that was done before has used its liquid, which would hide the reason that matters.
        repeat = checked["earlier_plan_id"] and not given.again
        if given.check or not (checked["ok"] or repeat):
            show(given, checked, _worklist_lines)
            return int(not checked["ok"])
        if not repeat and not _agreed(given, _worklist_lines(checked)):
            return 1
        name = Path(given.file).name[:200]
        return _see_through(
            given, lab, lab.submit_worklist(**described, name=name, again=given.again)
        )


def plans(given: Namespace) -> int:
    if (given.pause or given.cancel) and not given.plan:
        given.usage_error("name the PLAN to pause or cancel")
    with Terminal(given) as lab:
        if not given.plan:
            show(given, lab.list_plans(given.limit, given.cursor), _page_lines)
        elif given.pause or given.cancel:
            account = lab.call("cancel_plan" if given.cancel else "pause_plan", given.plan)
            show(given, _followed(lab, account), account_lines)
        else:
            show(
                given,
                lab.get_plan(given.plan, limit=given.limit, cursor=given.cursor),
                account_lines,
            )
    return 0


def confirm(given: Namespace) -> int:
    with Terminal(given) as lab:
        return _see_through(given, lab, lab.confirm_step(given.plan, given.step, given.note))


def resume(given: Namespace) -> int:
    with Terminal(given) as lab:
        return _see_through(
            given, lab, lab.resume_plan(given.plan, given.choice, given.step, given.note)
        )


def _agreed(given: Namespace, preview: Iterator[str]) -> bool:
    for line in preview:
        say(line, sys.stderr if given.json else sys.stdout)
    return given.yes or ask("Run it?")


def _see_through(given: Namespace, lab: Terminal, account: JsonObject) -> int:
    """Follow a plan until it ends or needs a person. It has failed only if it is in trouble."""
    if not given.no_wait:
        account = _followed(lab, account)
    show(given, account, account_lines)
    aborted = getattr(given, "choice", None) == "abort"
    return int(account["status"] == "paused" or (account["status"] == "cancelled" and not aborted))


def _followed(lab: Terminal, account: JsonObject) -> JsonObject:
    plan_id = account["plan_id"]

    def progress(now: JsonObject) -> tuple[str, float] | None:
        doing = next((step["summary"] for step in now["current"]), "")
        return (
            (f"{doing[:50]} ({_duration(now['remaining_s'])} left)", now["fraction"])
            if now["status"] in _MOVING
            else None
        )

    advice = f"The plan goes on. To end it: benchgate plans {plan_id} --cancel, or benchgate estop"
    return follow(account, lambda: lab.get_plan(plan_id, wait_s=0.2), progress, advice)


def _forecast_lines(forecast: JsonObject) -> Iterator[str]:
    yield from (
        f"PROBLEM  step {each['step_id']}: {each['message']}" for each in forecast["problems"]
    )
    if more := forecast["problem_count"] - len(forecast["problems"]):
        yield f"PROBLEM  {more} more steps"
    yield from _outlook_lines(forecast)
    yield from forecast_lines(forecast["final"])


def _outlook_lines(forecast: JsonObject) -> Iterator[str]:
    facts = [("BLOCKED", blocker["message"]) for blocker in forecast["blockers"]]
    facts += [("tips", f"{need['count']} from {need['address']}") for need in forecast["tips"]]
    liquids = [f"{n['volume_ul']:g} uL in {n['address']} {n['wells']}" for n in forecast["liquids"]]
    facts += [("liquid", line) for line in _abridged(liquids, len(liquids))]
    if steps := forecast["approvals_needed"]:
        facts.append(("approval", f"needed for step {', '.join(steps[:_SHOWN])}"))
    if forecast["manual_steps"]:
        facts.append(("by hand", f"steps for a person: {forecast['manual_steps']}"))
    facts.append(
        ("time", f"about {_duration(forecast['estimated_s'])} at the instruments' real speed")
    )
    if simulated := forecast["simulated_devices"]:
        facts.append(("simulated", ", ".join(simulated)))
    facts += [("unchecked", what) for what in forecast["unchecked"]]
    yield from table(facts)


def _worklist_lines(checked: JsonObject) -> Iterator[str]:
    moves = [
        f"{m['source']}/{m['source_well']} -> {m['target']}/{m['target_well']}  "
        f"{m['volume_ul']:g} uL"
        for m in checked["moves"]
    ]
    yield from _abridged(moves, checked["move_count"])
    yield f"Moves: {checked['move_count']}. Trips: {checked['trips']}."
    yield from _abridged(
        [f"Skipped {each['message']}" for each in checked["skipped"]], checked["skipped_count"]
    )
    if checked["ignored_columns"]:
        yield f"Ignored columns: {', '.join(checked['ignored_columns'])}"
    if checked["earlier_plan_id"]:
        yield (
            "The same moves were submitted on this labware before, as plan "
            f"{checked['earlier_plan_id']}."
        )
    yield from (f"PROBLEM  {problem['message']}" for problem in checked["problems"])
    if checked["ok"] and checked["forecast"]:
        yield from _outlook_lines(checked["forecast"])


def account_lines(account: JsonObject) -> Iterator[str]:
    counts = ", ".join(f"{count} {status}" for status, count in account["counts"].items())
    yield f"{account['status']}: {account['name']} (plan {account['plan_id']}; steps: {counts})"
    steps = {step["id"]: step for step in (*account["steps"], *account["current"])}.values()
    yield from (
        f"  {line}"
        for line in table((s["id"], s["status"], s["summary"], s["run_id"] or "") for s in steps)
    )
    if account["next_cursor"]:
        yield f"  For more: benchgate plans {account['plan_id']} --cursor {account['next_cursor']}"
    for step in steps:
        skipped = [
            f"Step {step['id']} left out move {m['move'] + 1}: {m['why']}."
            for m in step.get("skipped_moves", ())
        ]
        yield from _abridged(skipped, step.get("skipped_move_count", 0), most=len(skipped))
    if simulated := account["simulated_devices"]:
        yield f"Simulated: {', '.join(simulated)}"
    if account["pause"]:
        yield account["pause"]["message"]
    for device in account["devices"]:
        if device["outputs_on"]:
            yield f"Still on in {device['device_id']}: {', '.join(device['outputs_on'])}"
    if silent := [
        device["device_id"] for device in account["devices"] if device["outputs_on"] is None
    ]:
        yield f"These do not say whether anything is still on: {', '.join(silent)}"
    yield from (
        f"The wait {w['step_id']} has overrun by {_duration(w['overrun_s'])}."
        for w in account["overrun_waits"]
    )
    if account["operator_must"]:
        yield "The operator must:"
        yield from (f"  {n}. {task}" for n, task in enumerate(account["operator_must"], 1))


def _page_lines(page: JsonObject) -> Iterator[str]:
    rows = (
        (
            p["plan_id"],
            moment(p["submitted_at"]),
            p["status"],
            f"{p['finished_count']}/{p['step_count']}",
            p["name"],
        )
        for p in page["plans"]
    )
    yield from table(rows, "PLAN", "SUBMITTED", "STATUS", "STEPS", "NAME")
    if page["next_cursor"]:
        yield f"For older plans, add: --cursor {page['next_cursor']}"


def _abridged(lines: list[str], count: int, most: int = _SHOWN) -> Iterator[str]:
    yield from lines[:most]
    if count > (shown := min(len(lines), most)):
        yield f"... and {count - shown} more"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
