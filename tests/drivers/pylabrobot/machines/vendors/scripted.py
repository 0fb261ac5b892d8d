"""What the tests of the vendors' back ends share.

Each runs PyLabRobot's real class against a `StandIn`, whose replies are inferred from that class.
"""

import sys
from contextlib import contextmanager

import pytest

from benchgate.testing import StandIn, check_conformance

NEEDS_PTY = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
AT_ONCE = 4


class OnSerialPort(StandIn):
    @contextmanager
    def connected(self):
        with self.on_pty() as port:
            yield {"connection": {"port": port}}


@contextmanager
def served(example, backend, stand_in, **changes):
    """A bench with the back end, connected to the stand-in."""
    with (
        stand_in.connected() as settings,
        example.bench(backend, settings=settings, **changes) as bench,
    ):
        yield bench


def check(example, backend, stand_in, calls=None, **more):
    """The conformance check. `calls` replace the example's, whose durations are now real time."""
    calls = example.calls | (calls or {})
    table = example.table(backend) | more
    check_conformance(example.driver, calls, stand_in=stand_in, at_once=AT_ONCE, **table)


def stop(bench):
    (answer,) = bench.agent.emergency_stop()["devices"]
    return answer
