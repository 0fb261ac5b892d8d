"""`plan`, `worklist`, `plans`, `confirm` and `resume`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchgate.api.plans import MAX_PREVIEWED
from benchgate.cli import layouts, runs
from benchgate.cli.arguments import with_pairs
from benchgate.cli.output import agreed, indented, show, shown_to_a_person, tell
from benchgate.cli.plan_lines import (
    SHOWN,
    account_lines,
    duration,
    page_lines,
    preview_lines,
    rehearsal_lines,
    worklist_lines,
)
from benchgate.cli.progress import follow
from benchgate.cli.terminal import Terminal
from benchgate.client.files import read_plan
from benchgate.model.data import JsonObject
from benchgate.model.plans.definition import PlanStep
from benchgate.model.plans.manual import change_lines
from benchgate.model.refusal import Refusal
from benchgate.model.tables.records import MAX_ROWS

_MOVING = ("running", "cancel_requested")


def plan(given: Namespace) -> int:
    return rehearse_and_run(given, read_plan(given.file))


def rehearse_and_run(given: Namespace, content: JsonObject) -> int:
    with Terminal(given.lab) as lab:
        return run_plan(given, lab, content)


def run_plan(
    given: Namespace, lab: Terminal, content: JsonObject, preview_id: str | None = None
) -> int:
    """`preview_id` is that of a check to which a person has already agreed."""
    forecast = lab.check_plan(content)
    if given.check or not (forecast["ready"] or given.key):
        show(given, forecast, rehearsal_lines)
        return int(not forecast["ok" if given.check else "ready"])
    # A plan that is not ready is sent only for its key, but might be ready when it arrives.
    used = _devices_of(lab, content)
    tell(given, rehearsal_lines(forecast))
    if not agreed(given, "Run it?", moves_hardware=_has_hardware(lab, used, forecast)):
        return 1
    preview_id = preview_id or shown_to_a_person(given, forecast)
    account = lab.submit_plan(content, idempotency_key=given.key, preview_id=preview_id)
    return _see_through(given, lab, account)


def worklist(given: Namespace) -> int:
    described = layouts.described(given, given.file) | {
        "device_id": given.device,
        "robot": given.robot,
        "options": with_pairs(given, {}, given.option, {}) or None,
    }
    with Terminal(given.lab) as lab:
        checked = lab.check_worklist(**described, limit=MAX_ROWS if given.json else SHOWN)
        # Work that was done before has used its liquid, which would hide the reason that matters.
        repeat = checked["earlier_plan_id"] and not given.again
        if given.check or not (checked["ok"] or repeat):
            show(given, checked, worklist_lines)
            return int(not checked["ok"])
        if repeat:
            advice = "To do all of it a second time, say `again` (--again)."
            found = {name: checked["repeats"][name] for name in ("plan_id", "status")}
            message = f"{checked['repeats']['message']} {advice}"
            if found["status"] == "paused":
                message += f" Otherwise, go on with that plan: benchgate resume {found['plan_id']}"
            raise Refusal("already_run", message, **found, repeats=checked["repeats"])
        tell(given, worklist_lines(checked))
        real = _has_hardware(lab, {given.device}, checked["forecast"])
        if not agreed(given, "Run it?", moves_hardware=real):
            return 1
        name = Path(given.file).name[:200]
        shown = checked["forecast"] and shown_to_a_person(given, checked["forecast"])
        account = lab.submit_worklist(**described, name=name, again=given.again, preview_id=shown)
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
            if not given.json:
                tell(given, _manual_lines(lab, account, _waiting(account)))
    return 0


def confirm(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        try:
            account = lab.get_plan(given.plan, limit=0)
        except Refusal as no_plan:
            try:
                record = lab.get_execution(given.plan)
            except Refusal:
                raise no_plan from None
            return runs.confirm(given, lab, record)
        step_ids = [given.step] if given.step else _waiting(account)
        # The step is named, so that the one that was shown is the one that is confirmed.
        step_id = step_ids[0] if len(step_ids) == 1 else None
        if step_id and (changes := list(_manual_lines(lab, account, step_ids))):
            tell(given, changes)
            if not agreed(given, "Is all of that so?", moves_hardware=False):
                return 1
        if not step_ids and account["status"] == "running":
            message = "No step of the plan is waiting for an operator."
            raise Refusal("confirm_refused", message, waiting=[])
        return _see_through(given, lab, lab.confirm_step(given.plan, step_id, given.note))


def resume(given: Namespace) -> int:
    named = {"plan_id": given.plan, "choice": given.choice, "step_id": given.step}
    with Terminal(given.lab) as lab:
        if given.check:
            preview = lab.check_resume(**named, limit=MAX_PREVIEWED)
            show(given, preview, preview_lines)
            return int(preview["refusal"] is not None)
        try:
            account = lab.resume_plan(**named, note=given.note, accept=given.accept)
        except Refusal as refusal:
            if refusal.details.get("reason") not in ("acceptance_needed", "preview_changed"):
                raise
            preview = lab.check_resume(**named, limit=MAX_PREVIEWED)
            tell(given, preview_lines(preview, in_full=False))
            # Even in a simulation, nothing is left out just because there is nobody to ask.
            if given.accept or not (given.yes or sys.stdin.isatty()):
                raise
            if not agreed(given, "Go on like this?", moves_hardware=True):
                return 1
            account = lab.resume_plan(**named, note=given.note, accept=preview["preview_id"])
        return _see_through(given, lab, account)


def _devices_of(lab: Terminal, content: JsonObject) -> set[str]:
    """Those that a plan may use. Of a step that stands for others, that could be any."""
    steps = content["steps"]
    if any(step.get(kind) for step in steps for kind in ("method", "repeat", "normalise", "pool")):
        return {each["device_id"] for each in lab.list_devices()}
    return {step["device_id"] for step in steps if step.get("device_id")}


def _has_hardware(lab: Terminal, device_ids: set[str], forecast: JsonObject) -> bool:
    """A forecast with problems has not seen every device, so the others are asked."""
    others = device_ids.difference(forecast["simulated_devices"])
    if forecast["ok"] or not others:
        return bool(forecast["physical_execution"])
    return any(
        each["physical_execution"] for each in lab.list_devices() if each["device_id"] in others
    )


def _waiting(account: JsonObject) -> list[str]:
    return [step["id"] for step in account["current"] if step["status"] == "waiting"]


def _manual_lines(lab: Terminal, account: JsonObject, step_ids: list[str]) -> Iterator[str]:
    """All that confirming some manual steps would enter in the ledger."""
    written = lab.list_plan_steps(account["plan_id"], step_ids)["steps"] if step_ids else {}
    for step_id, fields in written.items():
        if changes := list(change_lines(step := PlanStep(**fields))):
            yield f"Step {step_id}: {step.manual}"
            yield f"Confirming it enters this in the ledger, as {account['submitted_by']} wrote it:"
            yield from indented(changes)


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
