"""Values as a person reads them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from msgspec import to_builtins
from msgspec.structs import replace

from benchgate.api.containers import SampleLocation
from benchgate.api.operation import MAX_COUNTED
from benchgate.model.data import JsonObject, brief
from benchgate.model.ledger.labware import Position
from benchgate.model.ledger.sample_views import MeasuredView
from benchgate.model.ledger.views import Content
from benchgate.model.schema import UNIT, descendants
from benchgate.model.sheets.wells import WellChange
from benchgate.platform import seconds_since
from benchgate.present.containers import (
    change_words,
    content_words,
    measured_words,
    place_words,
    strength_words,
)

SAMPLES_NAMED = 20
_SYMBOLS = {"uL": "µL", "uL/s": "µL/s", "uM": "µM", "degC": "°C", "mm2": "mm²", "1": ""}
_SUFFIXES = {"ul": "µL", "s": "s", "celsius": "°C", "mm": "mm", "nm": "nm", "rpm": "rpm"}
_RATE = re.compile(r"_(per|ul|mm)$")


def url(page: str, subject: str = "", /, **query: object) -> str:
    asked = urlencode({name: value for name, value in query.items() if value})
    return page + (subject and f"/{quote(subject, safe='')}") + (asked and f"?{asked}")


def container_url(container_id: str) -> str:
    labware_id, _, well = container_id.partition("/")
    return url("/labware", labware_id, well=well)


def moment(timestamp: str) -> str:
    """In the time zone of the lab's machine, and with no date if it is today."""
    local = datetime.fromisoformat(timestamp).astimezone()
    today = local.date() == datetime.now().astimezone().date()
    return local.strftime("%H:%M:%S" if today else "%Y-%m-%d %H:%M:%S")


def duration(seconds: float) -> str:
    if 0 < seconds < 0.1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{minutes} min {rest} s".removeprefix("0 min ").removesuffix(" 0 s")


def took(began: str, ended: str | None) -> str:
    return duration(max(0, seconds_since(began) - (seconds_since(ended) if ended else 0)))


def figure(value: float, digits: int = 6) -> str:
    """A number to so many digits, or to all that it has before the point."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def without(record: Any, *names: str) -> JsonObject:
    return {name: value for name, value in to_builtins(record).items() if name not in names}


def content(held: Content | JsonObject) -> str:
    return content_words(to_builtins(held), unit("uL"), SAMPLES_NAMED)


def recorded(values: JsonObject) -> str:
    """A well before or after a change, as its history keeps it. That does not list a pool."""
    samples, is_pool = values.get("samples", []), "mixtures" in values or "bound_mixtures" in values
    held = {"volume_ul": values.get("volume_ul"), "samples": samples, "more_samples": is_pool}
    words = content(held) + " of many samples" * (is_pool and not samples)
    return _with_attributes(words, (each.get("attributes") for each in samples[:SAMPLES_NAMED]))


def stated(change: WellChange, before: Content | None = None) -> str:
    """A change that names no samples keeps those that were there `before`."""
    held = to_builtins(change)
    if before and change.samples is None and change.volume_ul:
        anew = change.measured or {}
        kept = (replace(s, measured=None) if s.sample_id in anew else s for s in before.samples)
        held |= {"samples": to_builtins([*kept]), "more_samples": before.more_samples}
    words = change_words(held, unit("uL"), SAMPLES_NAMED if change.samples is None else None)
    given = (each.attributes for each in change.samples or ())
    return _with_attributes(words, [*given, *(change.attributes or {}).values()])


def _with_attributes(words: str, attributes: Iterable[Mapping[str, str] | None]) -> str:
    texts = (f"{name}: {text}" for each in filter(None, attributes) for name, text in each.items())
    return " · ".join([words, *texts])


def measured(found: MeasuredView | JsonObject) -> str:
    return measured_words(to_builtins(found))


def strength(sample: SampleLocation) -> str:
    return strength_words(to_builtins(sample), unit("uL"))


def place(position: Position) -> str:
    return place_words(to_builtins(position))


def unit(name: str | None) -> str:
    return _SYMBOLS.get(name, name) if name else ""


def units_of(schema: JsonObject | None) -> dict[str, str]:
    """By dotted path."""
    return {
        ".".join(at): unit(node[UNIT]) for at, node in descendants(schema or {}) if UNIT in node
    }


def words(name: str) -> str:
    return name.replace("_", " ")


def about_moves(message: str) -> str:
    """A refusal of a step, with its moves counted from 1 as on every page."""
    numbered = re.sub(r"\bmoves\[(\d{1,9})\]", lambda found: f"move {int(found[1]) + 1}", message)
    return re.sub(r": see details\.(violations|problems)", "", numbered)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def total(count: int | None, noun: str) -> str:
    """Of a list that the lab counts only so far."""
    return f"more than {MAX_COUNTED[noun]:,} {noun}s" if count is None else counted(count, noun)


def shortened(name: str, most: int) -> str:
    """It keeps the end, which is where the names of racks and sites differ."""
    start = (most - 1) // 2
    return name if len(name) <= most else f"{name[:start]}…{name[start + 1 - most :]}"


def exactly(value: Any, indent: int = 0) -> str:
    return visible(msgspec.json.format(msgspec.json.encode(value), indent=indent).decode())


def visible(text: str) -> str:
    """The text with any character spelled out that is invisible or turns the text around."""
    unusual = () if text.isascii() else (c for c in set(text) - {"\n"} if not c.isprintable())
    for character in unusual:
        text = text.replace(character, json.dumps(character)[1:-1])
    return text


def glimpse(value: Any) -> str:
    """A little of any value, in a time that does not grow with it."""
    if isinstance(value, dict):
        shown = (_named(name, item) for name, item in islice(value.items(), 8))
        return brief(" · ".join(shown) + " …" * (len(value) > 8))
    if isinstance(value, list):
        if len(value) > 8 or any(isinstance(item, dict | list) for item in value):
            return counted(len(value), "item")
        return ", ".join(map(glimpse, value)) or "none"
    if value is None or isinstance(value, bool):
        return {None: "—", True: "yes", False: "no"}[value]
    return figure(value) if isinstance(value, float) else brief(str(value)) or "“”"


def _named(name: str, value: Any) -> str:
    """A unit in the name follows its number, and a list of moves is told by its first."""
    first = value[0] if name == "moves" and isinstance(value, list) and value else None
    if not (isinstance(first, dict) and first.keys() >= {"source", "target", "volume"}):
        bare, _, suffix = name.rpartition("_")
        if bare and suffix in _SUFFIXES and type(value) in (int, float) and not _RATE.search(bare):
            return f"{words(bare)}: {glimpse(value)} {_SUFFIXES[suffix]}"
        return f"{words(name)}: {glimpse(value)}"
    source, target = (
        " ".join(glimpse(first[key]) for key in (end, f"{end}_well") if first.get(key))
        for end in ("source", "target")
    )
    volume = first["volume"]
    amount = "liquid" if isinstance(volume, list) else f"{glimpse(volume)} µL"
    more = f", and {len(value) - 1:,} more" * (len(value) > 1)
    return f"{amount} from {source} to {target}{more}"


def leaves(values: JsonObject, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values by their dotted paths."""
    for name, value in values.items():
        if isinstance(value, dict) and 0 < len(value) <= 8:
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


FILTERS: tuple[Callable[..., Any], ...] = (
    *(about_moves, total),
    *(container_url, content, counted, duration, exactly, figure, glimpse, leaves),
    *(measured, moment, place, recorded, shortened, stated, strength, took, unit, without, words),
)
