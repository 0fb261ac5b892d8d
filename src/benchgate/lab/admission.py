"""Deciding whether a request may run. A dry run is this same code, without the commit.

The stages, of which the first to fail refuses:

    device, idempotency, descriptor revision, e-stop latch, availability, capability, schema,
    defaults, limits, the driver's argument checks, occupancy, interlocks, containers and
    constraints, budgets, approval

Some stages must wait for a worker, and the lab moves on meanwhile. So after any wait the stages
are passed again from the top, and the last pass and the reservation happen in one turn of the loop.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

from benchgate.api.results import PlannedStep, Prediction
from benchgate.journal.writer import StorageFailed
from benchgate.lab import standing
from benchgate.lab.approvals import Approvals, Petition, refusal_for
from benchgate.lab.background import happens
from benchgate.lab.budgets import Budgets, Charge
from benchgate.lab.device import Device
from benchgate.lab.execution import Admitted
from benchgate.lab.handling import Handling, Prepared
from benchgate.lab.ledger import Ledger
from benchgate.lab.roster import Roster
from benchgate.lab.runs import Runs
from benchgate.lab.session import Session
from benchgate.model.data import JsonObject
from benchgate.model.ledger.books import Books
from benchgate.model.ledger.moves import delivered
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.model.ledger.staging import Claim, Staged, reach_into
from benchgate.model.ledger.unmet import precondition_unmet
from benchgate.model.ledger.views import forecast_of
from benchgate.model.manifest import EXPECTED_REVISION
from benchgate.model.offer import Offer
from benchgate.model.refusal import Error, Refusal, Violation
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRecord, ExecutionRequest, Terms
from benchgate.model.steps import Step, timing

OPEN_PATIENCE_S = 15


@dataclass
class _Case:
    """One request on its way through the stages, and what the waits have found out."""

    request: ExecutionRequest
    caller: Caller
    books: Books
    dry: bool
    blockers: list[Error] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    waited_for_opening: bool = False
    prepared: Prepared | None = None
    interlocks_read_by: Session | None = None
    expected_s: float = 0
    charges: list[Charge] = field(default_factory=list)
    petition: Petition | None = None

    def blocked(self, refusal: Refusal | None) -> None:
        """Refuse, unless this is a dry run, which lists what only time or an operator can lift."""
        if refusal and not self.dry:
            raise refusal
        if refusal:
            self.blockers.append(refusal.error)


class Admission:
    def __init__(
        self, ledger: Ledger, roster: Roster, runs: Runs, budgets: Budgets, approvals: Approvals
    ) -> None:
        self.closing = False
        self._ledger = ledger
        self._roster = roster
        self._runs = runs
        self._budgets = budgets
        self._approvals = approvals

    async def submit(
        self, request: ExecutionRequest, caller: Caller, wait_s: float
    ) -> ExecutionRecord:
        loop = asyncio.get_running_loop()
        until_s = loop.time() + wait_s
        while True:
            case = _Case(request, caller, self._ledger, dry=False)
            try:
                admitted = await self._assess(case)
                break
            except Refusal as refusal:
                waits = refusal.code == "approval_required"
                approval_id, left_s = refusal.details.get("approval_id", ""), until_s - loop.time()
                if not (waits and await self._approvals.is_decided(approval_id, left_s)):
                    raise
        if isinstance(admitted, ExecutionRecord):
            return await self._runs.record(admitted.run_id, until_s - loop.time())

        run, synced = self._runs.start(admitted, list(self._budgets.spend(case.charges)))
        if case.petition:
            self._approvals.spend(case.petition)
        if case.petition or case.charges:
            synced.add_done_callback(lambda _: self._refund(case) if synced.exception() else None)
        accepted = run.record
        await happens(run.ended, until_s - loop.time())
        try:
            await asyncio.shield(synced)
        except StorageFailed:
            raise _storage_failed() from None
        return run.record if wait_s else accepted

    async def check(self, request: ExecutionRequest, caller: Caller) -> Prediction:
        case = _Case(request, caller, self._ledger, dry=True)
        admitted = await self._assess(case)
        steps: tuple[Step, ...]
        staged = None if isinstance(admitted, ExecutionRecord) else admitted.staged
        if isinstance(admitted, ExecutionRecord):
            existing, arguments, steps = admitted.run_id, admitted.effective_arguments, ()
            revision, physical = admitted.descriptor_revision, admitted.physical_execution
            deadline_s = self._runs.find(admitted.run_id).terms.deadline_s
        else:
            descriptor = admitted.device.catalogue.descriptor
            existing, arguments, steps = None, admitted.arguments, admitted.steps
            revision, physical = descriptor.descriptor_revision, descriptor.physical_execution
            deadline_s = admitted.terms.deadline_s
        return Prediction(
            ready=not case.blockers,
            blockers=case.blockers,
            unchecked=case.unchecked,
            existing_run_id=existing,
            effective_arguments=arguments,
            descriptor_revision=revision,
            physical_execution=physical,
            steps=[PlannedStep(step.name, step.duration_s) for step in steps],
            effects=forecast_of(staged.after) if staged else [],
            expected_duration_s=case.expected_s,
            deadline_s=deadline_s,
        )

    async def _assess(self, case: _Case) -> Admitted | ExecutionRecord:
        """What may start, or the run that already has the request's key."""
        while (outcome := await self._pass(case)) is None:
            case.blockers.clear()
            case.unchecked.clear()
        return outcome

    async def _pass(self, case: _Case) -> Admitted | ExecutionRecord | None:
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
        occupied = _occupied(device, offer) or self._reached_into(device, offer)
        if handling.needs_preparing(case.prepared, settled=not occupied):
            case.prepared = await self._prepare(device, offer, arguments, handling.shown)
            return None
        steps = case.prepared.steps if case.prepared and offer.action.prepares else ()

        case.blocked(occupied)
        session = device.session if device.is_open else None
        if offer.interlocks and session and case.interlocks_read_by is not session:
            case.interlocks_read_by = session
            await session.read_interlocks()
            return None
        if offer.interlocks and session is None and case.dry:
            case.unchecked.append("The interlocks cannot be read while the device is closed.")
        elif offer.interlocks and (refusal := standing.interlock_open(device)):
            raise refusal

        staged = self._containers(case, handling, offer, busy=occupied is not None)
        state_revision = self._revision(case, offer)
        case.charges = self._budgets.charges(device.device_id, offer, filled)
        approval = self._approval(case, device, offer, arguments, staged)
        declared_s = offer.action.deadline_s
        case.expected_s, deadline_s = timing(declared_s, steps, offer.requested_s(filled))
        terms = Terms(
            submitted_by=case.caller.name,
            deadline_s=deadline_s,
            occupies=offer.action.occupies,
            approval_id=approval.approval.approval_id if approval else None,
            approved_by=approval.approval.decided_by if approval else None,
            labware_ids=staged.labware_ids if staged else (),
            places=staged.places() if staged else (),
            moves=delivered(staged.step_effects) if staged else {},
            state_revision=state_revision,
        )
        return Admitted(request, device, offer, arguments, steps, terms, handling.shown, staged)

    def _screen(self, case: _Case, device: Device) -> Offer:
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
        if offer is None or offer.action.occupies:
            case.blocked(standing.latched(device))
        if case.dry and self._runs.storage_failing:
            case.blocked(_storage_failed())
        if self.closing:
            raise standing.unavailable(device, "closing", "The server is shutting down.")
        if refusal := standing.invalid_state(device) or standing.broken(device):
            raise refusal
        case.blocked(standing.disabled(device))
        return offer or catalogue.offer(request.capability_id)

    def _wants_opening(self, case: _Case, device: Device, offer: Offer) -> bool:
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
        self, device: Device, offer: Offer, arguments: JsonObject, shown: Snapshot | None
    ) -> Prepared:
        try:
            session = await device.loaded()
            return Prepared(
                offer, shown, await session.prepare(offer.action.name, arguments, shown)
            )
        except Refusal as refusal:
            if refusal.code == "precondition_unmet":  # That is for a later stage to say.
                return Prepared(offer, shown, (), refusal)
            if refusal.code != "backend_unavailable":
                raise
            message = f"{device.device_id} could not check the request: {refusal.message}."
            raise standing.unavailable(device, "not_checked", message) from None

    def _containers(
        self, case: _Case, handling: Handling, offer: Offer, *, busy: bool
    ) -> Staged | None:
        occupies, in_use = offer.action.occupies, busy
        if occupies and (refusal := self._reserved(handling.labware_ids)):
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
            case.blocked(self._reserved(staged.claims()))
            for other in filter(None, map(self._roster.devices.get, sorted(staged.other_devices))):
                case.blocked(standing.latched(other) or _occupied(other, offer))
        return staged

    def _reserved(self, claims: Iterable[Claim]) -> Refusal | None:
        for claim in claims:
            if run_id := self._ledger.reserved.get(claim):
                labware = self._ledger.labware(claim) if isinstance(claim, str) else None
                what = labware.address if labware else f"a place on {claim[1]}"
                advice = self._how_it_ends(run_id)
                violation = Violation(
                    (), f"{what} is reserved by run {run_id}. {advice}", rule="unreserved"
                )
                return precondition_unmet([violation], active_run_id=run_id)
        return None

    def _reached_into(self, device: Device, offer: Offer) -> Refusal | None:
        if offer.action.occupies and (
            run_id := self._ledger.reserved.get(reach_into(device.device_id))
        ):
            message = (
                f"Run {run_id} of another device is reaching into {device.device_id}. "
                f"{self._how_it_ends(run_id)}."
            )
            return Refusal("device_busy", message, active_run_id=run_id, state="busy")
        return None

    def _how_it_ends(self, run_id: str) -> str:
        over = self._runs.find(run_id).record.final
        return "An operator must resolve that run" if over else "Wait for it"

    def _revision(self, case: _Case, offer: Offer) -> int:
        """The device's state revision once the run has been admitted."""
        current = self._runs.state_revision(case.request.device_id)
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
        self,
        case: _Case,
        device: Device,
        offer: Offer,
        arguments: JsonObject,
        staged: Staged | None,
    ) -> Petition | None:
        case.petition = None
        if offer.needs_approval:
            asked = (case.caller, case.request, device.catalogue.descriptor)
            petition = self._approvals.find(*asked)
            if petition is None and not case.dry:
                effects = forecast_of(staged.after) if staged else []
                petition = self._approvals.petition(*asked, arguments, offer.action.risk, effects)
            if petition and petition.approval.status == "approved":
                case.petition = petition
            else:
                case.blocked(refusal_for(petition))
        return case.petition

    def _refund(self, case: _Case) -> None:
        self._budgets.refund(case.charges)
        if case.petition:
            self._approvals.refund(case.petition)


