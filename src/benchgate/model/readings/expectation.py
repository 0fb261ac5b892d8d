"""What a rehearsal can know of a quantification, before there is a reading."""

from collections.abc import Iterator
from decimal import Decimal

from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware import Labware, Spot
from benchgate.model.ledger.measurements import measure
from benchgate.model.ledger.mixture import Measured
from benchgate.model.readings.assay import Assay
from benchgate.model.readings.quantify import Quantify

MAX_COMPONENTS = 200
"""A larger mixture is not searched, so that a lab's pools do not slow each rehearsal."""


def expect_measurements(draft: Draft, labware_id: str, spec: Quantify) -> None:
    """Enter a placeholder wherever quantifying a reading of some labware may enter `measured`.

    Raises `Unmet` for what would fail whatever the values. It reads all loaded labware, so call
    it off the loop.
    """
    labware = draft.find(labware_id).labware
    assay = Assay(labware, draft.wells(labware), spec)
    alone = {well: ids[0] for well, ids in assay.unknowns.items() if not ids[1:]}
    expected = [(Spot(labware, well), i) for well, i in alone.items() if not assay.bound]
    if spec.sources != "none":
        expected += _possible_sources(draft, labware, set(alone.values()))
    for spot, sample_id in expected:
        well = draft.well(spot)
        if sample_id in well.samples and not (well.doubt or spot.labware.doubt):
            measure(draft, spot, sample_id, Measured(Decimal(1), assay.unit, ""), {})


def _possible_sources(draft: Draft, read: Labware, samples: set[str]) -> Iterator[tuple[Spot, str]]:
    """A rehearsal keeps no history, so any well that holds just one of the samples counts."""
    decks = (name for name, deck in draft.decks().items() if deck.physical == read.physical)
    for labware in (each for name in decks for each in draft.deck(name)):
        for name, well in () if labware.type.holds_tips else draft.wells(labware).items():
            is_pool = well.samples.size > MAX_COMPONENTS
            if not is_pool and len(found := samples.intersection(well.samples.flattened())) == 1:
                yield Spot(labware, name), found.pop()
