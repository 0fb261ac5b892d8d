"""Deciding whether a request may run. A dry run is this same code, without the commit.

The stages, of which the first to fail refuses:

    device, idempotency, descriptor revision, e-stop latch, availability, capability, schema,
    defaults, limits, the driver's argument checks, occupancy, interlocks, containers and
    constraints, budgets, approval

Some stages must wait for a worker, and the lab moves on meanwhile. So after any wait the stages
are passed again from the top, and the last pass and the reservation happen in one turn of the loop.
"""

import asyncio
from collections.abc import Callable

from benchgate.lab.access.approvals import Approvals, not_approved
from benchgate.lab.admission.budgets import Budgets
from benchgate.lab.admission.case import Case
from benchgate.lab.admission.containers import Prepared, RequestContainers
from benchgate.lab.admission.occupancy import Occupancy
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.execution import Admitted
from benchgate.lab.runs.registry import Runs
from benchgate.model.audit import Subject
from benchgate.model.blockers import Blocked
from benchgate.model.catalogue import ServedCapability
from benchgate.model.data import JsonObject
from benchgate.model.ledger.moves import delivered
from benchgate.model.ledger.staging import Staged
from benchgate.model.ledger.views import forecast_of
from benchgate.model.manifest import EXPECTED_REVISION
from benchgate.model.refusal import Refusal
from benchgate.model.run import ExecutionRecord, RunMetadata
from benchgate.model.steps import timing

OPEN_PATIENCE_S = 15


