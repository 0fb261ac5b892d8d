"""From a schema to fields, and from what was typed in them back to arguments."""

import pytest

from benchgate import Refusal
from benchgate.serve.console.fields import fields_of
from benchgate.serve.console.forms import typed

TEXT, NUMBER, NULL = {"type": "string"}, {"type": "number"}, {"type": "null"}
NUMBERS = {"type": "array", "items": NUMBER}
VOLUME = NUMBER | {"x-scp-unit": "uL"}
POINT = {"type": "object", "properties": {"x": NUMBER}}
BY_NAME = {"type": "object", "additionalProperties": NUMBER}


@pytest.mark.parametrize(
    ("schema", "kind", "given", "value"),
    [
        (TEXT, "text", "1e3", "1e3"),
        ({"anyOf": [TEXT, NULL]}, "text", " a, b", " a, b"),
        ({"type": ["integer", "null"]}, "number", " 7 ", 7),
        (NUMBER, "number", "0", 0),
        (NUMBER, "number", " ", None),
        (NUMBER, "number", "1,5", 1.5),
        (NUMBER, "number", ".5", 0.5),
        (NUMBER, "number", "1.250", 1.25),
        (NUMBER, "number", "1e3", 1000),
        (VOLUME, "number", "50 uL", 50),
        (VOLUME, "number", "0,05ml", 50),
        ({"type": "array", "items": VOLUME}, "list", "12,5 µl; 1 mL;", [12.5, 1000]),
        ({"anyOf": [VOLUME, NUMBERS]}, "list", "0,5", 0.5),
        (NUMBERS, "list", "1,2,3,", [1, 2, 3]),
        (NUMBERS, "list", "1.5,2", [1.5, 2]),
        ({"type": "array", "items": TEXT}, "list", "A1,B1,", ["A1", "B1"]),
        ({"type": "array", "items": TEXT}, "list", "A1:B1", ["A1:B1"]),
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
        (BY_NAME, "rows", {"0": {"name": "007", "value": "1,5"}, "1": {"name": ""}}, {"007": 1.5}),
        ({"type": "object", "additionalProperties": POINT}, "json", '{"a": {}}', {"a": {}}),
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


@pytest.mark.parametrize(
    ("schema", "given", "said"),
    [
        (VOLUME, "1,250", "could be 1.25 or 1250"),
        (VOLUME, "50 mm", "not in uL"),
        (NUMBER, "50 uL", "no unit"),
        (NUMBER, "nan", "not a number"),
        (NUMBER, "1e999", "not a number"),
        ({"anyOf": [NUMBER, NUMBERS]}, "12,5", "12.5 if that is one number, or 12, 5 if"),
        ({"type": "array", "items": VOLUME}, "1, 2 mL", "after each"),
    ],
)
def test_a_number_that_is_in_doubt_is_refused_at_its_field(schema, given, said):
    with pytest.raises(Refusal, match=said) as caught:
        typed({"a": given}, {"type": "object", "properties": {"a": schema}})
    assert caught.value.details["path"] == ["a"]


def test_a_field_for_wells_takes_a_range_and_a_last_comma():
    known = {"source_wells": {"type": "array", "items": TEXT}, "well": TEXT, "note": TEXT}
    given = {"source_wells": "A1:B1, D2", "well": "A1,B1,", "note": "A1,"}
    assert typed(given, {"type": "object", "properties": known}) == {
        "source_wells": ["A1", "B1", "D2"],
        "well": "A1,B1",
        "note": "A1,",
    }


@pytest.mark.parametrize(
    ("second", "field", "said"),
    [
        ({"name": "a", "value": "2"}, "name", "given twice"),
        ({"name": " ", "value": "2"}, "name", "must be filled in"),
        ({"name": "b", "value": ""}, "value", "must be filled in"),
    ],
)
def test_no_row_of_named_values_is_dropped(second, field, said):
    with pytest.raises(Refusal, match=said) as caught:
        typed({"0": {"name": "a", "value": "1"}, "1": second}, BY_NAME)
    assert caught.value.details["path"] == [1, field]
