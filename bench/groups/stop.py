"""From a client's request for the e-stop until the stop of a blocked driver is entered."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import quantiles

from bench import rivals
from bench.child import Caller
from bench.lab import CROWD, DEVICE, Lab, running_lab
from bench.report import Comparison, Cost
from bench.timing import interleaved, medians

TITLE = "The e-stop"

LABWIRE_WAYS = {"labwire, stop command": "block", "labwire, busy loop": "watch"}


def measure(scratch: Path) -> Iterator[Comparison]:
    with running_lab(scratch, [DEVICE, *CROWD]) as lab, lab.caller([DEVICE]) as ours:
        yield from _at_rest(ours)
        yield _under_load(lab, ours)


def _at_rest(ours: Caller) -> Iterator[Comparison]:
    with ExitStack() as stack:
        rounds = {"ours": ours.round("stops", "block", 10)}
        if labwire := stack.enter_context(rivals.labwire(stages=1)):
            theirs = stack.enter_context(labwire.caller())
            rounds |= {way: theirs.round("stops", how, 10) for way, how in LABWIRE_WAYS.items()}
        stop = medians(rounds, 20)
    for way in LABWIRE_WAYS:
        yield Comparison("Request to stop entered", stop["ours"], way, stop.get(way), Cost(0.5))


def _under_load(lab: Lab, ours: Caller) -> Comparison:
    rounds = {"stop": ours.round("stops", "block", 5), "read": ours.round("lone_reads", 5)}
    with lab.caller(CROWD) as crowd:
        crowd.order("load")
        samples = interleaved(rounds, 100)
        crowd.order("unload")
    stop, read = (quantiles(samples[name], n=100)[-1] for name in rounds)
    what = f"The same at p99, {len(CROWD)} other devices busy"
    return Comparison(what, stop, "our state read", read, Cost(1))
