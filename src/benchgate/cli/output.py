"""Printing results. Text from agents and drivers stays text: it cannot drive the terminal."""

import json
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

from msgspec import to_builtins

from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.model.schema import UNIT

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: object) -> str:
    """Text with its control characters spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(line: object = "", file: TextIO | None = None) -> None:
    file = file or sys.stdout
    text = inert(line).encode(file.encoding, "backslashreplace").decode(file.encoding)
    print(text, file=file, flush=True)


def agreed(given: Namespace, question: str, *, moves_hardware: bool) -> bool:
    """Whether the person agrees, with `--yes` or at the terminal. Raises `Refusal`.

    With no terminal there is nobody to ask. A simulation then goes ahead, and hardware does not.
    """
    if given.yes:
        return True
    if not sys.stdin.isatty():
        if moves_hardware:
            message = (
                "This moves hardware, and there is no terminal to ask at. To agree, add --yes."
            )
            raise Refusal("confirmation_required", message)
        return True
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def shown_to_a_person(given: Namespace, preview: JsonObject) -> str | None:
    """The `preview_id` to which a yes at the terminal is bound. A script has seen nothing."""
    return None if given.yes or not sys.stdin.isatty() else preview["preview_id"]


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def with_units(values: JsonObject, schema: JsonObject | None) -> str:
    """The values, followed by the units that their schema gives and their names do not."""
    units = {
        name: unit
        for name, field in (schema or {}).get("properties", {}).items()
        if values.get(name) is not None and isinstance(field, dict)
        for node in (field, *field.get("anyOf", ()))
        if isinstance(node, dict) and (unit := node.get(UNIT)) and not name.endswith(f"_{unit}")
    }
    return "".join([compact(values), *(f", {name} in {unit}" for name, unit in units.items())])


def show(given: Namespace, result: Any, lines: Callable[[Any], Iterable[str]]) -> None:
    """Print a result: as JSON if that was asked for, and otherwise as its lines."""
    if given.json:
        print(json.dumps(result, indent=2))
    else:
        for line in lines(result):
            say(line)


def tell(given: Namespace, lines: Iterable[str]) -> None:
    """Print lines that are not the result. With `--json` they go to standard error."""
    for line in lines:
        say(line, sys.stderr if given.json else sys.stdout)


def complain(given: Namespace, refusal: Refusal) -> None:
    if given.json:
        print(json.dumps({"error": to_builtins(refusal.error)}, indent=2))
    say(f"benchgate: {refusal.message}", sys.stderr)


def table(rows: Iterable[Sequence[object]], *heads: str) -> list[str]:
    from rich.cells import cell_len, set_cell_size

    cells = [[inert(cell) for cell in row] for row in (*([heads] if heads else ()), *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells]


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def abridged(lines: Sequence[str], count: int) -> Iterator[str]:
    """The first lines of `count`, and how many are left out."""
    yield from lines
    if count > len(lines):
        yield f"... and {count - len(lines)} more"


def duty_lines(account: JsonObject) -> Iterator[str]:
    """What the account of a device or a plan asks of the operator."""
    if tasks := account["operator_must"]:
        yield "The operator must:"
        yield from (f"  {number}. {task}" for number, task in enumerate(tasks, 1))


def reality(work: JsonObject) -> str:
    """Whether a run, or a request for approval, touches the real world."""
    return "HARDWARE" if work["physical_execution"] else "simulated"


def label(mode: str) -> str:
    """A device's mode, in words that cannot be mistaken."""
    return "HARDWARE" if mode == "hardware" else f"simulated ({mode})"


def moment(timestamp: str) -> str:
    return f"{timestamp[:10]} {timestamp[11:19]} UTC"
