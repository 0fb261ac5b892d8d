"""A call through the PyMeasure driver, against the same call with its library alone.

An `SR830` on a scripted instrument in another process, over loopback. The driver alone is called
directly; the other rows go through the blocking client and a real server.
"""

import sys
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from pymeasure.instruments.srs import SR830

from bench import PROGRAMS
from bench.child import Child
from bench.lab import require_success, simulated_lab
from bench.libraries import CALLS, UNRECORDED, against_library
from bench.report import Comparison
from bench.timing import timed
from benchgate.drivers.pymeasure.driver import PyMeasure
from benchgate.drivers.scpi.line import send_at_once

TITLE = "PyMeasure"


def measure(scratch: Path) -> Iterator[Comparison]:
    with ExitStack() as stack:
        address = stack.enter_context(Child([sys.executable, PROGRAMS / "lock_in.py"])).receive()
        lab = stack.enter_context(simulated_lab(scratch, ""))
        lab.add("it", ["pymeasure", address], 'values.sine_voltage = { risk = "R1", unit = "V" }')
        agent = stack.enter_context(lab.client())
        revisions = count(agent.inspect_device("it")["state_revision"])

        table = tomllib.loads(lab.folder.lab_file.read_text(encoding="utf-8"))["devices"]["it"]
        settings = table["settings"] | {"definitions": None}
        driver = PyMeasure.configured("hardware", settings)("it", "hardware", settings)
        driver.open()
        stack.callback(driver.close)
        library = SR830(address, visa_library="@py", read_termination="\n")
        stack.callback(library.adapter.connection.close)
        send_at_once(library.adapter.connection)  # Or each of its writes would cost it 40 ms.

        def set_in_library() -> float:
            library.sine_voltage = 0.5
            return library.sine_voltage

        def set_in_driver() -> float:
            driver.set_sine_voltage(UNRECORDED, 0.5)
            return driver.read_sine_voltage(UNRECORDED)

        def set_in_gateway() -> None:
            arguments = {"value": 0.5, "expected_revision": next(revisions)}
            require_success(agent.run("it", "sr830.set_sine_voltage", arguments))

        for what, calls in {
            "Reading a property": (
                lambda: library.x,
                lambda: driver.read_x(UNRECORDED),
                lambda: require_success(agent.run("it", "sr830.read_x", {})),
            ),
            "Setting one and reading it back": (set_in_library, set_in_driver, set_in_gateway),
        }.items():
            yield from against_library(what, "PyMeasure", *(timed(call, CALLS) for call in calls))
