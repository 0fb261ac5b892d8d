"""The operations on the ledger. Whatever may be large, or need the disk, is done off the loop."""

from collections.abc import Callable, Iterator
from itertools import islice
from math import inf
from typing import TypeVar

from msgspec.structs import replace

from benchgate.api.containers import (
    Amended,
    Amendment,
    Decks,
    LabwarePage,
    LabwareTypes,
    ListContainers,
    ListTransfers,
    NotedAmendment,
    OneContainer,
    Trace,
    TraceSample,
    TransferPage,
)
from benchgate.api.operation import Nothing, OneDevice
from benchgate.journal import changes
from benchgate.journal.containers import StoredContainers
from benchgate.journal.journal import page_of
from benchgate.journal.writer import Change
from benchgate.lab.ledger import tracing
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.ledger.view import LedgerView
from benchgate.model.data import brief
from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware import Spot
from benchgate.model.ledger.statements import Correction, Load, Move, Unload
from benchgate.model.ledger.unmet import Unmet, each_of
from benchgate.model.ledger.views import ContainerView, LabwareMap, map_of, view_of
from benchgate.model.refusal import MAX_CHOICES, Refusal, not_found
from benchgate.model.roles import Caller

_FEW_SAMPLES = 200

Item = TypeVar("Item")
Naming = TypeVar("Naming", Move, Correction)


class ContainerHandlers:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def get_container(self, _: Caller, given: OneContainer) -> ContainerView:
        def describe(ledger: LedgerView) -> ContainerView:
            spot = _find(ledger, given.container_id)
            return view_of(Draft(ledger), spot, skip=int(given.cursor or 0))

        ledger = self._ledger
        view = describe(ledger) if _is_quick(ledger, given) else await ledger.read(describe)
        return replace(view, reserved_by=ledger.reserved.get(view.labware_id))

    async def list_containers(self, _: Caller, given: ListContainers) -> LabwarePage:
        devices = [self._device(given.device_id)] if given.device_id else self._ledger.decks()
        reserved = dict(self._ledger.reserved)

        def page(ledger: LedgerView) -> LabwarePage:
            draft = Draft(ledger)
            if given.unloaded:
                before = int(given.cursor or tracing.LATEST)
                found = ledger.stored.unloaded_before(before, given.limit + 1, ledger.stranded())
            else:
                skip = int(given.cursor or 0)
                ids = (each for device_id in devices for each in ledger.loaded_on(device_id))
                numbered = islice(enumerate(ids, 1), skip, skip + given.limit + 1)
                found = [(number, draft.find(each).labware) for number, each in numbered]
            maps = (map_of(draft, each, reserved.get(each.labware_id)) for _, each in found)
            shown, more = page_of(maps, given.limit)
            return LabwarePage(shown, str(found[len(shown) - 1][0]) if more else None)

        return await self._ledger.read(page)

    async def trace_sample(self, _: Caller, given: TraceSample) -> Trace:
        before = int(given.cursor or tracing.LATEST)

        def trace(ledger: LedgerView) -> Trace:
            if given.container_id is None:
                return tracing.trace_sample(ledger, str(given.sample_id), given.limit, before)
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
        return Decks({name: list(deck.sites.values()) for name, deck in decks.items()})

    async def list_labware_types(self, _: Caller, given: OneDevice) -> LabwareTypes:
        types = self._ledger.setup.types_for(self._device(given.device_id))
        return LabwareTypes([types[type_id] for type_id in sorted(types)])

    async def load_labware(self, caller: Caller, given: Amendment[Load]) -> Amended:
        return await self._amend("labware.loaded", caller, given, self._ledger.setup.load)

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

        return await self._amend("container.set", caller, given, enter)

    async def _amend(
        self,
        kind: str,
        caller: Caller,
        given: Amendment[Item] | NotedAmendment[Item],
        enter: Callable[[Draft, Item], object],
    ) -> Amended:
        def edit(draft: Draft) -> Iterator[Change]:
            each_of("items", given.items, lambda item: enter(draft, item))
            yield changes.event(kind, caller.name, labware_ids=list(draft.changed), note=given.note)

        changed = (await self._ledger.amend_off_loop(edit, caller.name, given.note)).changed
        reserved = dict(self._ledger.reserved)

        def maps(ledger: LedgerView) -> list[LabwareMap]:
            draft = Draft(ledger)
            found = (map_of(draft, draft.find(i).labware, reserved.get(i)) for i in changed)
            return page_of(found, MAX_CHOICES)[0]

        return Amended(await self._ledger.read(maps), len(changed))

    def _device(self, device_id: str) -> str:
        if device_id not in self._ledger.decks():
            raise not_found("unknown_device", "device_id", device_id, self._ledger.decks())
        return device_id

    def _by_id(self, draft: Draft, item: Naming) -> Naming:
        spot = _found(draft, self._ledger.stored, item.container_id)
        return replace(item, container_id=spot.container_id)


def _is_quick(ledger: Ledger, given: OneContainer) -> bool:
    """Whether the container is a single well that is in memory and has few samples."""
    draft = Draft(ledger)
    labware_id = draft.labware_id_of(given.container_id)
    if not labware_id or ledger.encoding_cost(labware_id) == inf:
        return False
    try:
        outcomes = draft.well(given.container_id).outcomes()
    except Unmet:
        return False
    return all(each.samples.size <= _FEW_SAMPLES for each in outcomes)


def _find(ledger: LedgerView, reference: str) -> Spot:
    try:
        return _found(Draft(ledger), ledger.stored, reference)
    except Unmet as unmet:
        message = f"{unmet.violation.message}."
        raise Refusal("unknown_container", message, container_id=brief(reference)) from None


def _found(draft: Draft, stored: StoredContainers, reference: str) -> Spot:
    """A barcode also finds labware that has been unloaded. Raises `Unmet`."""
    try:
        return draft.find(reference)
    except Unmet:
        barcode, slash, well = reference.partition("/")
        if not (labware_id := stored.latest_with_barcode(barcode)):
            raise
        return draft.find(labware_id + slash + well)
