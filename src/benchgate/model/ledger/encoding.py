"""Labware and wells as JSON, for the journal and for workers. Shared mixtures travel apart.

A well's `samples` is an object of shares by sample id. If it has shared mixtures too, it is a pair
of that object and their weights by mixture id. Its `residue` is a pair of lists: of sample ids, and
of mixture ids. What is `bound` has `samples` of the same form as the well's.
"""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from msgspec import Raw, convert, json

from benchgate.model.ledger.labware import Labware, Well
from benchgate.model.ledger.mixture import Mixture, SharedMixture, Shares, ancestry
from benchgate.model.ledger.traces import Traces

T = TypeVar("T")


class EncodedLabware(NamedTuple):
    """One piece of labware with its wells, and every shared mixture that they need."""

    labware: Raw
    wells: Raw
    mixtures: dict[str, Raw]


def encode_labware(labware: Labware, wells: dict[str, Well]) -> EncodedLabware:
    needed = ancestry(shared_in([labware.untouched, *wells.values()]))
    mixtures = {each.mixture_id: each.record for each in needed}
    return EncodedLabware(Raw(encode(labware)), Raw(encode(wells)), mixtures)


def shared_in(wells: Iterable[Well]) -> Iterator[SharedMixture]:
    """The shared mixtures that some wells refer to, in any state that they may be in."""
    for well in wells:
        for outcome in well.outcomes() if well.doubt else (well,):
            yield from outcome.samples.parts
            yield from outcome.residue.parts
            for amounts in outcome.bound or ():
                yield from amounts.samples.parts


def decoder(
    kind: type[T], shared: Callable[[str], SharedMixture], *, previews: bool = False
) -> Callable[[str | Raw], T]:
    """Decodes labware or wells. `shared` gives a shared mixture by its id.

    With `previews`, those are worked out at once, and not by whoever first needs one.
    """

    def traces(own: list[str], names: list[str]) -> Traces:
        parts = frozenset(map(shared, names))
        for part in parts if previews else ():
            part.first_ids()
        return Traces.of(frozenset(own), parts)

    def mixture(value: Any) -> Mixture:
        own, weights = value if isinstance(value, list) else (value, {})
        parts = {shared(name): Decimal(weight) for name, weight in weights.items()}
        for part in parts if previews else ():
            part.preview()
        return Mixture.of(convert(own, Shares), parts)

    def either(wanted: type, value: Any) -> Traces | Mixture:
        return traces(*value) if wanted is Traces else mixture(value)

    return json.Decoder(kind, dec_hook=either).decode


def _terms(value: Mixture | Traces) -> object:
    if isinstance(value, Traces):
        return sorted(value.own), sorted(part.mixture_id for part in value.parts)
    if not value.parts:
        return value.own
    return value.own, {part.mixture_id: weight for part, weight in value.parts.items()}


encode = json.Encoder(enc_hook=_terms).encode
