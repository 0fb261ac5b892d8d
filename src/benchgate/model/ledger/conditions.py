"""Holding a request to what its capability declares about containers."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import chain, islice, product
from typing import Any, NamedTuple

from msgspec.structs import replace

from benchgate.model.data import JsonObject, JsonPath, dotted
from benchgate.model.expression import Expression, Unevaluable
from benchgate.model.ledger import effects
from benchgate.model.ledger.checks import (
    available_in,
    capacity_of,
    certain,
    usable_well,
    usable_wells,
)
from benchgate.model.ledger.declared import MICROLITRES, Container, SetsLid, Transfers
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware import ZERO, Labware, Spot, Well, exact, spelled
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.manifest import Action
from benchgate.model.refusal import MAX_VIOLATIONS, Violation, suggestion
from benchgate.model.schema import UNIT, descendants, found_at


def _free(spot: Spot, well: Well) -> Decimal | None:
    capacity = capacity_of(spot, well)
    return None if capacity is None else capacity - well.volume_ul


_OF_WELL: dict[str, Callable[[Spot, Well], Decimal | None]] = {
    "sample_volume": lambda _, well: well.volume_ul,
    "available_volume": available_in,
    "free_volume": _free,
}
_OF_WELLS: dict[str, Callable[[list[Decimal]], Decimal]] = {
    "fullest_well_volume": max,
    "total_volume": lambda volumes: sum(volumes, ZERO),
}
_OF_LABWARE: dict[str, Callable[[Labware], Decimal | float | None]] = {
    "max_working_volume": lambda labware: labware.type.capacity_ul,
    "nominal_volume": lambda labware: labware.type.nominal_ul,
    "dead_volume": lambda labware: labware.dead_ul,
}
_VOLUMES = (*_OF_WELL, *_OF_WELLS, *_OF_LABWARE)
_SIZES = ("rows", "columns", "height_mm", "length_mm", "width_mm", "outer_diameter_mm")
ATTRIBUTES = (*_VOLUMES, *_SIZES, "type_id", "kind", "shape", "material", "lid")
"""What an expression may ask of a role."""


class Named(NamedTuple):
    """The containers of one request."""

    labware: list[Labware]
    whole: set[str]
    """The ids of the labware that is named without a well."""
    roles: dict[str, Spot]
    """Those of the roles that name exactly one."""
    violations: list[Violation]


class Conditions:
    """One capability's declarations. Raises `ValueError`, with each that cannot be evaluated."""

    def __init__(self, action: Action) -> None:
        self.action = action
        self._roles = {container.role: container for container in action.containers}
        inputs = descendants(action.capability.input_schema)
        self._fields = {dotted(path): node for path, node in inputs if path}
        self._problems: list[str] = []
        for container in action.containers:
            if not container.site and (name := dotted(container.field)) not in self._fields:
                self._problems.append(f"the container {container.role!r} has no input {name!r}")
        parsed = (self._parsed(text, test=True) for text in action.constraints)
        self._constraints = list(filter(None, parsed))
        self._volumes: dict[Transfers, Expression] = {}
        for effect in action.effects:
            if isinstance(effect, Transfers):
                self._check_role(effect.source)
                if volume := self._parsed(effect.volume, test=False):
                    self._volumes[effect] = volume
            self._check_role(effect.target)
        if self._problems:
            raise ValueError("; ".join(self._problems))

    def named(self, draft: Draft, arguments: JsonObject) -> Named:
        """Find each declared container, and check its type, place and state."""
        named = Named([], set(), {}, [])
        labware: dict[str, Labware] = {}
        for container in self.action.containers:
            references = iter(self._references(draft, container, arguments))
            first = list(islice(references, 2))
            seen: set[str | None] = set()
            for path, reference in chain(first, references):
                if reference in seen or len(named.violations) > MAX_VIOLATIONS:
                    continue
                seen.add(reference)
                try:
                    if reference is None:
                        message = f"there is nothing at site {container.site} of {draft.device_id}"
                        advice = "An operator, or a gripper, must put labware there"
                        raise Unmet("container_exists", f"{message}. {advice}")
                    spot = draft.find(reference)
                    labware[spot.labware.labware_id] = spot.labware
                    if spot.well is None:
                        named.whole.add(spot.labware.labware_id)
                    if len(first) == 1:
                        named.roles[container.role] = spot
                    self._check(draft, container, spot)
                except Unmet as unmet:
                    named.violations.append(replace(unmet.violation, path=path))
        return named._replace(labware=list(labware.values()))

    def broken_constraints(
        self, draft: Draft, named: Named, arguments: JsonObject
    ) -> Iterator[Violation]:
        for constraint in self._constraints:
            for values in self._values(constraint, draft, named, arguments):
                try:
                    if constraint.value(values) is True:
                        continue
                    verdict = "is false"
                except Unevaluable:
                    verdict = "cannot be evaluated"
                yield self._violation(constraint, verdict, values)
                yield from _doubts(draft, named, [name for name, v in values.items() if v is None])
                break

    def effects(
        self, draft: Draft, named: Named, arguments: JsonObject
    ) -> Iterator[effects.Effect]:
        """The declared effects for this request. Raises `Unmet`."""

        def one(role: str) -> str:
            if role not in named.roles:
                raise Unmet("container_exists", f"the request must name exactly one {role}")
            return named.roles[role].container_id

        for effect in self.action.effects:
            if isinstance(effect, SetsLid):
                yield effects.SetLid(one(effect.target), effect.lid)
                continue
            expression = self._volumes[effect]
            values, *others = self._values(expression, draft, named, arguments)
            if others:
                raise Unmet("certain", f"{expression.text} depends on a volume that is uncertain")
            try:
                volume = exact(expression.value(values) * MICROLITRES[self.action.volume_unit])
            except (TypeError, ValueError, ArithmeticError):
                message = self._violation(expression, "is not a volume", values).message
                raise Unmet("constraint", message) from None
            yield effects.Transfer(one(effect.source), one(effect.target), volume)

    def references(self, draft: Draft, arguments: JsonObject) -> Iterator[str]:
        """What the request calls each of its declared containers."""
        for container in self.action.containers:
            yield from (name for _, name in self._references(draft, container, arguments) if name)

    def _references(
        self, draft: Draft, container: Container, arguments: JsonObject
    ) -> Iterator[tuple[JsonPath, str | None]]:
        if container.site:
            yield (), draft.holder(("site", str(draft.device_id), container.site))
        else:
            found = found_at(arguments, container.field)
            yield from ((path, value) for path, value in found if isinstance(value, str))

    def _check(self, draft: Draft, container: Container, spot: Spot) -> None:
        labware, kind = spot.labware, spot.labware.type
        check_reach(draft, spot, anywhere=container.anywhere)
        allowed = [*(each.type_id for each in container.types), *container.kinds]
        if allowed and kind.type_id not in allowed and kind.kind not in allowed:
            message = f"{spot.address} is a {kind.type_id} ({kind.kind})"
            message += f", and must be one of: {', '.join(allowed)}"
            raise Unmet("container_type", message, value=kind.type_id, bound=allowed)
        if spot.well:
            usable_well(draft, spot)
        else:
            certain(labware)
        states: list[tuple[str, Any, Any]] = [("lid", labware.position.lid, container.lid)]
        if container.holding:
            wells = [draft.well(spot)] if spot.well else usable_wells(draft, labware)
            for state_of in (Well.emptiest, Well.fullest):
                holding = "liquid" if any(state_of(each).volume_ul for each in wells) else "empty"
                states.append(("content", holding, container.holding))
        for aspect, state, required in states:
            if required and state not in required:
                labels = [kind.label(each) for each in required]
                message = f"the {aspect} of {spot.address} is {kind.label(state)}"
                message += f", and must be {' or '.join(labels)}"
                raise Unmet(aspect, message, value=kind.label(state), bound=labels)

    def _values(
        self, expression: Expression, draft: Draft, named: Named, arguments: JsonObject
    ) -> Iterator[JsonObject]:
        """The values of an expression's names: once, unless an uncertain well is usable.

        Then they come with each such role at its emptiest and at its fullest.
        """
        fixed: JsonObject = {}
        asked: dict[str, dict[str, str]] = {}
        for name in expression.names:
            role, _, attribute = name.partition(".")
            of_role = role in self._roles and attribute in ATTRIBUTES
            fixed[name] = None if of_role else _picked(arguments, name.split("."))
            if of_role and role in named.roles:
                asked.setdefault(role, {})[name] = attribute
        choices = []
        for role, names in asked.items():
            spot = named.roles[role]
            doubtful = not spot.whole or not spot.well or draft.well(spot).doubt
            states = [
                {name: self._attribute(draft, spot, each, state_of) for name, each in names.items()}
                for state_of in ((Well.emptiest, Well.fullest) if doubtful else (Well.emptiest,))
            ]
            choices.append(states[:1] if states[0] == states[-1] else states)
        for chosen in product(*choices):
            yield fixed | {name: value for each in chosen for name, value in each.items()}

    def _attribute(
        self, draft: Draft, spot: Spot, attribute: str, state_of: Callable[[Well], Well]
    ) -> Any:
        if attribute == "lid":
            return spot.labware.position.lid
        if attribute not in _VOLUMES:
            return getattr(spot.labware.type, attribute)
        volume: Decimal | float | None
        try:
            if attribute in _OF_WELL:
                volume = _OF_WELL[attribute](spot, state_of(draft.well(spot)))
            elif attribute in _OF_WELLS:
                wells = usable_wells(draft, spot.labware)
                volume = _OF_WELLS[attribute]([state_of(each).volume_ul for each in wells])
            else:
                volume = _OF_LABWARE[attribute](spot.labware)
        except Unmet:  # A whole plate has no one volume, and an uncertain one no fullest well.
            return None
        return None if volume is None else exact(volume) / MICROLITRES[self.action.volume_unit]

    def _violation(self, expression: Expression, verdict: str, values: JsonObject) -> Violation:
        given = ", ".join(f"{name} = {_said(value)}" for name, value in values.items())
        shown = {
            name: float(v) if isinstance(v, Decimal) else v
            for name, v in values.items()
            if not isinstance(v, list | dict)
        }
        has_volumes = any(name.partition(".")[2] in _VOLUMES for name in values)
        unit = self.action.volume_unit if has_volumes else None
        message = f"{expression.text} {verdict}, with {given}{f' (in {unit})' if unit else ''}"
        return Violation((), message, shown, "constraint", expression.text, unit)

    def _check_role(self, role: str) -> None:
        if role not in self._roles:
            self._problems.append(f"an effect names {role!r}, which is not among `containers`")

    def _parsed(self, text: str, *, test: bool) -> Expression | None:
        try:
            expression = Expression(text)
            if test and not expression.is_test:
                raise ValueError("a constraint must compare something")
            self._check_names(expression)
        except ValueError as error:
            self._problems.append(f"{text!r}: {str(error).removesuffix('.')}")
            return None
        return expression

    def _check_names(self, expression: Expression) -> None:
        known = [*self._fields, *(f"{role}.{each}" for role in self._roles for each in ATTRIBUTES)]
        for name in expression.names:
            if name not in known:
                message = f"{name} is neither an input nor a property of a container."
                raise ValueError(message + suggestion(name, known))
            unit = self._fields.get(name, {}).get(UNIT)
            if self._roles and unit in MICROLITRES and unit != self.action.volume_unit:
                raise ValueError(
                    f"{name} is in {unit}, so the capability needs volume_unit={unit!r}"
                )


