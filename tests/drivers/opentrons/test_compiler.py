import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.labs import refused
from tests.support.opentrons import EXAMPLES, deck, liquid, protocol, transfer

HOSTILE = [
    "'}\nopen(MARK, 'w')\n{'",
    '"""\nopen(MARK, "w")\n"""',
    "' + str(open(MARK, 'w')) + '",
    "\\'); open(MARK, 'w') #",
    "{0.__class__} {} %s {open(MARK, 'w')}",
    "a\r\x00\x0c\u2028\u202e\\",
    "# -*- coding: utf-7 -*- 样品 🧪",
]


def skeleton(code):
    """The code with every constant blanked."""
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.value = None
    return ast.dump(tree)


def assert_is_data(ot2, name):
    def code(name):
        answer = ot2.agent.call_driver_tool("compile_protocol", {"protocol": protocol(name=name)})
        return answer["result"]["code"]

    plain, named = code("plain"), code(name)
    assert skeleton(named) == skeleton(plain)
    assert ast.literal_eval(ast.parse(named).body[0].value)["protocolName"] == name


@pytest.mark.parametrize("text", HOSTILE, ids=ascii)
def test_a_hostile_name_stays_data_and_is_simulated(ot2, ask, tmp_path_factory, text):
    mark = tmp_path_factory.mktemp("m") / "ran"
    name = text.replace("MARK", repr(str(mark)))
    assert_is_data(ot2, name)
    record = ask("simulate_protocol", protocol=protocol(name=name))
    assert (record["status"], record["protocol"]["name"]) == ("succeeded", name)
    assert not mark.exists()


@settings(max_examples=25)
@given(
    st.text(st.sampled_from("'\"\\\n{}#") | st.characters(codec="utf-8"), min_size=1, max_size=200)
)
def test_any_name_stays_data(ot2, name):
    assert_is_data(ot2, name)


def with_each_text_replaced(value, text):
    if isinstance(value, str):
        yield text
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from (value | {key: new} for new in with_each_text_replaced(inner, text))
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            yield from (
                [*value[:at], new, *value[at + 1 :]] for new in with_each_text_replaced(inner, text)
            )


@pytest.mark.parametrize("text", [HOSTILE[2], "plate\n"], ids=ascii)
def test_hostile_text_is_refused_in_every_field_but_the_name(ask, text):
    shaking = EXAMPLES["orbital_shaking"]
    steps = transfer(), {"action": "orbital_shaking", **shaking["parameters"]}
    whole = protocol(*steps, setup=shaking["setup"])
    ask("compile_protocol", protocol=whole)
    changed = [each for each in with_each_text_replaced(whole, text) if each["name"] != text]
    assert len(changed) > 20
    for each in changed:
        with refused("invalid_arguments"):
            ask("compile_protocol", protocol=each)


def test_ids_that_are_words_of_python_are_only_names(ask):
    setup = deck()
    setup["labware"][1]["id"] = "import"
    step = transfer(50, "import/A1", "import/A2") | {"id": "pipette"}
    words = protocol(step, setup=setup, liquids=[liquid("import/A1", 50, "protocol")])
    assert ask("simulate_protocol", protocol=words)["status"] == "succeeded"
