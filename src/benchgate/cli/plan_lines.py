"""Plans and worklists as lines: their previews, and how they stand."""

from collections.abc import Iterator
from datetime import timedelta

from benchgate.cli.layouts import with_options, without_repeats
from benchgate.cli.output import abridged, duty_lines, indented, moment, table
from benchgate.cli.plates import forecast_lines
from benchgate.model.data import JsonObject
from benchgate.model.worklists import technique
from benchgate.present.containers import number
from benchgate.present.plans import move_words, preview_sections

_FURTHER_ROLES = ("diluent volume", *technique.ROLES)
SHOWN = 12
"""How many of a long list's items a preview shows."""


def rehearsal_lines(forecast: JsonObject) -> Iterator[str]:
    problems = [f"PROBLEM  step {p['step_id']}: {p['message']}" for p in forecast["problems"]]
    yield from abridged(problems, forecast["problem_count"])
    yield from _forecast_facts(forecast)
    loading = forecast["loading"] or []
    if (forecast["methods"] or not forecast["ok"]) and loading:
        yield from ("Load:", *indented(table(row for item in loading for row in _to_load(item))))
    if any("within_s" in step for step in forecast["schedule"]):
        yield from ("Schedule:", *indented(_schedule_lines(forecast)))
    if forecast["provisional"]:
        yield "Afterwards: what the wells will hold is known only once the plan has measured."
    elif forecast["final"]:
        yield from ("Afterwards:", *forecast_lines(forecast["final"]))


def _to_load(item: JsonObject) -> Iterator[tuple[str, str, str, str]]:
    lines = []
    for each in (contents := item.get("contents", []))[:SHOWN]:
        samples = ", ".join(each["samples"][:2]) + ", ..." * (len(each["samples"]) > 2)
        line = f"{number(each['volume_ul'])} uL {samples and f'of {samples} '}in {each['wells']}"
        lines.append(f"{line}: ADD {number(each['short_ul'])} uL" if each["short_ul"] else line)
    lines = list(abridged(lines, len(contents)))
    if "tips" in item:
        lacking = f": ADD {item['short_tips']}" if "short_tips" in item else ""
        lines.append(f"{item['tips']} tips{lacking}")
    if "refill" in item:
        lines.append("MORE THAN IT HOLDS: a manual step must refill it on the way")
    yield item["address"], item["site"] or "", item["type"], lines[0] if lines else ""
    yield from (("", "", "", line) for line in lines[1:])


def _schedule_lines(forecast: JsonObject) -> Iterator[str]:
    rows = [
        (
            str(timedelta(seconds=round(step["start_s"]))),
            step["step_id"],
            step.get("device_id", ""),
            duration(step["end_s"] - step["start_s"]),
            f"within {duration(step['within_s'])}" if "within_s" in step else "",
        )
        for step in forecast["schedule"][:SHOWN]
    ]
    return abridged(list(table(rows)), forecast["step_count"])


def _forecast_facts(forecast: JsonObject) -> Iterator[str]:
    facts = [("BLOCKED", blocker["message"]) for blocker in forecast["blockers"]]
    facts += [("tips", f"{need['count']} from {need['address']}") for need in forecast["tips"]]
    liquids = [
        f"{number(need['volume_ul'])} uL in {need['address']} {need['wells']}"
        for need in forecast["liquids"][:SHOWN]
    ]
    facts += [("liquid", line) for line in abridged(liquids, len(forecast["liquids"]))]
    facts += [("method", f"{each['name']} ({each['sha256'][:12]})") for each in forecast["methods"]]
    facts += [("remark", remark) for remark in forecast["remarks"]]
    if steps := forecast["approvals_needed"]:
        listed = ", ".join(abridged(steps[:SHOWN], len(steps)))
        facts.append(("approval", f"needed for step {listed}"))
    if forecast["manual_steps"]:
        facts.append(("by hand", f"steps for a person: {forecast['manual_steps']}"))
    estimate = duration(forecast["estimated_s"])
    facts.append(("time", f"about {estimate} at the instruments' real speed"))
    if simulated := forecast["simulated_devices"]:
        facts.append(("simulated", ", ".join(simulated)))
    facts += [("unchecked", what) for what in forecast["unchecked"]]
    yield from table(facts)


