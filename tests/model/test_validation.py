from copy import deepcopy

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchgate.model.schema import inlined
from benchgate.model.validation import Schema


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


MOVE = closed(a={"type": "number", "maximum": 5, "default": 1}, b={"enum": ["x", "y"]})
DOCUMENT = closed(
    a={"anyOf": [MOVE, {"type": "null"}], "default": None},
    b={"type": "array", "items": MOVE, "default": [{}]},
    c={"type": "object", "additionalProperties": MOVE, "propertyNames": {"maxLength": 1}},
    d={"type": "array", "prefixItems": [MOVE, {"type": "integer"}], "items": False},
)
names = st.sampled_from(["a", "b", "c", "d", "0", "007", "a/b", "~", ""])
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.sampled_from("xz"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=8,
)
moves = st.fixed_dictionaries({}, optional={"a": st.integers(0, 5), "b": st.just("x")})
valid = st.fixed_dictionaries(
    {}, optional={"a": st.none() | moves, "b": st.lists(moves), "c": st.builds(dict, k=moves)}
)


@settings(max_examples=300)
@given(st.dictionaries(names, anything, max_size=2))
def test_any_value_is_judged_as_the_reference_validator_judges_it(value):
    violations = Schema(DOCUMENT).violations(value)
    assert (violations == []) == jsonschema.Draft202012Validator(DOCUMENT).is_valid(value)
    for violation in violations:
        place = value
        for part in violation.path:
            place = place[part]
        assert violation.value in (None, place) or violation.rule == "maxLength"


@given(valid)
def test_defaults_fill_what_is_omitted_at_any_depth_and_change_nothing_else(value):
    def move(given):
        return {"a": 1} | given

    before, schema = deepcopy(value), Schema(DOCUMENT)
    expected = {
        "a": None if value.get("a") is None else move(value["a"]),
        "b": [move(item) for item in value.get("b", [{}])],
        **({"c": {"k": move(value["c"]["k"])}} if "c" in value else {}),
    }
    assert schema.filled(value) == expected == schema.filled(expected)
    assert value == before


def test_every_unknown_key_is_named_with_the_nearest_known_one():
    (violation,) = Schema(closed(volume={})).violations({"volum": 1, "speed": 2})
    assert "'volum'. Did you mean 'volume'?" in violation.message
    assert "'speed'" in violation.message


def test_a_refusal_does_not_grow_with_the_request():
    violations = Schema(DOCUMENT).violations({"b": [{"b": "z" * 10_000}] * 1000})
    assert len(violations) == 100
    assert len(repr(violations)) < 100_000


def test_inlining_keeps_a_field_that_is_called_title():
    schema = {"$defs": {"N": {"type": "number", "title": "N"}}} | closed(
        title={"$ref": "#/$defs/N"}
    )
    assert inlined(schema) == closed(title={"type": "number"})


@pytest.mark.parametrize("reference", ["#/$defs/Loop", "other.json"])
def test_a_reference_that_cannot_be_inlined_is_refused(reference):
    schema = {"$defs": {"Loop": closed(x={"$ref": "#/$defs/Loop"})}} | closed(x={"$ref": reference})
    with pytest.raises(ValueError, match=r"recursive|own definitions"):
        inlined(schema)
