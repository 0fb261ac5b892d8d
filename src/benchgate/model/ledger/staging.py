"""Working out all that a run will do to containers, before any of it is done."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec import to_builtins

from benchgate.model.data import JsonObject
from benchgate.model.ledger.checks import usable_wells
from benchgate.model.ledger.conditions import Conditions, Named, check_reach
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import INCUBATED, Effect
from benchgate.model.ledger.labware import Key, Spot
from benchgate.model.ledger.moves import delivered
from benchgate.model.ledger.unmet import Unmet, precondition_unmet
from benchgate.model.ledger.views import Forecast, forecast_of, outcome_of
from benchgate.model.refusal import MAX_VIOLATIONS, Violation
from benchgate.model.steps import Step

Claim = str | Key
"""What a run reserves: labware by id, a place that it will fill, or a device it reaches into."""


class Staged(NamedTuple):
    after: Draft
    call_effects: tuple[Effect, ...]
    step_effects: tuple[tuple[Effect, ...], ...]
    labware_ids: tuple[str, ...]
    other_devices: frozenset[str]
    outcomes: JsonObject
    """Each role's state after the declared effects."""
    moves: dict[int, Decimal]
    """How much the steps deliver of each of the request's moves."""
    known_forecast: list[Forecast] | None = None
    """A long run's forecast, which is worked out off the loop with the rest."""

    def forecast(self) -> list[Forecast]:
        return forecast_of(self.after) if self.known_forecast is None else self.known_forecast

    def places(self) -> tuple[Key, ...]:
        filled = (key for key, holder in self.after.changed_keys.items() if holder)
        return (*filled, *map(reach_into, sorted(self.other_devices)))

    def claims(self) -> list[Claim]:
        return [*self.labware_ids, *self.places()]


def reach_into(device_id: str) -> Key:
    return "device", device_id, ""


def stage(
    draft: Draft, conditions: Conditions, named: Named, arguments: JsonObject, steps: Sequence[Step]
) -> Staged:
    """Apply a run's effects to a draft. Raises `Refusal` unless every one of them can happen."""
    if violations := named.violations or [*conditions.broken_constraints(draft, named, arguments)]:
        raise precondition_unmet(violations)
    try:
        declared_effects = list(conditions.effects(draft, named, arguments))
    except Unmet as unmet:
        raise precondition_unmet([unmet.violation]) from None
    call_effects = apply_all(draft, declared_effects)
    roles = named.roles if call_effects else {}
    outcomes = {role: outcome_of(draft, spot.container_id) for role, spot in roles.items()}
    step_effects = tuple(
        apply_all(draft, step.effects, step=step.name, completed_steps=[]) for step in steps
    )

    before = Draft(draft.base, draft.device_id)
    declared = {each.labware_id: Spot(each) for each in named.labware}
    touched = declared | {labware_id: before.find(labware_id) for labware_id in draft.changed}
    try:
        for labware_id in draft.changed.keys() - declared:
            check_reach(before, touched[labware_id], anywhere=False)
        # To act on labware without picking out any of its wells is to use them all.
        for labware_id, spot in declared.items() if conditions.action.occupies else ():
            if labware_id in named.whole and (
                labware_id not in draft.changed_wells or _is_incubated(draft, labware_id)
            ):
                usable_wells(before, spot.labware)
    except Unmet as unmet:
        raise precondition_unmet([unmet.violation]) from None
    ends = (*(spot.labware for spot in touched.values()), *draft.changed.values())
    others = frozenset(filter(None, (each.position.device_id for each in ends))) - {draft.device_id}
    shown, moves = to_builtins(outcomes), delivered(step_effects)
    return Staged(draft, call_effects, step_effects, tuple(touched), others, shown, moves)


def _is_incubated(draft: Draft, labware_id: str) -> bool:
    return any(entry.kind == INCUBATED and entry.target == labware_id for entry in draft.entries)


def apply_all(draft: Draft, effects: Iterable[Effect], **details: object) -> tuple[Effect, ...]:
    """Raises `Refusal`, with `details` and each effect that cannot happen."""
    applied, violations = [], []
    for effect in effects:
        try:
            applied.append(effect.apply(draft))
        except Unmet as unmet:
            violations.append(unmet.violation)
        except ValueError as error:
            violations.append(Violation((), str(error), rule="volume_positive"))
        if len(violations) > MAX_VIOLATIONS:
            break
    if violations:
        raise precondition_unmet(violations, **details)
    return tuple(applied)
