"""JSON values, and the base of the typed records that cross the layers.

`canonical`, `digest` and `strict_json` take a big value in chunks, so they may run off the loop.
"""

import hashlib
import json
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, to_builtins
from msgspec.json import Encoder

from benchgate.model import chunked_json

JsonObject = dict[str, Any]
JsonPath = tuple[str | int, ...]
Name = Annotated[str, Meta(min_length=1, max_length=256)]


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """An immutable, closed object."""


def canonical(value: object) -> str:
    """JSON text that ignores key order and nothing else, so 37 differs from 37.0."""
    return chunked_json.encode(value, _canonical, sort_keys=True).decode()


def _canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def strict_json(value: object) -> bytes:
    """Raises `TypeError` or `ValueError` for a value that JSON cannot hold, such as NaN."""
    return chunked_json.encode(value, _strict_json)


def _strict_json(value: object) -> bytes:
    text = _encode(value)
    if b"null" in text:  # That is also how msgspec writes NaN and infinity.
        json.dumps(
            to_builtins(value, enc_hook=_as_builtin, builtin_types=(Raw,)),
            allow_nan=False,
            default=repr,
        )
    return text


def _as_builtin(value: Any) -> object:
    """For the subclasses that NumPy and YAML readers give."""
    for builtin in (float, int, str):
        if isinstance(value, builtin):
            return builtin(value)
    raise TypeError(f"JSON has no form for a value of type {type(value).__name__}")


_encode = Encoder(enc_hook=_as_builtin, decimal_format="number").encode


def digest(value: object) -> str:
    """A content identifier for a JSON value."""
    text = chunked_json.encode(value, _canonical, sort_keys=True)
    return "sha256:" + hashlib.sha256(text).hexdigest()


def dotted(path: JsonPath) -> str:
    """A path as people write it: `moves[2].volume`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return "".join(parts).removeprefix(".")


def brief(text: str, most: int = 200) -> str:
    """The text, cut short if a reply that quotes it would otherwise grow with the request."""
    return text if len(text) <= most else text[: most - 3] + "..."
