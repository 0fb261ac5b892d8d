"""Beads, surfaces and measurements on a ledger that is all in memory."""

from collections import Counter
from decimal import Decimal
from random import Random

import pytest
from msgspec import convert, to_builtins

from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import mark_uncertain
from benchgate.model.ledger.labware_type import Deck
from benchgate.model.ledger.measurements import measure
from benchgate.model.ledger.mixture import Measured
from benchgate.model.ledger.phases import Assumption, assume
from benchgate.model.ledger.snapshot import Snapshot, SnapshotReader
from benchgate.model.ledger.staging import Staged
from benchgate.model.ledger.statements import Correction, Load
from benchgate.model.ledger.values import in_full
from benchgate.model.ledger.views import forecast_of, view_of
from benchgate.model.ledger.waste import wasted_beads
from benchgate.sdk import (
    Containers,
    DiscardLiquid,
    DiscardTip,
    Incubate,
    LabwareType,
    MoveLabware,
    MoveTip,
    Site,
    Transfer,
    Unmet,
)

WIDE = {"capacity_ul": 5000, "channels_per_well": 3}
TYPES = {
    "plate": LabwareType(type_id="plate", kind="plate", rows=2, columns=2, capacity_ul=1000),
    "trough": LabwareType(type_id="trough", kind="trough", capacity_ul=100_000),
    "lanes": LabwareType(type_id="lanes", kind="plate", columns=12, **WIDE),
    "dishes": LabwareType(type_id="dishes", kind="plate", rows=2, columns=3, **WIDE),
    "tips": LabwareType(type_id="tips", kind="tip_rack", rows=8, columns=12, capacity_ul=1000),
    "head": LabwareType(type_id="head", kind="head", rows=2),
}
PHASES = ("dissolved", "beads", "surface")


class Bench:
    def __init__(self):
        sites = {str(n): Site(str(n)) for n in range(12)} | {"magnet": Site("magnet", magnet=True)}
        decks = {"bot": Deck(False, sites), "other": Deck(False)}
        self.draft = Draft(SnapshotReader(Snapshot(decks=decks)), "bot")
        self._tips = (f"tips/{row}{column}" for column in range(1, 13) for row in "ABCDEFGH")
        for name in ("head", "tips", "plate"):
            self.load(name, name)
        self.load("out", "plate")
        self.load("beads", "trough", volume_ul=50_000, sample="spri", phase="beads")
        self.load("water", "trough", volume_ul=50_000)
        self.state("plate/A1", volume_ul=50, sample="dna", concentration=20, unit="ng/uL")

    def load(self, name, kind, **contents):
        item = convert({"device_id": "bot", "name": name, "type": kind, **contents}, Load)
        edits.load(self.draft, item, TYPES, f"lw-{len(self.draft.changed):012x}", "")

    def state(self, container_id, **contents):
        edits.correct(self.draft, convert({"container_id": container_id, **contents}, Correction))

    def assume(self, samples, phase, container_id="plate", **more):
        written = {"container_id": container_id, "samples": samples, "phase": phase, **more}
        assume(self.draft, convert(written, Assumption))

    def measure(self, well, concentration, run_id="run-1", sample="dna"):
        measured = Measured(Decimal(concentration), "ng/uL", run_id)
        measure(self.draft, self.draft.find(well), [sample], measured, {"method": "line"})

    def do(self, *effects):
        """Gives what a rehearsal would say about beads."""
        after = Draft(self.draft, "bot")
        for effect in effects:
            effect.apply(after)
        self.draft.absorb(after)
        return wasted_beads(Staged(after, (), (), (), frozenset(), {}, {}))

    def pipette(self, source, target, volume):
        """With no target, the liquid is thrown away with the tip."""
        given = [Transfer("head/1", target, Decimal(volume))] if target else []
        drawn = MoveTip(next(self._tips), "head/1"), Transfer(source, "head/1", Decimal(volume))
        return self.do(*drawn, *given, DiscardTip("head/1"))

    def put(self, site, name="plate"):
        self.do(MoveLabware(name, "bot", site))

    def bind(self, **more):
        self.pipette("beads", "plate/A1", 50)
        self.assume("dna", "beads", **more)

    def cut_short(self, *effects):
        resolved = [effect.apply(Draft(self.draft, "bot")) for effect in effects]
        mark_uncertain(self.draft, resolved, "run-9", "step")

    def view(self, well):
        """Without the quantities that follow from the rest, which history does not keep."""
        view = to_builtins(view_of(self.draft, self.draft.find(well)))
        for sample in view["samples"]:
            for key in ("volume_ul", "amount_unit", *(() if "phase" in sample else ["amount"])):
                sample.pop(key, None)
        return view

    def samples(self, well):
        found = self.view(well)["samples"]
        return {(each.pop("sample_id"), each.pop("phase", None)): each for each in found}

    def ng(self, well, phase, sample="dna"):
        share = self.draft.well(well).amounts(phase).get(sample)
        return pytest.approx(float(share.concentration)) if share else 0

    def measured(self, well, sample="dna"):
        return self.samples(well)[sample, None].get("measured", {}).get("concentration")


