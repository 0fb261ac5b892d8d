"""The limits in force: a driver's own, narrowed by the site's.

They are written into the published schema, and that schema is what admission evaluates, so what
a caller reads and what is enforced cannot drift apart.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, field, to_builtins

from benchgate.model.data import JsonObject, Record, dotted
from benchgate.model.refusal import suggestion
from benchgate.model.schema import (
    BUDGET,
    LIMIT_REQUIRED,
    LIMIT_SOURCES,
    Field,
    numbers,
    rewritten,
)

SITE = "lab.toml"
NO_MINIMUM = "no minimum is declared; lab.toml can set one"


class Range(Record, frozen=True):
    min: int | float | None = None
    max: int | float | None = None


class Budget(Record, frozen=True):
    """A cap on the sum of one field's magnitudes, over a rolling window."""

    max: Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0)]
    window_s: Annotated[float, Meta(gt=0)]


class SiteRules(Record, frozen=True):
    """What `lab.toml` says about one action."""

    limits: Mapping[Field, Range] = field(default_factory=dict)
    budgets: Mapping[Field, Budget] = field(default_factory=dict)
    approval: bool = False


class BadRule(ValueError):
    """A site rule that cannot be put in force. `key` is its place in the device's table."""

    def __init__(self, key: Field, cause: str) -> None:
        super().__init__(f"{dotted(key)}: {cause}")
        self.key = key
        self.cause = cause


def in_force(declared: JsonObject, action: str, site: SiteRules, *, bounded: bool) -> JsonObject:
    """The input schema with the site's rules in it. Raises `BadRule`.

    With `bounded`, a number that has no maximum is left for the operator to limit, and one that
    has no minimum cannot be negative.
    """
    schema = rewritten(declared, lambda node: node)
    nodes: defaultdict[Field, list[JsonObject]] = defaultdict(list)
    for name, node in numbers(schema):
        nodes[name].append(node)

    def named(table: str, name: Field) -> list[JsonObject]:
        if name not in nodes:
            known = [dotted(other) for other in nodes]
            raise BadRule(
                (table, action, *name),
                f"{action} has no such numeric input.{suggestion(dotted(name), known)} "
                f"Its numeric inputs are: {', '.join(known) or 'none'}",
            )
        return nodes[name]

    for name, limit in site.limits.items():
        for node in named("limits", name):
            if cause := _narrow(node, limit):
                raise BadRule(("limits", action, *name), cause)
    for name, budget in site.budgets.items():
        for node in named("budgets", name):
            node[BUDGET] = to_builtins(budget)
    if bounded:
        for _, node in numbers(schema):
            if not _has_ceiling(node):
                node.setdefault(LIMIT_REQUIRED, "the driver declares no maximum")
            elif node.keys().isdisjoint(("minimum", "exclusiveMinimum", "enum", "const")):
                node["minimum"] = 0
                node[LIMIT_SOURCES] = node.get(LIMIT_SOURCES, {}) | {"minimum": NO_MINIMUM}
    return schema


def tighten(schema: JsonObject, name: Field, limit: Range, source: str) -> None:
    """Bind a field by a limit that names another, where that is stricter than what it has.

    This allows nothing new, so it does not fill a limit that is left to the operator.
    """
    for node in (node for found, node in numbers(schema) if found == name):
        for rule, value, outward in (("minimum", limit.min, -1), ("maximum", limit.max, 1)):
            if value is not None and (rule not in node or outward * (value - node[rule]) < 0):
                node[rule] = value
                node[LIMIT_SOURCES] = node.get(LIMIT_SOURCES, {}) | {rule: source}


def impossible(node: JsonObject) -> str | None:
    """Why no number is within a node's bounds, if none is."""
    lows = [node[rule] for rule in ("minimum", "exclusiveMinimum") if rule in node]
    highs = [node[rule] for rule in ("maximum", "exclusiveMaximum") if rule in node]
    if lows and highs and max(lows) > min(highs):
        return f"no value is both at least {max(lows)} and at most {min(highs)}"
    return None


def unset_limits(schema: JsonObject) -> dict[Field, str]:
    """The fields that wait for the operator's limit, each with the reason."""
    return {name: node[LIMIT_REQUIRED] for name, node in numbers(schema) if LIMIT_REQUIRED in node}


def _has_ceiling(node: JsonObject) -> bool:
    return not node.keys().isdisjoint(("maximum", "exclusiveMaximum", "enum", "const"))


def _narrow(node: JsonObject, limit: Range) -> str | None:
    """Put the limit in the node, or say why not."""
    sides = (
        ("min", limit.min, "minimum", "exclusiveMinimum", -1),
        ("max", limit.max, "maximum", "exclusiveMaximum", 1),
    )
    sources = dict(node.get(LIMIT_SOURCES, {}))
    for key, value, inclusive, exclusive, outward in sides:
        if value is None:
            continue
        for rule in (inclusive, exclusive):
            if rule in node and outward * (value - node[rule]) > 0:
                origin = f" ({sources[rule]})" if rule in sources else ""
                return (
                    f"{key} = {value} would widen the driver's {rule} of {node[rule]}{origin}. "
                    "A site limit can only narrow"
                )
        node[inclusive], sources[inclusive] = value, SITE
    node[LIMIT_SOURCES] = sources
    if limit.max is not None:
        node.pop(LIMIT_REQUIRED, None)
    return impossible(node)
