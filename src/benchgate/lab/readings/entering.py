"""Entering a quantification's results in the ledger, wherever they are still true."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal
from functools import cache, partial
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.journal.past import Past
from benchgate.journal.reader import Reader
from benchgate.journal.readings import is_reading_of, was_imported_into
from benchgate.lab.readings.origins import Origins
from benchgate.model.data import JsonObject
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import compress
from benchgate.model.ledger.labware import Labware, Spot
from benchgate.model.ledger.measurements import measure
from benchgate.model.ledger.mixture import Measured
from benchgate.model.readings.assay import Assay
from benchgate.model.readings.results import (
    CHANGED,
    DIFFERS,
    MAX_DIFFERENCE,
    Flag,
    Quantification,
    shown,
)
from benchgate.model.units import concentration_ratio

IN_USE = "a run is working on it: quantify again once that has ended"
READ_ITSELF = "it has been measured itself: sources=all replaces that measurement"


class _Finding(NamedTuple):
    """What the reading of one well says of a liquid."""

    well: str
    figure: float
    """The concentration. With a flag it is an upper bound, or else 0."""
    flag: Flag | None

    def times(self, strength: float) -> "_Finding":
        return self._replace(figure=self.figure * strength)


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
        self._was_imported_into = partial(was_imported_into, journal)
        self._outcomes: defaultdict[str | None, list[Spot]] = defaultdict(list)
        """The wells by why they were not entered, and under None those that were."""

    def enter(self, assay: Assay) -> Quantification:
        """The result, with where it was entered and where not."""
        result, labware = self._result, self._draft.find(assay.labware.labware_id).labware
        results = result.wells()
        undiluted: defaultdict[tuple[str, ...], dict[str, _Finding]] = defaultdict(dict)
        for name, ids in assay.seen().items():
            spot, well, share = Spot(labware, name), results[name], assay.share(name, ids[0])
            figure = well.undiluted if assay.bound else well.concentration
            found = _Finding(name, figure or well.less_than or 0, well.flag)
            if share and not assay.bound:
                self._enter(spot, ids, found, self._read_at, {})
                found = found.times(1 / float(share.fraction))
            undiluted[ids][name] = found
        for ids, found_in in undiluted.items() if result.asked.sources != "none" else ():
            self._enter_in_sources(labware, ids, found_in, bound=assay.bound)
        listed = {why: _listed(spots) for why, spots in self._outcomes.items() if spots}
        not_entered = {why: wells for why, wells in listed.items() if why}
        return replace(result, entered=listed.get(None, {}), not_entered=not_entered)

    def _enter_in_sources(
        self, labware: Labware, ids: tuple[str, ...], read: dict[str, _Finding], *, bound: bool
    ) -> None:
        """Each source gets what its aliquots agree on, at its own dilution."""
        aliquots: defaultdict[str, list[_Finding]] = defaultdict(list)
        since: dict[str, int] = {}
        for name, found in read.items():
            chain = self._origins.sources(Spot(labware, name), set(ids), self._read_at, bound=bound)
            for source, first in chain:
                aliquots[source_id := source.container_id].append(found)
                since[source_id] = min(first, since.get(source_id, first))
        for source_id, findings in aliquots.items():
            spot = self._draft.find(source_id)
            if not (share := self._draft.well(spot).samples.get(ids[0])):
                continue  # It has been used up.
            valued = [each for each in findings if not each.flag]
            same_plate = not bound and spot.labware.labware_id == labware.labware_id
            if same_plate and (own := read.get(str(spot.well))) and not (own.flag and valued):
                continue
            found = _mean(valued) if valued else _tightest(findings)
            found = found.times(float(share.fraction))
            if share.measured and self._was_read_itself(spot, share.measured):
                differs = self._differs(share.measured, found, len(ids))
                self._outcomes[DIFFERS if differs else READ_ITSELF].append(spot)
                continue
            used = [Spot(labware, each.well).container_id for each in valued or findings]
            self._enter(spot, ids, found, since[source_id], {"aliquots": used})

    def _differs(self, own: Measured, found: _Finding, sample_count: int) -> bool:
        """Only values of the same thing, in units that convert, are compared."""
        ratio = concentration_ratio(own.unit, self._result.unit)
        if found.flag or ratio is None or (own.total_of or 1) != sample_count:
            return False
        figure = float(own.concentration) * ratio
        return abs(found.figure - figure) > MAX_DIFFERENCE * figure

    def _was_read_itself(self, spot: Spot, earlier: Measured) -> bool:
        """That says more than an aliquot which has been diluted, if it gave a value."""
        result = self._result
        if earlier.flag or earlier.run_id == result.run_id:
            return False
        if result.asked.sources != "unread":
            return False
        if earlier.source:
            return self._was_imported_into(spot, earlier.source)
        return self._is_reading_of(earlier.run_id, spot.labware.labware_id)

    def _enter(
        self, spot: Spot, ids: tuple[str, ...], found: _Finding, since: int, data: JsonObject
    ) -> None:
        result, well, asked = self._result, self._draft.well(spot), self._result.asked
        gone = any(each not in well.samples for each in ids)
        if gone or well.doubt or spot.labware.doubt or self._origins.has_changed(spot, since):
            self._outcomes[CHANGED].append(spot)
        elif spot.labware.labware_id in self._busy:
            self._outcomes[IN_USE].append(spot)
        else:
            data |= {"assumed_factor": asked.factor} if asked.factor else {"fit": asked.fit}
            figure = Decimal(str(shown(found.figure)))
            measured = Measured(figure, result.unit, result.run_id, found.flag)
            if ids[1:]:
                measured = replace(measured, total_of=len(ids), read_in=found.well)
            measure(self._draft, spot, ids, measured, data)
            self._outcomes[None].append(spot)


def _mean(findings: list[_Finding]) -> _Finding:
    return findings[0]._replace(figure=fmean(each.figure for each in findings))


def _tightest(flagged: list[_Finding]) -> _Finding:
    """A liquid is below the range only if all of its aliquots are."""
    return min(flagged, key=lambda each: each.figure)


def _listed(spots: Iterable[Spot]) -> dict[str, str]:
    by_labware: defaultdict[str, list[Spot]] = defaultdict(list)
    for spot in spots:
        by_labware[spot.labware.address].append(spot)
    return {
        address: compress(wells[0].labware.type, [str(each.well) for each in wells])
        for address, wells in by_labware.items()
    }
