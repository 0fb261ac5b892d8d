"""A limit is evaluated against a protocol, or else refuses it."""

from types import SimpleNamespace

import pytest

from benchgate.model.limits import Range
from benchgate.model.protocol_rules import ProtocolRules
from benchgate.model.shared_rules import Input
from benchgate.model.steps import Setting

HOLD = SimpleNamespace(name="hold", does=("heat",), occupies=True)


@pytest.mark.parametrize(
    ("quantity", "setting", "rules"),
    [
        ("heating_time", Setting("heating_time", "s", "heat", (30, 120)), []),
        ("heating_time", Setting("heating_time", "s", "heat", (30, 121)), ["maximum"]),
        ("heating_time", Setting("heating_time", "s", "heat"), []),
        ("heating_time", Setting("heating_time", "s", "heat", (30,), "it pauses"), ["limit"]),
        ("heating_time", Setting("shaking_time", "s", "shake", (30,)), ["limit"]),
        (None, Setting("heating_time", "s", "heat", (121,)), ["maximum"]),
        (None, Setting("shaking_time", "s", "shake", (30,)), ["limit"]),
    ],
)
def test_a_limit_of_two_minutes(quantity, setting, rules):
    limits = {Input(HOLD, ("duration",), "min", quantity): Range(None, 2)}
    assert [each.rule for each in ProtocolRules(limits, []).violations([setting])] == rules
