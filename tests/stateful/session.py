"""The things that can happen to a lab. Each is done to the lab and noted in the world."""

import logging
from typing import NamedTuple

from benchgate.api.keys import new_key
from tests.stateful.instruments import request_for
from tests.stateful.invariants import Invariants, LoggedErrors
from tests.stateful.lab import WorldLab
from tests.stateful.recovery import Operator, refused
from tests.stateful.world import DEVICES, Jammed, LinkLost, Plan, Step, World
from tests.support.labs import until

ALL_THE_WAY = 1000


class Submission(NamedTuple):
    operation: str
    arguments: dict
    key: str
    device: str
    started: str
    """The id of its run or plan."""


class Backup(NamedTuple):
    file: object
    stopped: set
    plans: list
    submissions: list
    put_away: list
    labware_ids: list


class Session:
    """Each public method leaves the lab at rest, and has checked it against the world."""

    def __init__(self, stack):
        self.world = World()
        self.reached = self.world.reached
        logging.getLogger().addHandler(errors := LoggedErrors(self.world))
        stack.callback(logging.getLogger().removeHandler, errors)
        self.lab = stack.enter_context(WorldLab(self.world))
        self.operator = Operator(self.world, self.lab)
        self.invariants = Invariants(self.world, self.lab)
        self.check, self.live_plans = self.invariants.check, self.invariants.live_plans
        self.plans, self.submissions = [], []
        self.carried_over = set()
        """The keys that only the journal which the last restore replaced knew of."""
        self.forgotten = set()
        """The keys of work that was lost with a journal."""
        self.key_prefix = ""
        self.backup = None

    # Work

    def submit_plan(self, written, *, side_by_side=False):
        """Each step is written as `(action, device, [(source, target, volume), ...])`."""
        plan = Plan([])
        steps = [self._step(f"s{n}", *each, plan) for n, each in enumerate(written, 1)]
        plan.chains = [steps]
        if side_by_side:
            plan.chains = [c for d in DEVICES if (c := [s for s in steps if s.device == d])]
        requests = [
            request_for(step) | {"id": step.id} | ({} if n else {"after": []})
            for chain in plan.chains
            for n, step in enumerate(chain)
        ]
        key = self._new_key()
        arguments = {"plan": {"name": "test", "steps": requests}, "idempotency_key": key}
        if not refused(answer := self.lab.ask("submit_plan", **arguments)):
            plan.plan_id = answer["plan_id"]
            self.plans.append(plan)
            self.live_plans.append(plan)
            sent = Submission("submit_plan", arguments, key, steps[0].device, plan.plan_id)
            self.submissions.append(sent)
            self.reached["two plans at once"] += len(self.live_plans) > 1
        self.check()

    def submit_run(self, written):
        step, key = self._step("run", *written), self._new_key()
        arguments = {"request": request_for(step) | {"idempotency_key": key}}
        if not refused(answer := self.lab.ask("submit_execution", **arguments)):
            self.invariants.live_runs[answer["run_id"]] = step
            sent = Submission("submit_execution", arguments, key, step.device, answer["run_id"])
            self.submissions.append(sent)
        self.check()

    def _step(self, step_id, action, device, moves, plan=None):
        ordered = [self.world.order(f"{device}/{s}", f"{device}/{t}", v, plan) for s, t, v in moves]
        return Step(step_id, device, action, ordered)

    def _new_key(self):
        """Generated keys, in turn with a script's own."""
        count = len(self.world.moves)
        return self.key_prefix + (new_key() if count % 2 else f"key-{count}")

    def send_again(self, which, *, settle):
        if not self.submissions:
            return
        sent = self.submissions[which % len(self.submissions)]
        if settle:
            answer = self.lab.ask("settle", device_id=sent.device, idempotency_key=sent.key)
        else:
            answer = self.lab.ask(sent.operation, **sent.arguments)
        if sent.key in self.forgotten:
            assert refused(answer), f"a key that the lab cannot know gave {answer}"
            assert answer.code == "key_unknown"
            self.reached["lost key refused"] += 1
        else:
            assert not refused(answer), answer
            assert sent.started == (answer.get("plan_id") or answer.get("run", answer)["run_id"])
            self.reached["key sent again"] += 1
            self.reached["key kept by a restore"] += sent.key in self.carried_over
        self.check()

    def advance(self, device, points):
        """Let an instrument pass some points of its run."""
        if call := self.world.waiting(device):
            self.world.release(call, points)
            self.check()

    def working(self, preferred):
        """The device that is working, or the preferred one if both or neither are."""
        return preferred if len(self.world.busy) != 1 else next(iter(self.world.busy))

    # Upsets

    def estop(self, device, how):
        """`how` is `request`, `all`, `disk` or `disk, seen by the worker`."""
        devices = DEVICES if how == "all" else [device]
        if how in ("request", "all"):
            self.lab.agent.emergency_stop(None if how == "all" else device)
        elif device in self.world.stopped:
            return
        else:
            self.lab.leave_latch(device)
            if how != "disk":
                self.lab.worker_sees_latches(device)
            until(lambda: self.operator.device(device)["latch"], "the latch to be found")
        self._stopped(devices, "a latch on disk" if "disk" in how else "an e-stop")

    def open_door(self):
        self.world.door_closed = False
        until(lambda: not self.operator.device("pipette")["interlocks"][0]["closed"], "the door")
        if "pipette" in self.world.busy and "pipette" not in self.world.stopped:
            until(lambda: self.operator.device("pipette")["latch"], "the door to latch")
            self._stopped(["pipette"], "an interlock")
        self.check()

    def _stopped(self, devices, cause):
        self.world.stopped.update(devices)
        for plan in self.live_plans:
            if any(step.device in devices and not step.manual for step in plan.steps.values()):
                plan.halted_by = plan.halted_by or cause
        self._count(cause, devices)
        self.check()

    def _count(self, cause, devices):
        calls = filter(None, map(self.world.waiting, devices))
        self.reached[f"{cause} in mid-step"] += any(call.stroke for call in calls)

    def break_down(self, device, *, jam):
        """An instrument can report a jam only if its stroke has moved nothing yet."""
        if call := self.world.waiting(device):
            jam = jam and not (call.stroke and call.stroke.poured)
            self._count("a jam" if jam else "a lost link", [device])
            self.world.release(call, fault=Jammed() if jam else LinkLost())
            self.check()

    def cancel_run(self, device):
        if call := self.world.waiting(device):
            self.lab.agent.cancel_execution(call.run_id)
            self.check()

    def pause(self, plan):
        self.lab.agent.pause_plan(plan.plan_id)
        plan.halted_by = plan.halted_by or "a pause"
        self.check()

    def cancel_plan(self, plan, *, abort):
        if abort:
            self.lab.ask("resume_plan", plan_id=plan.plan_id, choice="abort")
        else:
            self.lab.agent.cancel_plan(plan.plan_id)
        plan.halted_by = "its cancellation"
        self.reached["aborted" if abort else "plan cancelled"] += 1
        self.check()

    def crash_worker(self, device):
        if self.operator.device(device)["enabled"]:
            self._count("a worker's crash", [device])
            self.lab.kill_worker(device)
            self.check()

    def crash_server(self, latch_meanwhile=None):
        def while_down():
            if latch_meanwhile:
                self.lab.leave_latch(latch_meanwhile)
                self.world.stopped.add(latch_meanwhile)

        self._count("a server's crash", DEVICES)
        for plan in self.live_plans:
            plan.halted_by = plan.halted_by or "a server's crash"
        self.lab.kill_server(while_down)
        self.check()

    def reload(self, max_volume, plate_capacity):
        changed = (max_volume, plate_capacity) != (self.world.max_volume, self.world.plate_capacity)
        self.reached["reload during a run"] += changed and bool(self.world.busy)
        self.world.max_volume, self.world.plate_capacity = max_volume, plate_capacity
        assert self.lab.reload()["not_applied"].keys().isdisjoint(DEVICES)
        self.check()

    def back_up(self):
        ids = (labware.ledger_id for labware in self.world.deck.values())
        kept = (self.plans, self.submissions, self.world.put_away, ids)
        self.backup = Backup(self.lab.back_up(), set(self.world.stopped), *map(list, kept))
        self.reached["backup during a run"] += bool(self.world.busy)

    def restore(self, *, keep_journal):
        if not (backup := self.backup):
            return
        later = [sent for sent in self.submissions if sent not in backup.submissions]
        if keep_journal:
            self.carried_over = {sent.key for sent in later}
        else:
            self.forgotten.update(sent.key for sent in later)
            self.plans = list(backup.plans)
            self.invariants.live_runs.clear()
        self.live_plans[:] = self.plans
        for plan in self.plans:
            plan.halted_by = "a restore"
        self.world.stopped |= backup.stopped
        self.world.put_away = list(backup.put_away)  # The ledger forgets any later labware.
        for labware in self.world.deck.values():
            if labware.ledger_id not in backup.labware_ids:
                labware.ledger_id = None
        self.lab.restore(backup.file, keep_journal=keep_journal)
        self.operator.runs_before_restore = set(self.world.calls)
        probe = self.lab.ask("settle", device_id="pump", idempotency_key=f"probe-{new_key()}")
        self.key_prefix = probe.details["key_prefix"] if refused(probe) else ""
        self.reached[f"restore {'with' if keep_journal else 'without'} the journal"] += 1
        self.check()

    def use_same_well(self, device, *, draw):
        """Somebody else's run uses the well that a device was last about to fill."""
        for call in [call for call in self.world.calls.values() if call.device == device][-1:]:
            strokes = call.strokes[min(call.finished, len(call.strokes) - 1) :]
            move = next(stroke.delivers for stroke in strokes if stroke.delivers)
            well, idle = move.target.partition("/")[2], device not in self.world.busy
            ends = (well, "stock/A1") if draw else ("stock/A1", well)
            action = "transfer" if device == "pipette" else "dose"
            self.submit_run((action, device, [(*ends, move.volume)]))
            if idle and device in self.world.busy:
                self.reached["other work on a paused plan's well"] += bool(move.plan)
                self.advance(device, ALL_THE_WAY)

    def swap(self, address):
        device = address.partition("/")[0]
        steps = (step for plan in self.live_plans for step in plan.steps.values())
        half_done = any(
            step.device == device and 0 < sum(m.owed for m in step.moves) < _total(step)
            for step in steps
        )
        if self.operator.swap(address):
            assert device not in self.world.busy or not self._uses(device, address)
            self.reached["swap under a partly done step"] += half_done
        self.check()

    def _uses(self, device, address):
        strokes = self.world.busy[device].strokes
        return any(address in f"{stroke.source} {stroke.target}" for stroke in strokes)

    # Recovery

    def finish_runs(self):
        for device in DEVICES:
            self.advance(device, ALL_THE_WAY)

    def resume(self, plan, choice, **how):
        """After a restore there is a choice to make for each step."""
        while plan in self.live_plans and self.operator.resume(plan, choice, **how):
            self.check()
            if plan.halted_by != "a restore":
                return True
        self.check()
        return False

    def see_everything_through(self):
        """Whatever has happened, an operator can bring each plan to its end without aborting it."""
        self.reload(100, 2000)
        for _ in range(60):
            if not (self.live_plans or self.world.busy):
                self.invariants.check_unloaded_labware()
                return
            if self.world.busy:
                self.finish_runs()
                continue
            self.operator.ready_devices("measures")
            plan = self.live_plans[0]
            self.operator.confirm(plan)
            self.check()
            if not self.resume(plan, "retry"):
                self.operator.skip_last(plan)
                self.check()
        raise AssertionError("a plan cannot be brought to its end")


def _total(step):
    return sum(move.volume for move in step.moves)
