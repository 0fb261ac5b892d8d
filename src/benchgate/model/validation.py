"""Checking values against a published schema, and saying exactly what is wrong with them."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import jsonschema_rs

from benchgate.model.chunks import CHUNK, chunks, is_big
from benchgate.model.data import JsonObject, JsonPath, brief, canonical, dotted
from benchgate.model.refusal import MAX_CHOICES, MAX_VIOLATIONS, Violation, suggestion
from benchgate.model.schema import LIMIT_SOURCES, UNIT, children, descendants, with_defaults

_BOUNDS = {
    "minimum": "is below the minimum of",
    "maximum": "is above the maximum of",
    "exclusiveMinimum": "must be above",
    "exclusiveMaximum": "must be below",
}
_WORDING = {
    "type": "it is not of type {}",
    "minItems": "it has fewer than {} items",
    "maxItems": "it has more than {} items",
    "maxLength": "it is longer than {} characters",
}
_OF_OBJECTS = ["properties", "additionalProperties", "required"]
_LAST = ("items", "additionalProperties", "contains", "unevaluatedItems", "unevaluatedProperties")
"""Rules that are stricter without their neighbours."""
_MAX_EXPLAINED = 250


class Schema:
    """An inline JSON Schema (draft 2020-12), compiled on first use.

    It takes a big value in chunks, so its methods may run off the loop.
    """

    def __init__(self, document: JsonObject) -> None:
        self.document = document
        self._parts: dict[int, Schema] = {}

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
        return not any(self._find(value, ())) if is_big(value) else self._validator.is_valid(value)

    def violations(self, value: Any) -> list[Violation]:
        if not is_big(value) and self._validator.is_valid(value):
            return []
        return list(islice(self._find(value, ()), MAX_VIOLATIONS))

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

    def _part(self, document: JsonObject | bool) -> "Schema":
        """One of the document's own subschemas."""
        if id(document) not in self._parts:
            as_object: JsonObject = {} if document else {"not": {}}
            self._parts[id(document)] = Schema(
                document if isinstance(document, dict) else as_object
            )
        return self._parts[id(document)]

    def _fits(self, option: JsonObject, value: Any) -> bool:
        return self._part(option).accepts(value)

    def _find(self, value: Any, path: JsonPath) -> Iterator[Violation]:
        """The library builds every error, and quotes the value in each, before it gives the first.

        So it is asked about small values only, and a larger one is taken apart here.
        """
        if not is_big(value, CHUNK) and self._validator.is_valid(value):
            return
        if not is_big(value, _MAX_EXPLAINED):
            for error in self._validator.iter_errors(value):
                yield from self._explain(error, path)
            return
        if not self._own_rules._validator.is_valid(value):
            yield self._broken_rule(value, path)
        for rule in self._followed:
            if rule in ("anyOf", "oneOf"):
                yield from self._find_in_options(rule, value, path)
        if isinstance(value, dict) and "properties" in self._followed:
            yield from self._find_in_object(value, path)
        elif isinstance(value, list) and "items" in self._followed:
            each = self._part(self.document["items"])
            for start, chunk in chunks(value):
                if len(chunk) == 1 or not self._any_items._validator.is_valid(chunk):
                    for index, item in enumerate(chunk, start):
                        yield from each._find(item, (*path, index))

    @cached_property
    def _followed(self) -> list[str]:
        """The rules that `_find` applies itself. Those that depend on a neighbour are left out."""
        given = self.document.keys()
        if given & {"unevaluatedItems", "unevaluatedProperties"}:
            return []
        rules: list[str] = [rule for rule in ("anyOf", "oneOf") if rule in given]
        rules += ["items"] if "items" in given and "prefixItems" not in given else []
        return rules + ([] if "patternProperties" in given else _OF_OBJECTS)

    @cached_property
    def _own_rules(self) -> "Schema":
        return Schema({k: v for k, v in self.document.items() if k not in self._followed})

    @cached_property
    def _any_items(self) -> "Schema":
        return Schema({"items": self.document["items"]})

    def _find_in_object(self, value: JsonObject, path: JsonPath) -> Iterator[Violation]:
        known = self.document.get("properties", {})
        others = self.document.get("additionalProperties", True)
        for name in self.document.get("required", ()):
            if name not in value:
                yield _violation(
                    self.document, "required", path, _missing(self.document, name), name
                )
        if others is False and any(name not in known for name in value):
            message = _unknown_keys(self.document, value)
            yield _violation(self.document, "additionalProperties", path, message, others)
        for name, member in value.items():
            if name in known or isinstance(others, dict):
                yield from self._part(known.get(name, others))._find(member, (*path, brief(name)))

    def _find_in_options(self, rule: str, value: Any, path: JsonPath) -> Iterator[Violation]:
        found = [
            list(islice(self._part(option)._find(value, path), MAX_VIOLATIONS))
            for option in self.document[rule]
        ]
        if (matches := found.count([])) == 1 or (matches and rule == "anyOf"):
            return
        near = [
            violations
            for violations in found
            if not any(v.rule == "const" or (v.rule, v.path) == ("type", path) for v in violations)
        ]
        message = f"it fits {'more than one' if matches else 'none'} of the forms that it may have"
        yield from min(near, key=len, default=[]) or [
            _violation(self.document, rule, path, message)
        ]

    def _broken_rule(self, value: Any, path: JsonPath) -> Violation:
        """Which rule fails shows when they are added one by one."""
        rules: JsonObject = {}
        own = self._own_rules.document
        for rule in sorted(own, key=lambda rule: rule in _LAST):
            rules[rule] = own[rule]
            if not Schema(rules)._validator.is_valid(value):
                break
        wording = _WORDING.get(rule, f"it breaks the rule {rule}: {{}}")
        message = wording.format(brief(canonical(own[rule])))
        return _violation(self.document, rule, path, message, own[rule], value)

    def _explain(self, error: jsonschema_rs.ValidationError, at: JsonPath) -> Iterator[Violation]:
        if meant := _intended_option(error):
            for inner in meant:
                yield from self._explain(inner, at)
            return
        *place, rule = error.schema_path or ["schema"]
        node: Any = self.document
        for part in place:
            node = node[part if isinstance(node, list) else str(part)]
        path = (*at, *(brief(p) if isinstance(p, str) else p for p in error.instance_path))
        node, value = node if isinstance(node, dict) else {}, error.instance
        unit, bound = node.get(UNIT), node.get(rule)
        if rule in _BOUNDS:
            suffix = f" {unit}" if unit and unit != "1" else ""
            message = f"{brief(str(value), 40)}{suffix} {_BOUNDS[str(rule)]} {bound}{suffix}"
            message += f" ({source})" if (source := node.get(LIMIT_SOURCES, {}).get(rule)) else ""
        elif rule == "additionalProperties" and isinstance(value, dict):
            message = _unknown_keys(node, value)
        elif rule == "required":
            bound = getattr(error.kind, "property", None)
            message = _missing(node, str(bound))
        elif rule == "enum":
            message = f"{brief(canonical(value), 80)} is not one of {brief(canonical(bound), 400)}"
        else:
            message = brief(error.message)
        yield _violation(node, str(rule), path, message, bound, value)


