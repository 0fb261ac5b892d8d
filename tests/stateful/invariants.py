"""What must be true of the lab whenever it is at rest. The world checks each motion itself."""

import logging

from tests.stateful.recovery import FINISHED
from tests.stateful.world import DEVICES
from tests.support.labs import until

ENDED = ("succeeded", "cancelled")


class LoggedErrors(logging.Handler):
    def __init__(self, world):
        super().__init__()
        self.world = world

    def emit(self, record):
        self.world.forbid(record.exc_info or record.levelno >= logging.ERROR, self.format(record))


class Invariants:
    def __init__(self, world, lab):
        self.world, self.lab = world, lab
        self.live_plans = []
        self.live_runs = {}
        """The step that each single run is to do, by the run's id."""

    def check(self):
        world = self.world
        plans, devices = until(self._at_rest, "the lab to come to rest")
        assert not world.violations
        assert {device for device, shown in devices.items() if shown["latch"]} == world.stopped
        self._check_volumes()
        for plan, account in plans.items():
            if account["status"] in ENDED:
                self.live_plans.remove(plan)
                caveat = " with a caveat" if account["caveat"] else ""
                world.reached[f"plan {account['status']}{caveat}"] += 1
                if account["status"] == "succeeded":
                    _check_success(plan, account)
            elif plan.halted_by and account["status"] != "cancel_requested":
                assert account["pause"], f"a plan has not paused after {plan.halted_by}"
        for run_id, step in list(self.live_runs.items()):
            if (run := self.lab.agent.get_execution(run_id))["finished_at"]:
                del self.live_runs[run_id]
                assert run["status"] != "succeeded" or not any(move.owed for move in step.moves)
                world.reached[f"single run {run['status']}"] += 1

    def check_unloaded_labware(self):
        books = self.lab.books(unloaded=True)
        for labware in self.world.put_away:
            for name, volume in labware.volumes.items() if labware.ledger_id else ():
                shown = books[f"{labware.ledger_id}/{name}"]
                assert shown.uncertain or shown.volume == volume, f"{shown} is really {volume}"

    def _check_volumes(self):
        """The two wells of a stroke that is under way are entered only once it has ended."""
        strokes = [call.stroke for call in self.world.busy.values() if call.stroke]
        changing = {well for stroke in strokes for well in (stroke.source, stroke.target)}
        for well, shown in self.lab.books().items():
            if not (shown.uncertain or well in changing):
                assert shown.volume == self.world.volume(well), f"the ledger is wrong about {well}"

    def _at_rest(self):
        """What the lab shows of plans and devices, if only the test can make anything happen."""
        if self.world.violations:
            return {}, {}
        waiting = {device: self.world.waiting(device) for device in DEVICES}
        if any(device in self.world.busy and not call for device, call in waiting.items()):
            return None
        plans = {plan: self.lab.agent.get_plan(plan.plan_id) for plan in self.live_plans}
        if not all(_plan_at_rest(plan, account, waiting) for plan, account in plans.items()):
            return None
        devices = {device: self.lab.agent.inspect_device(device) for device in DEVICES}
        resting = all(self._device_at_rest(devices[each], waiting[each]) for each in DEVICES)
        return (plans, devices) if resting else None

    def _device_at_rest(self, shown, call):
        if call:
            steps = self.lab.agent.inspect_execution(call.run_id)["steps"]
            return sum(step["status"] == "completed" for step in steps) == call.finished
        opening = "being opened" in str(shown["state"]["availability_message"])
        return not opening and shown["state"]["state"] != "busy"


def _plan_at_rest(plan, account, waiting):
    if account["status"] in ("paused", *ENDED):
        return True
    status = {step["id"]: step["status"] for step in account["steps"]}
    left = ([step for step in chain if status[step.id] not in FINISHED] for chain in plan.chains)
    next_steps = [steps[0] for steps in left if steps]
    if account["pause"] or account["status"] == "cancel_requested":
        next_steps = [step for step in next_steps if status[step.id] == "running"]

    def at_rest(step):
        call = waiting[step.device]
        if step.manual or not call:
            return status[step.id] == "waiting"
        its_own = call.strokes[-1].delivers in step.moves
        return status[step.id] == ("running" if its_own else "pending")

    return next_steps and all(map(at_rest, next_steps))


def _check_success(plan, account):
    """All was done, or an operator chose to leave it out and the plan says so."""
    skipped_steps = skipped_moves = 0
    for shown in account["steps"]:
        step, skipped = plan.steps[shown["id"]], shown["status"] == "skipped"
        listed = {move["move"] for move in shown.get("skipped_moves", ())}
        skipped_steps, skipped_moves = skipped_steps + skipped, skipped_moves + len(listed)
        assert shown["status"] in FINISHED
        if step.manual:
            assert step.performed or (step.waived and skipped), f"nobody did {shown}"
        for index, move in enumerate(step.moves):
            if move.owed or index in listed:
                assert move.waived or step.waived, f"nobody chose to leave out {index} of {shown}"
                assert index in listed or skipped, f"move {index} is not listed in {shown}"
    caveat = account["caveat"] or ""
    assert not skipped_steps or f"{skipped_steps} step" in caveat
    assert not skipped_moves or f"{skipped_moves} move" in caveat
