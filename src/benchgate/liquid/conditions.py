"""What a protocol takes for granted of some wells, checked against the ledger."""

from collections.abc import Sequence
from math import isclose
from typing import Protocol

from benchgate.model.data import brief
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import compress
from benchgate.model.ledger.labware import Labware, Spot, Well, exact, spelled
from benchgate.model.ledger.patterns import matcher
from benchgate.model.ledger.places import on_magnet
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.readings.assay import sample_ids_in
from benchgate.model.readings.stocks import Stocks


class Expected(Protocol):
    """A sample's concentration: the measured one, or else the booked one. 0 means none of it."""

    sample_id: str
    concentration: float
    unit: str


def check_wells(
    ledger: Draft,
    labware: Labware,
    names: list[str],
    *,
    at_most_ul: float | None,
    samples: str | None,
    concentrations: Sequence[Expected] | None,
    off_magnet: bool,
) -> None:
    """Raises `Unmet`. An uncertain well must pass in each of the states that it may be in."""
    wells = {name: ledger.well(Spot(labware, name)) for name in names}

    def unmet(faulty: list[str], fault: str, argument: str) -> Unmet:
        message = f"{labware.address} {fault} in {brief(compress(labware.type, faulty), 200)}"
        return Unmet("wells_as_expected", message, path=(argument,))

    if at_most_ul is not None:
        most_ul = exact(at_most_ul)
        if fuller := [
            name
            for name, well in wells.items()
            if any(s.volume_ul > most_ul or (s.bound and not most_ul) for s in well.outcomes())
        ]:
            fault = f"holds more than {spelled(most_ul)} uL" if most_ul else "is not empty"
            raise unmet(fuller, fault, "at_most_ul")
    if samples:
        matches, held = matcher(samples), {n: sample_ids_in(well) for n, well in wells.items()}
        if others := [name for name, ids in held.items() if ids and not any(map(matches, ids))]:
            raise unmet(others, f"has only samples that do not match {brief(samples)!r}", "samples")
    for expected in concentrations or ():
        faults = {name: why for name, well in wells.items() if (why := _unlike(well, expected))}
        if first := next(iter(faults.values()), None):
            alike = [name for name, fault in faults.items() if fault == first]
            raise unmet(alike, first, "concentrations")
    if off_magnet and on_magnet(ledger, labware):
        message = f"{labware.address} stands on a magnet, where its beads cannot be mixed"
        raise Unmet("wells_as_expected", message, path=("off_magnet",))


def _unlike(well: Well, expected: Expected) -> str | None:
    sample, unit = brief(expected.sample_id), brief(expected.unit)
    if not expected.concentration:
        is_held = any(expected.sample_id in state.samples for state in well.outcomes())
        return f"is expected to have no {sample}, but has some by then" if is_held else None
    wanted = f"is expected to have {expected.concentration:g} {unit} of {sample}"
    stock = Stocks(expected.sample_id, (), expected.unit, None).of(well)
    if stock.pending:
        return f"{wanted}, but an earlier step is still to measure that"
    if stock.concentration is None or stock.below_range:
        return f"{wanted}, but by then it {stock.fault or 'was below the range when read'}"
    if not isclose(stock.concentration, expected.concentration, rel_tol=1e-6):
        return f"{wanted}, but by then has {stock.concentration:g} {unit}"
    return None
