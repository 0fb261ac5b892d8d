"""Ending a gateway as a power cut would."""

from tests.support.labs import has_ended, until


def kill_together(*processes):
    """They are frozen first, so that none sees another die and sends a stop."""
    for process in processes:
        process.suspend()
    for process in processes:
        process.kill()
    until(lambda: all(map(has_ended, processes)))