@pytest.fixture
def bench():
    return Bench()


def test_a_clean_up_ends_as_it_does_by_hand(bench):
    """Of 1000 ng, 900 bind. 7 of 140 uL stay, and so do 5 of the 100 ng that did not bind."""
    bench.load("drain", "trough")
    bench.pipette("beads", "plate/A1", 90)
    bench.assume("d*", "beads", **{"yield": 0.9})
    assert (bench.ng("plate/A1", "beads"), bench.ng("plate/A1", "dissolved")) == (900, 100)
    assert bench.view("plate/A1")["volume_ul"] == 140
    bench.put("magnet")
    assert bench.pipette("plate/A1", "drain", 133) is None
    assert (bench.ng("plate/A1", "dissolved"), bench.ng("drain", "dissolved")) == (5, 95)
    bench.pipette("water", "plate/A1", 193)
    assert bench.pipette("plate/A1", None, 200) is None
    assert bench.samples("plate/A1") == {
        ("spri", "beads"): {"carrier": True, "amount_ul": 90},
        ("dna", "beads"): {"unit": "ng/uL", "amount_ul": 45, "amount": 900},
    }
    bench.put("9")
    bench.pipette("water", "plate/A1", 40)
    bench.assume("*", "dissolved", **{"yield": 0.8})
    bench.put("magnet")
    bench.pipette("plate/A1", "out/A1", 30)

    eluate = {"fraction": 0.9, "concentration": 18, "unit": "ng/uL"}  # 720 ng in 40 uL
    assert bench.samples("out/A1") == {("dna", None): eluate}
    assert bench.view("out/A1")["traces"] == ("spri",)
    assert (bench.ng("plate/A1", "beads"), bench.ng("plate/A1", "dissolved")) == (180, 180)


def test_beads_move_in_proportion_and_the_surface_never_does(bench):
    bench.bind()
    bench.state("plate/B1", volume_ul=50, sample="analyte")
    bench.assume("analyte", "surface")
    assert bench.pipette("plate/A1", "out/A1", 25) is None
    assert (bench.ng("plate/A1", "beads"), bench.ng("out/A1", "beads")) == (750, 250)
    assert bench.draft.entries[-1].samples.keys() == {"spri", "dna"}
    bench.pipette("plate/A1", "out/A1", 75)
    assert (bench.samples("plate/A1"), bench.view("plate/A1")["traces"]) == ({}, ("dna", "spri"))

    bench.pipette("plate/B1", "out/B1", 50)
    assert bench.samples("plate/B1") == {("analyte", "surface"): {"amount_ul": 50}}
    assert bench.view("plate/B1")["traces"] == ()
    assert (bench.samples("out/B1"), bench.view("out/B1")["traces"]) == ({}, ("analyte",))


