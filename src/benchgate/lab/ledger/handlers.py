"""The operations on the ledger. Whatever may be large, or need the disk, is done off the loop."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from benchgate.api.containers import (
    Amended,
    Amendment,
    Decks,
    LabwarePage,
    LabwareTypes,
    ListContainers,
    ListLabwareTypes,
    ListTransfers,
    NotedAmendment,
    OneContainer,
    Trace,
    TraceSample,
    TransferPage,
)
from benchgate.api.operation import Nothing
from benchgate.journal import changes
from benchgate.journal.containers import StoredContainers
from benchgate.journal.kinds import Change
from benchgate.journal.reader import page_of
from benchgate.lab.computing import off_loop_if
from benchgate.lab.ledger import tracing
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.ledger.type_search import search_types
from benchgate.lab.ledger.view import LedgerView
from benchgate.model.chunks import CHUNK, release
from benchgate.model.data import brief
from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.encoding import shared_in
from benchgate.model.ledger.labware import Spot, Well
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.statements import Correction, Load, Move, Unload
from benchgate.model.ledger.unmet import Unmet, each_of
from benchgate.model.ledger.views import ContainerView, LabwareMap, map_of, view_of
from benchgate.model.refusal import MAX_CHOICES, Refusal, not_found
from benchgate.model.roles import Caller

_QUICK_WELLS = 250

T = TypeVar("T")
Item = TypeVar("Item")
Naming = TypeVar("Naming", Move, Correction)


class ContainerHandlers:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def get_container(self, _: Caller, given: OneContainer) -> ContainerView:
        def describe(ledger: LedgerView) -> ContainerView:
            spot = _find(ledger, given.container_id)
            return view_of(Draft(ledger), spot, int(given.cursor or 0), attributes=given.attributes)

        if (well := _well_in_memory(self._ledger, given.container_id)) and not any(
            shared_in([well])
        ):
            view = describe(self._ledger)
        else:
            view = await self._read(
                describe, [Draft(self._ledger).labware_id_of(given.container_id)]
            )
        return replace(view, reserved_by=self._ledger.reserved.get(view.labware_id))

    async def list_containers(self, _: Caller, given: ListContainers) -> LabwarePage:
        devices = [self._device(given.device_id)] if given.device_id else self._ledger.decks()
        reserved = dict(self._ledger.reserved)

        def numbered(ledger: LedgerView) -> Iterator[tuple[int, str]]:
            skip = int(given.cursor or 0)
            ids = (each for device_id in devices for each in ledger.loaded_on(device_id))
            return islice(enumerate(ids, 1), skip, skip + given.limit + 1)

        def page(ledger: LedgerView) -> LabwarePage:
            draft = Draft(ledger)
            if given.unloaded:
                before = int(given.cursor or tracing.LATEST)
                found = ledger.stored.unloaded_before(before, given.limit + 1, ledger.stranded())
            else:
                found = [(number, draft.find(each).labware) for number, each in numbered(ledger)]
            maps = (map_of(draft, each, reserved.get(each.labware_id)) for _, each in found)
            shown, more = page_of(maps, given.limit)
            return LabwarePage(shown, str(found[len(shown) - 1][0]) if more else None)

        if given.unloaded:
            return await self._ledger.read(page)
        return await self._read(page, (each for _, each in numbered(self._ledger)))

    async def trace_sample(self, _: Caller, given: TraceSample) -> Trace:
        before = int(given.cursor or tracing.LATEST)

        def trace(ledger: LedgerView) -> Trace:
            if given.container_id is None:
                asked = str(given.sample_id)  # Older journals may have ids with blanks around them.
                found = tracing.trace_sample(ledger, asked, given.limit, before)
                if found.history or asked == asked.strip():
                    return found
                return tracing.trace_sample(ledger, asked.strip(), given.limit, before)
            spot = _find(ledger, given.container_id)
            return tracing.trace_container(ledger, spot, given.limit, before)

        found = await self._ledger.read(trace)
        if given.sample_id is not None and not found.history and not given.cursor:
            message = (
                f"No sample {brief(given.sample_id)!r} was ever entered. "
                "list_containers shows those that are loaded."
            )
            raise Refusal("unknown_sample", message)
        return found

    async def list_transfers(self, _: Caller, given: ListTransfers) -> TransferPage:
        def page(ledger: LedgerView) -> TransferPage:
            before = int(given.cursor or tracing.LATEST)
            found = ledger.stored.transfers_before(before, given.limit + 1)
            shown, more = page_of(found, given.limit)
            return TransferPage(shown, str(shown[-1].id) if more else None)

        return await self._ledger.read(page)

    async def list_decks(self, _: Caller, given: Nothing) -> Decks:
        decks = self._ledger.decks()
        sites = {name: list(deck.sites.values()) for name, deck in decks.items()}
        draft = Draft(self._ledger)
        taken = {
            name: [site for site in deck.sites if draft.holder(("site", name, site))]
            for name, deck in decks.items()
        }
        return Decks(sites, taken, self._ledger.setup.labware_users())

    async def list_labware_types(self, _: Caller, given: ListLabwareTypes) -> LabwareTypes:
        device_id = "" if given.device_id is None else self._device(given.device_id)
        return LabwareTypes(search_types(self._ledger.setup.types_for(device_id), given.words))

    async def load_labware(self, caller: Caller, given: Amendment[Load]) -> Amended:
        return await self._amend("labware.loaded", caller, given, self._ledger.setup.load)

    async def load_with_types(
        self,
        caller: Caller,
        given: Amendment[Load],
        types: tuple[LabwareType, ...],
        guard: Callable[[Draft], None] | None = None,
    ) -> Amended:
        """`guard` sees the ledger just before the loading, and may refuse it."""
        custom = {each.type_id: each for each in types}

        def enter(draft: Draft, item: Load) -> None:
            self._ledger.setup.load(draft, item, custom.get(item.type))

        return await self._amend("labware.loaded", caller, given, enter, guard=guard)

    async def move_labware(self, caller: Caller, given: Amendment[Move]) -> Amended:
        def enter(draft: Draft, item: Move) -> None:
            edits.relocate(draft, self._by_id(draft, item))

        return await self._amend("labware.moved", caller, given, enter)

    async def unload_labware(self, caller: Caller, given: Amendment[Unload]) -> Amended:
        def enter(draft: Draft, item: Unload) -> None:
            edits.unload(draft, item.container_id)

        return await self._amend("labware.unloaded", caller, given, enter)

    async def set_container(self, caller: Caller, given: NotedAmendment[Correction]) -> Amended:
        def enter(draft: Draft, item: Correction) -> None:
            edits.correct(draft, self._by_id(draft, item))

        first, *others = given.items
        quick = not (others or first.wells or first.samples) and bool(
            _well_in_memory(self._ledger, first.container_id)
        )
        return await self._amend("container.set", caller, given, enter, quick=quick)

    async def _amend(
        self,
        kind: str,
        caller: Caller,
        given: Amendment[Item] | NotedAmendment[Item],
        enter: Callable[[Draft, Item], object],
        *,
        quick: bool = False,
        guard: Callable[[Draft], None] | None = None,
    ) -> Amended:
        def edit(draft: Draft) -> Iterator[Change]:
            if guard:
                guard(draft)
            each_of("items", given.items, lambda item: enter(draft, item))
            yield changes.event(kind, caller.name, labware_ids=list(draft.changed), note=given.note)

        amend = self._ledger.amend if quick else self._ledger.amend_off_loop
        done = await amend(edit, caller.name, given.note)
        changed, reserved = done.changed, dict(self._ledger.reserved)
        await off_loop_if(len(done.entries) > CHUNK, release, done.entries)

        def maps(ledger: LedgerView) -> list[LabwareMap]:
            draft = Draft(ledger)
            found = (map_of(draft, draft.find(i).labware, reserved.get(i)) for i in changed)
            return page_of(found, MAX_CHOICES)[0]

        return Amended(await self._read(maps, islice(changed, MAX_CHOICES + 1)), len(changed))

    async def _read(self, work: Callable[[LedgerView], T], labware_ids: Iterable[str | None]) -> T:
        if _is_quick(self._ledger, labware_ids):
            return work(self._ledger)
        return await self._ledger.read(work)

    def _device(self, device_id: str) -> str:
        if device_id not in self._ledger.decks():
            raise not_found("unknown_device", "device_id", device_id, self._ledger.decks())
        return device_id

    def _by_id(self, draft: Draft, item: Naming) -> Naming:
        spot = found_in(draft, self._ledger.stored, item.container_id)
        return replace(item, container_id=spot.container_id)


def _is_quick(ledger: Ledger, labware_ids: Iterable[str | None]) -> bool:
    """Whether some labware is in memory, and so small that it can be described on the loop."""
    room = _QUICK_WELLS
    for labware_id in labware_ids:
        if not labware_id or not ledger.has_in_memory(labware_id):
            return False
        labware, recorded = ledger.labware(labware_id), ledger.recorded_wells(labware_id)
        if labware is None:
            return False
        # A well without a record of its own costs about a tenth of one that has.
        room -= 1 + len(recorded) + labware.type.rows * labware.type.columns // 10
        if room < 0 or any(shared_in([labware.untouched, *recorded.values()])):
            return False
    return True


def _well_in_memory(ledger: Ledger, reference: str) -> Well | None:
    """The single well that a reference names, if its labware is in memory."""
    draft = Draft(ledger)
    labware_id = draft.labware_id_of(reference)
    if not labware_id or not ledger.has_in_memory(labware_id):
        return None
    try:
        return draft.well(reference)
    except Unmet:
        return None


def _find(ledger: LedgerView, reference: str) -> Spot:
    try:
        return found_in(Draft(ledger), ledger.stored, reference)
    except Unmet as unmet:
        message = f"{unmet.violation.message}."
        raise Refusal("unknown_container", message, container_id=brief(reference)) from None


def found_in(draft: Draft, stored: StoredContainers, reference: str) -> Spot:
    """A barcode also finds labware that has been unloaded. Raises `Unmet`."""
    try:
        return draft.find(reference)
    except Unmet:
        barcode, slash, well = reference.partition("/")
        if not (labware_id := stored.latest_with_barcode(barcode)):
            raise
        return draft.find(labware_id + slash + well)
