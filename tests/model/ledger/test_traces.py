"""Traces against plain sets, and what they cost as they grow."""

import random
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial

import pytest
from msgspec import json

from benchgate.model.ledger import edits, traces
from benchgate.model.ledger.effects import mark_uncertain
from benchgate.model.ledger.labware import MAX_TOUCHED
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.model.ledger.statements import Contents, Correction, Sample
from benchgate.model.ledger.views import TRACES_PER_GROUP, forecast_of, map_of, view_of
from benchgate.sdk import (
    Containers,
    DiscardLiquid,
    DiscardTip,
    LabwareType,
    MoveTip,
    Transfer,
    Unmet,
)
from tests.model.ledger.test_mixture import TUBE, calls_made_by, new_deck, sent

ONE = Decimal(1)


def say(deck, container, **stated):
    deck.stated = 0
    edits.correct(deck, Correction(container_id=container, **stated))


def deck_with(**tubes):
    """A head of two channels, a rack of two tips, and tubes of 100 uL with the given samples."""
    deck = new_deck()
    for name, kind in (("head", "head"), ("rack", "tip_rack")):
        deck.imagine(name, LabwareType(type_id=name, kind=kind, rows=2, capacity_ul=1e6))
    say(deck, "rack", tip=True)
    for name, samples in tubes.items():
        deck.imagine(name, TUBE)
        say(deck, name, volume_ul=100, samples=tuple(map(Sample, samples)))
    return deck


def do(deck, *effects):
    for effect in effects:
        deck.rehearse(effect)


def reopened(deck):
    """The deck as it is after it has been stored, or sent to a worker."""
    return Containers(json.decode(sent(deck, *deck.loaded_on("bot")), type=Snapshot), "bot")


@dataclass
class Plain:
    volume: int = 0
    samples: set = field(default_factory=set)
    ever: set = field(default_factory=set)
    """All that has been in it or on it."""
    tip: bool = False
    used: bool = False

    def lose(self, volume):
        self.volume -= volume
        self.samples = self.samples if self.volume else set()


@pytest.mark.parametrize("max_compared", [12, 400])
@pytest.mark.parametrize("seed", range(6))
def test_any_work_leaves_the_traces_that_plain_sets_give(seed, max_compared, monkeypatch):
    monkeypatch.setattr(traces, "MAX_COMPARED", max_compared)
    chance = random.Random(seed)
    names = [f"s{n:02}" for n in range([4, 30, 90][seed % 3])]

    def some():
        return set(chance.sample(names, min(len(names), chance.choice([0, 1, 1, 2, 11, 25]))))

    tubes = {f"t{n}": some() for n in range(6)}
    deck = deck_with(**{name: sorted(held) for name, held in tubes.items()})
    plain = {name: Plain(100, held, set(held)) for name, held in tubes.items()}
    plain |= {"head/1": Plain(), "head/2": Plain()}
    plain |= {"rack/A1": Plain(tip=True), "rack/B1": Plain(tip=True)}

    def pour(source, target, contact=True):
        giving, taking = plain[source], plain[target]
        if giving.volume:
            volume = chance.choice([giving.volume, chance.randint(1, giving.volume)])
            do(deck, Transfer(source, target, Decimal(volume), contact=contact))
            taking.volume, taking.samples = taking.volume + volume, taking.samples | giving.samples
            taking.ever, taking.used = taking.ever | giving.ever, taking.tip
            if taking.tip or (giving.tip and contact):
                giving.ever = set(taking.ever)
            giving.lose(volume)

    for turn in range(250):
        tube, other = chance.sample(list(tubes), 2)
        channel, spot = f"head/{chance.choice('12')}", f"rack/{chance.choice('AB')}1"
        tip, action = plain[channel], chance.randrange(13)
        if not tip.tip and plain[spot].tip:
            do(deck, MoveTip(spot, channel))
            plain[channel], plain[spot] = plain[spot], Plain()
        elif not tip.tip:
            say(deck, "rack", tip=True)
            plain |= {"rack/A1": Plain(tip=True), "rack/B1": Plain(tip=True)}
        elif action < 2:
            pour(tube, channel)
        elif action < 6:
            pour(channel, tube, contact=action < 4)
        elif action == 6:
            pour(tube, other)
        elif action == 7 and tip.volume:
            do(deck, DiscardLiquid(channel, Decimal(volume := chance.choice([1, tip.volume]))))
            tip.lose(volume)
        elif action in (7, 8) and not tip.volume and not plain[spot].tip:
            do(deck, MoveTip(channel, spot))
            plain[channel], plain[spot] = Plain(), tip
        elif action == 9:
            do(deck, DiscardTip(channel))
            plain[channel] = Plain()
        elif action == 10:
            say(deck, tube, volume_ul=50, samples=tuple(map(Sample, sorted(held := some()))))
            plain[tube] = Plain(50, held, plain[tube].ever | held)
        else:
            say(deck, tube, volume_ul=0, cleaned=action == 11)
            plain[tube] = Plain(ever=set() if action == 11 else plain[tube].ever)
        deck = reopened(deck) if turn % 40 == 0 else deck

        for name, expected in plain.items():
            well, left = deck.well(name), expected.ever - expected.samples
            assert (well.traces, bool(well.traces)) == (left, bool(left))
            assert (well.tip and well.tip.used) == (expected.used if expected.tip else None)
        left, found = sorted(plain[tube].ever - plain[tube].samples), deck.find(tube)
        assert list(view_of(deck, found).traces) == left
        (brief,) = map_of(deck, found.labware).contents
        assert list(brief.traces) == left[: len(brief.traces)]
        assert brief.more_traces or len(brief.traces) == len(left)
        if max_compared == 400 and deck.well(tube).samples.size <= 400:
            assert list(brief.traces) == left[:TRACES_PER_GROUP]
            assert brief.more_traces == (len(left) > TRACES_PER_GROUP)