@pytest.mark.parametrize(
    ("target", "wasted"),
    [
        *((target, True) for target in (None, "drain", "LiquidWaste/A1", "lanes/A12")),
        *((target, False) for target in ("wastewater/A1", "dishes/A1")),
    ],
)
def test_forgetting_the_magnet_is_noticed(bench, target, wasted):
    bench.load("drain", "trough")
    bench.load("LiquidWaste", "plate")
    bench.load("wastewater", "plate")
    bench.load("lanes", "lanes")
    bench.load("dishes", "dishes")
    assert bench.pipette("beads", target, 10) is None
    bench.bind()
    violation = bench.pipette("plate/A1", target, 10)
    assert bool(violation) == wasted
    for words in ("bot/plate A1", "magnet", "discard_beads: true") if wasted else ():
        assert words in violation.message


def test_beads_that_are_poured_from_a_well_or_left_in_a_tip_are_noticed(bench):
    bench.bind()
    assert bench.do(DiscardLiquid("plate/A1", Decimal(10)))
    assert not bench.do(MoveTip("tips/H12", "head/2"), Transfer("plate/A1", "head/2", Decimal(20)))
    bench.put("magnet")
    assert not bench.do(DiscardLiquid("plate/A1", Decimal(10)))
    assert bench.ng("head/2", "beads") == 200
    assert "bot/plate A1" in bench.do(DiscardLiquid("head/2", Decimal(5))).message


def test_a_worker_sees_the_magnet_of_another_device(bench):
    bench.bind()
    bench.put("magnet")
    shown = Snapshot.of(bench.draft, "other", [bench.draft.find("plate").labware], {})
    copy = Containers(shown, "other")
    copy.rehearse(DiscardLiquid("bot/plate/A1", Decimal(100)))
    assert copy.well("bot/plate/A1").beads.by_sample()["dna"].concentration == 1000


@pytest.mark.parametrize(
    ("assumed", "rule", "words"),
    [
        (("dna", "beads"), "beads_present", "no beads"),
        (("dn?", "surface"), "sample_present", "It holds: dna, coat"),
        (("*", "dissolved"), "liquid_present", "bot/plate/B2 is dry"),
        (("*", "dissolved", "beads"), "sample_present", "never matches the beads"),
        (("*", "surface", "tips"), "container_type", "holds tips"),
    ],
)
def test_an_assumption_that_cannot_be_so_enters_nothing(bench, assumed, rule, words):
    bench.state("plate/B2", sample="coat", phase="surface")
    entries = list(bench.draft.entries)
    with pytest.raises(Unmet, match=words) as raised:
        bench.assume(*assumed)
    assert (raised.value.violation.rule, bench.draft.entries) == (rule, entries)


def test_beads_do_not_dissolve_from_under_their_samples(bench):
    bench.bind()
    with pytest.raises(Unmet, match="no beads"):
        bench.assume("spri", "dissolved")
    bench.assume(["spri", "dna"], "dissolved")
    assert bench.draft.well("plate/A1").bound is None


def test_an_assumption_is_on_record_with_values_before_and_after(bench):
    pool = [{"sample_id": f"s{n:02}", "concentration": 2, "unit": "nM"} for n in range(30)]
    bench.state("plate/B1", volume_ul=10, samples=pool)
    bench.assume("s1*", "surface", wells="B1:B2", **{"yield": 0.25})
    entry = bench.draft.entries[-1]
    assert (entry.kind, entry.data["yield"], len(entry.samples)) == ("assumed", 0.25, 10)
    shared = {each.mixture_id: each for each in entry.mentioned}
    before, after = (in_full(entry.data[key], shared.__getitem__) for key in ("before", "after"))
    assert len(before["samples"]) == 30

    def in_order(samples):
        return sorted(samples, key=lambda each: (each["sample_id"], "phase" in each))

    assert in_order(after["samples"]) == in_order(bench.view("plate/B1")["samples"])
    assert bench.samples("plate/B1")["s12", "surface"]["amount"] == 5


def test_a_forecast_shows_a_change_of_phase_alone(bench):
    bench.state("plate/B1", volume_ul=10, sample="coat", phase="surface")
    bench.pipette("beads", "plate/B1", 10)
    bench.draft = Draft(bench.draft, "bot")
    bench.assume("coat", "beads")
    (forecast,) = forecast_of(bench.draft)
    assert [(each.wells, each.samples[1].phase) for each in forecast.contents] == [("B1", "beads")]


