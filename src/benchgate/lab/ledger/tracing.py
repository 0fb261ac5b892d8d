"""Following liquid through the ledger's history."""

from collections import deque
from collections.abc import Iterable, Iterator

from msgspec.structs import asdict

from benchgate.api.containers import SampleLocation, Trace, TraceLocation
from benchgate.api.operation import MAX_COUNTED
from benchgate.journal.containers import HistoryKind, StoredContainers
from benchgate.journal.reader import page_of
from benchgate.lab.ledger.view import LedgerView
from benchgate.model.audit import HistoryEntry
from benchgate.model.ledger.arithmetic import CARRYOVER, FIRST_DRAW
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import wells_of
from benchgate.model.ledger.labware import Spot, Well
from benchgate.model.ledger.mixture import SharedMixture, Shares
from benchgate.model.ledger.sample_views import SampleView, bound_view, places_of, sample_view

LATEST = 2**62
"""Later than any entry's id."""
MAX_WELLS_SEARCHED = 5000
"""A page of a sample's history ends with the entry that takes its containers past this."""
_COUNTED = MAX_COUNTED["event"]
_NOT_OF_A_PLACE = ("sample_id", "volume_ul", "amount_unit")
_FILLINGS = ("transfer", "set", "loaded", "resolved", "assumed", CARRYOVER)


def trace_container(ledger: LedgerView, spot: Spot, limit: int, before: int) -> Trace:
    """A container's own history, and that of all which flowed into it, up to when it did.

    A whole plate's history includes its wells', and has nothing upstream.
    """
    stored, start = ledger.stored, spot.container_id
    kind: HistoryKind = "vessel" if spot.well else "plate"
    kind = kind if start == spot.labware.labware_id else "well"
    history, more = page_of(stored.history(kind, start, before, limit + 1), limit)
    is_part = more or before != LATEST
    upstream, more_upstream = page_of(_upstream(stored, start, history, limit), limit)
    return Trace(
        history=history,
        upstream=upstream,
        upstream_complete=not more_upstream,
        next_cursor=str(history[-1].id) if more else None,
        total=stored.history_length(kind, start, _COUNTED) if is_part else len(history),
    )


def trace_sample(ledger: LedgerView, sample_id: str, limit: int, before: int) -> Trace:
    """Each time that a sample was entered or moved, and which of those places still have it.

    The history leaves out the channels, so the first page also looks at the tips on them.
    """
    stored = ledger.stored
    history, more = page_of(stored.history("sample", sample_id, before, limit + 1), limit)
    draft = Draft(ledger)
    places: dict[str, Spot] = {}
    for count, entry in enumerate(history, 1):
        for spot in map(draft.find, filter(None, (entry.target, entry.source))):
            names = [spot.well] if spot.well else wells_of(spot.labware.type)
            places |= {(well := Spot(spot.labware, name)).container_id: well for name in names}
        if len(places) > MAX_WELLS_SEARCHED and history[count:]:
            history, more = history[:count], True
            break
    is_part = more or before != LATEST
    known: dict[SharedMixture, Shares] = {}
    locations = [
        at for spot in places.values() for at in locations_in(draft, spot, sample_id, known)
    ]
    for head in ledger.placed() if before == LATEST else ():
        for name in wells_of(head.type) if head.type.kind == "head" else ():
            places[Spot(head, name).container_id] = Spot(head, name)
    return Trace(
        history=history,
        locations=locations,
        trace_locations=list(trace_locations_in(draft, places.values(), sample_id, known)),
        next_cursor=str(history[-1].id) if more else None,
        total=stored.history_length("sample", sample_id, _COUNTED) if is_part else len(history),
    )


def trace_locations_in(
    draft: Draft, spots: Iterable[Spot], sample_id: str, known: dict[SharedMixture, Shares]
) -> Iterator[TraceLocation]:
    traced: dict[SharedMixture, bool] = {}
    for spot in spots:
        well = draft.well(spot)
        if any(
            state.residue.has(sample_id, traced) and not _in_each_phase(state, sample_id, known)
            for state in well.outcomes()
            if state.residue
        ):
            address, uncertain = draft.address_of(spot), well.doubt is not None
            yield TraceLocation(
                container_id=spot.container_id, address=address, uncertain=uncertain
            )


def locations_in(
    draft: Draft, spot: Spot, sample_id: str, known: dict[SharedMixture, Shares]
) -> list[SampleLocation]:
    well = draft.well(spot)
    for outcome in well.outcomes():
        if found := _in_each_phase(outcome, sample_id, known):
            return [
                SampleLocation(
                    container_id=spot.container_id,
                    address=draft.address_of(spot),
                    volume_ul=float(outcome.volume_ul),
                    uncertain=well.doubt is not None,
                    **{
                        key: value
                        for key, value in asdict(sample).items()
                        if key not in _NOT_OF_A_PLACE
                    },
                )
                for sample in found
            ]
    return []


def _in_each_phase(
    state: Well, sample_id: str, known: dict[SharedMixture, Shares]
) -> list[SampleView]:
    share = state.samples.share_of(sample_id, known)
    found = [sample_view(sample_id, share)] if share else []
    for place, amounts in places_of(state.bound).items():
        if share := amounts.samples.share_of(sample_id, known):
            found.append(bound_view(sample_id, share, place, amounts.volume_ul, state.volume_ul))
    return found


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
            if entry.data.get(FIRST_DRAW):  # Before that, the channel had other tips.
                break
