"""Which wells still hold the liquid that was read, according to the history."""

from collections.abc import Iterator, Set

from benchgate.journal.past import Past
from benchgate.journal.reader import Reader
from benchgate.journal.readings import changes_to
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import INCUBATED
from benchgate.model.ledger.labware import Spot
from benchgate.model.readings.assay import sample_ids_in

MAX_ENTRIES = 100
"""How far back a well's history is searched for the aliquot that it was given."""
MAX_GENERATIONS = 24
"""How many dilutions an aliquot is followed back through."""


class Origins:
    def __init__(self, journal: Reader, past: Past, ledger: Draft) -> None:
        self._journal, self._past, self._ledger = journal, past, ledger

    def has_changed(self, spot: Spot, since: int) -> bool:
        """Whether anything has been added to a well, or done to it. Drawing changes no liquid."""
        return bool(changes_to(self._journal, spot, since))

    def sources(
        self, spot: Spot, sample_ids: Set[str], until: int, *, bound: bool
    ) -> Iterator[tuple[Spot, int]]:
        """The well that a sample or a whole pool came from, the one before that, and so on.

        Each comes with the entry in which it first gave some. The chain ends at a well that had
        the sample from several places, or in which it was altered before it was passed on. For a
        sample that was read `bound`, binding and incubating are part of the assay.
        """
        for _ in range(MAX_GENERATIONS):
            if not (found := self._source(spot, sample_ids, until, bound=bound)):
                return
            (spot, first, until), bound = found, False
            yield spot, first

    def _source(
        self, spot: Spot, sample_ids: Set[str], until: int, *, bound: bool
    ) -> tuple[Spot, int, int] | None:
        """The one source, and the first and the last entry in which it gave the sample."""
        ids = changes_to(self._journal, spot, 0, until, MAX_ENTRIES)
        entries = list(map(self._past.entry, ids))
        inflows = [e for e in entries if e.kind == "transfer" and sample_ids & set(e.samples)]
        if len({each.source for each in inflows}) != 1:
            return None
        first, last = inflows[-1].id, inflows[0].id
        harmless = ("transfer", "assumed", INCUBATED) if bound else ("transfer",)
        since = [each for each in entries if each.id >= first]
        if any(each.kind not in harmless or each.data.get("uncertain") for each in since):
            return None
        before = self._past.wells(spot.labware, first - 1, [str(spot.well)])
        if before is None or any(sample_ids & sample_ids_in(well) for well in before.values()):
            return None
        source = self._ledger.find(str(inflows[0].source))
        return None if source.labware.type.holds_tips else (source, first, last)