def test_a_measurement_follows_its_liquid(bench):
    bench.measure("plate/A1", 30)
    assert bench.samples("plate/A1")["dna", None] == {
        "fraction": 1,
        "concentration": 20,
        "unit": "ng/uL",
        "measured": {"concentration": 30, "unit": "ng/uL", "run_id": "run-1"},
    }
    assert bench.draft.entries[-1].kind == "measured"
    bench.pipette("water", "out/A1", 90)
    bench.pipette("plate/A1", "out/A1", 10)
    assert bench.measured("out/A1") == 3
    bench.pipette("plate/A1", "out/A1", 20)
    assert bench.measured("out/A1") == 7.5
    bench.state("out/A1", volume_ul=100)
    assert bench.measured("out/A1") == 7.5
    with pytest.raises(Unmet, match="no dissolved sample"):
        bench.measure("out/B1", 1)


@pytest.mark.parametrize(("run_id", "mixed"), [("run-1", 20), ("run-2", None), (None, None)])
def test_portions_add_up_only_if_one_reading_measured_them(bench, run_id, mixed):
    bench.pipette("plate/A1", "plate/B1", 25)
    bench.measure("plate/A1", 30)
    if run_id:
        bench.measure("plate/B1", 10, run_id)
    bench.pipette("plate/B1", "plate/A1", 25)
    assert bench.measured("plate/A1") == mixed


@pytest.mark.parametrize("others", [1, 40])
@pytest.mark.parametrize(
    "event",
    [
        lambda bench: bench.assume("s0", "surface"),
        lambda bench: bench.do(Incubate("plate")),
        lambda bench: bench.cut_short(Incubate("plate")),
        lambda bench: bench.state("plate/A1", sample="dna"),
        lambda bench: bench.state("plate/A1", volume_ul=200),
    ],
)
def test_a_measurement_lapses(bench, event, others):
    names = ["dna", *(f"s{n}" for n in range(others))]
    bench.state("plate/A1", samples=[{"sample_id": name} for name in names])
    bench.measure("plate/A1", 30)
    bench.pipette("plate/A1", "out/A1", 10)
    event(bench)
    assert (bench.measured("plate/A1"), bench.measured("out/A1")) == (None, 30)
    assert not bench.view("plate")["uncertain"]


@pytest.mark.parametrize("volume_ul", [50, 100, 104])
def test_a_measurement_outlasts_a_correction_that_adds_next_to_nothing(bench, volume_ul):
    bench.state("plate/A1", volume_ul=100)
    bench.measure("plate/A1", 30)
    bench.state("plate/A1", volume_ul=volume_ul)
    assert bench.measured("plate/A1") == 30


def test_a_measurement_that_is_still_to_come_is_not_shown(bench):
    bench.measure("plate/A1", 30, run_id="")
    bench.pipette("plate/A1", "out/A1", 10)
    assert bench.draft.well("out/A1").samples["dna"].measured == Measured(30, "ng/uL", "")
    shown = [bench.view("out"), forecast_of(bench.draft), [e.data for e in bench.draft.entries]]
    assert "run_id" not in repr(to_builtins(shown))


def test_an_uncertain_well_has_beads_in_both_states_until_its_volume_tells(bench):
    bench.bind()
    bench.cut_short(Transfer("plate/A1", "out/A1", Decimal(40)))
    doubt = bench.view("plate/A1")["doubt"]
    assert [doubt[key]["samples"][1]["amount"] for key in ("before", "if_completed")] == [1000, 600]
    with pytest.raises(Unmet, match="uncertain"):
        bench.assume("dna", "dissolved")
    bench.state("plate/A1", volume_ul=90)
    bench.state("out/A1", volume_ul=10)
    assert (bench.ng("plate/A1", "beads"), bench.ng("out/A1", "beads")) == (900, 100)


def test_a_usable_trough_of_beads_spreads_no_doubt(bench):
    bench.pipette("water", "beads", 7)
    bench.cut_short(DiscardLiquid("beads", Decimal(160)))
    bench.state("beads", usable=True)
    bench.pipette("beads", "plate/A1", 70)
    assert not bench.view("plate/A1")["uncertain"]


