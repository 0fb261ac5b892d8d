"""Histories of a lab: plans, runs, stops, crashes, resumes, reloads, restores and swaps.

No rule has a precondition, and no draw depends on the lab. So a seed gives the same rules however
the threads are scheduled. A rule that does not apply does nothing.
"""

import sys
from contextlib import ExitStack

from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tests.stateful.session import ALL_THE_WAY, Session
from tests.stateful.world import DEVICES

one_of = st.sampled_from
devices, flags, indexes = one_of(DEVICES), st.booleans(), one_of(range(12))
points = one_of([7, 6, 5, 15, 3, 2, 1, 0, 4, 13, 14])
"""Each stroke has four: before its step, and in it with none, half and all of the liquid moved."""
sights = one_of(["watched", "watched", "measures", "cannot tell"])
choices = one_of(["retry", "retry", "done", "done", "skip"])


@st.composite
def runs(draw):
    """A move draws from the stock, or passes on what the move before it has delivered."""
    action = draw(one_of(["transfer", "transfer", "transfer", "pour", "dose"]))
    count = draw(one_of({"transfer": [2, 3, 1], "pour": [2, 1], "dose": [1]}[action]))
    moves = []
    for _ in range(count):
        target, volume = f"plate/A{draw(one_of([1, 2, 3]))}", draw(one_of([20, 40]))
        passes_on = moves and moves[-1][1] != target and draw(flags)
        moves.append((moves[-1][1], target, 20) if passes_on else ("stock/A1", target, volume))
    return action, "pipette" if action == "transfer" else "pump", moves


@st.composite
def plans(draw):
    steps = [draw(runs())]
    for kind in draw(one_of(["r", "rr", "m", "mr", "rm", ""])):
        manual = st.tuples(one_of(["swap", "refill"]), devices, st.just([]))
        steps.append(draw(runs() if kind == "r" else manual))
    return steps, draw(flags)


STOPS = {
    "latch on disk": lambda s, device: s.estop(device, "disk"),
    "latch seen by the worker": lambda s, device: s.estop(device, "disk, seen by the worker"),
    "e-stop": lambda s, device: s.estop(device, "request"),
    "e-stop of all": lambda s, device: s.estop(device, "all"),
    "door": lambda s, _: s.open_door(),
}
FAULTS = {
    "lost link": lambda s, device: s.break_down(device, jam=False),
    "jam": lambda s, device: s.break_down(device, jam=True),
    "cancel": lambda s, device: s.cancel_run(device),
    "worker crash": lambda s, device: s.crash_worker(device),
    "server crash": lambda s, _: s.crash_server(),
    "latch while the server is down": lambda s, device: s.crash_server(device),
}
IN_A_PAUSE = {
    "nothing": lambda s, device: None,
    "correct": lambda s, device: s.operator.correct(device),
    "allow": lambda s, device: s.operator.allow_uncertain(device),
    "swap the plate": lambda s, device: s.swap(f"{device}/plate"),
    "swap the stock": lambda s, device: s.swap(f"{device}/stock"),
    "fill the same well": lambda s, device: s.use_same_well(device, draw=False),
    "draw from the same well": lambda s, device: s.use_same_well(device, draw=True),
}
CHORES = IN_A_PAUSE | {
    "empty the tip": lambda s, _: s.operator.empty_tip(),
    "enable": lambda s, device: s.operator.enable(device),
    "reset": lambda s, device: s.operator.reset(device),
    "close the door": lambda s, _: s.operator.close_door(),
}
upsets, chores = one_of([*STOPS, *FAULTS]), one_of(list(CHORES))
volume_limits, capacities = one_of([30, 90, 100]), one_of([30, 50, 200])
pauses = one_of(
    [
        *(("watched", chore, False) for chore in IN_A_PAUSE if chore not in ("allow", "correct")),
        *(("measures", chore, False) for chore in ("nothing", "fill the same well")),
        *(("cannot tell", chore, False) for chore in ("nothing", "correct", "allow", "allow")),
        ("cannot tell", "correct", True),
    ]
) | st.tuples(sights, one_of(list(IN_A_PAUSE)), flags)
"""How much the operator can tell, a chore, and whether that comes between preview and resume."""
interruptions = st.tuples(plans(), points, pauses, choices)
stops = st.tuples(interruptions, one_of(["door", *STOPS]), flags)
faults = st.tuples(interruptions, one_of(["worker crash", *FAULTS]))


