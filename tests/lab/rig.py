"""A stand-in instrument for in-process labs, and what the tests of those labs keep asking."""

import json
import threading
from typing import Annotated

from pydantic import BaseModel

from benchgate.sdk import Driver, Limit, Run, Step, Unit, capability, interlock
from tests.support.labs import until

Volume = Annotated[float, Unit("uL"), Limit(min=1, max=1000, source="rig manual", ref="p. 3")]
STEPS = ["pick up", "aspirate", "dispense"]


class Moved(BaseModel):
    volume: float


class Rig(Driver):
    """Appends what it is told to `sent`. A test sets `reads_stopped`, and `body` for `do`."""

    model_id = "rig"
    device_class = "liquid"
    risk = "R1"
    cancellable = True
    reads_stopped = True

    def open(self):
        self.sent = []

    def _plan(self, volume):
        return [Step(name, duration_s=2) for name in STEPS]

    @capability(prepare=_plan)
    def transfer(self, run: Run, volume: Volume = 10) -> Moved:
        """Move liquid in three steps."""
        for step in run.steps:
            with run.step(step):
                self.sent.append(step.name)
        return self.done(run, volume)

    @capability(does=["dose"])
    def dose(self, run: Run, volume: Volume = 10) -> Moved:
        """Move liquid in one call."""
        self.sent.append(f"dose {volume:g}")
        return self.done(run, volume)

    @capability(does=["do"])
    def do(self, run: Run) -> Moved:
        """Do what the test has put in `body`."""
        return self.body(run)

    @capability(deadline_s=60)
    def hurry(self, run: Run) -> Moved:
        """Move liquid in two steps, within a minute."""
        for name in ("first", "second"):
            with run.step(name):
                self.sent.append(name)
        return self.done(run, 1)

    @capability(kind="read")
    def weigh(self, run: Run) -> Moved:
        """Ask the instrument."""
        return Moved(volume=1)

    @capability(kind="read", needs_link=False)
    def recall(self, run: Run) -> Moved:
        """Answer from memory."""
        return Moved(volume=2)

    def stop(self):
        if isinstance(self.reads_stopped, Exception):
            raise self.reads_stopped
        return self.reads_stopped

    def done(self, run, volume=1):
        run.evidence("device_observation", verified=self.mode == "hardware")
        run.release()
        return Moved(volume=volume)


class Guarded(Rig):
    """A test sets `door` to a reading, an exception, or an event that the reading waits for."""

    door = True
    interlock_period_s = 0.01
    interlock_stale_s = 30

    @interlock
    def door_closed(self):
        """The door is closed."""
        door = self.door
        if isinstance(door, Exception):
            raise door
        return door.wait() if isinstance(door, threading.Event) else door


class Homing(Guarded):
    risk = "R2"
    physical_stop = "the red button"
    opening_motion = "The arm homes."


class Stopless(Rig):
    stop = Driver.stop


def estop(bench, reason=None):
    (stop,) = bench.agent.emergency_stop(reason=reason)["devices"]
    return stop


def account(bench):
    return bench.agent.inspect_device("device")


def state(bench):
    return bench.agent.get_device_state("device")["state"]


def stop_confirmed(bench):
    until(lambda: (account(bench)["stop"] or {}).get("confirmed"), "the stop to be confirmed")


def events(bench, prefix=""):
    """The events so far, but for the last moment's that have not been synced yet."""
    found = bench.agent.list_events(after=0, limit=1000)["events"]
    return [event for event in found if event["kind"].startswith(prefix)]


def event(bench, kind):
    return until(lambda: events(bench, kind), f"the event {kind}")[-1]


def steps(client, run_id):
    return [step["status"] for step in client.inspect_execution(run_id)["steps"]]


def resolve(bench, run_id):
    return bench.operator.resolve_execution(run_id, "partial", "I looked")


def keyed(bench, key, action="dose", **arguments):
    return bench.request(action, **arguments) | {"idempotency_key": key}


def outcome(record):
    return record["status"], record["error"] and record["error"]["code"], record["device_released"]


def raising(error):
    def body(run):
        raise error

    return body


def together(bench, client, **calls):
    """The replies to calls of which each begins as soon as the one before it has to wait."""
    batch = [
        {"jsonrpc": "2.0", "id": name, "method": name, "params": p} for name, p in calls.items()
    ]
    return bench.exchange(client.token, json.dumps(batch).encode())