def _storage_failed() -> Refusal:
    return Refusal(
        "storage_failed",
        "The journal cannot be written, so nothing was sent. An operator must free the server's "
        "disk. If the server crashes first, a submitted request may appear as an unknown run.",
    )


def _occupied(device: Device, offer: Offer) -> Refusal | None:
    name, holder = device.device_id, device.holder
    if offer.action.occupies and holder and holder.record.final:
        return Refusal(
            "device_busy",
            f"{name} is held by run {holder.run_id}, which ended {holder.record.status}. An "
            "operator "
            f"must look at the device and run `benchgate resolve {holder.run_id}`.",
            active_run_id=holder.run_id,
            state="needs_attention",
        )
    if not (offer.action.occupies or offer.action.needs_link):
        return None
    for activity in device.activities.values():
        run = activity.run
        # A run may queue behind a read, unless that is overdue and might never end.
        if activity.needs_link and (run.terms.occupies or run.record.final):
            advice = "Wait for it with get_execution and wait_s, then submit again."
            if run.record.final:
                advice = (
                    f"Its driver has not returned; an operator can run `benchgate restart {name}`."
                )
            message = f"{name} is busy with run {run.run_id}. {advice}"
            return Refusal("device_busy", message, active_run_id=run.run_id, state="busy")
    return None
