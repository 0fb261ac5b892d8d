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

from benchgate.lab import standing
from benchgate.lab.admission.case import Case
from benchgate.lab.admission.occupancy import Occupancy
from benchgate.lab.approvals import Approvals, refusal_for
from benchgate.lab.budgets import Budgets
from benchgate.lab.device import Device
from benchgate.lab.execution import Admitted
from benchgate.lab.handling import Handling, Prepared
from benchgate.lab.ledger import Ledger
from benchgate.lab.roster import Roster
from benchgate.lab.runs import Runs
from benchgate.model.audit import Subject
from benchgate.model.data import JsonObject
from benchgate.model.ledger.moves import delivered
from benchgate.model.ledger.staging import Staged
from benchgate.model.ledger.views import forecast_of
from benchgate.model.manifest import EXPECTED_REVISION
from benchgate.model.offer import Offer
from benchgate.model.refusal import Refusal
from benchgate.model.run import ExecutionRecord, Terms
from benchgate.model.steps import timing

OPEN_PATIENCE_S = 15


class Stages:
    def __init__(
        self,
        ledger: Ledger,
        roster: Roster,
        runs: Runs,
        budgets: Budgets,
        approvals: Approvals,
        closing: Callable[[], bool],
    ) -> None:
        self._closing = closing
        self._occupancy = Occupancy(ledger, runs)
        self._ledger = ledger
        self._roster = roster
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
        device = self._roster.get(request.device_id)
        if writing := self._runs.being_written(request):
            await asyncio.wait([writing])
            return None
        if existing := self._runs.with_key(request):
            return existing
        offer = self._screen(case, device)
        arguments, filled = offer.effective(device.device_id, request.arguments)

        if self._wants_opening(case, device, offer):
            case.waited_for_opening = True
            await asyncio.wait([device.open()], timeout=OPEN_PATIENCE_S)
            return None
        if (offer.uses_containers or offer.action.prepares) and self._ledger.turn.locked():
            async with self._ledger.turn:
                return None
        handling = Handling(case.books, device.device_id, offer, filled)
        later = case.projection is not None
        occupied = self._occupancy.of_device(device, offer.action, lasting=later)
        if handling.needs_preparing(case.prepared, settled=not (occupied or later)):
            case.prepared = await self._prepare(device, offer, arguments, handling)
            return None
        steps = case.prepared.steps if case.prepared and offer.action.prepares else ()

        case.blocked(occupied)
        session = device.session if device.is_open else None
        if offer.interlocks and session and not later and case.interlocks_read_by is not session:
            case.interlocks_read_by = session
            await session.read_interlocks()
            return None
        if offer.interlocks and later:
            case.unchecked.append("Interlocks are read just before each step.")
        elif offer.interlocks and session is None and case.dry:
            case.unchecked.append("The interlocks cannot be read while the device is closed.")
        elif offer.interlocks and (refusal := standing.interlock_open(device)):
            raise refusal

        staged = self._containers(case, handling, offer, busy=occupied is not None)
        state_revision = self._revision(case, offer)
        ahead = (case.projection.accounts, case.projection.waited_s) if case.projection else None
        case.charges = self._budgets.charges(device.device_id, offer, filled, ahead)
        approval_id, approved_by = self._approval(case, device, offer, arguments, staged)
        declared_s = offer.action.deadline_s
        case.expected_s, deadline_s = timing(declared_s, steps, offer.requested_s(filled))
        terms = Terms(
            submitted_by=case.caller.name,
            deadline_s=deadline_s,
            occupies=offer.action.occupies,
            approval_id=approval_id,
            approved_by=approved_by,
            plan_id=case.plan.plan_id if case.plan else None,
            planned_steps=len(steps),
            labware_ids=staged.labware_ids if staged else (),
            places=staged.places() if staged else (),
            moves=delivered(staged.step_effects) if staged else {},
            state_revision=state_revision,
        )
        return Admitted(request, device, offer, arguments, steps, terms, handling.shown, staged)

    def _screen(self, case: Case, device: Device) -> Offer:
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
        offer = catalogue.offers.get(request.capability_id)
        if offer and offer.action.operator_only and not case.caller.ranks_as("operator"):
            message = f"Only an operator may run {request.capability_id}. Ask one."
            raise Refusal("forbidden", message, reason="role", required_role="operator")
        if offer is None or offer.action.occupies:
            case.blocked(standing.latched(device))
        if case.dry and self._runs.storage_failing:
            case.blocked(storage_failed())
        if self._closing():
            raise standing.unavailable(device, "closing", "The server is shutting down.")
        if refusal := standing.invalid_state(device) or standing.broken(device):
            raise refusal
        case.blocked(standing.disabled(device))
        return offer or catalogue.offer(request.capability_id)

    def _wants_opening(self, case: Case, device: Device, offer: Offer) -> bool:
        if device.is_open or device.config.mode == "schema_validation":
            return False
        if case.dry and (device.config.hardware or not offer.interlocks):
            if device.config.hardware and device.enabled:
                case.blocked(standing.not_open_yet(device))
            return False
        if case.waited_for_opening:
            raise standing.not_open_yet(device)
        return True

    async def _prepare(
        self, device: Device, offer: Offer, arguments: JsonObject, handling: Handling
    ) -> Prepared:
        shown = handling.shown
        try:
            session = await device.loaded()
            return await handling.accept(await session.prepare(offer.action.name, arguments, shown))
        except Refusal as refusal:
            if refusal.code == "precondition_unmet":  # That is for a later stage to say.
                return Prepared(offer, shown, (), refusal)
            if refusal.code != "backend_unavailable":
                raise
            cause = refusal.message.removesuffix(".")
            message = f"{device.device_id} could not check the request: {cause}."
            raise standing.unavailable(device, "not_checked", message) from None

    def _containers(
        self, case: Case, handling: Handling, offer: Offer, *, busy: bool
    ) -> Staged | None:
        occupies, in_use, later = offer.action.occupies, busy, case.projection is not None
        if occupies and (refusal := self._occupancy.of_claims(handling.labware_ids, lasting=later)):
            case.blocked(None if busy else refusal)
            in_use = True
        try:
            staged = handling.stage(case.prepared)
        except Refusal as refusal:
            if not (case.dry and in_use and refusal.details.get("precondition") != "certain"):
                raise
            case.unchecked.append(
                f"Another run is changing the containers. As they stand: {refusal.message}"
            )
            return None
        if staged and occupies and not in_use:
            case.blocked(self._occupancy.of_claims(staged.claims(), lasting=later))
            for other in filter(None, map(self._roster.devices.get, sorted(staged.other_devices))):
                case.blocked(
                    standing.latched(other)
                    or self._occupancy.of_device(other, offer.action, lasting=later)
                )
        return staged

    def _revision(self, case: Case, offer: Offer) -> int:
        """The device's state revision once the run has been admitted."""
        device_id = case.request.device_id
        current = (
            case.projection.revisions[device_id]
            if case.projection
            else self._runs.state_revision(device_id)
        )
        expected = case.request.arguments.get(EXPECTED_REVISION)
        if offer.action.kind == "write" and expected != current:
            raise Refusal(
                "revision_conflict",
                f"The state revision of {case.request.device_id} is {current}, not {expected}: "
                "something has run since. Read its state again, and then decide.",
                state_revision=current,
            )
        return current + offer.action.occupies

    def _approval(
        self, case: Case, device: Device, offer: Offer, arguments: JsonObject, staged: Staged | None
    ) -> tuple[str | None, str | None]:
        """The id of the approval that the run has, and who gave it."""
        case.petition, descriptor = None, device.catalogue.descriptor
        if not offer.needs_approval or case.projection:  # A plan asks for its own, as a whole.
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
            risk=offer.action.risk,
            physical_execution=descriptor.physical_execution,
            effects=forecast_of(staged.after) if staged else [],
        )
        petition = self._approvals.find(case.caller, subject)
        if petition is None and not case.dry:
            petition = self._approvals.petition(case.caller, subject)
        if petition and petition.approval.status == "approved":
            case.petition = petition
            return petition.approval.approval_id, petition.approval.decided_by
        case.blocked(refusal_for(petition))
        return None, None


def storage_failed() -> Refusal:
    return Refusal(
        "storage_failed",
        "The journal cannot be written, so nothing was sent. An operator must free the server's "
        "disk. If the server crashes first, a submitted request may appear as an unknown run.",
    )
