"""`protocol`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import to_builtins

from benchgate.cli.output import agreed, compact, indented, show, shown_to_a_person, table, tell
from benchgate.cli.plan_lines import SHOWN, duration, rehearsal_lines
from benchgate.cli.plans import run_plan
from benchgate.cli.runs import see_through
from benchgate.cli.terminal import Terminal
from benchgate.client.files import read_text
from benchgate.config.protocols import handed_in, read_protocol
from benchgate.model.data import JsonObject
from benchgate.model.protocols import calling_step
from benchgate.model.refusal import Refusal


def protocol(given: Namespace) -> int:
    if given.check + given.review + given.load > 1:
        given.usage_error("give only one of --check, --review and --load")
    asked = {
        "device_id": given.device,
        "protocol": to_builtins(read_protocol(Path(given.file))),
        "parameters": dict(_parameters(given)),
    }
    lines = partial(_check_lines, typed=dict(pair.split("=", 1) for pair in given.param))
    with Terminal(given.lab) as lab:
        checked = _check(given, lab, asked)
        repeated = (
            given.key and not given.check and checked["request"] and not checked["plan_steps"]
        )
        if given.check or not (checked["ok"] or repeated):
            show(given, checked, lines)
            return int(not checked["ok"])
        tell(given, lines(checked))
        if given.review:
            return _review(given, lab, checked)
        if checked["ok"] and checked["loading"]:
            if not _load(given, lab, checked):
                return 1
            before, checked = checked, _check(given, lab, asked)
            if not checked["ok"]:
                show(given, checked, lines)
                return 1
            tell(given, (note for note in checked["notes"] if note not in before["notes"]))
        real = checked["physical_execution"]
        if checked["plan_steps"] and not real:
            return run_plan(given, lab, _plan(given, checked))
        question = "Have you reviewed this file, and shall it run?" if real else "Run it?"
        if not agreed(given, question, moves_hardware=real):
            return 1
        if real and checked["ok"]:
            lab.review_protocol(given.device, checked["sha256"])
        shown = shown_to_a_person(given, checked)
        if checked["plan_steps"]:
            agreed_to = Namespace(**vars(given) | {"yes": True})
            return run_plan(agreed_to, lab, _plan(given, checked), shown)
        request = checked["request"] | {"idempotency_key": given.key or None}
        return see_through(given, lab, lab.submit_execution(request, preview_id=shown))


def _parameters(given: Namespace) -> Iterator[tuple[str, str]]:
    """As text. The driver knows the type of each."""
    for pair in given.param:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            given.usage_error(f"--param takes NAME=VALUE, not {pair!r}")
        yield name, read_text(value, None) if value.lower().endswith(".csv") else value


def _check(given: Namespace, lab: Terminal, asked: JsonObject) -> JsonObject:
    checked: JsonObject = lab.check_protocol(**asked)
    if checked["ok"] and checked["plan_steps"] and not checked["loading"]:
        forecast = lab.check_plan(_plan(given, checked))
        if forecast["ok"]:
            checked |= {"preview_id": forecast["preview_id"]}
        else:
            checked |= {"ok": False, "problems": list(rehearsal_lines(forecast))}
    return checked


def _plan(given: Namespace, checked: JsonObject) -> JsonObject:
    file_name, sha256 = Path(given.file).name, checked["sha256"]
    step = calling_step(handed_in(file_name), given.device, sha256)
    return {"name": f"{file_name[:120]}, sha256 {sha256}", "steps": [step]}


def _review(given: Namespace, lab: Terminal, checked: JsonObject) -> int:
    if not agreed(given, "Have you reviewed this file?", moves_hardware=True):
        return 1
    review = lab.review_protocol(given.device, checked["sha256"])
    show(given, review, lambda _: iter([f"This version may now run on {given.device}."]))
    return 0


def _load(given: Namespace, lab: Terminal, checked: JsonObject) -> bool:
    """What is on a deck is never assumed, not even with `--yes`."""
    if not (given.load or sys.stdin.isatty()):
        message = "The ledger lacks the labware of its loading list. To load that, add --load."
        raise Refusal("precondition_unmet", message, precondition="container_exists")
    asking = Namespace(yes=given.load)
    if not agreed(asking, "Is all of that list on the deck?", moves_hardware=True):
        return False
    note = f"The loading list of {Path(given.file).name}, whose volumes are the least it needs."
    shown = shown_to_a_person(asking, checked)
    lab.load_for_protocol(checked["loading"], checked["labware_types"], note, shown)
    return True


def _check_lines(checked: JsonObject, typed: dict[str, str]) -> Iterator[str]:
    """A parameter that is a table has no value, and is shown by the file that was `typed`."""
    yield from checked["notes"]
    yield f"{checked['title'] or 'The protocol'}, sha256 {checked['sha256']}"
    if checked["parameters"]:
        values = (
            f"{each['name']}={compact(each['value'])}"
            if "value" in each
            else f"{each['name']}={typed.get(each['name'], '(no file given)')}"
            for each in checked["parameters"]
        )
        yield f"Parameters: {', '.join(values)}"
    if checked["loading"]:
        yield "To be loaded, with at least these volumes:"
        rows = ((each["site"], each["type"], _contents(each)) for each in checked["loading"])
        yield from indented(table(rows, "SLOT", "TYPE", "CONTENTS"))
    if moves := checked["moves"]:
        shown = (
            (_well(m, "source"), _well(m, "target"), f"{m['volume_ul']:g}") for m in moves[:SHOWN]
        )
        yield from table(shown, "FROM", "TO", "uL")
        if len(moves) > SHOWN:
            yield f"and {len(moves) - SHOWN} more, which --json lists."
    yield from (f"It pauses: {message}" for message in checked["pauses"])
    if moves or checked["ok"]:
        time = duration(checked["duration_s"])
        yield f"Moves: {len(moves)}. Tips: {checked['tips']}. Time: about {time}."
    if checked["problems"]:
        yield from ("It cannot run:", *indented(checked["problems"]))
    yield from (f"Not yet: {blocker['message']}" for blocker in checked["blockers"])


def _well(move: JsonObject, end: str) -> str:
    return "/".join(filter(None, (move[end], move[f"{end}_well"])))


def _contents(load: JsonObject) -> str:
    return "; ".join(
        f"{held['volume_ul']:g} uL in {wells}" if "volume_ul" in held else f"no tip in {wells}"
        for wells, held in load.get("wells", {}).items()
    )
