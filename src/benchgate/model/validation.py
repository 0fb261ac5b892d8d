"""Checking values against a published schema, and saying exactly what is wrong with them."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import jsonschema_rs

from benchgate.model.data import JsonObject, brief, canonical, dotted
from benchgate.model.refusal import MAX_CHOICES, MAX_VIOLATIONS, Violation, suggestion
from benchgate.model.schema import LIMIT_SOURCES, UNIT, children, descendants, with_defaults

_BOUNDS = {
    "minimum": "is below the minimum of",
    "maximum": "is above the maximum of",
    "exclusiveMinimum": "must be above",
    "exclusiveMaximum": "must be below",
}


class Schema:
    """An inline JSON Schema (draft 2020-12), compiled on first use."""

    def __init__(self, document: JsonObject) -> None:
        self.document = document
        self._options: dict[int, Schema] = {}

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        return jsonschema_rs.Draft202012Validator(self.document, offline=True)

    @cached_property
    def has_defaults(self) -> bool:
        return any("default" in node for _, node in descendants(self.document))

    def fault(self) -> str | None:
        """What is wrong with the schema itself, if anything."""
        try:
            self._validator  # noqa: B018
        except ValueError as error:
            place = dotted(tuple(getattr(error, "instance_path", ())))
            return brief(f"{place}: {str(error).splitlines()[0]}".removeprefix(": "))
        for field, node in descendants(self.document):
            if UNIT in node and not (isinstance(node[UNIT], str) and node[UNIT].strip()):
                return f"{UNIT} of {dotted(field)} must be a string that is not blank"
        return None

    def accepts(self, value: Any) -> bool:
        return self._validator.is_valid(value)

    def violations(self, value: Any) -> list[Violation]:
        if self._validator.is_valid(value):
            return []
        errors = self._validator.iter_errors(self._clipped(value, self.document))
        found = (violation for error in errors for violation in self._explain(error))
        return list(islice(found, MAX_VIOLATIONS))

    def first_violation(self, value: Any) -> str | None:
        for violation in self.violations(value):
            return f"{dotted(violation.path)} {violation.message}".strip()
        return None

    def filled(self, value: JsonObject) -> JsonObject:
        """The value with the schema's defaults in place of what it omits."""
        if not self.has_defaults:
            return value
        filled: JsonObject = with_defaults(value, self.document, self._fits)
        return filled

    def _clipped(self, value: Any, schema: JsonObject) -> Any:
        """The value with each list ended once it has as many faults as are ever listed.

        The validator builds every error before it gives the first, which for a long list of
        faults would take minutes.
        """
        for name, child in children(schema):
            if isinstance(value, list) and child is schema.get("items"):
                if "prefixItems" not in schema:
                    value = list(self._until_enough_faults(value, child))
            elif not name:
                value = self._clipped(value, child)
            elif isinstance(value, dict) and name[0] in value:
                value = value | {name[0]: self._clipped(value[name[0]], child)}
        return value

    def _until_enough_faults(self, items: list[Any], schema: JsonObject) -> Iterator[Any]:
        faults = 0
        for item in items:
            if self._fits(schema, item):
                yield item
                continue
            yield self._clipped(item, schema)
            if (faults := faults + 1) == MAX_VIOLATIONS:
                return

    def _fits(self, option: JsonObject, value: Any) -> bool:
        if id(option) not in self._options:
            self._options[id(option)] = Schema(option)
        return self._options[id(option)].accepts(value)

    def _explain(self, error: jsonschema_rs.ValidationError) -> Iterator[Violation]:
        if meant := _intended_option(error):
            for inner in meant:
                yield from self._explain(inner)
            return
        *place, rule = error.schema_path or ["schema"]
        node: Any = self.document
        for part in place:
            node = node[part if isinstance(node, list) else str(part)]
        path, value = tuple(error.instance_path), error.instance
        node = node if isinstance(node, dict) else {}
        unit, bound = node.get(UNIT), node.get(rule)
        source = node.get(LIMIT_SOURCES, {}).get(rule)
        if rule in _BOUNDS:
            suffix = f" {unit}" if unit and unit != "1" else ""
            message = f"{brief(str(value), 40)}{suffix} {_BOUNDS[str(rule)]} {bound}{suffix}"
            message += f" ({source})" if source else ""
        elif rule == "additionalProperties" and isinstance(value, dict):
            known = list(node.get("properties", ()))
            extras = islice((key for key in value if key not in known), MAX_CHOICES)
            message = " ".join(f"unknown key {brief(e)!r}.{suggestion(e, known)}" for e in extras)
            message += f" The keys are: {', '.join(known) or 'none'}"
        elif rule == "required":
            bound = getattr(error.kind, "property", None)
            meaning = dict(children(node)).get((str(bound),), {}).get("description")
            message = brief(error.message + (f": {meaning.rstrip('.')}" if meaning else ""), 400)
        elif rule == "enum":
            message = f"{brief(canonical(value), 80)} is not one of {brief(canonical(bound), 400)}"
        else:
            message = brief(error.message)
        quoted = None if isinstance(value, dict | list) else value
        yield Violation(
            path=tuple(brief(part) if isinstance(part, str) else part for part in path),
            message=message,
            value=brief(quoted) if isinstance(quoted, str) else quoted,
            rule=str(rule),
            bound=None if rule in ("anyOf", "oneOf") else bound,
            unit=unit,
            source=source,
        )


def _intended_option(error: jsonschema_rs.ValidationError) -> list[jsonschema_rs.ValidationError]:
    """Of a union that nothing matched, the errors of the option that came closest, if one did."""

    def rules_out(inner: jsonschema_rs.ValidationError) -> bool:
        wrong_type = inner.kind.name == "type" and inner.instance_path == error.instance_path
        return wrong_type or inner.kind.name == "const"

    options = getattr(error.kind, "context", ())
    near = [errors for errors in options if not any(map(rules_out, errors))]
    return min(near, key=len, default=[])
