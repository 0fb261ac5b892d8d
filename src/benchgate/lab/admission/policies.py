"""Where a plan's step, a dry run and a rehearsal are judged otherwise than a submission."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from benchgate.lab.access.approvals import ApprovalRequest, Fingerprint
from benchgate.lab.admission.budgets import Ahead, Spending
from benchgate.lab.admission.checks import Finding, LabParts, Submission
from benchgate.lab.admission.occupancy import Occupancy, publishes_reach
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.lab.runs.live import Admitted
from benchgate.model.audit import Subject
from benchgate.model.blockers import Blocker
from benchgate.model.ledger.draft import Draft
from benchgate.model.plans.state import Grant
from benchgate.model.refusal import Error, Refusal
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRequest

STORAGE_FAILED = Blocker(
    "storage_failed",
    "The journal cannot be written, so nothing was sent. An operator must free the server's "
    "disk. If the server crashes first, a submitted request may appear as an unknown run.",
)


class PlanContext(NamedTuple):
    """What a step's run has from its plan."""

    plan_id: str
    submitted_by: str
    grant: Grant | None
    step_id: str
    stays_s: Mapping[str, float]
    discard_beads: bool


@dataclass
class Projection:
    """The lab as it will stand at some step of a plan."""

    ledger: Draft
    setup: LabwareSetup
    revisions: dict[str, int] = field(default_factory=dict)
    accounts: dict[str, Spending] = field(default_factory=dict)
    waited_s: float = 0
    """How much time is certain to have passed by then."""


def place_taken(refusal: Refusal) -> bool:
    """Whether labware is in the way, which other work may yet move."""
    return refusal.details.get("precondition") in ("site_free", "name_free")


class PlanStep(Submission):
    """It runs under its plan's approval, and its plan may wait for a place to be cleared."""

    def __init__(self, lab: LabParts, request: ExecutionRequest, plan: PlanContext) -> None:
        super().__init__(lab, request, Caller(plan.submitted_by, "agent"))
        self.plan_id, self._grant = plan.plan_id, plan.grant
        self.step_id, self.stays_s = plan.step_id, plan.stays_s
        self.discard_beads = plan.discard_beads

    def check_containers(self) -> Finding:
        try:
            return super().check_containers()
        except Refusal as refusal:
            if not place_taken(refusal):
                raise
            return Blocker(refusal.code, refusal.message, refusal.details, place_taken=True)

    def check_approval(self) -> Finding:
        if not self._covering_grant():
            raise Refusal("approval_required", "The plan's approval does not cover this step.")
        return None

    def admitted(self) -> Admitted:
        """An operator approves the whole plan, and so also the steps that needed no approval."""
        if grant := self._covering_grant():
            self.approved = grant.approval_id, grant.approved_by
        return super().admitted()

    def _covering_grant(self) -> Grant | None:
        grant, descriptor = self._grant, self.device.catalogue.descriptor
        covered = grant and grant.revisions.get(descriptor.device_id)
        return grant if covered == descriptor.descriptor_revision else None


class DryRun(Submission):
    """It lists its blockers and goes on. It opens no hardware, and asks for no approval."""

    blockers: list[Error]
    unchecked: list[str]

    def pass_checks(self) -> Awaitable[object] | None:
        self.blockers, self.unchecked = [], []
        return super().pass_checks()

    def blocked(self, blocker: Blocker) -> None:
        self.blockers.append(blocker.error)

    @property
    def needs_preview_id(self) -> bool:
        return True

    def check_storage(self) -> Finding:
        return STORAGE_FAILED if self.lab.journal.writer.failing else None

    def check_opening(self) -> Finding:
        device = self.device
        if device.config.hardware:
            return status.not_open_yet(device) if device.enabled and not device.is_open else None
        return self.open(device) if self.served.interlocks else None

    def check_interlocks(self) -> Finding:
        if not self.device.is_open:
            self.unchecked.append("The interlocks cannot be read while the device is closed.")
            return None
        return super().check_interlocks()

    def check_containers(self) -> Finding:
        self.unchecked += self.work.unchecked
        try:
            return super().check_containers()
        except Refusal as refusal:
            if not self.occupied or refusal.details.get("precondition") == "certain":
                raise
            self.staged = None
            self.unchecked.append(
                f"Another run is changing the containers. As they stand: {refusal.message}"
            )
            return None

    def open(self, device: Device) -> Finding:
        return None if device.config.hardware else super().open(device)

    def ask_approval(self, subject: Subject, arguments: Fingerprint) -> ApprovalRequest | None:
        return None


class Rehearsal(DryRun):
    """A dry run of a later step of a plan. What is passing now will be over by then."""

    discard_beads = True  # The plan's rehearsal checks this, since it knows the step.

    def __init__(
        self, lab: LabParts, request: ExecutionRequest, caller: Caller, projection: Projection
    ) -> None:
        super().__init__(lab, request, caller)
        self.ledger = projection.ledger
        self.occupancy = Occupancy(lab.ledger, lab.runs, lasting=True)
        self._projection = projection

    @property
    def needs_preview_id(self) -> bool:
        """A plan has its own, as a whole."""
        return False

    @property
    def containers_settled(self) -> bool:
        """Its copy of the ledger moves with the live one, so asking again would never end."""
        return False

    @property
    def current_revision(self) -> int:
        return self._projection.revisions[self.device.device_id]

    @property
    def budgets_ahead(self) -> Ahead:
        return self._projection.accounts, self._projection.waited_s

    def check_interlocks(self) -> Finding:
        self.unchecked.append("Interlocks are read just before each step.")
        return None

    def check_sites(self) -> Finding:
        for other in filter(publishes_reach, self.reached):
            what = f"Which sites of {other.device_id} can be reached is read just before each step."
            self.unchecked.append(what)
        return None

    def check_windows(self) -> Finding:
        """A plan is scheduled around them."""
        return None

    def check_approval(self) -> Finding:
        """A plan asks for its own, as a whole."""
        return None
