"""The live ledger: the only writer of containers, for runs and for people."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple, TypeVar

from benchgate.journal.containers import DraftChanges, StoredContainers
from benchgate.journal.journal import Journal
from benchgate.journal.kinds import Change
from benchgate.journal.sqlite import StorageFailed
from benchgate.lab.computing import off_loop
from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.lab.ledger.view import LedgerView, WellRecords
from benchgate.model.chunks import release, this_thread
from benchgate.model.ledger.draft import Draft, Entry
from benchgate.model.ledger.effects import Effect, mark_uncertain
from benchgate.model.ledger.labware import Key, Labware
from benchgate.model.ledger.staging import Claim, apply_all
from benchgate.model.ledger.warmth import WarmSites, incubate_arrivals
from benchgate.model.refusal import Refusal
from benchgate.model.roles import SERVER, SIMULATED
from benchgate.model.steps import StepRecord

CACHED_WELLS = 100_000
_CACHED_UNLOADED = 16
_RETYPED_AT_ONCE = 100

T = TypeVar("T")
Edit = Callable[[Draft], Iterable[Change]]
"""Drafts a change, and gives whatever must commit with it."""


class _Replacement(NamedTuple):
    labware: Labware
    wells: WellRecords
    old_keys: set[Key]
    keys: set[Key]


class _Update(NamedTuple):
    """A draft with all of the work done that writing and adopting it takes."""

    draft: Draft
    written: DraftChanges
    replacements: list[_Replacement]


def _draft_of(base: LedgerView, step: StepRecord, run_id: str, warm_sites: WarmSites) -> Draft:
    draft = Draft(base)
    if step.status == "completed":
        for effect in step.effects:
            this_thread.before_chunk()
            effect.record(draft)
        incubate_arrivals(draft, warm_sites, pipetted=True)
    elif step.status == "unknown":
        mark_uncertain(draft, step.effects, run_id, step.name)
    return draft


class Ledger(LedgerView):
    """Unlike a view, it changes, so it may be read only on the loop."""

    def __init__(self, journal: Journal, warm_sites: WarmSites = lambda _: ()) -> None:
        super().__init__(StoredContainers(journal))
        self._warm_sites = warm_sites
        self.setup = LabwareSetup((), {})
        self.reserved: dict[Claim, str] = {}
        """The id of the run that has each claim."""
        self.turn = asyncio.Lock()
        """Held while a person's change is being made. Admission waits for it."""
        self._journal = journal
        self._placed = {labware.labware_id: labware for labware in self.stored.placed()}
        self._wells = {labware_id: WellRecords() for labware_id in self._placed}
        self._viewed = False
        """Whether a view shares the tables, so that they must be copied before they change."""
        self._unwritten: set[str] = set()
        self._claims: dict[str, Sequence[Claim]] = {}
        self._live: set[str] = set()
        self._retyped_under: set[str] = set()

    def view(self) -> LedgerView:
        """The ledger as it is now, for `off_loop`. Taking a view copies nothing."""
        view = LedgerView(self.stored)
        vars(view).update({name: vars(self)[name] for name in vars(view)})
        self._viewed = True
        return view

    async def read(self, work: Callable[[LedgerView], T]) -> T:
        """Answer a question about the ledger as it is now, off the loop."""
        try:
            return await off_loop(self._connected, work, self.view())
        finally:
            self._trim()

    async def set_up(self, setup: LabwareSetup) -> dict[str, str]:
        """Take up new decks and types at once, and then load the initial labware that is new.

        The result says, by address, what has not been applied and why.
        """
        self._use(setup)
        not_applied = await self._follow_types()

        def load(draft: Draft) -> Iterable[Change]:
            replaced = draft.decks() is not setup.decks  # Then the later call loads it.
            return () if replaced else setup.load_initial(draft, self.stored, not_applied)

        try:
            await self.amend_off_loop(load, SERVER, "Initial labware.")
        except StorageFailed:
            not_applied["labware"] = "the journal cannot be written; reload once it can"
        except Refusal as refusal:
            not_applied["labware"] = f"{refusal.message} Then reload again"
        return not_applied

    def reserve(self, run_id: str, claims: Sequence[Claim], *, live: bool = True) -> None:
        self._claims[run_id] = claims
        self.reserved |= dict.fromkeys(claims, run_id)
        if live:
            self._live.add(run_id)

    def run_ended(self, run_id: str, *, released: bool) -> None:
        """A run that still holds its device keeps its labware from other runs, not from people."""
        self._live.discard(run_id)
        self._retyped_under.discard(run_id)
        for claim in self._claims.pop(run_id, ()) if released else ():
            if self.reserved.get(claim) == run_id:
                del self.reserved[claim]
        if self._in_memory or self._unloaded:
            self._trim()

    def note_use(
        self, run_id: str, actor: str, labware_ids: Iterable[str], capability_id: str
    ) -> list[Change]:
        """The entries through which labware keeps its readings."""
        draft, data = Draft(self), {"capability_id": capability_id}
        draft.entries += [Entry("used", labware_id, data=data) for labware_id in labware_ids]
        return self.stored.changes_for(draft, actor, run_id, None, None).changes

    def check_step(self, run_id: str, name: str, effects: Iterable[Effect]) -> None:
        """Raises `Refusal` if a step no longer fits, since a reload has changed a labware type."""
        if run_id in self._retyped_under:
            apply_all(Draft(self), effects, step=name)

    def record_step(self, step: StepRecord, run_id: str, actor: str) -> list[Change]:
        """Enter a finished step's effects, or the doubt that it leaves.

        The caller passes the result to `write_soon` at once.
        """
        return self._enter(_draft_of(self, step, run_id, self._warm_sites), actor, run_id)

    async def record_step_off_loop(self, step: StepRecord, run_id: str, actor: str) -> list[Change]:
        """Like `record_step`, for a step of any size. Its run must enter nothing else meanwhile."""

        def drafted(view: LedgerView) -> _Update:
            draft = _draft_of(view, step, run_id, self._warm_sites)
            update = self._update(draft, actor, run_id, None, None)
            release(update.draft.entries)
            return update

        while True:  # The run has reserved its labware, so only a reload can change that.
            update = await off_loop(self._connected, drafted, self.view())
            if update.draft.fits(self):
                return self._adopt_unwritten(update)

    async def amend(
        self, edit: Edit, actor: str, note: str | None, run_id: str | None = None
    ) -> Draft:
        """Make a person's change, all or nothing. `edit` runs on the loop, so it must be short.

        Raises what `edit` does, `StorageFailed`, or `Refusal` if a live run has the labware.
        """
        async with self.turn:
            await asyncio.sleep(0)  # Or a queue of refused changes would all be drafted at once.
            update, alongside = self._drafted(edit, actor, note, run_id, self)
            self._refuse_real_or_busy_labware(update.draft, actor)
            return await self._commit(update, alongside)

    async def amend_off_loop(
        self,
        edit: Edit,
        actor: str,
        note: str | None,
        run_id: str | None = None,
        *,
        plan_id: str | None = None,
        finally_on_loop: Edit = lambda _: (),
    ) -> Draft:
        """Like `amend`, for a change of any size. `edit` runs on a thread, against a view.

        It must read nothing that the loop changes, and it runs again if a run has changed the same
        labware meanwhile. `finally_on_loop` runs just before the commit. It may read live state,
        refuse, and give more to commit, but not change the draft. `plan_id` is that of the plan
        for whose step the change is entered.
        """
        work = partial(self._drafted, edit, actor, note, run_id, plan_id=plan_id)
        async with self.turn:
            while True:  # No run starts during our turn, so this ends.
                update, alongside = await off_loop(self._connected, work, self.view())
                self._refuse_real_or_busy_labware(update.draft, actor)
                if update.draft.fits(self):
                    return await self._commit(update, [*alongside, *finally_on_loop(update.draft)])

    def _connected(self, work: Callable[[LedgerView], T], view: LedgerView) -> T:
        with self.stored.connected():
            return work(view)

    def _drafted(
        self,
        edit: Edit,
        actor: str,
        note: str | None,
        run_id: str | None,
        base: LedgerView,
        plan_id: str | None = None,
    ) -> tuple[_Update, list[Change]]:
        draft = Draft(base)
        try:
            alongside = list(edit(draft))
        except Refusal:
            release(draft.entries)  # Or the loop would free them, with the traceback.
            raise
        for labware in list(draft.changed.values()):
            old = draft.original(labware.labware_id)
            if old and labware.position.device_id and not old.position.device_id:
                self.setup.follow_type(draft, labware)  # It may have changed while it was away.
        incubate_arrivals(draft, self._warm_sites, pipetted=False)
        return self._update(draft, actor, run_id, note, plan_id), alongside

    def _update(
        self, draft: Draft, actor: str, run_id: str | None, note: str | None, plan_id: str | None
    ) -> _Update:
        replacements = []
        for labware_id, labware in draft.changed.items():
            old = draft.original(labware_id)
            # This also reads in the old version of the wells, for the views that have it.
            wells = WellRecords(draft.recorded_wells(labware_id))
            old_keys = old.occupied() if old else set()
            replacements.append(_Replacement(labware, wells, old_keys, labware.occupied()))
        written = self.stored.changes_for(draft, actor, run_id, note, plan_id)
        return _Update(draft, written, replacements)

    def _refuse_real_or_busy_labware(self, draft: Draft, actor: str) -> None:
        if actor.endswith(SIMULATED) and any(each.physical for each in draft.changed.values()):
            message = "That labware is real, so only a real operator may change it."
            raise Refusal("forbidden", message, reason="hardware")
        claims: list[Claim] = [*draft.changed, *draft.changed_keys]
        for claim in claims:
            if (holder := self.reserved.get(claim)) in self._live:
                what = Draft(self).find(claim).address if isinstance(claim, str) else claim[2]
                message = f"Run {holder} is working on {what}. Wait for it, or stop it."
                raise Refusal("device_busy", message, active_run_id=holder)

    async def _commit(self, update: _Update, alongside: list[Change]) -> Draft:
        if alongside or update.replacements:
            await self._journal.commit(*update.written.changes, *alongside)
        self._adopt(update)
        self._unloaded, self._unloaded_wells = {}, {}
        self._trim()
        return update.draft

    def _enter(self, draft: Draft, actor: str, run_id: str | None) -> list[Change]:
        return self._adopt_unwritten(self._update(draft, actor, run_id, None, None))

    def _adopt_unwritten(self, update: _Update) -> list[Change]:
        """Adopt a draft ahead of its writing, which is then tried until it succeeds."""
        self._adopt(update)
        self._unwritten.update(update.draft.changed)
        return update.written.changes

    def _adopt(self, update: _Update) -> None:
        self.stored.count_as_written(update.written)
        if self._viewed and update.replacements:
            self._placed, self._wells = copy(self._placed), copy(self._wells)
            self._holders = copy(self._holders)
            self._on = {device_id: copy(ids) for device_id, ids in self._on.items()}
            self._viewed = False
        for labware, records, old_keys, keys in update.replacements:
            labware_id = labware.labware_id
            if keys != old_keys:
                self._unindex(labware_id, old_keys)
                self._index(labware, keys)
            if labware.position.device_id:
                self._placed[labware_id], self._wells[labware_id] = labware, records
                self._touch(labware_id, records.wells or {})
            elif labware_id in self._placed:
                del self._placed[labware_id], self._wells[labware_id]

    def _use(self, setup: LabwareSetup) -> None:
        worlds = [{i: d.physical for i, d in each.items()} for each in (self._decks, setup.decks)]
        self.setup, self._decks = setup, setup.decks
        if worlds[0] != worlds[1]:
            self._holders, self._on = {}, {}
            for labware in self._placed.values():
                self._index(labware, labware.occupied())

    def _index(self, labware: Labware, keys: set[Key]) -> None:
        device_id = labware.position.device_id or ""
        if (deck := self._decks.get(device_id)) and deck.physical == labware.physical:
            for key in keys:
                self._holders[key] = labware.labware_id
            self._on.setdefault(device_id, {})[labware.labware_id] = None

    def _unindex(self, labware_id: str, keys: set[Key]) -> None:
        if old := self._placed.get(labware_id):
            self._on.get(old.position.device_id or "", {}).pop(labware_id, None)
        for key in keys:
            if self._holders.get(key) == labware_id:
                del self._holders[key]

    async def _follow_types(self) -> dict[str, str]:
        """Give loaded labware its type's corrected figures, even while a run is working on it."""
        waiting = {}
        async with self.turn:
            outdated = await off_loop(self._connected, self.setup.outdated, self.view())
            for count, labware_id in enumerate(outdated, 1):
                draft, holder = Draft(self), self.reserved.get(labware_id)
                labware = self._placed[labware_id]
                if why := self.setup.follow_type(draft, labware, in_use=holder is not None):
                    waiting[labware.address] = why
                elif holder and holder in self._live:
                    self._retyped_under.add(holder)
                    waiting[labware.address] = (
                        f"it has its type's new figures, but run {holder} is working on it, and "
                        "what that has already begun was checked against the old ones"
                    )
                self._journal.write_soon(*self._enter(draft, SERVER, None))
                if count % _RETYPED_AT_ONCE == 0:
                    await asyncio.sleep(0)
        return waiting

    def _trim(self) -> None:
        """Forget the wells that were used longest ago, if the journal has them."""
        if self._journal.writer.idle:
            self._unwritten.clear()
        if len(self._unloaded) > _CACHED_UNLOADED:
            self._unloaded, self._unloaded_wells = {}, {}
        in_memory = self._in_memory.copy()  # Views on other threads add to it.
        excess = sum(in_memory.values()) - CACHED_WELLS
        for labware_id, weight in in_memory.items():
            if excess <= 0:
                break
            if labware_id not in self.reserved and labware_id not in self._unwritten:
                self._in_memory.pop(labware_id, None)
                excess -= weight
                # Views may share a version that has not been read yet, so that one must stay.
                if (records := self._wells.get(labware_id)) and records.wells is not None:
                    self._wells[labware_id] = WellRecords()
