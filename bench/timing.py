"""Sampling contenders in turn, so that whatever else the machine does falls on all alike."""

from collections.abc import Callable, Mapping
from statistics import median
from time import perf_counter
from typing import TypeVar

Name = TypeVar("Name")

Round = Callable[[], list[float]]
"""Takes one short round of samples."""


def timed(work: Callable[[], object], count: int) -> Round:
    """A round that gives the seconds of each of `count` calls."""

    def once() -> float:
        began = perf_counter()
        work()
        return perf_counter() - began

    return lambda: [once() for _ in range(count)]


def interleaved(contenders: Mapping[Name, Round], rounds: int) -> dict[Name, list[float]]:
    """Each one's samples, after a round to warm up. They take turns at going first."""
    names = list(contenders)
    for name in names:
        contenders[name]()
    samples: dict[Name, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            samples[name] += contenders[name]()
        names.append(names.pop(0))
    return samples


def medians(contenders: Mapping[Name, Round], rounds: int) -> dict[Name, float]:
    return {name: median(samples) for name, samples in interleaved(contenders, rounds).items()}