def worklist_lines(checked: JsonObject) -> Iterator[str]:
    yield from abridged(list(map(move_words, checked["moves"][:SHOWN])), checked["move_count"])
    yield f"Moves: {checked['move_count']}. Trips: {checked['trips']}."
    skipped = [f"Skipped {row['message']}" for row in checked["skipped"][:SHOWN]]
    yield from abridged(skipped, checked["skipped_count"])
    if honoured := [
        f"{h} as the {r}" for r, h in checked["columns"].items() if r in _FURTHER_ROLES
    ]:
        yield f"Also read: {', '.join(honoured)}"
    if checked["ignored_columns"]:
        yield f"Ignored columns: {', '.join(checked['ignored_columns'])}"
    if checked["repeats"]:
        yield checked["repeats"]["message"]
    problems = [
        f"PROBLEM  {line}" for line in without_repeats(map(with_options, checked["problems"]))
    ]
    yield from abridged(problems, checked["problem_count"])
    if checked["ok"] and checked["forecast"]:
        yield from _forecast_facts(checked["forecast"])


def preview_lines(preview: JsonObject, *, in_full: bool = True) -> Iterator[str]:
    for section in preview_sections(preview):
        lines = section.lines[:SHOWN] if section.routine and not in_full else section.lines
        yield f"{section.title}:"
        yield from indented(abridged(lines, section.total))
    if not preview["goes_on"]:
        yield "The plan stays paused, since other steps need a choice too."
    if preview["refusal"]:
        yield f"PROBLEM  {preview['refusal']['message']}"
    yield from preview["to_accept"]
    yield f"Preview {preview['preview_id']}"


def account_lines(account: JsonObject) -> Iterator[str]:
    counts = ", ".join(f"{count} {status}" for status, count in account["counts"].items())
    line = f"{account['status']}: {account['name']} (plan {account['plan_id']}; steps: {counts})"
    yield f"{line}, BUT {account['caveat']}" if account["caveat"] else line
    yield from _step_lines(account)
    if found := [_finding(each) for each in account["results"] if "statistics" in each]:
        yield from ("Found:", *indented(found[:SHOWN]))
        if account["more_results"] or found[SHOWN:]:
            yield f"  This is only a part. For all: benchgate readings --plan {account['plan_id']}"
    if simulated := account["simulated_devices"]:
        yield f"Simulated: {', '.join(simulated)}"
    yield from _pause_lines(account)
    yield from duty_lines(account)


def _step_lines(account: JsonObject) -> Iterator[str]:
    steps = {step["id"]: step for step in (*account["steps"], *account["current"])}.values()
    rows = ((step["id"], step["status"], step["summary"], step["run_id"] or "") for step in steps)
    yield from indented(table(rows))
    if account["next_cursor"]:
        yield f"  For more: benchgate plans {account['plan_id']} --cursor {account['next_cursor']}"
    for step in steps:
        skipped = [
            f"Step {step['id']} left out {move_words(each)}, as {each['why']}."
            for each in step.get("skipped_moves", ())
        ]
        yield from abridged(skipped, step.get("skipped_move_count", 0))
        if wells := step.get("short_wells"):
            yield f"Step {step['id']} uses wells that have missed liquid: {wells}."
        if remark := step.get("remark"):
            yield f"Step {step['id']}: {remark}"


def _finding(result: JsonObject) -> str:
    figures = result["statistics"]
    least = f"{figures['min']:g} ({figures['lowest']})"
    most = f"{figures['max']:g} ({figures['highest']})"
    mean = f", mean {figures['mean']:g}" if "cv_percent" in figures else ""
    unit = f", in {result['unit']}" if "unit" in result else ""
    return f"{result['what']}{unit}: from {least} to {most}{mean}"


def _pause_lines(account: JsonObject) -> Iterator[str]:
    if account["pause"]:
        yield account["pause"]["message"]
    outputs = {device["device_id"]: device["outputs_on"] for device in account["devices"]}
    yield from (f"Still on in {name}: {', '.join(on)}" for name, on in outputs.items() if on)
    if silent := [name for name, on in outputs.items() if on is None]:
        yield f"These do not say whether anything is still on: {', '.join(silent)}"
    for wait in account["overrun_waits"]:
        yield f"The {_overran(wait)} has overrun by {duration(wait['overrun_s'])}."
    overruns = [
        f"The {_overran(wait)} overran by {duration(wait['overrun_s'])}."
        for wait in account["overruns"][:SHOWN]
    ]
    yield from abridged(overruns, account["overrun_count"])


def _overran(overrun: JsonObject) -> str:
    return f"{'window of step' if 'within_s' in overrun else 'wait'} {overrun['step_id']}"


def page_lines(page: JsonObject) -> Iterator[str]:
    rows = (
        (
            p["plan_id"],
            moment(p["submitted_at"]),
            p["status"],
            f"{p['finished_count']}/{p['step_count']}",
            p["name"],
            p["caveat"] or "",
        )
        for p in page["plans"]
    )
    yield from table(rows, "PLAN", "SUBMITTED", "STATUS", "STEPS", "NAME", "CAVEAT")
    if page["next_cursor"]:
        yield f"For older plans, add: --cursor {page['next_cursor']}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{round(seconds, 1):g} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
