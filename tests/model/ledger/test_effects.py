from decimal import Decimal

import pytest

from benchgate.model.ledger import edits, effects
from benchgate.model.ledger.effects import (
    DiscardLiquid,
    DiscardTip,
    MoveLabware,
    MoveTip,
    RefillTips,
    SetLid,
    Transfer,
    Unbooked,
)
from benchgate.model.ledger.statements import Correction
from benchgate.sdk import Containers, LabwareType, Unmet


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
        RefillTips(ids["tips"]): ("refill bot/tips with new tips", 1),
        Unbooked((well,), "a spill"): ("leave bot/plate/B1 uncertain", 0),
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


def test_a_refilled_rack_has_a_clean_tip_at_each_spot():
    deck = Containers.imagined("bot")
    for kind in ("plate", "tip_rack", "head"):
        liquid = (9, "x") if kind == "plate" else ()
        deck.imagine(kind, LabwareType(type_id=kind, kind=kind, rows=2, capacity_ul=99), *liquid)
    five = Decimal(5)
    for effect in (
        RefillTips("tip_rack"),
        MoveTip("tip_rack/A1", "head/1"),
        Transfer("plate/A1", "head/1", five),
        Transfer("head/1", "plate/B1", five),
        MoveTip("head/1", "tip_rack/A1"),
    ):
        deck.rehearse(effect)
    assert deck.well("tip_rack/A1").traces == {"x"}
    deck.rehearse(RefillTips("tip_rack"))
    assert (deck.well("tip_rack/A1").tip.used, deck.well("tip_rack/A1").traces) == (False, set())
    with pytest.raises(Unmet, match="bot/plate is not a tip rack"):
        deck.rehearse(RefillTips("plate"))


def test_an_unbooked_well_is_refused_until_someone_states_it():
    deck = Containers.imagined("bot")
    deck.imagine(
        "plate", LabwareType(type_id="plate", kind="plate", rows=2, capacity_ul=99), 50, "x"
    )
    deck.rehearse(Unbooked(("plate/A1",), "a spill"))
    draw = Transfer("plate/A1", "plate/B1", Decimal(5))
    with pytest.raises(Unmet, match="bot/plate/A1 is uncertain since a spill"):
        deck.rehearse(draw)
    edits.correct(deck, Correction(container_id="plate/A1", volume_ul=20))
    deck.rehearse(draw)
    assert (deck.well("plate/A1").volume_ul, set(deck.well("plate/A1").samples)) == (15, {"x"})
