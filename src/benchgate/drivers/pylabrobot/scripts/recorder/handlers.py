"""A script's `except` clauses around the robot's work, which a recording never enters."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from benchgate.drivers.pylabrobot.scripts.recorder.tape import Tape

_SENSED = re.compile(r"NoTip|HasTip|TooLittle|Channelized|Firmware|STAR|Hamilton|Clot|Liquid")
"""In the names of the errors by which a STAR says what its sensors have found."""
_TIDYING = ("stop", "discard_tips", "return_tips", "discard_tips96", "return_tips96", "drop_tips")


def check_handlers(tape: Tape) -> None:
    """A clause that works on after what a sensor found is a branch on that sensor."""
    for frame in tape.frames():
        file = frame.f_code.co_filename
        for lines, line, branches in _handlers(file):
            if frame.f_lineno not in lines:
                continue
            if branches:
                message = (
                    "This goes another way if the robot senses a fault, which is not known yet."
                )
                tape.problem(message, tape.named(file, line))
            else:
                message = "This is never run. After a fault, the plan pauses for an operator."
                tape.note(message, tape.named(file, line))


@cache
def _handlers(file: str) -> list[tuple[range, int, bool]]:
    """For each: the lines that it guards, its own line, and whether it is such a branch."""
    return [
        (range(node.lineno, (node.body[-1].end_lineno or 0) + 1), each.lineno, _branches(each))
        for node in ast.walk(ast.parse(Path(file).read_bytes()))
        if isinstance(node, ast.Try | ast.TryStar)
        for each in node.handlers
    ]


def _branches(handler: ast.ExceptHandler) -> bool:
    if isinstance(handler.body[-1], ast.Raise):
        return False
    expected = handler.type is not None and _SENSED.search(ast.unparse(handler.type))
    return bool(expected) or any(name not in _TIDYING for name in _awaited(handler))


def _awaited(handler: ast.ExceptHandler) -> Iterator[str]:
    for node in ast.walk(handler):
        if isinstance(node, ast.Await) and isinstance(node.value, ast.Call):
            yield ast.unparse(node.value.func).rpartition(".")[2]
