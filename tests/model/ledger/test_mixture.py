"""Mixtures against plain arithmetic, and what they cost as they grow."""

import random
import sys
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import pytest
from msgspec import json
from msgspec.structs import replace

from benchgate.model.ledger.labware import Tip
from benchgate.model.ledger.labware_type import Deck
from benchgate.model.ledger.mixture import PREVIEW, Mixture, Share
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.sdk import Containers, LabwareType, Transfer, Well

TUBE = LabwareType(type_id="tube", kind="tube", capacity_ul=1e9)


def new_deck():
    return Containers(Snapshot(decks={"bot": Deck(physical=False)}), "bot")


def tube(deck, volume, shares):
    labware = deck.find(deck.imagine(f"tube-{len(deck.changed)}", TUBE)).labware
    deck.put_well(labware, "A1", Well(Decimal(volume), shares))
    return labware.labware_id


def sent(deck, *ids):
    """What a worker is sent for some labware."""
    return json.encode(Snapshot.of(deck, "bot", [deck.labware(i) for i in ids], {}))


def calls_made_by(work):
    """A measure of work that does not depend on the machine."""
    calls = Counter()
    sys.setprofile(lambda _, event, __: calls.update([event]))
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls["call"] + calls["c_call"]


@pytest.mark.parametrize("seed", range(8))
def test_any_transfers_leave_the_fractions_that_plain_arithmetic_gives(seed):
    chance, deck = random.Random(seed), new_deck()
    names = [f"s{n}" for n in range(chance.choice([3, 12, 60]))]
    volume, fraction, amount = {}, {}, {}
    for _ in range(chance.choice([3, 14])):
        held = {
            n: chance.randint(1, 99) for n in chance.sample(names, chance.randint(0, len(names)))
        }
        shares = {n: Share(concentration=Decimal(c), unit="nM") for n, c in held.items()}
        name = tube(deck, 100, shares)
        volume[name], fraction[name] = 100, Counter(dict.fromkeys(held, 100.0))
        amount[name] = Counter({n: 100.0 * c for n, c in held.items()})
    for _ in range(400):
        source, target = chance.sample(list(volume), 2)
        if moved := chance.randint(0, volume[source]):
            deck.rehearse(Transfer(source, target, Decimal(moved)))
            for totals in (fraction, amount):
                part, left = Fraction(moved, volume[source]), Fraction(volume[source] - moved)
                totals[target].update({n: a * part for n, a in totals[source].items()})
                kept = {n: a * left / volume[source] for n, a in totals[source].items() if left}
                totals[source] = Counter(kept)
            volume[source] -= moved
            volume[target] += moved

    in_worker = Containers(json.decode(sent(deck, *volume), type=Snapshot), "bot")
    for name in volume:
        for samples in (deck.well(name).samples, in_worker.well(name).samples):
            whole = volume[name]
            assert {n: float(s.fraction) * whole for n, s in samples.items()} == pytest.approx(
                dict(fraction[name]), rel=1e-9, abs=0
            )
            assert {n: float(s.concentration) * whole for n, s in samples.items()} == pytest.approx(
                dict(amount[name]), rel=1e-9, abs=0
            )
            assert list(samples.preview()) == sorted(samples)[: PREVIEW + 1]
            for n, share in samples.preview().items():
                for found in (share, samples.share_of(n, {})):
                    assert float(found.fraction) == pytest.approx(float(samples[n].fraction), abs=0)


def test_a_sample_in_two_units_has_no_concentration_however_it_was_pooled():
    def pool(unit):
        return Mixture.of({f"s{n}": Share(concentration=Decimal(4), unit=unit) for n in range(30)})

    half = Decimal("0.5")
    assert (
        pool("nM").mixed(half, pool("ng/uL"), half).mixed(half, pool("nM"), half)["s7"] == Share()
    )


@pytest.mark.parametrize("through_a_tip", [False, True])
def test_pooling_is_linear(through_a_tip):
    def cost(count):
        deck = new_deck()
        target = pool = tube(deck, 0, {})
        if through_a_tip:
            head = deck.find(deck.imagine("head", replace(TUBE, kind="head"))).labware
            deck.put_well(head, "1", Well(tip=Tip(Decimal(10**6))))
            target = head.labware_id
        sources = [tube(deck, 1, {f"s{n}": Share()}) for n in range(count)]
        moves = [Transfer(source, target, Decimal(1)) for source in sources]
        moves += [Transfer(target, pool, Decimal(count))] * through_a_tip
        calls = calls_made_by(lambda: [deck.rehearse(move) for move in moves])
        fractions = [float(share.fraction) for share in deck.well(pool).samples.values()]
        assert fractions == pytest.approx([1 / count] * count)
        return calls, len(sent(deck, pool))

    cost(450)  # Only the first pool pays for filling the caches.
    # Up to 400 samples cost less, since their traces are compared exactly. So compare the growth.
    for small, middle, large in zip(cost(450), cost(900), cost(1800), strict=True):
        assert large - middle < 2.25 * (middle - small)


def test_a_chain_longer_than_the_recursion_limit_is_read_sent_and_freed():
    mixture, count = Mixture.of({}), 3 * sys.getrecursionlimit()
    for n in range(count):
        added = Mixture.of({f"s{n}-{k}": Share() for k in range(8)})
        mixture = mixture.mixed(Decimal(n) / (n + 1), added, Decimal(1) / (n + 1))
    deck = new_deck()
    name = tube(deck, 1, mixture)
    samples = Containers(json.decode(sent(deck, name), type=Snapshot), "bot").well(name).samples
    assert (len(samples), float(samples["s0-0"].fraction)) == (8 * count, pytest.approx(1 / count))


def test_mixing_the_same_liquids_for_ever_does_not_grow_them():
    deck = new_deck()
    culture = tube(deck, 100, {f"strain-{n}": Share() for n in range(20)})
    feeds = [tube(deck, 10**6, {f"feed-{n}": Share()}) for n in range(12)]
    waste, sizes = tube(deck, 0, {}), []
    for turn in range(6000):
        deck.rehearse(Transfer(feeds[turn % 12], culture, Decimal(1)))
        deck.rehearse(Transfer(culture, waste, Decimal(1)))
        sizes += [len(sent(deck, culture))] * (turn % 20 == 0)
    assert max(sizes[150:]) < 1.2 * max(sizes[:150])
    left = float(deck.well(culture).samples["strain-3"].fraction)
    assert left == pytest.approx((100 / 101) ** 6000, rel=1e-9, abs=0)
