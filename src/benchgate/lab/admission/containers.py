"""The containers of one request: which they are, what its driver is shown, and what will change."""

from collections.abc import Iterable
from itertools import accumulate, islice
from math import inf
from typing import NamedTuple

from benchgate.lab.computing import off_loop
from benchgate.model.catalogue import ServedCapability
from benchgate.model.data import JsonObject
from benchgate.model.ledger.conditions import Named
from benchgate.model.ledger.draft import Draft, LedgerReader
from benchgate.model.ledger.labware import Labware
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.model.ledger.staging import Staged, stage
from benchgate.model.refusal import Refusal
from benchgate.model.steps import Step

_NOTHING = Named([], set(), {}, [])

# More than any of these would hold the loop for more than a few milliseconds.
_MAX_REFERENCES = 200
_MAX_WELLS = 2000
_MAX_EFFECTS = 200


class Prepared(NamedTuple):
    """A driver's answer, and what it was based on."""

    served: ServedCapability
    shown: Snapshot | None
    steps: tuple[Step, ...]
    unmet: Refusal | None = None
    staged: Staged | None = None
    """The effects of a long run, worked out on a view."""
    staged_early: bool = False


async def load_containers(
    ledger: LedgerReader, device_id: str, served: ServedCapability, arguments: JsonObject
) -> Named | None:
    """Do off the loop whatever `RequestContainers` would need the disk or much time for.

    With no such work, it gives None without waiting. Otherwise pass the result on as `found`.
    """
    draft = Draft(ledger, device_id)
    references = list(islice(served.conditions.references(draft, arguments), _MAX_REFERENCES + 1))
    if len(references) <= _MAX_REFERENCES:
        deck = _on_deck(ledger, device_id) if served.action.sees_deck else ()
        if _is_quick(ledger, {*map(draft.labware_id_of, set(references)), *deck}):
            return None

    def load(view: Draft) -> Named:
        named = served.conditions.named(view, arguments)
        deck = _on_deck(view, device_id) if served.action.sees_deck else ()
        for labware in (*named.labware, *filter(None, map(view.labware, deck))):
            view.encoded(labware)
        return named

    return await off_loop(load, draft.view())


class RequestContainers:
    """`ledger` is the lab's own, or a `Draft` if the request is a step of a rehearsal."""

    def __init__(
        self,
        ledger: LedgerReader,
        device_id: str,
        served: ServedCapability,
        arguments: JsonObject,
        found: Named | None = None,
    ) -> None:
        self.shown: Snapshot | None = None
        self.labware_ids: list[str] = []
        self._ledger = ledger
        self._device_id = device_id
        self._served = served
        self._arguments = arguments
        self._named = _NOTHING
        if served.uses_containers:
            draft = Draft(ledger, device_id)
            if found is None or not all(map(self._is_current, found.labware)):
                found = served.conditions.named(draft, arguments)
            self._named = found
            self.labware_ids = [each.labware_id for each in found.labware]
            if served.action.prepares or not isinstance(ledger, Draft):  # Or no driver is asked.
                roles = {role: spot.container_id for role, spot in found.roles.items()}
                ids = _on_deck(ledger, device_id) if served.action.sees_deck else ()
                deck = filter(None, map(ledger.labware, ids))
                self.shown = Snapshot.of(ledger, device_id, (*deck, *found.labware), roles)

    def needs_preparing(self, prepared: Prepared | None, *, settled: bool) -> bool:
        """Whether the driver must be asked. While another run changes the deck, once is enough."""
        if not self._served.action.prepares or self._named.violations:
            return False
        if prepared is None or prepared.served is not self._served:
            return True
        # Each piece of labware is encoded with its revision, which moves when its wells change.
        then, now = prepared.shown, self.shown
        changed = (then and then.labware) != (now and now.labware)
        staged = prepared.staged
        return settled and (changed or bool(staged and not staged.after.fits(self._ledger)))

    async def accept(self, steps: tuple[Step, ...]) -> Prepared:
        """Keep a driver's steps. Unless that would be quick later, they are staged off the loop."""
        prepared = Prepared(self._served, self.shown, steps)
        draft = Draft(self._ledger, self._device_id)
        if len(steps) <= _MAX_EFFECTS and sum(len(step.effects) for step in steps) <= _MAX_EFFECTS:
            names = {name for step in steps for each in step.effects for name in each.containers()}
            ids = set(map(draft.labware_id_of, names))
            if _is_quick(self._ledger, ids - (self.shown.labware.keys() if self.shown else set())):
                return prepared

        def stage_on(view: Draft) -> Prepared:
            if not self._has_containers(steps):
                return prepared._replace(staged_early=True)
            try:
                staged = stage(view, self._served.conditions, self._named, self._arguments, steps)
            except Refusal as refusal:
                return prepared._replace(unmet=refusal)
            for labware_id in staged.labware_ids:
                view.recorded_wells(labware_id)  # So that no step has to read them.
            shown = not isinstance(self._ledger, Draft)  # A rehearsal forecasts only its end.
            if shown and sum(map(len, view.changed_wells.values())) > _MAX_EFFECTS:
                staged = staged._replace(known_forecast=staged.forecast())
            return prepared._replace(staged=staged, staged_early=True)

        return await off_loop(stage_on, draft.view())

    def stage(self, prepared: Prepared | None) -> Staged | None:
        """What the run will do, or None if it has to do with no container. Raises `Refusal`."""
        prepared = prepared if self._served.action.prepares else None
        if prepared and not self._named.violations:
            if prepared.unmet:
                raise prepared.unmet
            if prepared.staged_early:
                return prepared.staged
        steps = prepared.steps if prepared else ()
        if not self._has_containers(steps):
            return None
        draft = Draft(self._ledger, self._device_id)
        return stage(draft, self._served.conditions, self._named, self._arguments, steps)

    def _has_containers(self, steps: Iterable[Step]) -> bool:
        return self._served.uses_containers or any(step.effects for step in steps)

    def _is_current(self, labware: Labware) -> bool:
        now = self._ledger.labware(labware.labware_id)
        return now is not None and now.revision == labware.revision


def _on_deck(ledger: LedgerReader, device_id: str) -> list[str]:
    """The ids of a device's labware, and of that on its modules."""
    on_modules = (ledger.holder(("site", *place)) for place in ledger.decks()[device_id].modules)
    return [*ledger.loaded_on(device_id), *filter(None, on_modules)]


def _is_quick(ledger: LedgerReader, labware_ids: Iterable[str | None]) -> bool:
    """None stands for a name that finds nothing, whose refusal searches for the nearest one."""
    costs = (ledger.encoding_cost(each) if each else inf for each in labware_ids)
    return all(total <= _MAX_WELLS for total in accumulate(costs))
