"""Waits, the clock and chance, as a script meets them while it is recorded.

Only the script's own calls are changed. Those of the libraries below it work as ever.
"""

import asyncio
import datetime
import math
import os
import random
import selectors
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from benchgate.drivers.pylabrobot.scripts.actions import Clock
from benchgate.drivers.pylabrobot.scripts.recorder.tape import Tape

_CLOCKS: dict[Clock, tuple[datetime.datetime | None, float]] = {
    "true": (None, 10),
    "early": (datetime.datetime(2024, 1, 1), 0.001),  # noqa: DTZ001 (the bench's own time)
    "late": (datetime.datetime(2034, 12, 31, 23, 55), 3600),  # noqa: DTZ001
}
"""When the run starts, and how many seconds each action takes. Those are a Monday and a Sunday."""
_TICK_S = 0.001
_BRIEF_S = 0.5
"""A library may pause for less than this, as when it polls. A longer pause is for the bench."""


def install(tape: Tape, clock: Clock) -> None:
    _keep_waits(tape)
    _replace_clock(tape, clock)
    _watch_chance(tape)


def _keep_waits(tape: Tape) -> None:
    sleep, asleep = time.sleep, asyncio.sleep
    wait_for_event, select = threading.Event.wait, selectors.DefaultSelector.select

    def keep(seconds: float) -> None:
        if not math.isfinite(seconds):
            tape.refuse("This wait never ends.")
        if threading.current_thread() is not threading.main_thread():
            tape.refuse("This waits in another thread, and a run has one order.")
        if seconds > 0:
            tape.add("wait", seconds=float(seconds))

    def sleeping(seconds: float) -> None:
        (keep if tape.is_caller() or seconds >= _BRIEF_S else sleep)(seconds)

    async def kept(delay: float, result: Any) -> Any:
        async with tape.alone():
            keep(delay)
        return result

    def asleeping(delay: float, result: Any = None) -> Any:
        return (kept if tape.is_caller() and delay > 0 else asleep)(delay, result)

    def refuse_wait() -> NoReturn:
        tape.refuse("It waits for an event or a timer. Only time.sleep and asyncio.sleep are kept.")

    def waiting(event: threading.Event, timeout: float | None = None) -> bool:
        return refuse_wait() if tape.is_caller() else wait_for_event(event, timeout)

    def selecting(selector: Any, timeout: float | None = None) -> Any:
        return refuse_wait() if timeout else select(selector, timeout)

    _put(time, sleep=sleeping)
    _put(asyncio, sleep=asleeping)
    _put(threading.Event, wait=waiting)
    _put(selectors.DefaultSelector, select=selecting)


def _replace_clock(tape: Tape, clock: Clock) -> None:
    start, action_s = _CLOCKS[clock]
    start_s, readings = start.timestamp() if start else time.time(), 0

    def now_s() -> float:
        nonlocal readings
        readings += 1  # So that a loop which watches the clock comes to its end.
        recording = tape.recording
        recording.varying = recording.varying or f"{tape.here()} reads the clock"
        return start_s + tape.waited_s + action_s * len(recording.actions) + _TICK_S * readings

    def replace(owner: Any, name: str, told: Callable[..., Any], arguments: int = 0) -> None:
        """With more than so many arguments, the function is told the time and does not read it."""
        true = getattr(owner, name)

        def reading(*given: Any) -> Any:
            return told(*given) if len(given) == arguments and tape.is_caller() else true(*given)

        setattr(owner, name, reading)

    for name in ("time", "monotonic", "perf_counter"):
        replace(time, name, now_s)
        replace(time, f"{name}_ns", lambda: int(now_s() * 1e9))
    replace(time, "localtime", lambda: time.localtime(now_s()))
    replace(time, "gmtime", lambda: time.gmtime(now_s()))
    replace(time, "ctime", lambda: time.ctime(now_s()))
    replace(time, "strftime", lambda form: time.strftime(form, time.localtime(now_s())), 1)
    replace(asyncio.BaseEventLoop, "time", lambda _: now_s(), 1)

    class Moment(datetime.datetime):
        __slots__ = ()

        @classmethod
        def now(cls, tz: datetime.tzinfo | None = None) -> Any:
            return cls.fromtimestamp(now_s() if tape.is_caller() else time.time(), tz)

        @classmethod
        def today(cls) -> Any:
            return cls.fromtimestamp(now_s())

        @classmethod
        def utcnow(cls) -> Any:
            return cls.fromtimestamp(now_s(), datetime.UTC).replace(tzinfo=None)

    class Day(datetime.date):
        __slots__ = ()

        @classmethod
        def today(cls) -> Any:
            return cls.fromtimestamp(now_s())

    _put(datetime, datetime=Moment, date=Day)


def _watch_chance(tape: Tape) -> None:
    """Two recordings of one toss agree half of the time, so a toss is refused outright."""
    seed, urandom, unseeded = random.Random.seed, os.urandom, {id(random.random.__self__)}  # type: ignore[attr-defined]

    def seeding(generator: random.Random, a: Any = None, version: int = 2) -> None:
        (unseeded.add if a is None else unseeded.discard)(id(generator))
        seed(generator, a, version)

    def watched(draw: Callable[..., Any]) -> Callable[..., Any]:
        def drawing(generator: random.Random, *given: Any, **named: Any) -> Any:
            by_chance = id(generator) in unseeded or isinstance(generator, random.SystemRandom)
            if by_chance and tape.is_caller():
                tape.refuse("This draws a random number with no seed, so no two runs are alike.")
            return draw(generator, *given, **named)

        return drawing

    def entropy(size: int) -> bytes:
        recording = tape.recording
        recording.varying = recording.varying or f"{tape.here()} draws random bytes"
        return urandom(size)

    shared = random.random.__self__  # type: ignore[attr-defined]
    for name in random.__all__:
        if getattr(getattr(random, name), "__self__", None) is shared:
            replaced = seeding if name == "seed" else watched(getattr(random.Random, name))
            setattr(random.Random, name, replaced)
            setattr(random, name, getattr(shared, name))
    _put(random.SystemRandom, random=watched(random.SystemRandom.random))
    _put(random, _urandom=entropy)
    _put(os, urandom=entropy)


def _put(owner: Any, **members: Any) -> None:
    for name, member in members.items():
        setattr(owner, name, member)
