from decimal import Decimal

import pytest

from benchgate.model.ledger import effects
from benchgate.model.ledger.effects import (
    DiscardLiquid,
    DiscardTip,
    MoveLabware,
    MoveTip,
    SetLid,
    Transfer,
)
from benchgate.sdk import Containers, LabwareType


def test_each_effect_says_what_it_does_and_whether_a_retry_may_repeat_it():
    deck = Containers.imagined("bot")
    ids = {
        name: deck.imagine(name, LabwareType(type_id=kind, kind=kind, rows=2))
        for name, kind in (("plate", "plate"), ("tips", "tip_rack"), ("head", "head"))
    }
    well, spot, channel = f"{ids['plate']}/B1", f"{ids['tips']}/A1", f"{ids['head']}/2"
    expected = {
        Transfer(well, channel, Decimal(50)): ("transfer 50 uL from bot/plate/B1 to bot/head/2", 1),
        Transfer(channel, well, Decimal(5)): ("transfer 5 uL from bot/head/2 to bot/plate/B1", 0),
        MoveTip(spot, channel): ("move a tip from bot/tips/A1 to bot/head/2", 1),
        DiscardTip(channel): ("discard the tip on bot/head/2", 1),
        DiscardLiquid(channel, Decimal(5)): ("discard 5 uL from bot/head/2", 0),
        SetLid(ids["plate"], "sealed"): ("seal bot/plate", 0),
        MoveLabware(ids["plate"], "reader", "tray"): ("move bot/plate to site tray of reader", 0),
    }
    for effect, (words, safe) in expected.items():
        assert (effect.describe(deck), effect.safe_to_repeat(deck)) == (words, safe)
        assert "lw-" not in repr(effect.renamed(deck.address))


def test_a_new_kind_of_effect_must_say_whether_it_is_safe_to_repeat():
    with pytest.raises(TypeError, match=r"Shake must define .*safe_to_repeat"):

        class Shake(effects._Effect, frozen=True):
            target: str
