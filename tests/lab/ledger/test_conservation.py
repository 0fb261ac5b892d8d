"""The ledger against a model of what the robot really did, whatever goes wrong and whenever."""

from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchgate import Refusal
from benchgate.sdk import DiscardTip, Failed, Transfer
from tests.labs.robot import CHANNEL, STEPS, Robot
from tests.support.robots import moves, robot_bench

WELLS = ["A1", "B1", "A2"]
CAPACITIES = {f"plate/{well}": 100 for well in WELLS} | {CHANNEL: 80}
FAULTS = ["refuses", "breaks", "worker dies", "server dies", "e-stop", "cancel"]

some_moves = st.lists(
    st.tuples(
        st.sampled_from(WELLS), st.sampled_from(WELLS), st.sampled_from([0.1, 1.1, 7, 29.9, 70])
    ),
    min_size=1,
    max_size=2,
)
faults = st.tuples(
    st.sampled_from(FAULTS), st.sampled_from(STEPS), st.sampled_from(["in", "acted", "after"])
)


class World:
    """Volumes in uL and amounts of dye in pmol, kept with none of the ledger's code."""

    def __init__(self):
        self.volume = Counter({"plate/A1": Fraction(100), "plate/B1": Fraction(30)})
        self.dye = Counter({"plate/A1": Fraction(800)})
        self.acts = 0

    def act(self, step):
        self.acts += 1
        match step.effects[0]:
            case Transfer(source, target, volume_ul):
                self._pour(source, target, Fraction(volume_ul))
            case DiscardTip(source) if self.volume[source]:
                self._pour(source, "waste", self.volume[source])

    def _pour(self, source, target, volume):
        dye = self.dye[source] * volume / self.volume[source]
        self.volume.update({source: -volume, target: volume})
        self.dye.update({source: -dye, target: dye})


def suffer(bench, asked, fault, step, when):
    """Run the moves, with a fault at a step of the first."""
    if fault == "refuses" and when == "acted":
        when = "in"  # `Failed` is the driver's word that it has not acted.
    point = {"in": step, "acted": "progress", "after": f"after {step}"}[when]
    with bench.hold(point, skip=STEPS.index(step) * (when == "acted")) as hold:
        run_id = bench.submit("transfer", moves=asked)
        hold.wait()
        if fault == "e-stop":
            bench.agent.emergency_stop()
        elif fault == "cancel":
            bench.agent.cancel_execution(run_id)
        else:
            if fault == "worker dies":
                bench.crash_worker()
            if fault == "server dies":
                bench.restart_server()
            hold.release(Failed("no") if fault == "refuses" else OSError("gone"))
    return bench.wait(run_id)


def check_books(bench, world):
    """The books are the truth, either with the doubtful step or without it."""
    views = {name: bench.agent.get_container(name) for name in CAPACITIES}
    truth = [float(world.volume[name]) for name in views]
    possible = [
        [view["doubt"][key] if view["doubt"] else view for view in views.values()]
        for key in ("before", "if_completed")
    ]
    for contents in possible:
        for content, capacity in zip(contents, CAPACITIES.values(), strict=True):
            assert 0 <= content["volume_ul"] <= capacity
    contents = next(each for each in possible if [c["volume_ul"] for c in each] == truth)
    assert sum(Fraction(str(c["volume_ul"])) for c in contents) + world.volume["waste"] == 130
    for name, content in zip(views, contents, strict=True):
        dye = sum(sample.get("concentration", 0) for sample in content.get("samples", ()))
        assert dye * content["volume_ul"] == pytest.approx(float(world.dye[name]), rel=1e-9)
    return any(view["uncertain"] for view in views.values())


@settings(max_examples=40)
@given(st.lists(st.tuples(some_moves, st.none() | faults), min_size=1, max_size=6))
@example([([("A1", "B1", 1.1)], (f, s, "acted")) for f in FAULTS[1:4] for s in STEPS])
@example([([("A1", "A2", 1.1)], (f, s, "in")) for f in FAULTS for s in STEPS])
def test_liquid_is_conserved_under_any_mix_of_transfers_failures_and_crashes(story):
    world = World()

    class Watched(Robot):
        act = staticmethod(world.act)

    with robot_bench(Watched) as bench:
        for triples, fault in story:
            asked, acts = moves(*triples), world.acts
            try:
                bench.agent.check_execution(bench.request("transfer", moves=asked))
            except Refusal:
                with pytest.raises(Refusal, match="precondition_unmet"):
                    bench.run("transfer", moves=asked)
                assert world.acts == acts
                continue
            record = suffer(bench, asked, *fault) if fault else bench.run("transfer", moves=asked)
            assert check_books(bench, world) <= (record["status"] == "unknown")
            if not record["device_released"]:
                steps = bench.agent.inspect_execution(record["run_id"])["steps"]
                outcome = "completed" if world.acts - acts == len(steps) else "not_performed"
                bench.operator.resolve_execution(record["run_id"], outcome, "I looked.")
            bench.operator.reset_device("device")
            assert bench.run("clear")["status"] == "succeeded"
            assert not check_books(bench, world)
        bench.restart_server()
        assert not check_books(bench, world)
