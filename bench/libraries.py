"""Timing a driver, alone and through the gateway, against the library that it is built on."""

from collections.abc import Iterator
from contextlib import nullcontext
from types import SimpleNamespace

from bench.report import Comparison, Margin
from bench.timing import Round, medians

CALLS = 20
UNRECORDED = SimpleNamespace(
    step=lambda name: nullcontext(),
    evidence=lambda *_, **__: None,
    release=lambda: None,
    cancel_requested=False,
)
"""A run with no gateway behind it, for timing the driver alone."""


def against_library(
    what: str, name: str, library: Round, driver: Round, gateway: Round
) -> Iterator[Comparison]:
    rounds = {name: library, "the driver alone": driver, "client, journal and all": gateway}
    times = medians(rounds, 25)
    theirs = times.pop(name)
    for way, ours in times.items():
        yield Comparison(f"{what}: {way}", ours, name, theirs, Margin(0.002))
