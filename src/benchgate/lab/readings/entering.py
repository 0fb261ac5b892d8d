"""Entering a quantification's results in the ledger, wherever they are still true."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal
from functools import cache, partial
from statistics import fmean

from msgspec.structs import replace

from benchgate.journal.past import Past
from benchgate.journal.reader import Reader
from benchgate.journal.readings import is_reading_of
from benchgate.lab.readings.origins import Origins
from benchgate.model.data import JsonObject
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import compress
from benchgate.model.ledger.labware import Spot
from benchgate.model.ledger.measurements import measure
from benchgate.model.ledger.mixture import Measured, Mixture, unquantified
from benchgate.model.readings.assay import Assay
from benchgate.model.readings.results import Quantification, WellResult, shown

CHANGED = "its liquid has changed since"
IN_USE = "a run is working on it: quantify again once that has ended"
MIXED = "it holds several of the samples"
READ_ITSELF = "it has been read itself: sources=all replaces that measurement"


class Entering:
    """`read_at` is the entry with which the reading began, and `busy` is labware to leave alone."""

    def __init__(
        self,
        draft: Draft,
        journal: Reader,
        result: Quantification,
        read_at: int,
        busy: Collection[str],
    ) -> None:
        self._draft, self._result, self._read_at, self._busy = draft, result, read_at, busy
        self._origins = Origins(journal, Past(journal), draft)
        self._is_reading_of = cache(partial(is_reading_of, journal))
        self._outcomes: defaultdict[str | None, list[Spot]] = defaultdict(list)
        """The wells by why they were not entered, and under None those that were."""

    def enter(self, assay: Assay) -> Quantification:
        """The result, with where it was entered and where not."""
        result, labware = self._result, self._draft.find(assay.labware.labware_id).labware
        self._outcomes[MIXED] += (Spot(labware, well) for well in result.mixtures)
        for sample_id, sample in result.samples.items():
            wells = {Spot(labware, name).container_id: each for name, each in sample.wells.items()}
            for container_id, well in () if assay.bound else wells.items():
                spot = self._draft.find(container_id)
                self._enter(spot, sample_id, well.concentration, self._read_at, {})
            if result.asked.sources != "none":
                self._enter_in_sources(sample_id, wells, bound=assay.bound)
        listed = {why: _listed(spots) for why, spots in self._outcomes.items() if spots}
        not_entered = {why: wells for why, wells in listed.items() if why}
        return replace(result, entered=listed.get(None, {}), not_entered=not_entered)

    def _enter_in_sources(
        self, sample_id: str, read: dict[str, WellResult], *, bound: bool
    ) -> None:
        """Each source gets the mean of its aliquots, at its own dilution."""
        aliquots: defaultdict[str, list[str]] = defaultdict(list)
        since: dict[str, int] = {}
        for well_id in read:
            spot = self._draft.find(well_id)
            for source, first in self._origins.sources(spot, sample_id, self._read_at, bound=bound):
                aliquots[source_id := source.container_id].append(well_id)
                since[source_id] = min(first, since.get(source_id, first))
        for source_id, well_ids in aliquots.items():
            spot = self._draft.find(source_id)
            share = self._draft.well(spot).samples.get(sample_id)
            if not share or (not bound and source_id in read and read[source_id].concentration):
                continue  # It has been used up, or has a value of its own.
            if self._was_read_itself(spot, share.measured):
                self._outcomes[READ_ITSELF].append(spot)
                continue
            values = {i: value for i in well_ids if (value := read[i].before_dilution)}
            mean = shown(fmean(values.values()) * float(share.fraction)) if values else None
            self._enter(spot, sample_id, mean, since[source_id], {"aliquots": list(values)})

    def _was_read_itself(self, spot: Spot, earlier: Measured | None) -> bool:
        """That says more than an aliquot which has been pipetted and diluted."""
        result = self._result
        if not earlier or earlier.run_id == result.run_id or result.asked.sources == "all":
            return False
        return self._is_reading_of(earlier.run_id, spot.labware.labware_id)

    def _enter(
        self, spot: Spot, sample_id: str, value: float | None, since: int, data: JsonObject
    ) -> None:
        """With no value, what an earlier quantification made of this reading is withdrawn."""
        result, well = self._result, self._draft.well(spot)
        share = well.samples.get(sample_id)
        earlier = share and share.measured
        if value is None and not (earlier and earlier.run_id == result.run_id):
            return
        if not share or well.doubt or spot.labware.doubt or self._origins.has_changed(spot, since):
            self._outcomes[CHANGED].append(spot)
        elif spot.labware.labware_id in self._busy:
            self._outcomes[IN_USE].append(spot)
        elif value is None:
            samples = Mixture.of({**well.samples, sample_id: replace(share, measured=None)})
            data, named = {"withdrawn": result.run_id}, unquantified([sample_id], ())
            self._draft.enter_well("measured", spot, replace(well, samples=samples), data, named)
        else:
            asked = result.asked
            data |= {"assumed_factor": asked.factor} if asked.factor else {"fit": asked.fit}
            measured = Measured(Decimal(str(value)), result.unit, result.run_id)
            measure(self._draft, spot, sample_id, measured, data)
            self._outcomes[None].append(spot)


def _listed(spots: Iterable[Spot]) -> dict[str, str]:
    by_labware: defaultdict[str, list[Spot]] = defaultdict(list)
    for spot in spots:
        by_labware[spot.labware.address].append(spot)
    return {
        address: compress(wells[0].labware.type, [str(each.well) for each in wells])
        for address, wells in by_labware.items()
    }
