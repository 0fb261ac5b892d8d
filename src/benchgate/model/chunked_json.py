"""Reading and writing JSON without a long call into C. The result is that of a single call."""

import copy
import heapq
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import GenericAlias
from typing import Any

import msgspec
from msgspec.structs import force_setattr

from benchgate.model.chunks import CHARACTERS_PER_VALUE, CHUNK, chunks, is_big, release, this_thread

Encode = Callable[[Any], bytes]
Decode = Callable[[bytes], Any]

SMALL_BYTES = 16_384
"""Text of this size is decoded in one call."""
WINDOW_BYTES = 8192
_ALIKE_BYTES = 8
_MAX_NESTING = 200
_MATCHED_NESTING = 6
"""A member that is nested deeper than this is opened and read part by part, like a long one."""

_GAP = b"\0"
"""It stands for a record's big field, since JSON text never has this byte."""
_BLANKS = re.compile(rb"[ \t\r\n]*")
_SCALAR = re.compile(rb"[^ \t\r\n,\]}]*")
_CHARACTERS = re.compile(rb'(?>[^"\\]+|\\.)*', re.DOTALL)
_LONGEST_ESCAPE = len(r"\ud83e\uddea")


def encode(value: object, whole: Encode = msgspec.json.encode, *, sort_keys: bool = False) -> bytes:
    """What `whole(value)` gives. It must write compact JSON, and sort keys if `sort_keys`."""
    return b"".join(_encoded(value, whole, sort_keys)) if is_big(value) else whole(value)


