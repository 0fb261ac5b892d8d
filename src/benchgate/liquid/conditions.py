"""What a protocol takes for granted of some wells, checked against the ledger."""

from benchgate.model.data import brief
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import compress
from benchgate.model.ledger.labware import Labware, Spot, exact, spelled
from benchgate.model.ledger.places import on_magnet
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.readings.assay import matcher, sample_ids_in


def check_wells(
    ledger: Draft,
    labware: Labware,
    names: list[str],
    *,
    at_most_ul: float | None,
    samples: str | None,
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
    if off_magnet and on_magnet(ledger, labware):
        message = f"{labware.address} stands on a magnet, where its beads cannot be mixed"
        raise Unmet("wells_as_expected", message, path=("off_magnet",))
