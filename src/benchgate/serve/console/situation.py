"""The state of the lab, and what in it needs a person. Every page begins with this."""

import asyncio
from typing import NamedTuple, Self

from benchgate.api.discovery import DeviceAccount
from benchgate.api.fleet import Benches
from benchgate.api.plans import PlanAccount, PlanStepView
from benchgate.config.latches import Latch
from benchgate.model.audit import Approval
from benchgate.model.device import DeviceIdentity
from benchgate.model.manifest import Capability
from benchgate.model.run import OPERATOR_STEP, ExecutionRecord
from benchgate.serve.console.page import PageContext
from benchgate.serve.console.remedies import without_device_command

MAX_PLANS = 100


def is_remote(device_id: str) -> bool:
    return ":" in device_id


class Device(NamedTuple):
    id: str
    summary: DeviceIdentity
    account: DeviceAccount

    @property
    def hardware(self) -> bool:
        return self.summary.physical_execution

    @property
    def run_id(self) -> str | None:
        return self.account.state.active_run_id

    @property
    def may_be_moving(self) -> bool:
        return self.account.stop is not None and not self.account.stop.confirmed

    @property
    def why_unavailable(self) -> str:
        message = self.account.state.availability_message or ""
        return message if is_remote(self.id) else without_device_command(message, self.id)

    @property
    def status(self) -> str:
        """The one word that matters most about it."""
        state = self.account.state
        if state.state == "needs_attention":
            return "held"
        if self.account.latch:
            return "latched"
        if state.state == "unavailable" and not self.account.enabled:
            return "off"
        return state.state


class Situation:
    def __init__(
        self,
        devices: list[Device],
        approvals: list[Approval],
        plans: list[PlanAccount],
        fleet: Benches,
        waiting: list[ExecutionRecord],
    ) -> None:
        self.devices = {device.id: device for device in devices}
        self.approvals = approvals
        self.plans = plans
        """Those that have not ended."""
        self.pending = [approval for approval in approvals if approval.status == "pending"]
        self.paused = [plan for plan in plans if plan.status == "paused"]
        self.manual: list[tuple[PlanAccount, PlanStepView]] = [
            (plan, step) for plan in plans for step in plan.current if step.status == "waiting"
        ]
        self.waiting = waiting
        """The runs that wait for an operator."""
        of_plans = {step.run_id for plan in self.paused for step in plan.current}
        self.held = [d for d in devices if d.status == "held" and d.run_id not in of_plans]
        """Apart from those that are recovered with their plan."""
        self.latched = [device for device in devices if device.account.latch]
        self.faulty = [d for d in devices if d.hardware and d.status == "unavailable"]
        self.unconfirmed = [device for device in devices if device.may_be_moving]
        self.fleet = fleet
        self.unanswered = [other.bench for other in fleet.others if other.stop_owed]
        """The benches that have not answered an e-stop."""

    @classmethod
    async def seen_by(cls, context: PageContext) -> Self:
        summaries = await context.call("list_devices")
        accounts = (await context.call("inspect_devices")).devices
        unended = (await context.call("search_plans", unended=True, limit=MAX_PLANS)).plans
        plans = []
        for plan in unended:
            await asyncio.sleep(0)  # Each may have thousands of steps under way.
            plans.append(await context.call("get_plan", plan_id=plan.plan_id, limit=0))
        devices = [Device(s.device_id, s, a) for s, a in zip(summaries, accounts, strict=True)]
        busy = [device.run_id for device in devices if device.status == "busy" and device.run_id]
        runs = [await context.call("get_execution", run_id=run_id) for run_id in busy]
        return cls(
            devices,
            (await context.call("list_approvals")).approvals,
            plans,
            await context.across_benches().call("list_benches"),  # It waits for no other bench.
            [run for run in runs if OPERATOR_STEP in run.progress],
        )

    async def capability(
        self, context: PageContext, device_id: str, capability_id: str
    ) -> Capability | None:
        """None if the lab no longer has it."""
        if device_id not in self.devices and not is_remote(device_id):
            return None
        offered = (await context.call("describe_device", device_id=device_id)).capabilities
        return next((each for each in offered if each.capability_id == capability_id), None)

    @property
    def needs(self) -> int:
        singly = [
            *self.pending,
            *self.paused,
            *self.manual,
            *self.waiting,
            *self.held,
            *self.faulty,
        ]
        return len(singly) + len(self.unanswered) + bool(self.latched)

    @property
    def latest_latch(self) -> Latch:
        latches = filter(None, (device.account.latch for device in self.latched))
        return max(latches, key=lambda latch: latch.engaged_at or "")

    @property
    def has_hardware(self) -> bool:
        return any(device.hardware for device in self.devices.values())
