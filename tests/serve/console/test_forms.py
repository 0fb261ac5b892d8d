"""From a schema to fields, and from what was typed in them back to arguments."""

import pytest

from benchgate.serve.console.fields import fields_of
from benchgate.serve.console.forms import typed

TEXT, NUMBER, NULL = {"type": "string"}, {"type": "number"}, {"type": "null"}
NUMBERS = {"type": "array", "items": NUMBER}
POINT = {"type": "object", "properties": {"x": NUMBER}}


@pytest.mark.parametrize(
    ("schema", "kind", "given", "value"),
    [
        (TEXT, "text", "1e3", "1e3"),
        ({"anyOf": [TEXT, NULL]}, "text", " a, b", " a, b"),
        ({"type": ["integer", "null"]}, "number", " 7 ", 7),
        (NUMBER, "number", "0", 0),
        (NUMBER, "number", " ", None),
        (NUMBER, "number", "1,5", "1,5"),
        ({"type": "boolean"}, "choice", "false", False),
        ({"type": "integer", "enum": [6, 96]}, "choice", "96", 96),
        ({"type": "array", "items": TEXT}, "list", "A1, 007", ["A1", "007"]),
        (NUMBERS, "list", "5", [5]),
        (NUMBERS, "list", "[]", []),
        ({"anyOf": [NUMBER, NUMBERS]}, "list", "5", 5),
        ({"anyOf": [NUMBER, NUMBERS]}, "list", "5, 6", [5, 6]),
        ({"anyOf": [POINT, NULL]}, "group", {"x": "0"}, {"x": 0}),
        (
            {"type": "array", "items": POINT},
            "rows",
            {"0": {"x": ""}, "1": {"x": "2"}, "2": {"x": ""}},
            [{}, {"x": 2}],
        ),
        ({"oneOf": [POINT, POINT]}, "json", '{"x": 1}', {"x": 1}),
        ({"type": "object", "additionalProperties": NUMBER}, "json", '{"a": 1}', {"a": 1}),
        (True, "json", "[1]", [1]),
    ],
)
def test_each_kind_of_input_has_a_field_that_gives_it_back(schema, kind, given, value):
    (field,) = fields_of({"properties": {"a/b": schema}}, ("arguments",))
    assert (field.name, field.kind) == ("arguments/a~1b", kind)
    assert repr(typed(given, schema)) == repr(value)


@pytest.mark.parametrize(("required", "value"), [([], {}), (["a", "b", "c"], {"a": {}, "b": []})])
def test_a_blank_group_or_table_is_left_out_unless_it_is_required(required, value):
    properties = {"a": POINT, "b": {"type": "array", "items": POINT}, "c": NUMBER}
    schema = {"type": "object", "properties": properties, "required": required}
    assert typed({"a": {"x": ""}, "b": {"0": {"x": " "}}, "c": ""}, schema) == value