def check_reach(draft: Draft, spot: Spot, *, anywhere: bool) -> None:
    """Raises `Unmet` unless the draft's device may work on a container."""
    labware, here = spot.labware, str(draft.device_id)
    if labware.physical != draft.decks()[here].physical:
        world = "real" if labware.physical else "simulated"
        raise Unmet("same_world", f"{spot.address} is {world}, and {here} is not")
    where = labware.position.device_id
    on_module = (where, labware.position.site) in draft.decks()[here].modules
    if where != here and not on_module and not (anywhere and where):
        message = f"{spot.address} is not on {here}. An operator, or a gripper, must move it there"
        raise Unmet("at_device", message)


def _said(value: Any) -> str:
    if value is None:
        return "unknown"
    return spelled(value) if isinstance(value, Decimal) else f"{value!r:.60}"


def _picked(value: Any, names: list[str]) -> Any:
    """An argument by its dotted name. Through an array, it is the list of each item's."""
    if isinstance(value, list) and names:
        return [_picked(item, names) for item in value]
    if not names:
        return value
    return _picked(value.get(names[0]), names[1:]) if isinstance(value, dict) else None


def _doubts(draft: Draft, named: Named, unknown: list[str]) -> Iterator[Violation]:
    """The uncertain wells because of which some of a constraint's names have no value."""
    for role in sorted({name.partition(".")[0] for name in unknown} & named.roles.keys()):
        try:
            if not named.roles[role].well:
                usable_wells(draft, named.roles[role].labware)
        except Unmet as unmet:
            yield unmet.violation
