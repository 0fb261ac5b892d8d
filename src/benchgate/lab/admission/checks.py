"""The checks that a request must pass, in order. A dry run passes these same ones.

A check raises `Refusal` if the request is wrong, and gives a `Blocker` if only time or an operator
stands in its way. A check that must wait for a worker gives what to wait for. The lab moves on
meanwhile, so after any wait the checks are passed again from the top: the last pass and the
reservation happen in one turn of the loop.

What is written here is how a submission is judged. `policies` has where the others differ.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple

from benchgate.journal.journal import Journal
from benchgate.lab.access.approvals import (
    ApprovalRequest,
    Approvals,
    Fingerprint,
    Predict,
    not_approved,
)
from benchgate.lab.admission.budgets import Ahead, Budgets, Charge
from benchgate.lab.admission.occupancy import Occupancy, out_of_reach, publishes_reach
from benchgate.lab.admission.preparation import Preparation
from benchgate.lab.admission.reviews import Reviews, refuse_handed_in
from benchgate.lab.admission.windows import Windows
from benchgate.lab.devices import status
from benchgate.lab.devices.connection import Connection
from benchgate.lab.devices.device import Device
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.live import Admitted
from benchgate.lab.runs.registry import Runs
from benchgate.model.audit import Subject
from benchgate.model.blockers import Blocked, Blocker
from benchgate.model.catalogue import ServedCapability
from benchgate.model.data import digest
from benchgate.model.ledger.draft import Draft, LedgerReader
from benchgate.model.ledger.staging import Staged
from benchgate.model.ledger.waste import refuse_wasted_beads
from benchgate.model.manifest import EXPECTED_REVISION
from benchgate.model.plans.timeline import sites_of
from benchgate.model.refusal import Refusal, preview_changed, violated
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRecord, ExecutionRequest, RunMetadata
from benchgate.model.steps import timing

OPEN_TIMEOUT_S = 15

Finding = Blocker | Awaitable[object] | None


def _with_containers(served: ServedCapability) -> bool:
    return served.uses_containers or served.action.prepares


CHECKS: dict[str, Callable[[ServedCapability], object] | None] = {
    "descriptor_revision": None,
    "role": lambda served: served.action.operator_only,
    "latch": lambda served: served.action.guarded,
    "storage": None,
    "availability": None,
    "arguments": None,
    "review": lambda served: served.action.protocols == "runs",
    "opening": None,
    "preparation": _with_containers,
    "occupancy": None,
    "interlocks": lambda served: served.interlocks,
    "reservations": _with_containers,
    "containers": _with_containers,
    "preview": None,
    "reach": _with_containers,
    "sites": _with_containers,
    "state_revision": lambda served: served.action.kind == "write",
    "duration": None,
    "windows": lambda served: served.action.occupies,
    "settings": lambda served: served.action.protocols == "runs",
    "budgets": lambda served: served.budgets or served.delivery_limits,
    "approval": lambda served: served.needs_approval,
}
"""Each is the method `check_NAME`, with the capabilities that it applies to if not to all.