class Histories(RuleBasedStateMachine):
    def __init__(self, reached):
        super().__init__()
        self.reached = reached
        self.stack = ExitStack()

    @initialize(backup=flags, fault=faults, stop=stops)
    def start(self, backup, fault, stop):
        """Hypothesis leaves many rules out of each history, so these two are always in."""
        self.session = Session(self.stack)
        self.stack.callback(lambda: note("\n".join(self.session.world.log[-40:])))
        if backup:
            self.session.back_up()
        self.break_a_plan(fault)
        self.session.see_everything_through()
        self.stop_a_plan(stop)

    def teardown(self):
        with self.stack:
            if not sys.exception():
                self.session.see_everything_through()
                assert self.session.lab.fault_in_journal() is None
                self.reached.update(self.session.reached)
                self.reached["histories"] += 1

    def plan(self, which):
        live = self.session.live_plans
        return [live[which % len(live)]] if live else []

    @rule(plan=plans(), points=points)
    def submit_plan(self, plan, points):
        steps, side_by_side = plan
        self.session.submit_plan(steps, side_by_side=side_by_side)
        self.session.advance(steps[0][1], points)

    @rule(run=runs(), points=one_of([0, 2, 6, ALL_THE_WAY, ALL_THE_WAY]))
    def submit_run(self, run, points):
        self.session.submit_run(run)
        self.session.advance(run[1], points)

    @rule(which=indexes, settle=flags)
    def send_again(self, which, settle):
        self.session.send_again(which, settle=settle)

    @rule(device=devices, points=st.just(ALL_THE_WAY) | points)
    def advance(self, device, points):
        self.session.advance(self.session.working(device), points)

    @rule(upset=upsets, device=devices)
    def upset(self, upset, device):
        (STOPS | FAULTS)[upset](self.session, device)

    @rule(chore=chores, device=devices)
    def chore(self, chore, device):
        CHORES[chore](self.session, device)
        self.session.check()

    @rule(device=devices, sight=sights)
    def resolve(self, device, sight):
        self.session.operator.resolve(device, sight)
        self.session.check()

    @rule(which=indexes, how=one_of(["confirm", "confirm", "pause", "pause", "cancel", "abort"]))
    def steer(self, which, how):
        for plan in self.plan(which):
            if how == "confirm":
                self.session.operator.confirm(plan)
                self.session.check()
            elif how == "pause":
                self.session.pause(plan)
            else:
                self.session.cancel_plan(plan, abort=how == "abort")

    @rule(which=indexes, choice=choices, name_step=flags, chore=chores, device=devices)
    def resume(self, which, choice, name_step, chore, device):
        for plan in self.plan(which):
            self.session.resume(
                plan, choice, name_step=name_step, meanwhile=lambda: self.chore(chore, device)
            )

    @rule(max_volume=volume_limits, plate_capacity=capacities)
    def reload(self, max_volume, plate_capacity):
        self.session.reload(max_volume, plate_capacity)

    @rule()
    def back_up(self):
        self.session.back_up()

    @rule(keep_journal=flags, which=indexes, settle=flags)
    def restore(self, keep_journal, which, settle):
        self.session.restore(keep_journal=keep_journal)
        self.session.send_again(-1 - which % 3, settle=settle)

    @rule(sight=sights, which=indexes, choice=choices)
    def recover(self, sight, which, choice):
        self.session.finish_runs()
        self.session.operator.ready_devices(sight)
        self.session.check()
        for plan in self.plan(which):
            self.session.resume(plan, choice)

    # Left to the rules above, few histories would get from an upset as far as a resume.

    def get_to_work(self, plan, points):
        """Have a device at some point of a run, of a new plan unless it is working already."""
        session, (action, device, moves) = self.session, plan[0][0]
        if session.world.busy:
            device, points = session.working(device), points % 4
        else:
            session.operator.ready_devices("watched")
            session.submit_plan(plan[0], side_by_side=plan[1])
            points %= {"transfer": 8, "pour": 4, "dose": 3}[action] * len(moves)
        session.advance(device, points)
        return device

    @rule(stop=stops)
    def stop_a_plan(self, stop):
        (plan, points, pause, choice), upset, cuts_step = stop
        self.upset(upset, device := self.get_to_work(plan, points))
        if cuts_step:
            self.session.break_down(device, jam=False)
        self.take_up_again(device, pause, choice)

    @rule(fault=faults)
    def break_a_plan(self, fault):
        (plan, points, pause, choice), upset = fault
        self.upset(upset, device := self.get_to_work(plan, points))
        self.take_up_again(device, pause, choice)

    @rule(work=interruptions, further=one_of([1, 4, ALL_THE_WAY]), keep_journal=flags, settle=flags)
    def restore_under_a_plan(self, work, further, keep_journal, settle):
        plan, points, pause, choice = work
        device = self.get_to_work(plan, points)
        self.session.back_up()
        self.session.advance(device, further)
        self.session.submit_plan(plan[0][:1])
        self.restore(keep_journal, 0, settle)
        self.take_up_again(device, pause, choice)

    @rule(work=interruptions, max_volume=volume_limits, plate_capacity=capacities)
    def reload_under_a_plan(self, work, max_volume, plate_capacity):
        plan, points, pause, choice = work
        device = self.get_to_work(plan, points)
        self.session.reload(max_volume, plate_capacity)
        self.session.finish_runs()
        self.session.reload(100, 1000)
        self.take_up_again(device, pause, choice)

    def take_up_again(self, device, pause, choice):
        sight, chore, late = pause
        self.session.advance(device, ALL_THE_WAY)
        self.session.operator.ready_devices(sight)
        self.chore("nothing" if late else chore, device)
        self.resume(-1, choice, False, chore if late else "nothing", device)
