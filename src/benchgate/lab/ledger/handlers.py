"""The operations on the ledger."""

from collections.abc import Callable, Iterator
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
    ListTransfers,
    NotedAmendment,
    OneContainer,
    Trace,
    TraceSample,
    TransferPage,
)
from benchgate.api.operation import Nothing, OneDevice
from benchgate.journal import changes
from benchgate.journal.journal import page_of
from benchgate.journal.writer import Change
from benchgate.lab.ledger import tracing
from benchgate.lab.ledger.ledger import Ledger
from benchgate.model.data import brief
from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware import Labware, Spot
from benchgate.model.ledger.statements import Correction, Load, Move, Unload
from benchgate.model.ledger.unmet import Unmet, each_of
from benchgate.model.ledger.views import ContainerView, LabwareMap, map_of, view_of
from benchgate.model.refusal import MAX_CHOICES, Refusal, not_found
from benchgate.model.roles import Caller

Item = TypeVar("Item")
Naming = TypeVar("Naming", Move, Correction)


class ContainerHandlers:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def get_container(self, _: Caller, given: OneContainer) -> ContainerView:
        spot = self._find(given.container_id)
        reserved_by = self._ledger.reserved.get(spot.labware.labware_id)
        return view_of(Draft(self._ledger), spot, reserved_by)

    async def list_containers(self, _: Caller, given: ListContainers) -> LabwarePage:
        if given.unloaded:
            found = self._ledger.stored.unloaded_before(
                int(given.cursor or tracing.LATEST), given.limit + 1, self._ledger.stranded()
            )
        else:
            skip = int(given.cursor or 0)
            devices = [self._device(given.device_id)] if given.device_id else self._ledger.decks()
            ids = (each for device_id in devices for each in self._ledger.loaded_on(device_id))
            page = islice(enumerate(ids, 1), skip, skip + given.limit + 1)
            found = [(number, self._find(labware_id).labware) for number, labware_id in page]
        maps, more = page_of((self._map(labware) for _, labware in found), given.limit)
        return LabwarePage(maps, str(found[len(maps) - 1][0]) if more else None)

    async def trace_sample(self, _: Caller, given: TraceSample) -> Trace:
        before = int(given.cursor or tracing.LATEST)
        if given.container_id is not None:
            spot = self._find(given.container_id)
            return tracing.trace_container(self._ledger, spot, given.limit, before)
        trace = tracing.trace_sample(self._ledger, str(given.sample_id), given.limit, before)
        if not trace.history and not given.cursor:
            message = (
                f"No sample {brief(str(given.sample_id))!r} was ever entered. "
                "list_containers shows those that are loaded."
            )
            raise Refusal("unknown_sample", message)
        return trace

    async def list_transfers(self, _: Caller, given: ListTransfers) -> TransferPage:
        before = int(given.cursor or tracing.LATEST)
        found = self._ledger.stored.transfers_before(before, given.limit + 1)
        page, more = page_of(found, given.limit)
        return TransferPage(page, str(page[-1].id) if more else None)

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
        enter: Callable[[Draft, Item], None],
    ) -> Amended:
        def edit(draft: Draft) -> Iterator[Change]:
            each_of("items", given.items, lambda item: enter(draft, item))
            yield changes.event(kind, caller.name, labware_ids=list(draft.changed), note=given.note)

        draft = await self._ledger.amend(edit, caller.name, given.note)
        shown, _ = page_of(map(self._map, draft.changed.values()), MAX_CHOICES)
        return Amended(shown, len(draft.changed))

    def _device(self, device_id: str) -> str:
        if device_id not in self._ledger.decks():
            raise not_found("unknown_device", "device_id", device_id, self._ledger.decks())
        return device_id

    def _map(self, labware: Labware) -> LabwareMap:
        return map_of(Draft(self._ledger), labware, self._ledger.reserved.get(labware.labware_id))

    def _find(self, reference: str) -> Spot:
        try:
            return self._found(Draft(self._ledger), reference)
        except Unmet as unmet:
            message = f"{unmet.violation.message}."
            raise Refusal("unknown_container", message, container_id=brief(reference)) from None

    def _found(self, draft: Draft, reference: str) -> Spot:
        """A barcode also finds labware that has been unloaded. Raises `Unmet`."""
        try:
            return draft.find(reference)
        except Unmet:
            barcode, slash, well = reference.partition("/")
            if not (labware_id := self._ledger.stored.latest_with_barcode(barcode)):
                raise
            return draft.find(labware_id + slash + well)

    def _by_id(self, draft: Draft, item: Naming) -> Naming:
        return replace(item, container_id=self._found(draft, item.container_id).container_id)
