"""`plan`, `worklist`, `plans`, `confirm` and `resume`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchgate.cli.output import agreed, say, show
from benchgate.cli.plan_lines import (
    SHOWN,
    account_lines,
    duration,
    page_lines,
    rehearsal_lines,
    worklist_lines,
)
from benchgate.cli.progress import follow
from benchgate.cli.terminal import Terminal
from benchgate.client.files import read_plan, read_text
from benchgate.model.data import JsonObject
from benchgate.model.tables.reading import MAX_ROWS

_MOVING = ("running", "cancel_requested")


def plan(given: Namespace) -> int:
    content = read_plan(given.file)
    with Terminal(given.lab) as lab:
        forecast = lab.check_plan(content)
        if given.check or not (forecast["ready"] or given.key):
            show(given, forecast, rehearsal_lines)
            return int(not forecast["ok" if given.check else "ready"])
        if not _agreed(given, rehearsal_lines(forecast)):
            return 1
        return _see_through(given, lab, lab.submit_plan(content, idempotency_key=given.key))


def worklist(given: Namespace) -> int:
    if unpaired := [pair for pair in given.map if "=" not in pair]:
        given.usage_error(f"--map takes NAME=LABWARE, not {unpaired[0]!r}")
    names = dict(pair.rsplit("=", 1) for pair in given.map)
    if len(names) < len(set(given.map)):
        given.usage_error("--map gives one name two pieces of labware")
    described = {
        "device_id": given.device,
        "text": read_text(given.file, given.sheet),
        "unit": given.unit,
        "map": names,
        "ignore": given.ignore,
        "well_order": given.well_order,
        "decimal_mark": given.decimal_mark,
    }
    with Terminal(given.lab) as lab:
        checked = lab.check_worklist(**described, limit=MAX_ROWS if given.json else SHOWN)
        # Work that was done before has used its liquid, which would hide the reason that matters.
        repeat = checked["earlier_plan_id"] and not given.again
        if given.check or not (checked["ok"] or repeat):
            show(given, checked, worklist_lines)
            return int(not checked["ok"])
        if not repeat and not _agreed(given, worklist_lines(checked)):
            return 1
        name = Path(given.file).name[:200]
        account = lab.submit_worklist(**described, name=name, again=given.again)
        return _see_through(given, lab, account)


def plans(given: Namespace) -> int:
    if given.pause and given.cancel:
        given.usage_error("give one of --pause and --cancel")
    if (given.pause or given.cancel) and not given.plan:
        given.usage_error("name the PLAN to pause or cancel")
    with Terminal(given.lab) as lab:
        if not given.plan:
            show(given, lab.list_plans(given.limit, given.cursor), page_lines)
        elif given.pause or given.cancel:
            account = lab.call("cancel_plan" if given.cancel else "pause_plan", given.plan)
            show(given, _followed(lab, account), account_lines)
        else:
            account = lab.get_plan(given.plan, limit=given.limit, cursor=given.cursor)
            show(given, account, account_lines)
    return 0


def confirm(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        return _see_through(given, lab, lab.confirm_step(given.plan, given.step, given.note))


def resume(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        account = lab.resume_plan(given.plan, given.choice, given.step, given.note)
        return _see_through(given, lab, account)


def _agreed(given: Namespace, preview: Iterator[str]) -> bool:
    for line in preview:
        say(line, sys.stderr if given.json else sys.stdout)
    return agreed(given, "Run it?", moves_hardware=False)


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
        if now["status"] not in _MOVING:
            return None
        doing = next((step["summary"] for step in now["current"]), "")
        return f"{doing[:50]} ({duration(now['remaining_s'])} left)", now["fraction"]

    advice = f"The plan goes on. To end it: benchgate plans {plan_id} --cancel, or benchgate estop"
    return follow(account, lambda: lab.get_plan(plan_id, wait_s=0.2), progress, advice)