def test_corrections_keep_what_is_bound_unless_they_name_the_samples(bench):
    bench.bind()
    bench.state("plate/A1", volume_ul=0)
    assert bench.ng("plate/A1", "beads") == 1000
    bench.state("plate/A1", volume_ul=200, cleaned=True)
    assert bench.ng("plate/A1", "beads") == 1000
    bench.pipette("plate/A1", "out/A1", 100)
    bench.state("plate/A1", sample="buffer")
    assert bench.view("plate/A1")["traces"] == ("dna", "spri")
    bench.state("out/A1", volume_ul=0, cleaned=True)
    assert (bench.samples("out/A1"), bench.view("out/A1")["traces"]) == ({}, ())
    bench.state("beads", volume_ul=80_000)
    assert bench.samples("beads")["spri", "beads"]["fraction"] == 1


def test_bound_samples_can_be_stated(bench):
    dna = {"sample_id": "dna", "phase": "beads", "concentration": 4, "unit": "ng/uL"}
    spri = {"sample_id": "spri", "phase": "beads"}
    bench.state("out/A1", volume_ul=10, samples=[spri, dna])
    bench.state("out/B1", samples=[dna | {"amount_ul": 10}, spri | {"carrier": True}])
    for well in ("out/A1", "out/B1"):
        assert bench.draft.well(well).beads.by_sample()["dna"].concentration == 40
    for samples, words in [
        ([spri, dna], "needs the `amount_ul`"),
        ([dna | {"carrier": False}], "list the beads too"),
        ([{"sample_id": "x", "amount_ul": 1}], "is dissolved"),
        ([{"sample_id": "x", "phase": "surface"}] * 2, "listed twice"),
    ]:
        with pytest.raises(Unmet, match=words):
            bench.state("out/A2", samples=samples)


@pytest.mark.parametrize("seed", range(12))
def test_each_sample_is_conserved_and_lineage_is_never_lost(bench, seed):
    random = Random(seed)
    wells = [f"{plate}/{well}" for plate in ("plate", "out") for well in ("A1", "B1", "A2")]
    for n, well in enumerate(wells):
        names = (f"s{n}-{i}" for i in range(random.choice([1, 3, 12])))
        samples = [{"sample_id": name, "concentration": n + 1, "unit": "nM"} for name in names]
        samples += [{"sample_id": "spri", "phase": "beads"}] * (n % 2)
        bench.state(well, volume_ul=100, samples=samples)
    bench.do(MoveTip("tips/A1", "head/1"))
    wells.append("head/1")

    def totals():
        found = Counter()
        for well in map(bench.draft.well, wells):
            for name, share in (item for phase in PHASES for item in well.amounts(phase).items()):
                found[name, "uL"] += float(share.fraction)
                found[name, "nM x uL"] += float(share.concentration or 0)
        return found

    start, done = totals(), Counter()
    for _ in range(120):
        source, target = random.sample(wells, 2)
        before, kind = bench.draft.well(source), random.choice(["move", "move", "assume", "put"])
        try:
            if kind == "move":
                volume = random.choice([before.volume_ul, Decimal(random.randint(1, 400)) / 10])
                magnet = bench.draft.find(source).labware.position.site == "magnet"
                bench.do(Transfer(source, target, volume))
                after = bench.draft.well(source)
                assert set(before.leavings()) <= set(bench.draft.well(target).leavings())
                assert after.surface.same_as(before.surface)
                assert after.beads.same_as(before.beads) == (magnet or not before.beads)
            elif kind == "assume":
                pattern, part = random.choice(["*", "s1*", "*-0"]), random.choice([0.3, 1])
                bench.assume(pattern, random.choice(PHASES), source, **{"yield": part})
                assert bench.draft.well(source).volume_ul == before.volume_ul
            else:
                bench.put(random.choice(["magnet", "10", "11"]), random.choice(["plate", "out"]))
        except Unmet:
            continue
        done[kind] += 1
        after = bench.draft.well(source)
        assert set(before.leavings()) <= set(after.leavings())
        assert after.carriers or not after.beads
    assert totals() == pytest.approx(start, rel=1e-12)
    assert min(done[kind] for kind in ("move", "assume", "put")) >= 3