The device and the idempotency key come before them all.
"""


class LabParts(NamedTuple):
    """What the checks look at."""

    journal: Journal
    ledger: Ledger
    registry: DeviceRegistry
    runs: Runs
    budgets: Budgets
    approvals: Approvals
    windows: Windows
    reviews: Reviews
    closing: Callable[[], bool]


class Submission:
    """One request on its way through the checks, with what they have found out so far."""

    device: Device
    served: ServedCapability
    work: Preparation
    staged: Staged | None
    reached: tuple[Device, ...]
    charges: Sequence[Charge]
    approval: ApprovalRequest | None
    approved: tuple[str | None, str | None]
    """The id of the approval that the run has, and who gave it."""
    occupied: Blocker | None
    expected_s: float
    deadline_s: float
    predict: Predict | None = None
    """For an approval that it asks for."""
    previewed: str | None = None
    """The `preview_id` that it must still have."""
    plan_id: str | None = None
    step_id: str | None = None
    stays_s: Mapping[str, float] = {}
    """For how long it fills each site, if that is known."""
    discard_beads = False
    """Whether it may send samples on beads to waste. So may an operator who clears a head."""

    def __init__(self, lab: LabParts, request: ExecutionRequest, caller: Caller) -> None:
        self.lab = lab
        self.request = request
        self.caller = caller
        self.ledger: LedgerReader = lab.ledger
        self.occupancy = Occupancy(lab.ledger, lab.runs)
        self._waited_for: set[str] = set()
        self._interlocks_read_by: Connection | None = None

    async def assess(self) -> Admitted | ExecutionRecord:
        """What may start, or the run that already has the request's key. Raises `Refusal`."""
        while True:
            if self.request.idempotency_key:
                self.lab.registry.get(self.request.device_id)
                if existing := await self.lab.runs.with_key(self.request):
                    return existing
            if (waiting := self.pass_checks()) is None:
                return self.admitted()
            await waiting

    def pass_checks(self) -> Awaitable[object] | None:
        self.device = self.lab.registry.get(self.request.device_id)
        self.staged = self.approval = self.occupied = None
        self.reached, self.charges, self.approved = (), (), (None, None)
        served = self.device.catalogue.capabilities.get(self.request.capability_id)
        for check in _checks_for(type(self), served):
            if found := check(self):
                if not isinstance(found, Blocker):
                    return found
                self.blocked(found)
        return None

    # What the policies decide

    def blocked(self, blocker: Blocker) -> None:
        raise Blocked(blocker)

    @property
    def needs_preview_id(self) -> bool:
        return bool(self.previewed)

    @property
    def containers_settled(self) -> bool:
        """Whether no other run is changing the containers, so that steps can be planned on them."""
        return self.occupancy.of_device(self.device, self.served.action) is None

    @property
    def current_revision(self) -> int:
        return self.device.state_revision

    @property
    def budgets_ahead(self) -> Ahead | None:
        return None

    # The checks

    def check_descriptor_revision(self) -> Finding:
        revision = self.device.catalogue.descriptor.descriptor_revision
        if self.request.expected_descriptor_revision not in (None, revision):
            raise Refusal(
                "descriptor_changed",
                f"The description of {self.device.device_id} has changed. Read it again with "
                "describe_device, and check your request against it.",
                descriptor_revision=revision,
            )
        return None

    def check_role(self) -> Finding:
        if not self.caller.ranks_as("operator"):
            message = f"Only an operator may run {self.request.capability_id}. Ask one."
            raise Refusal("forbidden", message, reason="role", required_role="operator")
        return None

    def check_latch(self) -> Finding:
        return status.latched(self.device)

    def check_storage(self) -> Finding:
        """A submission finds that out by trying."""
        return None

    def check_availability(self) -> Finding:
        device = self.device
        if self.lab.closing():
            raise Blocked(status.unavailable(device, "closing", "The server is shutting down."))
        if fault := status.invalid_state(device) or status.broken(device, look=not device.is_open):
            raise Blocked(fault)
        return status.disabled(device)

    def check_arguments(self) -> Finding:
        """The capability, its schema, its defaults and the limits in force."""
        self.served = self.device.catalogue.capability(self.request.capability_id)
        if not hasattr(self, "work") or self.work.served is not self.served:
            self.work = Preparation(self.request, self.served, for_preview=self.needs_preview_id)
        return self.work.check_arguments()

    def check_review(self) -> Finding:
        given = self.request.arguments
        refuse_handed_in(given["protocol"], self.caller)
        if not self.device.config.hardware:
            return None
        return self.lab.reviews.missing(self.device.device_id, given["sha256"])

    def check_opening(self) -> Finding:
        return self.open(self.device)

    def check_preparation(self) -> Finding:
        """The driver's own checks, and the steps that it plans."""
        if (turn := self.lab.ledger.turn).locked():
            return _unlocked(turn)
        return self.work.find_containers(self.ledger) or self.work.plan_steps(
            self.device, settled=self.containers_settled
        )

    def check_occupancy(self) -> Finding:
        self.occupied = self.occupancy.of_device(self.device, self.served.action)
        return self.occupied

    def check_interlocks(self) -> Finding:
        connection = self.device.connection
        if connection and connection is not self._interlocks_read_by:
            self._interlocks_read_by = connection
            return connection.read_interlocks()
        if opened := status.interlock_open(self.device):
            raise Blocked(opened)
        return None

    def check_reservations(self) -> Finding:
        if self.occupied or not self.served.action.occupies:
            return None
        self.occupied = self.occupancy.of_claims(self.work.containers.labware_ids)
        return self.occupied

    def check_containers(self) -> Finding:
        """The containers' states, the constraints, and every effect of every step."""
        self.staged = self.work.containers.stage(self.work.prepared)
        if self.staged and self.served.action.occupies and not self.occupied:
            if blocker := self.occupancy.of_claims(self.staged.claims()):
                return blocker
            if not (self.discard_beads or self.served.action.operator_only):
                refuse_wasted_beads(self.staged)
        return None

    def check_preview(self) -> Finding:
        if self.previewed and self.previewed != self.preview_id():
            raise preview_changed()
        return None

    def check_reach(self) -> Finding:
        """A device that the run reaches into must be as ready as its own."""
        action, devices = self.served.action, self.lab.registry.devices
        names = sorted(self.staged.other_devices) if self.staged and action.occupies else ()
        self.reached = tuple(devices[name] for name in names if name in devices)
        for other in self.reached:
            blocker = status.latched(other) or self.occupancy.of_device(other, action)
            if other.config.hardware:
                blocker = blocker or status.not_ready(other)
            if blocker:
                self.blocked(blocker)
        return None

    def check_sites(self) -> Finding:
        """A door, a tray or a rotor decides which of a device's sites an arm can get to."""
        for other in filter(publishes_reach, self.reached):
            if waiting := self.open(other):
                return waiting
            if other.is_open and self.staged and (blocker := out_of_reach(other, self.staged)):
                return blocker
        return None

    def check_state_revision(self) -> Finding:
        current, expected = self.current_revision, self.request.arguments.get(EXPECTED_REVISION)
        if expected != current:
            raise Refusal(
                "revision_conflict",
                f"The state revision of {self.device.device_id} is {current}, not {expected}: "
                "something has run since. Read its state again, and then decide.",
                state_revision=current,
            )
        return None

    def check_duration(self) -> Finding:
        declared_s, requested_s = self.served.action.deadline_s, self.work.arguments.requested_s
        self.expected_s, self.deadline_s = timing(declared_s, self.work.steps, requested_s)
        return None

    def check_windows(self) -> Finding:
        """Plans have first claim on the devices and sites that their windows need."""
        if not self.lab.windows.plans:
            return None
        uses_s = {each.device_id: self.expected_s for each in (self.device, *self.reached)}
        filled = sites_of(self.staged.after)[0] if self.staged else ()
        uses_s |= {site: self.stays_s.get(site, inf) for site in filled}
        return self.lab.windows.in_the_way(uses_s, self.plan_id, self.step_id)

    def check_settings(self) -> Finding:
        settings = [each for step in self.work.steps for each in step.settings]
        if violations := self.served.protocol_rules.violations(settings):
            raise violated("invalid_arguments", violations)
        return None

    def check_budgets(self) -> Finding:
        budgets, device_id, served = self.lab.budgets, self.device.device_id, self.served
        if waiting := self.work.add_up(self.staged) or budgets.loading(device_id, served):
            return waiting
        self.charges = budgets.charges(device_id, served, self.work.amounts, self.budgets_ahead)
        return None

    def check_approval(self) -> Finding:
        arguments, descriptor = self.work.fingerprint, self.device.catalogue.descriptor
        subject = Subject(
            device_id=self.device.device_id,
            capability_id=self.request.capability_id,
            arguments=self.request.arguments,
            effective_arguments=self.work.arguments.effective,
            descriptor_revision=descriptor.descriptor_revision,
            risk=self.served.action.risk,
            physical_execution=descriptor.physical_execution,
            effects=self.staged.forecast() if self.staged else [],
        )
        found = self.lab.approvals.find(self.caller, subject, arguments)
        found = found or self.ask_approval(subject, arguments)
        if found is None or found.approval.status != "approved":
            return not_approved(found)
        self.approval = found
        self.approved = found.approval.approval_id, found.approval.decided_by
        return None

    def ask_approval(self, subject: Subject, arguments: Fingerprint) -> ApprovalRequest | None:
        revisions = {subject.device_id: subject.descriptor_revision}
        return self.lab.approvals.request(self.caller, subject, arguments, revisions, self.predict)

    def open(self, device: Device) -> Finding:
        """Have a device opened, and wait for that once."""
        if device.is_open or device.config.mode == "schema_validation":
            return None
        if device.device_id in self._waited_for:
            raise Blocked(status.broken(device) or status.not_open_yet(device))
        self._waited_for.add(device.device_id)
        device.use()
        return device.wait_opened(OPEN_TIMEOUT_S)

    def preview_id(self) -> str:
        """It leaves out tips: other work takes some, and it does not matter which are used."""
        used = map(Draft(self.ledger).labware, self.staged.labware_ids if self.staged else ())
        labware = {e.labware_id: e.revision for e in filter(None, used) if not e.type.holds_tips}
        device = self.device.catalogue.descriptor
        work = [self.request.capability_id, self.work.arguments_digest, labware]
        where = [device.device_id, device.descriptor_revision, device.physical_execution]
        return digest([work, where])[-16:]

    def admitted(self) -> Admitted:
        action, staged = self.served.action, self.staged
        steps = self.work.steps
        metadata = RunMetadata(
            submitted_by=self.caller.name,
            deadline_s=self.deadline_s,
            occupies=action.occupies,
            approval_id=self.approved[0],
            approved_by=self.approved[1],
            plan_id=self.plan_id,
            planned_steps=len(steps),
            labware_ids=staged.labware_ids if staged else (),
            places=staged.places() if staged else (),
            moves=staged.moves if staged else {},
            state_revision=self.current_revision + action.occupies,
        )
        return Admitted(
            self.request,
            self.device,
            self.served,
            self.work.arguments.effective,
            steps,
            self.work.arguments.encoded,
            self.work.encoded_steps,
            metadata,
            self.work.shown,
            staged,
            self.reached,
            self.expected_s,
        )


def _choose_checks(
    policy: type[Submission], served: ServedCapability | None
) -> list[Callable[[Submission], Finding]]:
    """A capability that does not exist is refused by the check of its arguments."""
    return [
        getattr(policy, f"check_{name}")
        for name, applies in CHECKS.items()
        if applies is None or (applies(served) if served else name == "latch")
    ]


_checks_for: Callable[..., list[Callable[[Submission], Finding]]] = lru_cache(1024)(_choose_checks)


async def _unlocked(lock: asyncio.Lock) -> None:
    async with lock:
        pass
