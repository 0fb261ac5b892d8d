"""Following liquid through the ledger's history."""

from collections import deque
from collections.abc import Iterator

from benchgate.api.containers import SampleLocation, Trace
from benchgate.journal.containers import StoredContainers
from benchgate.journal.journal import page_of
from benchgate.lab.ledger.ledger import Ledger
from benchgate.model.audit import HistoryEntry
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware import Spot
from benchgate.model.ledger.views import content_of

LATEST = 2**62
"""Later than any entry's id."""
_FILLINGS = ("transfer", "set", "loaded", "resolved")


def trace_container(ledger: Ledger, spot: Spot, limit: int, before: int) -> Trace:
    """A container's own history, and that of all which flowed into it, up to when it did.

    A whole plate's history includes its wells', and has nothing upstream.
    """
    stored, start = ledger.stored, spot.container_id
    leaving = stored.history_out_of if spot.well else stored.history_of_wells
    own = leaving(start, before, limit + 1)
    for container_id in {start, spot.labware.labware_id}:
        own += stored.history_into(container_id, before, limit + 1)
    own.sort(key=lambda entry: -entry.id)
    history, more = page_of(own, limit)
    upstream, more_upstream = page_of(_upstream(stored, start, history, limit), limit)
    return Trace(
        history=history,
        upstream=upstream,
        upstream_complete=not more_upstream,
        next_cursor=str(history[-1].id) if more else None,
    )


def trace_sample(ledger: Ledger, sample_id: str, limit: int, before: int) -> Trace:
    """Each time that a sample was entered or moved, and which of those places still have it."""
    found = ledger.stored.history_of_sample(sample_id, before, limit + 1)
    history, more = page_of(found, limit)
    draft, locations = Draft(ledger), {}
    ends = (end for entry in history for end in (entry.target, entry.source) if end)
    for spot in map(draft.find, dict.fromkeys(ends)):
        wells = {spot.well: draft.well(spot)} if spot.well else draft.wells(spot.labware)
        for name, well in wells.items():
            held = well if sample_id in well.samples or not well.doubt else well.doubt.if_completed
            for sample in content_of(spot.labware.type, held).samples:
                if sample.sample_id == sample_id:
                    place = Spot(spot.labware, name)
                    locations[place.container_id] = SampleLocation(
                        container_id=place.container_id,
                        address=draft.address_of(place),
                        volume_ul=float(held.volume_ul),
                        fraction=sample.fraction,
                        concentration=sample.concentration,
                        unit=sample.unit,
                        uncertain=well.doubt is not None,
                    )
    next_cursor = str(history[-1].id) if more else None
    return Trace(history=history, locations=list(locations.values()), next_cursor=next_cursor)


def _upstream(
    stored: StoredContainers, start: str, history: list[HistoryEntry], limit: int
) -> Iterator[HistoryEntry]:
    """What had entered each source by the time that it gave, nearest first."""
    found: set[int] = set()
    read_up_to = {start: LATEST}
    waiting = deque(entry for entry in history if entry.target == start)
    while waiting:
        flow = waiting.popleft()
        if not flow.source or read_up_to.get(flow.source, 0) >= flow.id:
            continue
        read_up_to[flow.source] = flow.id
        earlier = stored.history_into(flow.source, flow.id, limit + 1)
        labware_id, _, well = flow.source.partition("/")
        if well:  # What a well held at first is in the entry of its labware's loading.
            earlier += stored.history_into(labware_id, stored.loading_of(labware_id) + 1, 1)
        for entry in earlier:
            if entry.kind in _FILLINGS and entry.id not in found:
                found.add(entry.id)
                waiting.append(entry)
                yield entry
