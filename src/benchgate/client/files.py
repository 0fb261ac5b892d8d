"""A person's file as text, whatever saved it."""

import json
import math
import os
from collections import Counter
from pathlib import Path

from benchgate.model.data import JsonObject, JsonPath, brief, dotted
from benchgate.model.tables.decoding import HiddenRows, decoded, unreadable
from benchgate.platform import code_page

MAX_BYTES, MAX_VALUES = 64 << 20, 1_000_000
"""Each is more than a request has room for."""


def read_text(
    path: str | os.PathLike[str], sheet: str | None = None, hidden_rows: HiddenRows | None = None
) -> str:
    """A file's text. Raises `Refusal`.

    A workbook gives CSV. If it has hidden rows, `hidden_rows` must be `include` or `skip`.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise unreadable(path, error.strerror) from None
    if len(content) > MAX_BYTES:
        raise unreadable(path, f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    return decoded(str(path), content, sheet, hidden_rows, code_page())


def read_plan(path: str | os.PathLike[str]) -> JsonObject:
    """A plan from JSON or YAML. It is named after its file unless it says. Raises `Refusal`."""
    from ruamel.yaml import YAML

    path = Path(path)
    text = read_text(path)
    try:
        is_json = path.suffix.lower() == ".json"
        plan = (
            json.loads(text, object_pairs_hook=_unique)
            if is_json
            else YAML(typ="safe", pure=True).load(text)
        )
        _refuse_too_many_values(plan)
        _refuse_non_finite(plan, ())
    except Exception as error:  # A YAML tag's constructor lets out whatever it meets.
        raise unreadable(
            path, " ".join(str(error).replace('"<unicode string>", ', "").split())
        ) from None
    if not isinstance(plan, dict):
        raise unreadable(path, "a plan has a `name` and a list of `steps`")
    return {"name": path.stem} | plan


def _refuse_too_many_values(plan: object) -> None:
    """YAML's aliases let a few lines stand for billions of values, or for a list inside itself."""
    waiting, count = [plan], 0
    while waiting:
        if isinstance(value := waiting.pop(), dict | list | tuple):
            waiting += value.values() if isinstance(value, dict) else value
            if (count := count + len(value)) > MAX_VALUES:
                raise ValueError(f"it stands for more than {MAX_VALUES:,} values")


def _refuse_non_finite(value: object, path: JsonPath) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{brief(dotted(path))}: {value} is not a finite number")
    if isinstance(value, dict | list):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_non_finite(inner, (*path, part))


def _unique(pairs: list[tuple[str, object]]) -> JsonObject:
    """JSON lets the last of two volumes win, and says nothing."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"found duplicate key {key!r}")
    return dict(pairs)
