"""The containers of one request: which they are, what its driver is shown, and what will change."""

import asyncio
from typing import NamedTuple

from benchgate.model.catalogue import ServedCapability
from benchgate.model.data import JsonObject
from benchgate.model.ledger.conditions import Named
from benchgate.model.ledger.draft import Draft, LedgerReader
from benchgate.model.ledger.effects import MoveLabware, SetLid
from benchgate.model.ledger.snapshot import Snapshot, SnapshotReader
from benchgate.model.ledger.staging import Staged, stage
from benchgate.model.refusal import Refusal
from benchgate.model.steps import Step

_NOTHING = Named([], {}, [])
_LONG_RUN = 2000
"""More effects than this would keep the loop from an e-stop for some tens of milliseconds."""


class Prepared(NamedTuple):
    """A driver's answer, and what it was based on."""

    served: ServedCapability
    shown: Snapshot | None
    steps: tuple[Step, ...]
    unmet: Refusal | None = None
    staged: Staged | None = None
    """The effects of a long run, worked out on `shown`."""


class RequestContainers:
    def __init__(
        self, books: LedgerReader, device_id: str, served: ServedCapability, arguments: JsonObject
    ) -> None:
        self.shown: Snapshot | None = None
        self.labware_ids: list[str] = []
        self._books = books
        self._device_id = device_id
        self._offer = served
        self._arguments = arguments
        self._named = _NOTHING
        if served.uses_containers:
            draft = Draft(books, device_id)
            self._named = named = served.conditions.named(draft, arguments)
            labware = [spot.labware for spot in named.spots]
            self.labware_ids = [each.labware_id for each in labware]
            roles = {role: spot.container_id for role, spot in named.roles.items()}
            deck = draft.deck() if served.action.sees_deck else ()
            self.shown = Snapshot.of(books, device_id, (*deck, *labware), roles)

    def needs_preparing(self, prepared: Prepared | None, *, settled: bool) -> bool:
        """Whether the driver must be asked. While another run changes the deck, once is enough."""
        if not self._offer.action.prepares or self._named.violations:
            return False
        if prepared is None or prepared.served is not self._offer:
            return True
        then, now = prepared.shown, self.shown
        return settled and (then and then.stamp()) != (now and now.stamp())

    async def accept(self, steps: tuple[Step, ...]) -> Prepared:
        """Keep a driver's steps. If they are many, they are staged now, off the loop.

        That needs only the snapshot, unless labware moves. Raises `Refusal`.
        """
        effects = [type(effect) for step in steps for effect in step.effects]
        on_deck = self._offer.action.sees_deck and {MoveLabware, SetLid}.isdisjoint(effects)
        if not (self.shown and on_deck and len(effects) > _LONG_RUN):
            return Prepared(self._offer, self.shown, steps)
        copy = Draft(SnapshotReader(self.shown), self._device_id)
        metadata = (self._offer.conditions, self._named, self._arguments, steps)
        staged = await asyncio.to_thread(stage, copy, *metadata)
        return Prepared(self._offer, self.shown, steps, staged=staged)

    def stage(self, prepared: Prepared | None) -> Staged | None:
        """What the run will do, or None if it has to do with no container. Raises `Refusal`."""
        prepared = prepared if self._offer.action.prepares else None
        if prepared and prepared.unmet and not self._named.violations:
            raise prepared.unmet
        steps = prepared.steps if prepared else ()
        if not self._offer.uses_containers and not any(step.effects for step in steps):
            return None
        draft = Draft(self._books, self._device_id)
        if prepared and prepared.staged and not self._named.violations:
            draft.absorb(prepared.staged.after)
            return prepared.staged._replace(after=draft)
        return stage(draft, self._offer.conditions, self._named, self._arguments, steps)
