"""`python -m soak [NAME[=SIZE]...]`: run scenarios, each in a pytest of its own."""

import os
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from typing import NamedTuple

from soak import ROOT


class Scenario(NamedTuple):
    tests: str
    size: int
    counts: str
    variable: str = "BENCHGATE_SOAK_SIZE"


SCENARIOS = {
    "fuzz": Scenario("tests/fuzz", 30, "times the suite's examples", "BENCHGATE_FUZZ_SCALE"),
    "heavy": Scenario("soak/scenarios/heavy.py", 100, "percent of the largest requests"),
    "disk": Scenario("soak/scenarios/disk.py", 30, "times that the disk fills"),
    "damage": Scenario("soak/scenarios/damage.py", 40, "damaged journals"),
    "clock": Scenario("soak/scenarios/clock.py", 20, "jumps of the clock"),
    "driver": Scenario("soak/scenarios/driver.py", 1_000_000, "reports, and lines of output"),
    "clients": Scenario("soak/scenarios/clients.py", 100, "e-stops under each kind of abuse"),
    "install": Scenario("soak/scenarios/install.py", 1, "demos from each installation"),
    "kills": Scenario("tests/test_crashes.py", 1000, "SIGKILLs", "BENCHGATE_CRASH_KILLS"),
    "methods": Scenario("soak/scenarios/methods.py", 5, "SIGKILLs in each bundled method"),
    "opentrons": Scenario("soak/scenarios/opentrons.py", 1, "conformance checks of each robot"),
    "stateful": Scenario(
        "tests/stateful", 150, "histories of plans and upsets", "BENCHGATE_STATEFUL_HISTORIES"
    ),
    "history": Scenario("soak/scenarios/history.py", 1_000_000, "runs"),
}


def main() -> int:
    parser = ArgumentParser(
        prog="python -m soak",
        description="Run every scenario, or those named.",
        epilog="\n".join(f"{name:8} {s.size:,} {s.counts}" for name, s in SCENARIOS.items()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("chosen", nargs="*", metavar="NAME[=SIZE]", type=_chosen)
    chosen = parser.parse_args().chosen or map(_chosen, SCENARIOS)
    # A lab's server outlives its starter, so being terminated must unwind as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failed = [name for name, size in chosen if not _passes(name, size)]
    print(f"Failed: {', '.join(failed)}" if failed else "All passed.")
    return int(bool(failed))


def _chosen(word: str) -> tuple[str, int]:
    name, sized, size = word.partition("=")
    if name not in SCENARIOS:
        raise ArgumentTypeError(f"there is no {name!r}. The scenarios are: {', '.join(SCENARIOS)}")
    if sized and not (size.isdecimal() and int(size)):
        raise ArgumentTypeError(f"the size of {name} must be a whole number above 0")
    return name, int(size) if sized else SCENARIOS[name].size


def _passes(name: str, size: int) -> bool:
    scenario, began = SCENARIOS[name], time.monotonic()
    print(f"## {name}: {size:,} {scenario.counts}", flush=True)
    command = [sys.executable, "-m", "pytest", "-qs", "--tb=short", scenario.tests]
    # With CI set, a test that lacks a program fails instead of being skipped.
    environment = os.environ | {scenario.variable: str(size), "CI": "true"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True) as tests:
        try:
            passed = tests.wait() == 0
        except KeyboardInterrupt:
            tests.send_signal(signal.SIGINT)
            tests.wait()
            raise
    print(f"{name} {'passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s\n")
    return passed


sys.exit(main())
