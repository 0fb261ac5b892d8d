"""What a script reads from outside itself: the keyboard, files and the environment."""

import builtins
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from benchgate.drivers.pylabrobot.scripts.recorder.tape import Tape

MAX_PROMPT = 500

_USES = (
    *("bool", "eq", "ne", "lt", "le", "gt", "ge", "hash", "len", "iter", "contains", "getitem"),
    *("getattr", "int", "float", "index", "str", "repr", "format", "fspath", "add", "radd", "mul"),
)
_SYSTEM = ("/usr", "/etc", "/lib", "/proc", "/sys", "/dev", "/System", "/Library")
"""Where libraries find such things as time zones and fonts."""


def install(tape: Tape) -> None:
    _replace_keyboard(tape)
    _watch_files(tape)
    _watch_environment(tape)


def _replace_keyboard(tape: Tape) -> None:
    def asking(prompt: object = "") -> Any:
        at = tape.here()

        def used(*_: Any) -> NoReturn:
            tape.refuse(f"This uses what a person would type ({at}), which is not known yet.")

        tape.add("ask", text=str(prompt).strip()[:MAX_PROMPT])
        return type("Answer", (), {f"__{use}__": used for use in _USES})()

    reads: dict[str, Any] = dict.fromkeys(("read", "readline", "__next__"), lambda *_: asking())
    builtins.input = asking
    sys.stdin = type("Keyboard", (io.TextIOBase,), reads | {"isatty": lambda _: True})()


def _watch_files(tape: Tape) -> None:
    """A file from elsewhere could change, and the script's hash stay the same."""
    packages = (
        Path(str(sys.modules[name].__file__)).parent for name in ("benchgate", "pylabrobot")
    )
    system = (*_SYSTEM, os.environ.get("SYSTEMROOT", _SYSTEM[0]), sys.prefix, sys.base_prefix)
    known = [each.resolve() for each in (*packages, *map(Path, (*system, *sys.path)))]
    known.append(tape.folder.parent)

    def missed(path: Any) -> None:
        name = Path(os.fsdecode(path)).name
        tape.note(
            f"It finds no {name}. It has only the JSON and CSV files beside it that it names."
        )

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        path = Path(os.fsdecode(arguments[0])).resolve()
        if not os.access(path, os.F_OK):
            if tape.is_caller() and not arguments[2] & os.O_CREAT:
                missed(path)
        elif not any(map(path.is_relative_to, known)):
            tape.refuse(f"This reads {path.name} from another folder. Put it beside the script.")

    def watched(test: Callable[..., bool]) -> Callable[..., bool]:
        def testing(path: Any, **named: Any) -> bool:
            if not (found := test(path, **named)) and tape.is_caller():
                missed(path)
            return found

        return testing

    for owner, names in ((os.path, ("exists", "isfile")), (Path, ("exists", "is_file"))):
        for name in names:
            setattr(owner, name, watched(getattr(owner, name)))
    sys.addaudithook(audit)


def _watch_environment(tape: Tape) -> None:
    kind: Any = type(os.environ)

    def watched(read: Callable[..., Any], at: int) -> Callable[..., Any]:
        def reading(*given: Any, **named: Any) -> Any:
            if tape.is_caller() and given[at:] and given[at] not in list(os.environ):
                tape.note(f"It finds the environment variable {given[at]} not set.")
            return read(*given, **named)

        return reading

    os.getenv = watched(os.getenv, 0)
    kind.get, kind.__contains__ = watched(kind.get, 1), watched(kind.__contains__, 1)
