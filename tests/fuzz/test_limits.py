"""Just past each limit, and inputs that once took time or memory out of all proportion.

No speed is asserted: at these sizes, work that is quadratic outlasts the test's timeout.
"""

import pytest

from benchgate import Refusal
from benchgate.client.files import read_plan
from benchgate.model.expression import Expression
from benchgate.model.schema import inlined
from benchgate.model.validation import Schema
from tests.model.worklists.test_moves import HEAD, problems, read
from tests.support.labs import refused, request

pytestmark = pytest.mark.usefixtures("capped")

PLATE = {"container_id": "star-sim/dest_plate"}
FILLED = PLATE | {"volume_ul": 1}


def checking(**arguments):
    return "check_execution", {"request": request("demo-heater", "demo_heater.hold", **arguments)}


def planning(*steps):
    return "check_plan", {"plan": {"name": "p", "steps": steps}}


def setting(*items):
    return "set_container", {"items": items, "note": "n"}


def samples(count):
    return [{"sample_id": str(number)} for number in range(count)]


PAST_A_LIMIT = {
    "700,000 values": lambda: checking(x=[0] * 700_000),
    "100,000 keys": lambda: checking(x=dict.fromkeys(map(str, range(100_001)), 0)),
    "100,000 names": lambda: planning({"wait_s": 0, "after": ["x"] * 100_001}),
    "10000": lambda: planning(*[{"wait_s": 0}] * 10_001),
    "2,000 changes": lambda: planning({"manual": "m", "set": [FILLED] * 2001}),
    "items.*2000": lambda: setting(*[FILLED] * 2001),
    "samples.*2000": lambda: setting(FILLED | {"samples": samples(2001)}),
    "state 20,000 wells": lambda: setting(*[FILLED] * 209),
    "more than 20,000 wells": lambda: setting(PLATE | {"wells": {"A1:H12," * 500_000: {}}}),
    "500,000 characters": lambda: (
        "check_worklist",
        {"device_id": "star-sim", "text": "," * 10**6},
    ),
    "16,384 columns": lambda: ("check_worklist", {"device_id": "star-sim", "text": "," * 16_384}),
}


@pytest.mark.parametrize("said", PAST_A_LIMIT)
def test_a_request_past_a_limit_is_told_the_limit(lab, said):
    operation, arguments = PAST_A_LIMIT[said]()
    with pytest.raises(Refusal, match=said):
        getattr(lab.operator, operation)(**arguments)


def test_blank_lines_are_read_once():
    with refused("invalid_arguments", "empty"):
        read("\n" * 1_000_000)


def test_ignored_columns_do_not_multiply_the_rows():
    text = HEAD.strip() + "".join(f",mix {n}" for n in range(16_000)) + "\nstock,A1,assay,A1,1" * 9
    assert len(problems(text + ",3")) == 1


def test_a_tecan_file_of_nothing_but_faults_ends_at_the_limit():
    with refused("limit_exceeded"):
        read("A;stock;;;1;;1\n" + "?\n" * 100_001)


def test_a_long_list_of_faults_is_explained_by_its_first():
    item = {"type": "object", "required": list("abcdefgh")}
    listed = {"anyOf": [{"type": "array", "items": item}, {"type": "null"}]}
    good = dict.fromkeys("abcdefgh")
    found = Schema({"properties": {"x": listed}}).violations({"x": [good] * 500 + [{}] * 3_000_000})
    assert (len(found), found[0].path) == (100, ("x", 500))


@pytest.mark.parametrize("depth", [600, 100_000])
def test_an_expression_too_deep_to_evaluate_is_refused(depth):
    with pytest.raises(ValueError, match="too long"):
        Expression("-" * depth + "1")


def test_ignoring_a_heading_with_no_letters_ignores_nothing():
    assert read(HEAD + "stock,A1,assay,A1,1", ignore=("#",)).ignored == []


def test_a_missing_key_whose_schema_is_only_true_is_explained():
    (violation,) = Schema({"properties": {"a": True}, "required": ["a"]}).violations({})
    assert violation.rule == "required"


def test_references_that_multiply_are_refused():
    levels = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(50)}
    with pytest.raises(ValueError, match="20,000 parts"):
        inlined({"$ref": "#/$defs/0", "$defs": levels | {"50": {}}})


@pytest.mark.parametrize(
    "text",
    [
        "steps: &a [*a]",
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)),
        "name: !!bool maybe",
    ],
    ids=["a list inside itself", "aliases that multiply", "a tag that does not fit"],
)
def test_a_plan_file_that_stands_for_no_plan_is_refused(tmp_path, text):
    (tmp_path / "plan.yaml").write_text(text)
    with refused("invalid_arguments", "plan.yaml cannot be read"):
        read_plan(tmp_path / "plan.yaml")