def one_tip_through(deck, count, samples):
    """Pipette from each of many tubes to one, by way of a trough."""
    tubes = [deck.imagine(f"in-{n}", TUBE, 1e6, f"s{n:05}") for n in range(samples)]

    def work():
        for n in range(count):
            for source in ("trough", tubes[n * 7 % samples]):
                do(deck, Transfer(source, "head/1", ONE / 1000))
                do(deck, Transfer("head/1", "waste", ONE / 1000, contact=False))

    return work


def mounted():
    deck = deck_with(trough=["buffer"], waste=[])
    do(deck, MoveTip("rack/A1", "head/1"))
    return deck


def test_one_tip_through_many_samples_takes_work_and_room_in_proportion(monkeypatch):
    monkeypatch.setattr(traces, "MAX_COMPARED", 12)
    costs = []
    for count in (100, 400):
        deck = mounted()
        calls = calls_made_by(one_tip_through(deck, count, count))
        costs.append((calls, len(sent(deck, deck.find("trough").labware.labware_id))))
        assert len(deck.well("trough").traces) == count - 1
        trough = deck.find("trough").labware
        assert calls_made_by(partial(map_of, deck, trough)) < 500
    assert all(large < 5 * small for small, large in zip(*costs, strict=True))


def test_a_tip_that_meets_no_new_sample_adds_nothing():
    deck = mounted()
    work = one_tip_through(deck, 200, 96)
    work()
    before, deck.entries = deck.well("trough").residue, []
    work()
    assert deck.well("trough").residue is before
    assert {deck.address(entry.target) for entry in deck.entries} == {"bot/waste"}


def test_a_fresh_tip_that_mixes_a_large_pool_carries_nothing_over():
    deck = deck_with(pool=[f"s{n}" for n in range(1000)], well=list("abcdefgh"))
    mixing = Transfer("well", "head/1", ONE), Transfer("head/1", "well", ONE)
    do(deck, MoveTip("rack/A1", "head/1"), Transfer("pool", "head/1", ONE), mixing[1], *mixing * 2)
    (shown,) = map_of(deck, deck.find("well").labware).contents
    assert (shown.traces, shown.more_traces) == ((), False)
    assert len(deck.well("head/1").traces) == 1008


