"""What a well holds apart from its dissolved samples: beads, and samples on them or on its surface.

These are amounts and not strengths, so they are still there when the well is dry.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from benchgate.model.data import Record
from benchgate.model.ledger.mixture import NO_SAMPLES, Mixture, Shares, weighted
from benchgate.model.ledger.traces import NO_TRACES, Traces

Phase = Literal["dissolved", "beads", "surface"]

_ONE = Decimal(1)
_ROUNDING = Decimal("1e-20")
"""Amounts that differ by less than this part differ only in how their divisions were rounded."""


class Amounts(Record, frozen=True, omit_defaults=True, gc=False):
    """As much of each sample as `volume_ul` of a liquid with these `samples` holds.

    That volume takes up no room. It lets any part of a large mixture share the mixture's records.
    """

    samples: Mixture = NO_SAMPLES
    volume_ul: Decimal = Decimal()

    def __bool__(self) -> bool:
        return bool(self.volume_ul)

    @staticmethod
    def of(samples: Mixture, volume_ul: Decimal) -> "Amounts":
        return Amounts(samples, volume_ul) if samples and volume_ul else NO_AMOUNTS

    def by_sample(self) -> Shares:
        """Each share times uL: `fraction` in uL, and `concentration` and `hidden` in `unit` x uL.

        So 20 uL of a sample at 5 ng/uL has the `fraction` 20 and the `concentration` 100.
        """
        return weighted(self.samples.flattened(), self.volume_ul)

    def part(self, numerator: Decimal, denominator: Decimal = _ONE) -> "Amounts":
        return Amounts.of(self.samples, self.volume_ul * numerator / denominator) if self else self

    def plus(self, other: "Amounts") -> "Amounts":
        if not (self and other):
            return self or other
        total = self.volume_ul + other.volume_ul
        kept, added = self.volume_ul / total, other.volume_ul / total
        return Amounts(self.samples.mixed(kept, other.samples, added), total)

    def same_as(self, other: "Amounts") -> bool:
        """A quick test, which misses equal amounts that were made in different ways."""
        close = abs(self.volume_ul - other.volume_ul) <= self.volume_ul * _ROUNDING
        return close and self.samples.same_terms(other.samples)


NO_AMOUNTS = Amounts()


class Bound(Record, frozen=True, omit_defaults=True, gc=False):
    """A well that has none of these has None in its place, and so costs nothing more."""

    carriers: Amounts = NO_AMOUNTS
    """The beads themselves."""
    beads: Amounts = NO_AMOUNTS
    """The samples on them."""
    surface: Amounts = NO_AMOUNTS

    def __iter__(self) -> Iterator[Amounts]:
        return iter((self.carriers, self.beads, self.surface))

    def or_none(self) -> "Bound | None":
        return self if any(self) else None

    def ids(self) -> Traces:
        found = NO_TRACES
        for amounts in self:
            found = found.joined(Traces.left_by(amounts.samples))
        return found

    def plus(self, other: "Bound") -> "Bound":
        return Bound(*map(Amounts.plus, self, other))

    def times(self, factor: Decimal) -> "Bound":
        return Bound(*(amounts.part(factor) for amounts in self))

    def suspended_in(self, part_ul: Decimal, whole_ul: Decimal) -> "Bound":
        """The beads in a part of the liquid, when they are spread evenly through it."""
        return Bound(self.carriers.part(part_ul, whole_ul), self.beads.part(part_ul, whole_ul))

    def with_beads_for(self, new_ul: Decimal, old_ul: Decimal) -> "Bound":
        """The same surface, and beads in proportion to another volume of liquid."""
        return self.suspended_in(new_ul, old_ul).plus(Bound(surface=self.surface))

    def same_as(self, other: "Bound") -> bool:
        return all(map(Amounts.same_as, self, other))


NOTHING_BOUND = Bound()
