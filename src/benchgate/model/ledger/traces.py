"""Sets of sample ids that cost the same to pass on however large they are.

Like a mixture, such a set is a few ids of its own and a few shared records, and it may refer to a
mixture's records. So an emptied pool leaves its traces without listing them.

Up to `MAX_COMPARED` ids, sets are compared exactly, and one that gains nothing stays as it is.
Larger ones are joined without looking inside their records, which may then repeat each other.
"""

from collections.abc import Iterable, Iterator, Set
from functools import lru_cache

from benchgate.model.ledger.mixture import (
    MAX_TERMS,
    PREVIEW,
    Mixture,
    SharedMixture,
    ancestry,
    sample_ids,
    shared_ids,
    size_of,
    unquantified,
)

MAX_COMPARED = 400

_NOTHING: frozenset[SharedMixture] = frozenset()


class Traces(Set[str]):
    """It never changes. Read as a set, it works out all of its ids and keeps the result."""

    __slots__ = ("_flat", "own", "parts", "size")

    def __init__(self, own: frozenset[str], parts: frozenset[SharedMixture] = _NOTHING) -> None:
        self.own, self.parts = own, parts
        self.size = size_of(len(own), parts) if parts else len(own)
        """An upper bound on its ids, and on the work of listing them."""
        self._flat = None if parts else own

    @staticmethod
    def of(own: frozenset[str], parts: frozenset[SharedMixture] = _NOTHING) -> "Traces":
        if len(own) + len(parts) > MAX_TERMS:
            return Traces(frozenset(), frozenset([shared_ids(own, parts)]))
        return Traces(own, parts) if own or parts else NO_TRACES

    @staticmethod
    def left_by(samples: Mixture) -> "Traces":
        if samples.parts:
            return Traces(frozenset(samples.own), frozenset(samples.parts))
        return Traces(frozenset(samples.own)) if samples.own else NO_TRACES

    @classmethod
    def _from_iterable(cls, ids: Iterable[str]) -> frozenset[str]:  # type: ignore[override]
        return frozenset(ids)

    def __contains__(self, sample_id: object) -> bool:
        return sample_id in self._set()

    def __iter__(self) -> Iterator[str]:
        return iter(self._set())

    def __len__(self) -> int:
        return len(self._set())

    def __bool__(self) -> bool:
        return self.size > 0

    def __repr__(self) -> str:
        return repr(set(self))

    @property
    def small(self) -> bool:
        return self.size <= MAX_COMPARED

    def key(self) -> object:
        """Sets with one key are equal. Large ones that were made in different ways have two."""
        return self.flattened() if self.small else (self.own, self.parts)

    def joined(self, other: "Traces") -> "Traces":
        if not other.size or other is self:
            return self
        if not self.size:
            return other
        if not (self.parts or other.parts):
            return self if other.own <= self.own else Traces.of(self.own | other.own)
        base, rest = (self, other) if self.size >= other.size else (other, self)
        if not (new := rest.beyond(base)).size:
            return base
        if new.parts and base.small:  # With no id in it twice, its size stays exact.
            return Traces.of(base.own | (new.flattened() - base.flattened()), base.parts)
        return Traces.of(base.own | new.own, base.parts | new.parts)

    def beyond(self, *others: "Traces") -> "Traces":
        """Its own ids and its records, less those that the others can quickly be seen to have."""
        own, parts = self.own, self.parts
        for other in others:
            own, parts = own - other.own, parts and parts - other.parts
        if not (own or parts):
            return NO_TRACES
        known = [_ids(p) for other in others for p in other.parts if p.size <= MAX_COMPARED]
        for ids in known:
            own -= ids
        if parts:
            known += [other.own for other in others]
            parts = frozenset(part for part in parts if not _among(part, known))
        if len(own) == len(self.own) and len(parts) == len(self.parts):
            return self
        return Traces.of(own, parts)

    def flattened(self) -> frozenset[str]:
        """Every id. Unlike reading the set, this keeps nothing in memory."""
        if self._flat is not None:
            return self._flat
        return self.own.union(*map(_ids, self.parts) if self.small else [sample_ids(self.parts)])

    def preview(self, present: "Traces") -> tuple[list[str], bool]:
        """Its first ids that are not `present`, and whether it may have more, in bounded time."""
        if not (rest := self.beyond(present)):
            return [], False
        (ids, last), (absent, last_absent) = rest._first(), present._first()
        limit = min(filter(None, (last, last_absent)), default=None)
        found = sorted(each for each in ids - absent if limit is None or each <= limit)
        return found, last is not None or len(found) < len(ids - absent)

    def has(self, sample_id: str, known: dict[SharedMixture, bool]) -> bool:
        """Calls for the same sample save work by passing the same `known`."""
        for each in ancestry(self.parts, known.__contains__):
            known[each] = any(known[part] for part in each.parts) or sample_id in each.own_ids()
        return sample_id in self.own or any(known[part] for part in self.parts)

    def as_samples(self) -> Mixture:
        """For an entry of the history, which keeps only the ids."""
        return unquantified(self.own, self.parts)

    def _first(self) -> tuple[frozenset[str], str | None]:
        """Some of its ids, and the id up to which none is missing, unless that is all of them."""
        if self.small:
            return self.flattened(), None
        firsts = [part.first_ids() for part in self.parts]
        last = min((ids[-1] for ids in firsts if len(ids) > PREVIEW), default=None)
        return self.own.union(*firsts), last

    def _set(self) -> frozenset[str]:
        self._flat = self.flattened()
        return self._flat


NO_TRACES = Traces(frozenset())


@lru_cache(maxsize=512)
def _ids(small: SharedMixture) -> frozenset[str]:
    return frozenset(sample_ids([small]))


def _among(part: SharedMixture, known: list[frozenset[str]]) -> bool:
    if part.size > MAX_COMPARED:
        return False
    ids = _ids(part)
    for each in known:
        if ids <= each:
            return True
        ids -= each
    return False