def test_a_tip_names_the_wells_that_it_has_been_in_and_says_when_there_are_more():
    deck = deck_with(**{f"t{n}": [] for n in range(MAX_TOUCHED + 1)})
    ids = [deck.find(f"t{n}").container_id for n in range(MAX_TOUCHED + 1)]
    do(deck, MoveTip("rack/A1", "head/1"), Transfer("t0", "head/1", Decimal(MAX_TOUCHED)))
    do(deck, Transfer("head/1", ids[-1], ONE, contact=False))
    do(deck, *(Transfer("head/1", each, ONE) for each in ids[1:-1]), MoveTip("head/1", "rack/A1"))
    parked = reopened(deck).well("rack/A1")
    assert (parked.tip.used, parked.traces) == (True, set())
    assert (parked.tip.touched, parked.tip.touched_more) == (tuple(ids[:-1]), False)
    do(deck, MoveTip("rack/A1", "head/2"), Transfer(ids[-1], "head/2", ONE))
    assert deck.well("head/2").tip.touched_more


def test_liquid_that_goes_to_waste_is_in_the_history_of_the_wells_that_it_came_from():
    deck = deck_with(a=["x"], b=["y"])
    do(deck, MoveTip("rack/A1", "head/1"))
    do(deck, Transfer("a", "head/1", Decimal(30)), Transfer("b", "head/1", Decimal(10)))
    for volume, rule in ((41, "liquid_present"), (0, "volume_positive")):
        with pytest.raises(Unmet) as refused:
            do(deck, DiscardLiquid("head/1", Decimal(volume)))
        assert refused.value.violation.rule == rule
    do(deck, DiscardLiquid("head/1", Decimal(8)))
    wasted = [e for e in deck.entries if e.kind == "discarded"]
    assert {deck.address(e.source): e.data["volume_ul"] for e in wasted} == {"bot/a": 6, "bot/b": 2}
    assert deck.well("head/1").volume_ul == 32


def test_a_forecast_has_a_well_that_changes_only_by_a_trace():
    deck = deck_with(a=["x"], b=["y"])
    do(deck, MoveTip("rack/A1", "head/1"))
    deck = reopened(deck)
    for tube in "ab":
        do(deck, Transfer(tube, "head/1", ONE), Transfer("head/1", tube, ONE))
    shown = {each.address: each.contents for each in forecast_of(deck)}
    assert shown.keys() == {"bot/b", "bot/head"}
    assert (shown["bot/b"][0].volume_ul, shown["bot/b"][0].traces) == (100, ("x",))


@pytest.mark.parametrize("settled", ["completed", "not_performed", "corrected"])
def test_an_uncertain_step_keeps_the_traces_of_both_states(settled):
    deck = deck_with(a=["x"])
    do(deck, MoveTip("rack/A1", "head/1"))
    step = Transfer("a", "head/1", ONE), DiscardLiquid("head/1", ONE), MoveTip("head/1", "rack/A1")
    mark_uncertain(deck, step, "run", "rinse")
    deck = reopened(deck)
    assert [each.traces for each in deck.well("rack/A1").outcomes()] == [set(), {"x"}]
    if settled == "corrected":
        say(deck, "rack/A1", tip=True)
    else:
        edits.resolve_doubts(deck, deck.loaded_on("bot"), "run", completed=settled == "completed")
    spot = deck.well("rack/A1")
    expected = (None, set()) if settled == "not_performed" else (True, {"x"})
    assert (spot.tip and spot.tip.used, spot.traces) == expected


def test_a_trace_that_a_usable_well_may_have_is_passed_on_without_the_doubt():
    deck = deck_with(a=["x"], trough=["buffer"], b=[])
    do(deck, MoveTip("rack/A1", "head/1"), Transfer("a", "head/1", ONE))
    mark_uncertain(deck, [Transfer("trough", "head/1", ONE)], "run", "aspirate")
    say(deck, "trough", usable=True)
    do(deck, Transfer("trough", "b", ONE))
    assert (deck.well("b").traces, deck.well("b").doubt) == ({"x"}, None)
    assert [each.traces for each in deck.well("trough").outcomes()] == [set(), {"x"}]


def test_a_tip_whose_past_is_not_on_record_counts_as_used():
    deck = deck_with()
    say(deck, "head/1", tip=True)
    assert deck.well("head/1").tip.used
    say(deck, "head/1", cleaned=True)
    assert not reopened(deck).well("head/1").tip.used


def test_what_one_part_of_a_statement_overrules_in_another_leaves_no_trace():
    deck = deck_with(a=["x"])
    say(deck, "a", sample="y", wells={"A1": Contents(sample="z")})
    assert deck.well("a").traces == {"x"}
