"""Working on a big value a chunk at a time.

A call into C keeps the interpreter lock until it returns. So a thread that encodes, checks or frees
a big value in one call holds up the server's loop just as if the loop did the work itself.
"""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

from msgspec import Raw, Struct
from msgspec.structs import astuple

T = TypeVar("T")

BIG = 20_000
"""How many values a call into C gets through in a few milliseconds."""
CHUNK = 2000
CHARACTERS_PER_VALUE = 32

_SHORT = 64


class _Thread(threading.local):
    def before_chunk(self) -> None:
        """A thread that computes beside the loop replaces this, to give way to the loop."""


class _MembersOf(dict[type, Callable[[Any], Collection[Any]] | None]):
    """What gives the members of each type that has any. It is far quicker than `isinstance`."""

    def __missing__(self, kind: type) -> Callable[[Any], Collection[Any]] | None:
        self[kind] = next((way for base, way in _CONTAINERS if issubclass(kind, base)), None)
        return self[kind]


_CONTAINERS: tuple[tuple[type, Callable[[Any], Collection[Any]]], ...] = (
    (Struct, astuple),
    (dict, dict.values),
    (list, lambda members: members),
    (tuple, tuple),
)
_MEMBERS_OF = _MembersOf()
this_thread = _Thread()


def is_big(value: object, limit: int = BIG) -> bool:
    """Whether JSON or a record has more than `limit` values. Long text counts as several.

    It stops counting at the limit, so it is quick enough to call on the loop.
    """
    pending: list[Any] = [value]
    for each in pending:
        kind = type(each)
        if kind is str or kind is Raw:
            limit -= len(each) // CHARACTERS_PER_VALUE
        elif members_of := _MEMBERS_OF[kind]:
            members = each if kind is list else members_of(each)
            if (limit := limit - (count := len(members))) < 0:
                return True
            if count < _SHORT or not are_numbers(members):
                pending += members
        elif kind is int:
            limit -= each.bit_length() // 32
    return limit < 0


def are_numbers(members: Any) -> bool:
    """Adding them up is by far the quickest way to tell."""
    try:
        sum(members, 0.0)
    except (TypeError, OverflowError):
        return False
    return True


def chunks(members: Sequence[T], limit: int = CHUNK) -> Iterator[tuple[int, Sequence[T]]]:
    """Slices in order, each with its first index. One that is over `limit` has a single member."""
    start, count = 0, 16
    while start < len(members):
        chunk = members[start : start + count]
        if len(chunk) > 1 and is_big(chunk, limit):
            count = max(1, len(chunk) // 4)
            continue
        this_thread.before_chunk()
        yield start, chunk
        start += len(chunk)
        count += 1 + count // 8


def release(values: list[Any]) -> None:
    """Empty the list, and free a chunk at a time whatever nothing else refers to.

    The values themselves are not changed, so they may be shared.
    """
    while values:
        this_thread.before_chunk()
        last = values[-CHUNK:]
        del values[-CHUNK:]
        for each in last:  # Its members are kept for a later chunk, so freeing it is quick.
            if members_of := _MEMBERS_OF[type(each)]:
                values += members_of(each)