def _violation(
    node: JsonObject, rule: str, path: JsonPath, message: str, bound: Any = None, value: Any = None
) -> Violation:
    quoted = None if isinstance(value, dict | list) else value
    return Violation(
        path=path,
        message=message,
        value=brief(quoted) if isinstance(quoted, str) else quoted,
        rule=rule,
        bound=None if rule in ("anyOf", "oneOf") else bound,
        unit=node.get(UNIT),
        source=node.get(LIMIT_SOURCES, {}).get(rule),
    )


def _unknown_keys(node: JsonObject, value: JsonObject) -> str:
    known = list(node.get("properties", ()))
    extras = islice((key for key in value if key not in known), MAX_CHOICES)
    message = " ".join(f"unknown key {brief(e)!r}.{suggestion(e, known)}" for e in extras)
    return f"{message} The keys are: {', '.join(known) or 'none'}"


def _missing(node: JsonObject, name: str) -> str:
    meaning = dict(children(node)).get((name,), {}).get("description")
    suffix = f": {meaning.rstrip('.')}" if meaning else ""
    return brief(f'"{name}" is a required property{suffix}', 400)


def _intended_option(error: jsonschema_rs.ValidationError) -> list[jsonschema_rs.ValidationError]:
    """Of a union that nothing matched, the errors of the option that came closest, if one did."""

    def rules_out(inner: jsonschema_rs.ValidationError) -> bool:
        wrong_type = inner.kind.name == "type" and inner.instance_path == error.instance_path
        return wrong_type or inner.kind.name == "const"

    options = getattr(error.kind, "context", ())
    near = [errors for errors in options if not any(map(rules_out, errors))]
    return min(near, key=len, default=[])
