"""An honest operator, who looks at the world and tells the lab nothing but what is there."""

import re
from collections import Counter

from benchgate import Refusal
from tests.stateful.world import DEVICES, FRESH, Labware
from tests.support.labs import until

NOTE = "I have looked."
TROUBLED = ("refused", "failed", "cancelled", "unknown")
FINISHED = ("succeeded", "skipped", "done_by_hand")

_ENTRY = re.compile(r"Step (\S+): transfer ([\d.]+) uL from (\S+) to (\S+)")


def refused(answer):
    return isinstance(answer, Refusal)


class Operator:
    """What the operator does takes place in the world only if the lab has accepted it."""

    def __init__(self, world, lab):
        self.world, self.lab, self.ask = world, lab, lab.ask
        self.reached = world.reached
        self.runs_before_restore = set()
        for address in world.deck:
            self._note_id(address)

    def device(self, device):
        return self.lab.agent.inspect_device(device)

    def well(self, well):
        return self.lab.agent.get_container(well)

    def resolve(self, device, sight):
        """`sight` is how much the operator can tell: `watched`, `measures` or `cannot tell`."""
        state = self.device(device)["state"]
        if state["state"] != "needs_attention":
            return
        run_id = state["active_run_id"]
        outcome = "undetermined" if sight == "cannot tell" else self._outcome(run_id, sight)
        corrections = self._measurements(device) if outcome == "partial" else []
        told = {"outcome": outcome, "note": NOTE, "corrections": corrections}
        if refused(answer := self.ask("resolve_execution", run_id=run_id, **told)):
            assert answer.details["precondition"] == "room_available"  # A reload has shrunk it.
            self.lab.operator.resolve_execution(run_id, outcome, NOTE)
        self.reached[f"resolved as {outcome}"] += 1

    def _outcome(self, run_id, sight):
        call = self.world.calls[run_id]
        # After a restore the lab may be asking about an earlier stroke, so only the whole will do.
        one_stroke = call.stroke and run_id not in self.runs_before_restore
        strokes = [call.stroke] if one_stroke else call.strokes
        if sight == "watched" and all(stroke.poured == stroke.volume for stroke in strokes):
            return "completed"
        if sight == "watched" and not any(stroke.poured for stroke in strokes):
            return "not_performed"
        return "partial"

    def _uncertain(self, device):
        wells = self.lab.books().items()
        return {well: shown for well, shown in wells if shown.uncertain and well.startswith(device)}

    def _measurements(self, device):
        doubted = self._uncertain(device)
        return [{"container_id": well, "volume_ul": self.world.volume(well)} for well in doubted]

    def correct(self, device):
        """State what the uncertain wells hold. Labware that a restore has lost is loaded again."""
        ids = {well.rpartition("/")[0]: s.labware_id for well, s in self._uncertain(device).items()}
        for address, ledger_id in ids.items():
            if (labware := self.world.deck[address]).ledger_id != ledger_id:
                self.reached["labware loaded again after a restore"] += self._load(address, labware)
        if items := self._measurements(device):
            answer = self.ask("set_container", items=items, note=NOTE)
            self.reached["uncertain wells corrected"] += not refused(answer)

    def allow_uncertain(self, device):
        """Let work go on with the wells that are in one of the two states which the lab shows."""
        for well, shown in self._uncertain(device).items():
            if self.world.volume(well) in (shown.volume, shown.if_completed):
                answer = self.ask("set_container", container_id=well, usable=True, note=NOTE)
                self.reached["uncertain well allowed"] += not refused(answer)

    def empty_tip(self):
        tip = "pipette/head/1"
        dirty = self.world.volume(tip) or self.well(tip)["uncertain"]
        if dirty and not refused(
            self.ask("set_container", container_id=tip, volume_ul=0, note=NOTE)
        ):
            self.world.fill(tip, 0)

    def swap(self, address):
        fresh = Labware(FRESH[address.partition("/")[2]])
        if swapped := self._load(address, fresh):
            self.world.swap(address)
            self._note_id(address)
        return swapped

    def _load(self, address, labware):
        device, name = address.split("/")
        wells = {well: {"volume_ul": volume} for well, volume in labware.volumes.items()}
        item = {"device_id": device, "name": name, "type": name, "wells": wells, "replace": True}
        if refused(self.ask("load_labware", **item)):
            return False
        labware.ledger_id = self.well(address)["labware_id"]
        return True

    def _note_id(self, address):
        self.world.deck[address].ledger_id = self.well(address)["labware_id"]

    def enable(self, device):
        if not self.device(device)["enabled"]:
            self.lab.operator.enable_device(device, NOTE)

    def close_door(self):
        self.world.door_closed = True
        if self.device("pipette")["enabled"]:
            until(lambda: self.device("pipette")["interlocks"][0]["closed"], "the door's reading")

    def reset(self, device):
        if device in self.world.stopped:
            if refused(self.ask("reset_device", device_id=device, note=NOTE)):
                self.reached["reset refused"] += 1
            else:
                assert device not in self.world.busy, "it was reset while it was working"
                self.world.stopped.remove(device)
                self.reached["reset"] += 1

    def ready_devices(self, sight):
        """Take the documented way back. Wells that cannot be told stay uncertain."""
        for device in DEVICES:
            self.resolve(device, sight)
            self.enable(device)
        self.close_door()
        for device in DEVICES:
            self.reset(device)
            if sight != "cannot tell":
                self.correct(device)
        self.empty_tip()

    def confirm(self, plan):
        for shown in self.lab.agent.get_plan(plan.plan_id)["steps"]:
            if shown["status"] == "waiting":
                step = plan.steps[shown["id"]]
                if not refused(self.ask("confirm_step", plan_id=plan.plan_id, step_id=step.id)):
                    self._perform(step)
                    self.reached["manual step confirmed"] += 1
                return

    def _perform(self, step):
        assert not step.performed, f"manual step {step.id} was asked for twice"
        step.performed = True
        if step.action == "swap":
            self.world.swap(f"{step.device}/plate")
            self._note_id(f"{step.device}/plate")
        else:
            self.world.fill(f"{step.device}/stock/A1", FRESH["stock"]["A1"])

    def resume(self, plan, choice, *, name_step=False, meanwhile=None):
        """Preview a resume, and make it. Say whether the lab took it."""
        account = self.lab.agent.get_plan(plan.plan_id)
        if account["status"] != "paused":
            return False
        steps = [step for step in account["steps"] if step["status"] not in FINISHED]
        troubled = [step for step in steps if step["status"] in TROUBLED]
        if restored := [s for s in troubled if s.get("error", "").startswith("restored")]:
            step = plan.steps[restored[0]["id"]]
            begun = step.performed or any(move.delivered for move in step.moves)
            return self._choose(plan, "skip" if begun else "retry", [step.id], step.id, meanwhile)
        if name_step and (named := troubled or (steps if choice != "retry" else [])):
            return self._choose(plan, choice, [named[0]["id"]], named[0]["id"], meanwhile)
        chosen = [step["id"] for step in troubled]
        return self._choose(plan, choice if chosen else None, chosen, None, meanwhile)

    def skip_last(self, plan):
        """No step needs what the last one leaves out, so it can always be skipped in the end."""
        account = self.lab.agent.get_plan(plan.plan_id)
        left = [step["id"] for step in account["steps"] if step["status"] not in FINISHED]
        for step_id in reversed(left) if account["status"] == "paused" else ():
            if self._choose(plan, "skip", [step_id], step_id, None):
                return

    def _choose(self, plan, choice, chosen, step_id, meanwhile):
        asked = {"plan_id": plan.plan_id, "choice": choice, "step_id": step_id}
        preview = self.ask("check_resume", **asked)
        if refused(preview) or preview["refusal"]:
            answer = self.ask("resume_plan", **asked)
            assert refused(answer), "a resume was made that its preview had refused"
            self.reached[f"resume refused: {answer.details.get('reason', answer.code)}"] += 1
            return False
        if preview["to_accept"]:
            answer = self.ask("resume_plan", **asked)
            assert refused(answer), f"a resume was made unasked: {preview['to_accept']}"
        if meanwhile:
            meanwhile()
            if _content(self.ask("check_resume", **asked)) != _content(preview):
                answer = self.ask("resume_plan", **asked, accept=preview["preview_id"])
                assert refused(answer), "a resume was made that differs from the one accepted"
                self.reached["outdated preview refused"] += 1
                return False
        steps = [plan.steps[each] for each in chosen]
        if any(self._warned_off(step, choice, preview) for step in steps):
            self.reached["warning heeded"] += 1
            return False
        halted_by = plan.halted_by
        if preview["goes_on"]:
            plan.halted_by = None
        accept = preview["preview_id"] if preview["to_accept"] else None
        with self.world.hands_in():
            answer = self.ask("resume_plan", **asked, accept=accept)
            if refused(answer):
                assert "reserved" in answer.message, f"its preview had no refusal: {answer}"
                plan.halted_by = halted_by
                return False
            self._take_effect(plan, choice, steps, preview)
        self.reached[f"resumed with {choice or 'no choice'}"] += 1
        if halted_by and preview["goes_on"]:
            self.reached[f"resumed after {halted_by}"] += 1
        return True

    def _warned_off(self, step, choice, preview):
        """Whether the preview warns about a step, and what it would do there is wrong."""
        if choice == "skip" or not any(f"Step {step.id}:" in each for each in preview["warnings"]):
            return False
        if choice == "done":
            return _entries(preview, step) != _owed(step.moves)
        planned = {m["move"]: m["volume_ul"] for m in preview["moves"] if m["step_id"] == step.id}
        left_out = {m["move"] for m in preview["left_out"] if m["step_id"] == step.id}
        moves = ((i, move) for i, move in enumerate(step.moves) if i not in left_out)
        return any(planned.get(i, 0) != move.owed and not move.waived for i, move in moves)

    def _take_effect(self, plan, choice, steps, preview):
        for shown in preview["left_out"] if preview["to_accept"] else ():
            plan.steps[shown["step_id"]].moves[shown["move"]].waived = True
            self.reached["omission accepted"] += 1
        for step in steps:
            if choice == "skip":
                step.waived = True
            elif choice == "done" and step.manual:
                self._perform(step)
            elif choice == "done":
                for move in step.moves:
                    if move.owed and not move.waived:
                        self.reached["part of a move done by hand"] += bool(move.delivered)
                        self.world.pour(move.source, move.target, move.owed, move)
            elif any(move.delivered for move in step.moves):
                self.reached["partly done step retried"] += 1


def _content(preview):
    return preview.code if refused(preview) else preview | {"preview_id": None}


def _owed(moves):
    volumes = Counter()
    for move in moves:
        volumes[move.source, move.target] += 0 if move.waived else move.owed
    return +volumes


def _entries(preview, step):
    volumes = Counter()
    for entry in filter(None, map(_ENTRY.fullmatch, preview["entries"])):
        if entry[1] == step.id:
            source, target = (e if e.count("/") == 2 else f"{e}/A1" for e in entry.group(3, 4))
            volumes[source, target] += float(entry[2])
    return volumes
