"""The bench as it physically is, and what people have asked of it. It imports no benchgate code.

An instrument waits at each point of its work until the test lets it go on. So the test alone
decides how far a run has come when something happens to it.
"""

import threading
from collections import Counter
from dataclasses import dataclass, field

DEVICES = ("pipette", "pump")
FRESH = {"stock": {"A1": 1000}, "plate": {"A1": 0, "A2": 0, "A3": 0}}
"""What new labware holds, by its name. Each device has one of each."""


class Jammed(Exception):
    """The instrument reports that it has stopped before any of a stroke's liquid had moved."""


class LinkLost(Exception):
    """The instrument no longer answers."""


@dataclass(eq=False)
class Labware:
    volumes: dict
    ledger_id: str | None = None


@dataclass(eq=False)
class Move:
    """One transfer that somebody has asked for. Its tag goes with it in every request."""

    tag: int
    source: str
    target: str
    volume: float
    plan: "Plan | None" = None
    delivered: float = 0
    waived: bool = False
    """Whether an operator has seen that it will be left out, and has chosen that."""

    @property
    def owed(self):
        return self.volume - self.delivered


@dataclass(eq=False)
class Step:
    id: str
    device: str
    action: str
    """One of the device's actions, or `swap` or `refill` for a manual step."""
    moves: list = field(default_factory=list)
    performed: bool = False
    """For a manual step, whether the operator has done it."""
    waived: bool = False

    @property
    def manual(self):
        return self.action in ("swap", "refill")


@dataclass(eq=False)
class Plan:
    chains: list
    """Lists of steps. Each list runs in order, and beside the others."""
    plan_id: str | None = None
    halted_by: str | None = None
    """What has happened since the last resume that forbids the plan to start anything."""

    @property
    def steps(self):
        return {step.id: step for chain in self.chains for step in chain}


@dataclass(eq=False)
class Stroke:
    source: str
    target: str
    volume: float
    delivers: Move | None = None
    poured: float = 0


@dataclass(eq=False)
class Call:
    """What an instrument has been told to do in one run, and how far it has come."""

    run_id: str
    device: str
    strokes: list
    finished: int = 0
    stroke: Stroke | None = None
    """The one that it has begun and not finished."""
    waiting: bool = False
    allowance: float = 0
    """How many more points it may pass."""
    fault: Exception | None = None


class World:
    """Wells are named `DEVICE/LABWARE/WELL`."""

    def __init__(self):
        self.deck = {f"{d}/{name}": Labware(dict(FRESH[name])) for d in DEVICES for name in FRESH}
        self.deck["pipette/head"] = Labware({"1": 0})
        self.put_away = []
        self.door_closed = True
        self.stopped = set()
        """The devices that have been e-stopped and not reset."""
        self.max_volume = 100
        self.plate_capacity = 1000
        self.moves = []
        self.calls = {}
        self.busy = {}
        """The call that each working instrument is in."""
        self.violations = []
        """What the instruments saw that must never happen. They run on other threads."""
        self.reached = Counter()
        self.log = []
        """What was said and poured, for the report of a failure."""
        self._changed = threading.Condition()

    def order(self, source, target, volume, plan=None):
        self.moves.append(Move(len(self.moves), source, target, volume, plan))
        return self.moves[-1]

    def volume(self, well):
        address, _, name = well.rpartition("/")
        return self.deck[address].volumes[name]

    def fill(self, well, volume):
        address, _, name = well.rpartition("/")
        self.deck[address].volumes[name] = volume

    def pour(self, source, target, volume, move=None):
        self.log.append(f"poured {volume:g} uL from {source} to {target}")
        self.forbid(volume > self.volume(source), f"{source} was drawn dry")
        self.fill(source, self.volume(source) - volume)
        self.fill(target, self.volume(target) + volume)
        if move:
            move.delivered += volume
            self.forbid(move.owed < 0, f"move {move.tag} was made more than once")

    def swap(self, address):
        self.put_away.append(self.deck[address])
        self.deck[address] = Labware(dict(FRESH[address.partition("/")[2]]))

    def forbid(self, happened, what):
        if happened:
            self.violations.append(what)

    # What the instruments do, each on its driver's thread.

    def begin(self, call):
        with self._changed:  # It waits for a person whose hands are in the instrument.
            pass
        self.forbid(call.run_id in self.calls, f"run {call.run_id} was sent twice")
        self.forbid(call.device in self.busy, f"{call.device} was given two runs at once")
        for stroke in call.strokes:
            self.forbid(stroke.volume > self.max_volume, f"{stroke.volume} uL is over the limit")
            if plan := stroke.delivers and stroke.delivers.plan:
                self.forbid(plan.halted_by, f"a plan went on by itself after {plan.halted_by}")
        self.calls[call.run_id] = self.busy[call.device] = call

    def stroke(self, call, stroke):
        """Wait before any liquid has moved, when half has, and when all has."""
        self.forbid(call.device in self.stopped, f"{call.device} moved after its e-stop")
        overflows = self.volume(stroke.target) + stroke.volume > self.plate_capacity
        self.forbid("/plate/" in stroke.target and overflows, f"{stroke.target} was overfilled")
        call.stroke = stroke
        for _ in range(2):
            self.wait(call)
            self.pour(stroke.source, stroke.target, stroke.volume / 2, stroke.delivers)
            stroke.poured += stroke.volume / 2
        self.wait(call)
        call.stroke = None
        call.finished += 1

    def wait(self, call):
        with self._changed:
            call.waiting = not (call.allowance or call.fault)
            self._changed.wait_for(lambda: not call.waiting)
            if call.fault:
                raise call.fault
            call.allowance -= 1

    def end(self, call):
        if call.finished < len(call.strokes) and (plan := call.strokes[-1].delivers.plan):
            plan.halted_by = plan.halted_by or "a run that was cut short"
        del self.busy[call.device]

    # What the test does to them.

    def hands_in(self):
        """A context in which no instrument starts or goes on, since a person is at work."""
        return self._changed

    def waiting(self, device):
        call = self.busy.get(device)
        return call if call and call.waiting else None

    def release(self, call, points=0, fault=None):
        with self._changed:
            call.allowance, call.fault, call.waiting = points, fault, False
            self._changed.notify_all()
