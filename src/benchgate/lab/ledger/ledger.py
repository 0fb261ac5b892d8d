"""The live ledger: what is loaded is in memory, and its wells are read when they are needed."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Sequence

from benchgate.journal.containers import (
    StoredContainers,
    history_added,
    labware_changed,
    well_changed,
)
from benchgate.journal.journal import Journal
from benchgate.journal.writer import Change
from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.model.ledger.draft import Draft, Entry
from benchgate.model.ledger.effects import mark_uncertain
from benchgate.model.ledger.labware import Deck, Key, Labware, Well
from benchgate.model.ledger.staging import Claim
from benchgate.model.refusal import Refusal
from benchgate.model.roles import SIMULATED
from benchgate.model.steps import StepRecord

CACHED_LABWARE = 256


class Ledger:
    """The lab's own `LedgerReader`.

    Labware is in play only while it and its device are both real, or both simulated.
    """

    def __init__(self, journal: Journal) -> None:
        self.stored = StoredContainers(journal)
        self.reserved: dict[Claim, str] = {}
        """The id of the run that has each claim."""
        self.turn = asyncio.Lock()
        """Held while a person's change is being written. Admission waits for it."""
        self._journal = journal
        self._placed = {labware.labware_id: labware for labware in self.stored.placed()}
        self._last_entry = self.stored.last_entry_id()
        self._wells: OrderedDict[str, dict[str, Well]] = OrderedDict()
        self._claims: dict[str, Sequence[Claim]] = {}
        self._live: set[str] = set()
        self._use(LabwareSetup((), {}))

    def labware(self, labware_id: str) -> Labware | None:
        return self._placed.get(labware_id) or self.stored.labware(labware_id)

    def recorded_wells(self, labware_id: str) -> dict[str, Well]:
        if (wells := self._wells.get(labware_id)) is None:
            # Only while nothing waits to be written is the journal's copy as good as ours.
            while len(self._wells) >= CACHED_LABWARE and self._journal.writer.idle:
                self._wells.popitem(last=False)
            wells = self._wells[labware_id] = self.stored.wells(labware_id)
        self._wells.move_to_end(labware_id)
        return wells

    def holder(self, key: Key) -> str | None:
        return self._holders.get(key)

    def loaded_on(self, device_id: str) -> Iterable[str]:
        return self._on.get(device_id, ())

    def decks(self) -> dict[str, Deck]:
        return self.setup.decks

    def placed(self) -> list[Labware]:
        return list(self._placed.values())

    def stranded(self) -> list[str]:
        """The labware whose device has left the lab, or gone between simulation and hardware."""
        placed = self._placed.items()
        return [i for i, each in placed if i not in self.loaded_on(str(each.position.device_id))]

    async def set_up(self, setup: LabwareSetup) -> dict[str, str]:
        """Take up new decks and types at once, and then load the initial labware that is new.

        The result says, by address, why anything could not be loaded.
        """
        self._use(setup)
        return await setup.load_initial(self)

    def _use(self, setup: LabwareSetup) -> None:
        self.setup = setup
        self._holders: dict[Key, str] = {}
        self._on: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for labware in self._placed.values():
            self._index(labware)

    def reserve(self, run_id: str, claims: Sequence[Claim], *, live: bool = True) -> None:
        self._claims[run_id] = claims
        self.reserved |= dict.fromkeys(claims, run_id)
        if live:
            self._live.add(run_id)

    def run_ended(self, run_id: str, *, released: bool) -> None:
        """A run that still holds its device keeps its labware from other runs, not from people."""
        self._live.discard(run_id)
        for claim in self._claims.pop(run_id, ()) if released else ():
            if self.reserved.get(claim) == run_id:
                del self.reserved[claim]

    def note_use(
        self, run_id: str, actor: str, labware_ids: Iterable[str], capability_id: str
    ) -> list[Change]:
        """The entries through which labware keeps its readings."""
        draft, data = Draft(self), {"capability_id": capability_id}
        draft.entries += [Entry("used", labware_id, data=data) for labware_id in labware_ids]
        return self._written(draft, actor, run_id, None)

    def record_step(self, step: StepRecord, run_id: str, actor: str) -> list[Change]:
        """Enter a finished step's effects, or the doubt that it leaves. The caller writes these."""
        draft = Draft(self)
        if step.status == "completed":
            for effect in step.effects:
                effect.record(draft)
        elif step.status == "unknown":
            mark_uncertain(draft, step.effects, run_id, step.name)
        written = self._written(draft, actor, run_id, None)
        for labware_id in draft.changed_wells.keys() - self._wells.keys():
            self._wells[labware_id] = self.stored.wells(labware_id)  # Ours is about to be newer.
        self._adopt(draft)
        return written

    async def amend(
        self,
        edit: Callable[[Draft], Iterable[Change]],
        actor: str,
        note: str | None,
        run_id: str | None = None,
    ) -> Draft:
        """Make a person's change, all or nothing. `edit` drafts it, and gives what commits with it.

        Raises what `edit` does, `StorageFailed`, or `Refusal` if a live run has the labware.
        """
        async with self.turn:
            await asyncio.sleep(0)  # Or a queue of refused changes would all be drafted at once.
            draft = Draft(self)
            alongside = list(edit(draft))
            self._refuse_trespass(draft, actor)
            if alongside or draft.changed:
                await self._journal.commit(*self._written(draft, actor, run_id, note), *alongside)
            self._adopt(draft)
            return draft

    def _refuse_trespass(self, draft: Draft, actor: str) -> None:
        if actor.endswith(SIMULATED) and any(each.physical for each in draft.changed.values()):
            message = "That labware is real, so only a real operator may change it."
            raise Refusal("forbidden", message, reason="hardware")
        claims: list[Claim] = [*draft.changed, *draft.changed_keys]
        for claim in claims:
            if (holder := self.reserved.get(claim)) in self._live:
                what = Draft(self).find(claim).address if isinstance(claim, str) else claim[2]
                message = f"Run {holder} is working on {what}. Wait for it, or stop it."
                raise Refusal("device_busy", message, active_run_id=holder)

    def _written(
        self, draft: Draft, actor: str, run_id: str | None, note: str | None
    ) -> list[Change]:
        written = [labware_changed(labware) for labware in draft.changed.values()]
        for labware_id, wells in draft.changed_wells.items():
            written += [well_changed(labware_id, *item) for item in wells.items()]
        for entry in draft.entries:
            self._last_entry += 1
            addresses = [end and draft.find(end).address for end in (entry.source, entry.target)]
            written += history_added(self._last_entry, entry, addresses, actor, run_id, note)
        return written

    def _adopt(self, draft: Draft) -> None:
        for labware_id, labware in draft.changed.items():
            before = self._placed.get(labware_id)
            if labware.position.device_id:
                self._placed[labware_id] = labware
            else:
                self._placed.pop(labware_id, None)
            if before is None or before.occupied() != labware.occupied():
                if before:
                    self._unindex(before)
                self._index(labware)
            if labware_id in self._wells:
                self._wells[labware_id].update(draft.changed_wells.get(labware_id, {}))

    def _index(self, labware: Labware) -> None:
        device_id = labware.position.device_id or ""
        if (deck := self.setup.decks.get(device_id)) and deck.physical == labware.physical:
            self._holders |= dict.fromkeys(labware.occupied(), labware.labware_id)
            self._on[device_id][labware.labware_id] = None

    def _unindex(self, labware: Labware) -> None:
        self._on[labware.position.device_id or ""].pop(labware.labware_id, None)
        for key in labware.occupied():
            if self._holders.get(key) == labware.labware_id:
                del self._holders[key]
