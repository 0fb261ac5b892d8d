"""The safety rules, under any order of requests, stops, recoveries and crashes.

The driver parks before each step, inside each step and before it returns, and goes on only when
a rule says so. What it really did is kept apart from what the lab says, and the two are compared.
"""

from collections import defaultdict
from contextlib import ExitStack, suppress
from threading import Event

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from benchgate import Refusal
from benchgate.model.run import FINAL
from benchgate.sdk import Run, capability
from benchgate.testing import Bench
from tests.lab.rig import Homing, account, estop
from tests.support.labs import refused, until

STEPS = ["aspirate", "dispense"]
notes = st.sampled_from(["I looked", None])
readings = st.sampled_from([True, None])
parking_places = st.sampled_from(range(2 * len(STEPS) + 1))


class World:
    """The instrument, which outlives its drivers."""

    def __init__(self):
        self.door = self.reads_stopped = True
        self.begun = defaultdict(list)
        self.parked = None
        self.dead = set()

    def park(self, run):
        self.parked = gate = Event()
        gate.wait()
        if run.run_id in self.dead:
            raise SystemExit

    def go_on(self):
        gate, self.parked = self.parked, None
        if gate:
            gate.set()


def driver_in(world, its_risk):
    class Parking(Homing):
        risk = its_risk
        door = property(lambda self: world.door)
        reads_stopped = property(lambda self: world.reads_stopped)

        @capability
        def transfer(self, run: Run):
            """Move liquid, one permission at a time."""
            for name in STEPS:
                world.park(run)
                with run.step(name):
                    world.begun[run.run_id].append(name)
                    world.park(run)
            world.park(run)
            return self.done(run)

    return Parking


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack, self.world = ExitStack(), World()
        self.latched = False
        self.live = self.holder = None
        self.allowed = {}
        """For each run that was told to end, the steps that it had begun by then."""
        self.ended = {}

    @initialize(risk=st.sampled_from(["R1", "R2"]), further=parking_places)
    def start(self, risk, further):
        self.bench = self.stack.enter_context(Bench(driver_in(self.world, risk), mode="hardware"))
        self.agent, self.operator = self.bench.agent, self.bench.operator
        self.descriptor = self.agent.describe_device("device")
        self.enabled, self.reopens = True, risk == "R1"
        self.submit(further)

    def teardown(self):
        with self.stack:
            self.go_on(5)

    def settle(self):
        """Wait until the live run is parked or final."""
        until(lambda: self.world.parked or self.agent.get_execution(self.live)["status"] in FINAL)
        if not self.world.parked:
            record = self.ended[self.live] = self.agent.get_execution(self.live)
            self.judge(record, self.world.begun[self.live])
            self.holder, self.live = None if record["device_released"] else self.live, None

    def judge(self, record, begun):
        if self.live in self.world.dead:
            assert (record["status"], record["device_released"]) == ("unknown", False)
        elif begun == STEPS:
            assert record["status"] == "succeeded"
        elif self.world.reads_stopped is True:
            assert record["status"] == "cancelled"
            assert record["completion_evidence"]["details"].get("completed_steps", []) == begun
        else:
            assert record["status"] == "unknown"

    def told_to_end(self):
        if self.live:
            self.allowed.setdefault(self.live, list(self.world.begun[self.live]))

    @rule(further=parking_places)
    def submit(self, further):
        obstacles = {
            "estop_engaged": self.latched,
            "backend_unavailable": not self.enabled,
            "device_busy": self.live or self.holder,
            "interlock_open": not self.world.door,
        }
        if code := next((code for code, stands in obstacles.items() if stands), None):
            with refused(code):
                self.bench.submit("transfer")
        else:
            self.live = self.bench.submit("transfer")
            self.settle()
        self.go_on(further)

    @rule(points=st.sampled_from([1, 2, 5]))
    def go_on(self, points):
        for _ in range(points):
            if self.live:
                self.world.go_on()
                self.settle()

    @rule()
    def cancel(self):
        if self.live:
            assert self.agent.cancel_execution(self.live)["status"] == "cancel_requested"
            self.told_to_end()

    @rule()
    def stop(self):
        stop = estop(self.bench)
        assert stop["latched"]
        assert not (stop["confirmed"] and (self.live or self.world.reads_stopped is not True))
        self.latched = True
        self.told_to_end()

    @rule(closed=st.booleans())
    def move_door(self, closed):
        self.world.door = closed
        if self.live and not closed:
            until(lambda: account(self.bench)["latch"])
            self.latched = True
            self.told_to_end()

    @rule(reading=readings)
    def change_read_back(self, reading):
        self.world.reads_stopped = reading

    @rule(note=notes)
    def reset(self, note):
        try:
            self.operator.reset_device("device", note)
        except Refusal as refusal:
            may = note and not self.live and self.world.door
            assert (refusal.code, bool(may)) == ("reset_refused", False)  # noqa: PT017
        else:
            assert not (self.latched and self.live)
            assert not (self.latched and self.enabled and not self.world.door)
            self.latched = False

    @rule()
    def resolve(self):
        if self.live:
            with refused("resolve_refused"):
                self.operator.resolve_execution(self.live, "partial", "I looked")
        elif self.holder:
            self.operator.resolve_execution(self.holder, "partial", "I looked")
            self.holder = None

    @rule(note=notes)
    def enable(self, note):
        if not self.enabled and (self.latched or self.holder) and not note:
            with refused("attestation_required"):
                self.operator.enable_device("device", note)
        elif not self.enabled:
            self.operator.enable_device("device", note)
            self.enabled = True

    @rule(further=parking_places, reading=readings, how=st.sampled_from(["cancel", "stop", "door"]))
    def interrupt_a_new_run(self, further, reading, how):
        """Left to chance, nearly every order would end up latched or held, with nothing running."""
        self.go_on(5)
        self.reset(None)
        self.move_door(True)
        self.resolve()
        self.enable("I looked")
        self.reset("I looked")
        self.change_read_back(reading)
        self.submit(further)
        {"cancel": self.cancel, "stop": self.stop, "door": lambda: self.move_door(False)}[how]()

    @rule(server=st.booleans())
    def crash(self, server):
        self.world.dead.add(self.live)
        if server:
            self.bench.restart_server()
        elif self.enabled:
            self.bench.crash_worker()
        self.enabled = self.reopens
        if self.reopens:
            until(lambda: "closed" not in str(account(self.bench)["interlocks"][0]["cause"]))
        self.go_on(1)

    @rule(action=st.sampled_from(["reset_device", "enable_device", "resolve_execution"]))
    def overreach(self, action):
        about = {"device_id": "device"}
        if action == "resolve_execution":
            about = {"run_id": self.holder or "none", "outcome": "completed"}
        with refused("forbidden"):
            self.agent.call(action, note="trust me", **about)
        with refused("forbidden"):
            self.agent.simulate_operator(action, {"note": "trust me", **about})
        if self.holder:
            self.agent.cancel_execution(self.holder)
        with suppress(Refusal):
            self.agent.check_execution(self.bench.request("transfer"))

    @invariant()
    def only_an_operator_has_widened_anything(self):
        shown = account(self.bench)
        assert (bool(shown["latch"]), shown["enabled"]) == (self.latched, self.enabled)
        assert shown["state"]["active_run_id"] == (self.live or self.holder)
        assert self.agent.describe_device("device") == self.descriptor

    @invariant()
    def no_step_has_started_twice_or_after_a_stop(self):
        for run_id, begun in self.world.begun.items():
            assert begun == self.allowed.get(run_id, STEPS[: len(begun)])

    @invariant()
    def no_stop_is_confirmed_with_work_in_flight(self):
        assert not (self.live and (account(self.bench)["stop"] or {}).get("confirmed"))

    @invariant()
    def a_final_status_is_final(self):
        for run_id, record in self.ended.items():
            assert self.agent.get_execution(run_id)["status"] == record["status"]


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(
    max_examples=30, stateful_step_count=25, suppress_health_check=[HealthCheck.too_slow]
)