class Stages:
    def __init__(
        self,
        ledger: Ledger,
        registry: DeviceRegistry,
        runs: Runs,
        budgets: Budgets,
        approvals: Approvals,
        closing: Callable[[], bool],
    ) -> None:
        self._closing = closing
        self._occupancy = Occupancy(ledger, runs)
        self._ledger = ledger
        self._registry = registry
        self._runs = runs
        self._budgets = budgets
        self._approvals = approvals

    async def assess(self, case: Case) -> Admitted | ExecutionRecord:
        """What may start, or the run that already has the request's key."""
        while (outcome := await self._pass(case)) is None:
            case.blockers.clear()
            case.unchecked.clear()
        return outcome

    async def _pass(self, case: Case) -> Admitted | ExecutionRecord | None:
        """One pass through the stages. It gives None if it had to wait, and only then."""
        request = case.request
        device = self._registry.get(request.device_id)
        if existing := await self._runs.with_key(request):
            return existing
        served = self._screen(case, device)
        arguments, filled = served.effective(device.device_id, request.arguments)

        if self._wants_opening(case, device, served):
            case.waited_for_opening = True
            await asyncio.wait([device.open()], timeout=OPEN_PATIENCE_S)
            return None
        if (served.uses_containers or served.action.prepares) and self._ledger.turn.locked():
            async with self._ledger.turn:
                return None
        containers = RequestContainers(case.books, device.device_id, served, filled)
        later = case.projection is not None
        occupied = self._occupancy.of_device(device, served.action, lasting=later)
        if containers.needs_preparing(case.prepared, settled=not (occupied or later)):
            case.prepared = await self._prepare(device, served, arguments, containers)
            return None
        steps = case.prepared.steps if case.prepared and served.action.prepares else ()

        case.blocked(occupied)
        connection = device.connection if device.is_open else None
        if (
            served.interlocks
            and connection
            and not later
            and case.interlocks_read_by is not connection
        ):
            case.interlocks_read_by = connection
            await connection.read_interlocks()
            return None
        if served.interlocks and later:
            case.unchecked.append("Interlocks are read just before each step.")
        elif served.interlocks and connection is None and case.dry:
            case.unchecked.append("The interlocks cannot be read while the device is closed.")
        elif served.interlocks and (blocker := status.interlock_open(device)):
            raise Blocked(blocker)

        staged = self._containers(case, containers, served, busy=occupied is not None)
        state_revision = self._revision(case, served)
        ahead = (case.projection.accounts, case.projection.waited_s) if case.projection else None
        case.charges = self._budgets.charges(device.device_id, served, filled, ahead)
        approval_id, approved_by = self._approval(case, device, served, arguments, staged)
        declared_s = served.action.deadline_s
        case.expected_s, deadline_s = timing(declared_s, steps, served.requested_s(filled))
        metadata = RunMetadata(
            submitted_by=case.caller.name,
            deadline_s=deadline_s,
            occupies=served.action.occupies,
            approval_id=approval_id,
            approved_by=approved_by,
            plan_id=case.plan.plan_id if case.plan else None,
            planned_steps=len(steps),
            labware_ids=staged.labware_ids if staged else (),
            places=staged.places() if staged else (),
            moves=delivered(staged.step_effects) if staged else {},
            state_revision=state_revision,
        )
        return Admitted(
            request, device, served, arguments, steps, metadata, containers.shown, staged
        )

    def _screen(self, case: Case, device: Device) -> ServedCapability:
        """The stages from the descriptor revision to the capability."""
        request, catalogue = case.request, device.catalogue
        revision = catalogue.descriptor.descriptor_revision
        if request.expected_descriptor_revision not in (None, revision):
            raise Refusal(
                "descriptor_changed",
                f"The description of {device.device_id} has changed. Read it again with "
                "describe_device, and check your request against it.",
                descriptor_revision=revision,
            )
        served = catalogue.capabilities.get(request.capability_id)
        if served and served.action.operator_only and not case.caller.ranks_as("operator"):
            message = f"Only an operator may run {request.capability_id}. Ask one."
            raise Refusal("forbidden", message, reason="role", required_role="operator")
        if served is None or served.action.occupies:
            case.blocked(status.latched(device))
        if case.dry and self._runs.storage_failing:
            case.blocked(storage_failed())
        if self._closing():
            raise Blocked(status.unavailable(device, "closing", "The server is shutting down."))
        if blocker := status.invalid_state(device) or status.broken(device):
            raise Blocked(blocker)
        case.blocked(status.disabled(device))
        return served or catalogue.capability(request.capability_id)

    def _wants_opening(self, case: Case, device: Device, served: ServedCapability) -> bool:
        if device.is_open or device.config.mode == "schema_validation":
            return False
        if case.dry and (device.config.hardware or not served.interlocks):
            if device.config.hardware and device.enabled:
                case.blocked(status.not_open_yet(device))
            return False
        if case.waited_for_opening:
            raise Blocked(status.not_open_yet(device))
        return True

    async def _prepare(
        self,
        device: Device,
        served: ServedCapability,
        arguments: JsonObject,
        containers: RequestContainers,
    ) -> Prepared:
        shown = containers.shown
        try:
            connection = await device.loaded()
            return await containers.accept(
                await connection.prepare(served.action.name, arguments, shown)
            )
        except Refusal as refusal:
            if refusal.code == "precondition_unmet":  # That is for a later stage to say.
                return Prepared(served, shown, (), refusal)
            if refusal.code != "backend_unavailable":
                raise
            cause = refusal.message.removesuffix(".")
            message = f"{device.device_id} could not check the request: {cause}."
            raise Blocked(status.unavailable(device, "not_checked", message)) from None

    def _containers(
        self, case: Case, containers: RequestContainers, served: ServedCapability, *, busy: bool
    ) -> Staged | None:
        occupies, in_use, later = served.action.occupies, busy, case.projection is not None
        if occupies and (
            refusal := self._occupancy.of_claims(containers.labware_ids, lasting=later)
        ):
            case.blocked(None if busy else refusal)
            in_use = True
        try:
            staged = containers.stage(case.prepared)
        except Refusal as refusal:
            if not (case.dry and in_use and refusal.details.get("precondition") != "certain"):
                raise
            case.unchecked.append(
                f"Another run is changing the containers. As they stand: {refusal.message}"
            )
            return None
        if staged and occupies and not in_use:
            case.blocked(self._occupancy.of_claims(staged.claims(), lasting=later))
            for other in filter(
                None, map(self._registry.devices.get, sorted(staged.other_devices))
            ):
                case.blocked(
                    status.latched(other)
                    or self._occupancy.of_device(other, served.action, lasting=later)
                )
        return staged

    def _revision(self, case: Case, served: ServedCapability) -> int:
        """The device's state revision once the run has been admitted."""
        device_id = case.request.device_id
        current = (
            case.projection.revisions[device_id]
            if case.projection
            else self._runs.state_revision(device_id)
        )
        expected = case.request.arguments.get(EXPECTED_REVISION)
        if served.action.kind == "write" and expected != current:
            raise Refusal(
                "revision_conflict",
                f"The state revision of {case.request.device_id} is {current}, not {expected}: "
                "something has run since. Read its state again, and then decide.",
                state_revision=current,
            )
        return current + served.action.occupies

    def _approval(
        self,
        case: Case,
        device: Device,
        served: ServedCapability,
        arguments: JsonObject,
        staged: Staged | None,
    ) -> tuple[str | None, str | None]:
        """The id of the approval that the run has, and who gave it."""
        case.approval_request, descriptor = None, device.catalogue.descriptor
        if not served.needs_approval or case.projection:  # A plan asks for its own, as a whole.
            return None, None
        if case.plan:
            grant = case.plan.grant
            if grant and grant.revisions.get(device.device_id) == descriptor.descriptor_revision:
                return grant.approval_id, grant.approved_by
            raise Refusal("approval_required", "The plan's approval does not cover this step.")
        subject = Subject(
            device_id=device.device_id,
            capability_id=case.request.capability_id,
            arguments=case.request.arguments,
            effective_arguments=arguments,
            descriptor_revision=descriptor.descriptor_revision,
            risk=served.action.risk,
            physical_execution=descriptor.physical_execution,
            effects=forecast_of(staged.after) if staged else [],
        )
        approval_request = self._approvals.find(case.caller, subject)
        if approval_request is None and not case.dry:
            approval_request = self._approvals.request(
                case.caller, subject, {device.device_id: subject.descriptor_revision}
            )
        if approval_request and approval_request.approval.status == "approved":
            case.approval_request = approval_request
            return approval_request.approval.approval_id, approval_request.approval.decided_by
        case.blocked(Blocked(not_approved(approval_request)))
        return None, None


def storage_failed() -> Refusal:
    return Refusal(
        "storage_failed",
        "The journal cannot be written, so nothing was sent. An operator must free the server's "
        "disk. If the server crashes first, a submitted request may appear as an unknown run.",
    )
