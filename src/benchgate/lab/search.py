"""Finding capabilities by words, so that an agent need not read every descriptor."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from benchgate.api.results import CapabilityMatch, CapabilityMatches
from benchgate.model.data import brief
from benchgate.model.offer import Catalogue, Offer
from benchgate.model.schema import descendants

MOST_DEVICES = 5
MOST_WORDS = 32

_FILLERS = frozenset(
    {"a", "an", "and", "at", "for", "from", "in", "into", "of", "on", "the", "to", "with"}
)
_UNSPACED = re.compile("([\u2e80-\u9fff\uf900-\ufaff])")
"""Scripts with no spaces between words are indexed by the character."""


class CapabilityIndex:
    """Devices that offer the same capability share one entry, however many of them there are."""

    def __init__(self, catalogues: Iterable[Catalogue]) -> None:
        alike: defaultdict[tuple[str, str, str], list[tuple[Catalogue, Offer]]] = defaultdict(list)
        for catalogue in catalogues:
            for capability_id, offer in catalogue.offers.items():
                mode = catalogue.descriptor.execution_mode
                alike[capability_id, offer.capability.description, mode].append((catalogue, offer))
        self._entries = list(alike.values())
        self._index = sqlite3.connect(":memory:")
        self._index.execute(
            "CREATE VIRTUAL TABLE entries USING fts5(name, purpose, device, inputs, tokenize = "
            "'porter unicode61')"
        )
        self._index.executemany(
            "INSERT INTO entries (rowid, name, purpose, device, inputs) VALUES (?, ?, ?, ?, ?)",
            ((number, *map(_spaced, _texts(entry))) for number, entry in enumerate(self._entries)),
        )

    def close(self) -> None:
        self._index.close()

    def search(self, query: str, limit: int) -> CapabilityMatches:
        words = re.findall(r"[^\W_]+", _spaced(query))[:MOST_WORDS]
        words = [word for word in words if word.lower() not in _FILLERS] or words
        ranked = (
            range(len(self._entries))
            if not words
            else [
                number
                for (number,) in self._index.execute(
                    "SELECT rowid FROM entries WHERE entries MATCH ? ORDER BY bm25(entries, 4, "
                    "2, 2, 1)",
                    (" OR ".join(f'"{word}"' + "*" * (len(word) > 2) for word in words),),
                )
            ]
        )
        named = set(query.split())
        matches = [_match(self._entries[number], named) for number in ranked[:limit]]
        return CapabilityMatches(matches, total=len(ranked))


def _texts(entry: list[tuple[Catalogue, Offer]]) -> tuple[str, str, str, str]:
    catalogue, offer = entry[0]
    manifest, capability = catalogue.manifest, offer.capability
    ids = (each.descriptor.device_id for each, _ in entry)
    return (
        f"{offer.action.name} {offer.action.title or ''}",
        capability.description,
        " ".join(
            (
                manifest.model_id,
                manifest.device_class,
                manifest.display_name,
                manifest.description,
                *ids,
            )
        ),
        " ".join(field[-1] for field, _ in descendants(capability.input_schema) if field),
    )


def _match(entry: list[tuple[Catalogue, Offer]], named: set[str]) -> CapabilityMatch:
    catalogue, offer = entry[0]
    ids = sorted(
        (each.descriptor.device_id for each, _ in entry), key=lambda name: name not in named
    )
    return CapabilityMatch(
        capability_id=offer.capability.capability_id,
        summary=brief(offer.capability.description.partition("\n\n")[0], 160),
        kind=offer.action.kind,
        execution_mode=catalogue.descriptor.execution_mode,
        device_ids=ids[:MOST_DEVICES],
        device_count=len(ids),
    )


def _spaced(text: str) -> str:
    return _UNSPACED.sub(r" \1 ", text)
