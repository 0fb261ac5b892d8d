from copy import deepcopy

import jsonschema
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from benchgate.model.limits import BadRule, Range, SiteRules, in_force, unset_limits
from benchgate.model.validation import Schema

PLACES = {
    (): lambda node: (node, lambda value: value),
    ("items",): lambda node: ({"type": "array", "items": node}, lambda value: [value]),
    ("optional",): lambda node: ({"anyOf": [node, {"type": "null"}]}, lambda value: value),
}
small = st.integers(-6, 6)
bounds = st.dictionaries(
    st.sampled_from(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]), small
)
ranges = st.builds(Range, st.none() | small, st.none() | small)


def holding(node):
    return {"type": "object", "properties": {"x": node}}


def narrowed(node, limit, *, bounded=False):
    return in_force(holding(node), "go", SiteRules({("x",): limit}), bounded=bounded)


@given(bounds, ranges, st.sampled_from(list(PLACES.values())))
def test_what_is_in_force_is_what_both_driver_and_site_allow(declared, limit, place):
    node, wrap = place({"type": "number", **declared})
    before = deepcopy(node)
    try:
        schema = Schema(narrowed(node, limit))
    except BadRule:
        reject()
    assert node == before
    drivers = jsonschema.Draft202012Validator(node)
    for value in (half / 2 for half in range(-14, 15)):
        sites = (limit.min is None or value >= limit.min) and (
            limit.max is None or value <= limit.max
        )
        allowed = sites and drivers.is_valid(wrap(value))
        assert (schema.violations({"x": wrap(value)}) == []) == allowed


@given(small, small)
def test_a_site_limit_is_refused_exactly_when_it_widens(declared, site):
    for rule, limit, widens in (
        ("maximum", Range(max=site), site > declared),
        ("minimum", Range(min=site), site < declared),
    ):
        node = {"type": "number", rule: declared}
        if widens:
            with pytest.raises(BadRule, match="can only narrow"):
                narrowed(node, limit)
        else:
            assert narrowed(node, limit)["properties"]["x"][rule] == site


def test_a_limit_that_leaves_no_value_is_refused():
    with pytest.raises(BadRule, match="no value is both"):
        narrowed({"type": "number", "minimum": 5}, Range(max=4))


def test_a_limit_on_something_that_is_not_a_number_is_refused():
    with pytest.raises(BadRule, match=r"limits\.go\.x: go has no such numeric input"):
        narrowed({"type": "string"}, Range(max=4))


def test_only_a_maximum_fills_a_limit_that_is_left_to_the_operator():
    number = {"type": "number"}
    assert list(unset_limits(narrowed(number, Range(min=1), bounded=True))) == [("x",)]
    assert unset_limits(narrowed(number, Range(max=1), bounded=True)) == {}


def test_where_numbers_must_be_bounded_one_with_no_minimum_is_not_negative():
    node = {"type": "number", "maximum": 5}
    for limit, least in [(Range(None, None), 0), (Range(-3, None), -3)]:
        assert narrowed(node, limit, bounded=True)["properties"]["x"]["minimum"] == least
    assert "minimum" not in narrowed(node, Range(None, None))["properties"]["x"]