def _encoded(value: Any, whole: Encode, sort_keys: bool) -> Iterator[bytes]:
    if not is_big(value, CHUNK):
        yield whole(value)
    elif isinstance(value, str):
        step = CHUNK * CHARACTERS_PER_VALUE
        yield b'"'
        yield from (whole(value[at : at + step])[1:-1] for at in range(0, len(value), step))
        yield b'"'
    elif isinstance(value, msgspec.Raw):
        text, step = memoryview(value), CHUNK * CHARACTERS_PER_VALUE
        yield from (bytes(text[at : at + step]) for at in range(0, len(text), step))
    elif isinstance(value, dict):
        keys = _sorted(list(value)) if sort_keys else list(value)
        for start, chunk in chunks([value[key] for key in keys]):
            yield b"," if start else b"{"
            if len(chunk) > 1:
                yield whole(dict(zip(keys[start : start + len(chunk)], chunk, strict=True)))[1:-1]
            else:
                yield whole({keys[start]: 0})[1:-2]
                yield from _encoded(chunk[0], whole, sort_keys)
        yield b"}"
    elif isinstance(value, list | tuple):
        for start, chunk in chunks(value):
            yield b"," if start else b"["
            if len(chunk) > 1:
                yield whole(chunk)[1:-1]
            else:
                yield from _encoded(chunk[0], whole, sort_keys)
        yield b"]"
    elif isinstance(value, msgspec.Struct):
        names = [n for n in value.__struct_fields__ if is_big(getattr(value, n), CHUNK // 8)]
        outline = copy.copy(value)
        for name in names:
            force_setattr(outline, name, msgspec.Raw(_GAP))
        first, *rest = whole(outline).split(_GAP)
        yield first
        for name, after in zip(names, rest, strict=True):
            yield from _encoded(getattr(value, name), whole, sort_keys)
            yield after
    else:
        yield whole(value)


def _sorted(keys: list[str]) -> list[str]:
    return list(heapq.merge(*(sorted(chunk) for _, chunk in chunks(keys))))


def to_builtins(value: object) -> Any:
    """Records as plain JSON values. In a big one, tuples become lists."""
    return decode(encode(value)) if is_big(value) else msgspec.to_builtins(value)


class TooManyValues(Exception):
    pass


def decode(text: bytes, max_members: float = math.inf) -> Any:
    """Raises `ValueError`, or `RecursionError` for JSON that is nested very deep.

    It may give up with `TooManyValues` once a list or an object has more than `max_members`.
    """
    if len(text) <= SMALL_BYTES:
        return msgspec.json.decode(text)
    return _Reader(text, max_members, msgspec.json.decode).read()


def decode_list(text: bytes, record: type) -> Any:
    """A long list of records. Any that could not share a chunk is left as plain JSON."""
    return _Reader(text, math.inf, msgspec.json.Decoder(GenericAlias(list, record)).decode).read()


@cache
def _whole_members() -> re.Pattern[bytes]:
    """Matches members of a list or an object, each with the comma that follows it."""
    string = rb'"' + _CHARACTERS.pattern + rb'"'
    inside = rb'(?>[^"\[\]{}]+|%s)*' % string
    for _ in range(_MATCHED_NESTING - 1):
        inside = rb'(?>[^"\[\]{}]+|%s|[\[{]%s[\]}])*' % (string, inside)
    return re.compile(rb'(?>(?>[^"\[\]{},]+|%s|[\[{]%s[\]}])+,)*' % (string, inside), re.DOTALL)


class _Reader:
    """It only finds where the text can be cut. msgspec reads, and judges, every chunk.

    `outermost` reads the chunks of the outermost list or object.
    """

    def __init__(self, text: bytes, max_members: float, outermost: Decode) -> None:
        self._text = text
        self._max_members = max_members
        self._outermost = outermost
        self._at = 0

    def read(self) -> Any:
        found: list[Any] = []
        try:
            self.read_value(found.append, 0)
            if self.peek():
                raise self.malformed("trailing characters")
        except (ValueError, RecursionError, TooManyValues):
            release(found)
            raise
        return found.pop()

    def read_value(self, store: Callable[[Any], object], depth: int) -> None:
        """A list or an object is stored before it is filled, so that an error does not free it."""
        if depth > _MAX_NESTING:
            raise RecursionError
        first = self.peek()
        if first in (b"[", b"{"):
            container: Any = [] if first == b"[" else {}
            store(container)
            self._at += 1
            self._fill(container, first, b"]" if first == b"[" else b"}", depth + 1)
        elif first == b'"':
            store(self._string())
        else:
            store(self._decoded(b"", self._end_of(_SCALAR), b""))

    def peek(self) -> bytes:
        """The next byte that is not blank, or nothing at the end."""
        while (end := self._end_of(_BLANKS)) > self._at:
            self._at = end
        return self._text[self._at : self._at + 1]

    def malformed(self, cause: str) -> ValueError:
        return ValueError(f"JSON is malformed: {cause} (byte {self._at})")

    def _fill(self, container: Any, opening: bytes, closing: bytes, depth: int) -> None:
        if self._take(closing):
            return
        add = container.extend if opening == b"[" else container.update
        read = self._outermost if depth == 1 else msgspec.json.decode
        while True:
            while members := self._members(opening, closing, read):
                add(members)
                if len(container) > self._max_members:
                    raise TooManyValues
            if opening == b"[":
                self.read_value(container.append, depth)
            else:
                self._read_entry(container, depth)
            if self._take(closing):
                return
            if not self._take(b","):
                raise self.malformed(f"expected ',' or '{closing.decode()}'")

    def _members(self, opening: bytes, closing: bytes, read: Decode) -> Any:
        """As many as fit in a window, each with a comma after it. It may be none."""
        if self.peek() == b",":
            return None
        members = None
        # Members mostly begin alike. A cut inside one leaves text that cannot be read.
        alike = b"," + self._text[self._at : self._at + _ALIKE_BYTES]
        if (cut := self._text.rfind(alike, self._at, self._at + WINDOW_BYTES)) > 0:
            with suppress(ValueError, RecursionError):
                members = self._decoded(opening, cut, closing, read)
        if not members and (end := self._end_of(_whole_members())) > self._at:
            members = self._decoded(opening, end - 1, closing, read)
        self._at += bool(members)
        return members

    def _read_entry(self, container: dict[str, Any], depth: int) -> None:
        if self.peek() != b'"':
            raise self.malformed("object keys must be strings")
        key = self._string()
        if not self._take(b":"):
            raise self.malformed("expected ':'")
        self.read_value(lambda value: container.update({key: value}), depth)

    def _string(self) -> str:
        self._at += 1
        parts = []
        while self._text[(end := self._end_of(_CHARACTERS)) : end + 1] != b'"':
            if end == self._at:
                raise self.malformed("a string has no end")
            parts.append(self._characters_before(end))
        parts.append(self._decoded(b'"', end, b'"'))
        self._at += 1
        return "".join(parts)

    def _characters_before(self, end: int) -> Any:
        """Text that is cut inside a character cannot be read, so earlier cuts are tried too."""
        for cut in range(end, max(self._at, end - _LONGEST_ESCAPE), -1):
            with suppress(ValueError):
                return self._decoded(b'"', cut, b'"')
        return self._decoded(b'"', end, b'"')

    def _take(self, expected: bytes) -> bool:
        found = self.peek() == expected
        self._at += found
        return found

    def _end_of(self, pattern: re.Pattern[bytes]) -> int:
        found = pattern.match(self._text, self._at, self._at + WINDOW_BYTES)
        return found.end() if found else self._at

    def _decoded(
        self, before: bytes, end: int, after: bytes, read: Decode = msgspec.json.decode
    ) -> Any:
        this_thread.before_chunk()
        try:
            value = read(before + self._text[self._at : end] + after)
        except ValueError as error:
            raise ValueError(f"{error}, in the part that starts at byte {self._at}") from None
        self._at = end
        return value
