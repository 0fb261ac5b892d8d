"""Labware and wells as JSON, for the journal and for workers. Shared mixtures travel apart.

A well's `samples` is an object of shares by sample id. If it has shared mixtures too, it is a pair
of that object and their weights by mixture id.
"""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from msgspec import Raw, convert, json

from benchgate.model.ledger.labware import Labware, Well
from benchgate.model.ledger.mixture import Mixture, SharedMixture, Shares, ancestry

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


def decoder(kind: type[T], shared: Callable[[str], SharedMixture]) -> Callable[[str | Raw], T]:
    """Decodes labware or wells. `shared` gives a shared mixture by its id."""

    def mixture(_: type, value: Any) -> Mixture:
        own, weights = value if isinstance(value, list) else (value, {})
        parts = {shared(name): Decimal(weight) for name, weight in weights.items()}
        return Mixture.of(convert(own, Shares), parts)

    return json.Decoder(kind, dec_hook=mixture).decode


def _terms(mixture: Mixture) -> object:
    if not mixture.parts:
        return mixture.own
    return mixture.own, {part.mixture_id: weight for part, weight in mixture.parts.items()}


encode = json.Encoder(enc_hook=_terms).encode
