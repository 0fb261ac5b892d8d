"""A computing process: `python -m benchgate.compute MODULE`.

Each line of its input is the argument of the module's typed function `compute`, as JSON. Each line
of its output is a result. It ends with its input, and so with its server.
"""

import os
import sys
from importlib import import_module
from typing import get_type_hints

import msgspec

from benchgate import platform


def main() -> None:
    platform.leave_signals_to_the_server()
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library that prints must not reach the results.
    compute = import_module(f"benchgate.compute.{sys.argv[1]}").compute
    argument_type, _ = get_type_hints(compute).values()
    for line in sys.stdin.buffer:
        results.write(msgspec.json.encode(compute(msgspec.json.decode(line, type=argument_type))))
        results.write(b"\n")
        results.flush()


main()
