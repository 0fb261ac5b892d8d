"""The guard against making a worklist's moves a second time on the same labware.

Each worklist is stored with the ids of its labware, so only the earlier ones that share a source
and a target with it are read. Labware that was loaded again after a restore counts as the same.
"""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from benchgate.journal.kinds import Change
from benchgate.journal.plans import StoredPlan, StoredPlans, worklist_added
from benchgate.journal.reader import Reader
from benchgate.journal.reloaded import Predecessor, predecessors, successors
from benchgate.lab.computing import off_loop
from benchgate.lab.plans.plans import Plans
from benchgate.lab.plans.record import stored_attempt
from benchgate.lab.plans.worklists import WorklistPlanner
from benchgate.model.blockers import Remedy
from benchgate.model.data import digest
from benchgate.model.ledger.labware import Labware
from benchgate.model.plans.choices import Attempt
from benchgate.model.plans.remainder import moves_of
from benchgate.model.plans.state import TROUBLED
from benchgate.model.refusal import Refusal
from benchgate.model.worklists.repeats import Fate, MoveKey, RepeatCount, Repeats, fates_of


class RepeatGuard:
    def __init__(self, plans: Plans, planner: WorklistPlanner) -> None:
        self._plans = plans
        self._planner = planner
        self._labware = {labware.name: labware for labware in planner.deck}
        self._known_by_name: set[int] = set()
        """The worklists of format 1 whose labware can be told only by its names."""
        self._presumed: set[int] = set()
        """The worklists whose labware may have been loaded again, after a restore."""

    async def admit(self, number: int, *, again: bool) -> list[Change]:
        """What to store with the plan that has a number. Raises `Refusal` for a repeat."""
        if again or (repeats := await self.repeats()) is None:
            names = set().union(*await off_loop(self._pairs))
            reloaded = await self._plans.shared.services.journal.read(self._reloaded)
            settled = (
                replace(earlier, successor_id=labware.labware_id).saving()
                for earlier, labware in reloaded.items()
                if labware.name in names and not earlier.successor_id
            )
            return [worklist_added(number, [self._labware[name] for name in names]), *settled]
        message = f"{repeats.message} To do all of it a second time, say `again`."
        details = {"plan_id": repeats.plan_id, "status": repeats.status, "repeats": repeats}
        if repeats.status == "paused":
            message += " Otherwise, go on with that plan."
            details["remedy"] = Remedy("resume_plan", repeats.plan_id)
        raise Refusal("already_run", message, **details)

    async def repeats(self) -> Repeats | None:
        journal, runs = self._plans.shared.services.journal, self._plans.shared.runs
        earlier = await journal.read(self._earlier)
        if not earlier:
            return None
        count = await off_loop(lambda: RepeatCount(self._moves()))
        for number, ids in sorted(earlier.items()):
            live = (
                each.record for each in self._plans.live.values() if each.record.number == number
            )
            if record := next(live, None):
                plan = StoredPlan(number, record.outline, record.state, dict(record.steps))
            else:
                plan = await journal.read(lambda reader, n: StoredPlans(reader).plan(n), number)
            self._planner.made.append(plan)
            devices = {labware.position.device_id for labware in self._labware.values()}
            if number in self._known_by_name and devices.isdisjoint(plan.outline.device_ids):
                continue
            attempts = {
                step_id: await stored_attempt(runs, step.run_id)
                for step_id, step in plan.steps.items()
                if step.run_id and (step.status in TROUBLED or step.status == "running")
            }
            fates = self._fates(plan, ids, attempts)
            await off_loop(partial(count.add, plan.state, fates, presumed=number in self._presumed))
        return await off_loop(count.result)

    def _moves(self) -> Iterator[MoveKey]:
        for _, move, _ in self._planner.moves.found:
            source, target = (self._labware[name].labware_id for name in (move.source, move.target))
            yield source, move.source_well, target, move.target_well, move.volume_ul

    def _pairs(self) -> set[tuple[str, str]]:
        """The names of each source and target between which it has a move."""
        return {(found.move.source, found.move.target) for found in self._planner.moves.found}

    def _reloaded(self, reader: Reader) -> dict[Predecessor, Labware]:
        return successors(predecessors(reader), self._labware.values())

    def _earlier(self, reader: Reader) -> dict[int, dict[str, str]]:
        """For each earlier worklist that matters, the ids of the labware that its names meant."""
        stored = StoredPlans(reader)
        pairs = [(self._labware[source], self._labware[target]) for source, target in self._pairs()]
        if not pairs:
            return {}
        since = {labware.name: labware.loaded_at for labware in self._labware.values()}
        id_now = {}
        for was, labware in self._reloaded(reader).items():
            since[labware.name] = min(since[labware.name], was.loaded_at)
            id_now[was.labware_id] = labware.labware_id
        earlier = stored.worklists_since(min(max(since[a.name], since[b.name]) for a, b in pairs))
        for number, ids in earlier.items():
            earlier[number] = {name: id_now.get(each, each) for name, each in ids.items()}
            if earlier[number] != ids:
                self._presumed.add(number)
        # Format 1 has only a digest of all the moves in their order. Where that differs, a name is
        # taken to mean the labware that has it now on the same device, if that was loaded earlier.
        old = stored.format_1_worklists()
        fingerprint = digest(list(self._moves())) if old else None
        for number, its_fingerprint, submitted_at in old:
            if its_fingerprint != fingerprint:
                self._known_by_name.add(number)
            earlier[number] = {
                name: labware.labware_id
                for name, labware in self._labware.items()
                if since[name] <= submitted_at or its_fingerprint == fingerprint
            }

        def shares_a_pair(ids: set[str]) -> bool:
            return any(a.labware_id in ids and b.labware_id in ids for a, b in pairs)

        return {number: ids for number, ids in earlier.items() if shares_a_pair({*ids.values()})}

    def _fates(
        self, plan: StoredPlan, ids: dict[str, str], attempts: dict[str, Attempt]
    ) -> Iterator[tuple[MoveKey, Fate]]:
        for step in plan.outline.steps.values():
            fates = fates_of(step.written, plan.steps[step.id], attempts.get(step.id), plan.state)
            for move, fate in zip(moves_of(step.written) or [], fates, strict=True):
                source, target = ids.get(move["source"], ""), ids.get(move["target"], "")
                yield (
                    (source, move["source_well"], target, move["target_well"], move["volume"]),
                    fate,
                )
