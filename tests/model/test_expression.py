import pytest

from benchgate.model.expression import Expression, Unevaluable


@pytest.mark.parametrize(
    ("text", "is_test"),
    [
        ("a < 1 if b else a < 2", True),
        ("not a", True),
        ("a is None or a < 1", True),
        ("1 if b else 2", False),
        ("-a", False),
    ],
)
def test_a_test_is_what_comes_out_true_or_false(text, is_test):
    assert Expression(text).is_test == is_test


def test_two_evaluations_that_overlap_each_keep_their_own_values():
    """A long run is staged on a thread, while the loop admits others of the same capability."""
    expression = Expression("a < b")

    class Interrupted(dict):
        def __getitem__(self, name):
            assert expression.value({"a": 0, "b": 100})
            return super().__getitem__(name)

    assert expression.value(Interrupted(a=5, b=1)) is False


def test_text_that_is_multiplied_past_any_size_has_no_value():
    with pytest.raises(Unevaluable):
        Expression("a * b > 1").value({"a": "x", "b": 1e9})
