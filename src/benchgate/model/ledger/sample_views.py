"""A sample in a well, as callers and the history see it."""

from decimal import Decimal

from benchgate.model.data import Record
from benchgate.model.ledger.bound import Amounts, Bound, Phase
from benchgate.model.ledger.mixture import Share, rounded


class MeasuredView(Record, frozen=True):
    """The concentration in this liquid that follows from a run's reading, and dilutions since."""

    concentration: float
    unit: str
    run_id: str


class SampleView(Record, frozen=True, omit_defaults=True):
    """Only `measured` comes from a reading. The rest is bookkeeping.

    A bound sample has the `fraction` and the `concentration` that it would have if it were
    dissolved in the well's liquid. In a dry well it has neither.
    """

    sample_id: str
    fraction: float | None = None
    concentration: float | None = None
    unit: str | None = None
    phase: Phase | None = None
    """`beads` or `surface`. It is absent for a sample that is dissolved."""
    carrier: bool = False
    """Whether it is the beads themselves, and not a sample on them."""
    amount_ul: float | None = None
    """For a bound sample: how many uL of it, as it was entered in the ledger, this amounts to."""
    amount: float | None = None
    """For a bound sample: its concentration times uL. For ng/uL, that is ng."""
    measured: MeasuredView | None = None


def sample_view(sample_id: str, share: Share) -> SampleView:
    """A measurement that is still to come is not shown."""
    known = None if share.concentration is None else rounded(share.concentration)
    if (measured := share.measured) is None or not measured.run_id:
        return SampleView(sample_id, rounded(share.fraction), known, share.unit)
    shown = MeasuredView(rounded(measured.concentration), measured.unit, measured.run_id)
    return SampleView(sample_id, rounded(share.fraction), known, share.unit, measured=shown)


def bound_view(
    sample_id: str, share: Share, place: str, amounts_ul: Decimal, well_ul: Decimal
) -> SampleView:
    """`place` is a field of `Bound`. The share is one of that field's, which has `amounts_ul`."""
    amount_ul = share.fraction * amounts_ul
    amount = None if share.concentration is None else share.concentration * amounts_ul
    return SampleView(
        sample_id,
        fraction=rounded(amount_ul / well_ul) if well_ul else None,
        concentration=rounded(amount / well_ul) if well_ul and amount is not None else None,
        unit=share.unit,
        phase="surface" if place == "surface" else "beads",
        carrier=place == "carriers",
        amount_ul=rounded(amount_ul),
        amount=None if amount is None else rounded(amount),
    )


def places_of(bound: Bound | None) -> dict[str, Amounts]:
    """The fields that hold anything."""
    places = zip(Bound.__struct_fields__, bound or (), strict=False)
    return {place: amounts for place, amounts in places if amounts}
