"""Keeping a lab's own code from setting up a real instrument, on a device served as simulated.

That code may build its handler anywhere, so the checks are in the `setup` of the library's classes.
They apply only within `simulators_only`, and only to the task that has entered that.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from benchgate.drivers.pylabrobot.library import plr

_SIMULATORS = ("chatterbox", "simulator", "serializing")
"""In the names of the library's modules whose back ends reach no robot."""
_HANDLER = ("liquid_handling", "LiquidHandler")
_USB_LINKS = (("io.usb", "USB"), ("io.hid", "HID"), ("io.ftdi", "FTDI"))
_OTHER_LINKS = (
    ("io.serial", "Serial"),
    ("io.socket", "Socket"),
    ("liquid_handling.backends.opentrons_backend", "OpentronsOT2Backend"),
)
"""A vendor's simulator may answer on one of these."""

_barred = ContextVar[frozenset[tuple[str, str]]]("simulators_only", default=frozenset())


@contextmanager
def simulators_only(*, vouched_for: bool, mock: bool) -> Iterator[None]:
    """Setting up what may reach an instrument raises `ValueError`, with nothing sent.

    A simulator that the lab has `vouched_for` may be built on the back end of a robot.
    """
    barred = {*_USB_LINKS, *(_OTHER_LINKS if mock or not vouched_for else ())}
    barred |= set() if vouched_for else {_HANDLER}
    for each in barred:
        _guard_setup(*each)
    token = _barred.set(frozenset(barred))
    try:
        yield
    finally:
        _barred.reset(token)


@cache
def _guard_setup(module: str, name: str) -> None:
    kind = getattr(plr(module), name)
    set_up = kind.setup

    @wraps(set_up)
    async def guarded(target: Any, *arguments: Any, **keywords: Any) -> Any:
        if (module, name) in _barred.get():
            if (module, name) != _HANDLER:
                raise ValueError(
                    f"it opens PyLabRobot's {name}, so it must be served in mode hardware"
                )
            if _drives_a_robot(target.backend):
                raise ValueError(
                    f"{type(target.backend).__name__} drives a real robot, so it must be served "
                    'in mode hardware. If it is a simulator, set mode = "simulated" in its class'
                )
        return await set_up(target, *arguments, **keywords)

    kind.setup = guarded


def _drives_a_robot(backend: Any) -> bool:
    """By the nearest of the library's classes. Nothing can be told of one written from scratch."""
    nearest = next(c for c in type(backend).__mro__ if c.__module__.startswith("pylabrobot."))
    from_scratch = nearest is plr("liquid_handling.backends").LiquidHandlerBackend
    return not (from_scratch or any(word in nearest.__module__ for word in _SIMULATORS))
