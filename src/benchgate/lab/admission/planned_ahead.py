"""Steps that a driver has just planned, so that a rehearsal need not ask for them again.

Dividing a worklist into steps has the driver plan each of them. The rehearsal still checks all of
their effects against its own ledger, and a real run always asks the driver.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from msgspec import Raw

from benchgate.model.catalogue import ServedCapability
from benchgate.model.ledger.snapshot import Snapshot


class Answer(NamedTuple):
    served: ServedCapability
    arguments: Raw
    shown: Snapshot | None
    """What the driver saw. Only the first answer needs it, since the others follow from that."""
    steps: Raw


_answers: ContextVar[deque[Answer] | None] = ContextVar("answers", default=None)


@contextmanager
def rehearsing_with(answers: Iterable[Answer]) -> Iterator[None]:
    """The block's rehearsal is given these in order, for as long as it asks the same."""
    token = _answers.set(left := deque(answers))
    try:
        yield
    finally:
        left.clear()  # A task that the block began has them too.
        _answers.reset(token)


def take(served: ServedCapability, arguments: Raw, shown: Snapshot | None) -> Raw | None:
    if not (left := _answers.get()):
        return None
    answer = left.popleft()
    if answer.served is served and answer.arguments == arguments and answer.shown in (None, shown):
        return answer.steps
    left.clear()
    return None
