"""Requests that wait for an operator's yes or no.

They live in memory, on the monotonic clock: a restart voids them all, and no change of the time
of day extends one. The journal has each request, decision and use.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar
from uuid import uuid4

from msgspec.structs import asdict, replace

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.lab.tasks import wait_for_event
from benchgate.model import chunked_json
from benchgate.model.audit import Approval, Subject
from benchgate.model.blockers import Blocker, Remedy
from benchgate.model.data import JsonObject, brief, digest
from benchgate.model.ledger.labware import LABWARE_ID, Labware
from benchgate.model.ledger.views import Forecast
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.platform import now

T = TypeVar("T")

MAX_PENDING = 100
"""For one caller. A list longer than an operator can read would hide the request that matters."""
MAX_PENDING_BYTES = 8 * 2**20
"""For one caller. They are listed whole and in one reply."""
MAX_ENDED = 100
ENDED_BYTES = 2**17
"""One that is larger is remembered without its arguments and effects."""

Predict = Callable[[], Awaitable[list[Forecast]]]
"""Gives a request's effects as the lab now stands. Raises `Refusal` if it could not run."""


class Fingerprint(NamedTuple):
    digest: str
    size: int


def fingerprint_of(arguments: JsonObject) -> Fingerprint:
    """It takes time in proportion to the arguments, so a caller works it out beforehand."""
    return Fingerprint(digest(arguments), len(chunked_json.encode(arguments)))


@dataclass
class ApprovalRequest:
    binding: str
    """The hash of all that it is good for."""
    revisions: Mapping[str, str]
    """The descriptor revision of each device that it would use."""
    approval: Approval
    size: int
    expires_s: float
    predict: Predict | None
    predicted_at: int = -1
    """The journal's count of commits by then. Until that moves, the prediction stands."""
    decided: asyncio.Event = field(default_factory=asyncio.Event)


class Approvals:
    """`revision_of` gives a device's descriptor revision, or None if it has left the lab.

    `labware_of` gives the labware that has an id, or None unless it is on a device.
    """

    def __init__(
        self,
        journal: Journal,
        expiry_s: float,
        revision_of: Callable[[str], str | None],
        labware_of: Callable[[str], Labware | None],
    ) -> None:
        self._expiry_s = expiry_s
        self._journal = journal
        self._revision_of = revision_of
        self._labware_of = labware_of
        self._loop = asyncio.get_running_loop()
        self._requests: dict[str, ApprovalRequest] = {}
        self._ended: dict[str, Approval] = {}

    def find(
        self, caller: Caller, subject: Subject, arguments: Fingerprint
    ) -> ApprovalRequest | None:
        """One that was approved for other effects than the subject's waits for a yes again."""
        self.drop_outdated()
        request = self._requests.get(_binding(caller, subject, arguments))
        if request and request.approval.status == "approved":
            self._predicted(request, subject.effects)
        return request

    def request(
        self,
        caller: Caller,
        subject: Subject,
        arguments: Fingerprint,
        revisions: Mapping[str, str],
        predict: Predict | None = None,
    ) -> ApprovalRequest:
        """Put a request before the operator. It lapses if any of the `revisions` changes."""
        self._refuse_if_too_many(caller)
        approval = Approval(
            approval_id=uuid4().hex[:12],
            requested_by=caller.name,
            requested_at=now(),
            **asdict(subject),
            expires_in_s=self._expiry_s,
            prediction=self._prediction_of(subject.effects),
        )
        request = ApprovalRequest(
            _binding(caller, subject, arguments),
            revisions,
            approval,
            2 * arguments.size,  # It has them as given, and with their defaults.
            self._loop.time() + self._expiry_s,
            predict if subject.effects else None,
        )
        self._requests[request.binding] = request
        self._record_asking(approval)
        return request

    def spend(self, request: ApprovalRequest, **used_for: str) -> None:
        self._end(request, status="used", **used_for)

    def refund(self, request: ApprovalRequest) -> None:
        """Undo `spend`, for a run whose intent could not be written."""
        self._requests[request.binding] = request
        self._ended.pop(request.approval.approval_id, None)

    @contextmanager
    def spending(self, request: ApprovalRequest | None, plan_id: str) -> Iterator[None]:
        """Spend an approval, if there is one, and refund it if the block raises."""
        if request:
            self.spend(request, plan_id=plan_id)
        try:
            yield
        except Exception:
            if request:
                self.refund(request)
            raise

    def listed(self) -> list[Approval]:
        self.drop_outdated()
        return [self._shown(request) for request in self._requests.values()]

    def drop_outdated(self) -> None:
        """Forget the requests that have expired, and those for a device that has changed."""
        at_s = self._loop.time()
        for request in list(self._requests.values()):
            changed = any(self._revision_of(n) != seen for n, seen in request.revisions.items())
            if changed or request.expires_s <= at_s:
                self._end(request, status="denied" if _is_denied(request) else "expired")

    async def afresh(self, approval_id: str) -> Approval:
        """A request with its effects as the lab now stands, or as it ended. Raises `Refusal`."""
        self.drop_outdated()
        if ended := self._ended.get(approval_id):
            return ended
        request, commits = self._with_id(approval_id), self._journal.writer.commits
        if request.predict and request.predicted_at != commits and not _is_denied(request):
            try:
                effects = await request.predict()
            except Refusal as refusal:
                request.approval = replace(request.approval, problem=refusal.message)
            else:
                if self._requests.get(request.binding) is request:  # It may have been used.
                    self._predicted(request, effects)
                    request.predicted_at = commits
        return self._ended.get(approval_id) or self._shown(request)

    async def approve_as_seen(
        self, approval_id: str, prediction: str, by: Caller, note: str | None
    ) -> Approval:
        """Raises `Refusal` if it would now do something else."""
        current = await self.afresh(approval_id)
        waits = current.status in ("pending", "approved")
        if waits and (current.problem or current.prediction != prediction):
            message = (
                "The lab has changed, and this would no longer do what you were shown. It has not "
                "been approved. Look at what it would do now."
            )
            raise Refusal("revision_conflict", message, approval_id=approval_id)
        return await self.decide(approval_id, "approved", by, note)

    async def once_approved(self, attempt: Callable[[], Awaitable[T]], until_s: float) -> T:
        """Make an attempt, and if it needs an approval that is decided in time, make it again."""
        while True:
            try:
                return await attempt()
            except Refusal as refusal:
                if refusal.code != "approval_required":
                    raise
                request = self._with_id(refusal.details["approval_id"])
                within_s = min(until_s, request.expires_s) - self._loop.time()
                if not await wait_for_event(request.decided, within_s):
                    raise

    async def decide(
        self, approval_id: str, status: Literal["approved", "denied"], by: Caller, note: str | None
    ) -> Approval:
        """Say yes or no, which starts the expiry afresh. Raises `Refusal` or `StorageFailed`.

        A no is final. It takes effect at once, and so on a full disk too.
        """
        request = self._with_id(approval_id)
        device_id, seen = request.approval.device_id, request.approval
        event = changes.event(
            f"approval.{status}", by.name, device_id, approval_id=approval_id, note=note
        )
        if status == "denied":
            self._journal.write_soon(event)
        else:
            _refuse_if_denied(request)
            await self._journal.commit(event)
            _refuse_if_denied(self._with_id(approval_id))  # A no or a reload meanwhile wins.
            # The yes is for the effects that it was given for, whatever was predicted meanwhile.
            request.approval, request.predicted_at = seen, -1
        request.approval = replace(request.approval, status=status, decided_by=by.name, note=note)
        request.expires_s = self._loop.time() + self._expiry_s
        request.decided.set()
        return self._shown(request)

    def _predicted(self, request: ApprovalRequest, effects: list[Forecast]) -> None:
        was, prediction = request.approval, self._prediction_of(effects)
        request.approval = replace(was, effects=effects, prediction=prediction, problem=None)
        if was.status == "approved" and prediction != was.prediction:
            request.approval = replace(
                request.approval, status="pending", decided_by=None, note=None, asked_again=True
            )
            request.decided = asyncio.Event()
            request.expires_s = self._loop.time() + self._expiry_s
            self._record_asking(request.approval)

    def _prediction_of(self, effects: list[Forecast]) -> str:
        """Tips are left out: other work takes some, and it does not matter which are used.

        Labware counts by its id, but what a plan loads has another id in each rehearsal.
        """
        present = {each.container_id: self._labware_of(each.container_id) for each in effects}
        tips = {name for name, labware in present.items() if labware and labware.type.holds_tips}
        counted = [each for each in effects if each.container_id not in tips]
        text = chunked_json.encode(counted).decode()
        text = LABWARE_ID.sub(lambda found: found[0] if present.get(found[0]) else "", text)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def _record_asking(self, approval: Approval) -> None:
        asked = ("approval.requested", approval.requested_by, approval.device_id)
        self._journal.write_soon(changes.event(*asked, approval=approval))

    def _end(self, request: ApprovalRequest, **outcome: str) -> None:
        del self._requests[request.binding]
        ended = replace(request.approval, expires_in_s=0, problem=None, **outcome)
        if request.size > ENDED_BYTES:
            ended = replace(ended, arguments={}, effective_arguments={}, effects=[])
        self._ended[ended.approval_id] = ended
        if len(self._ended) > MAX_ENDED:
            del self._ended[next(iter(self._ended))]

    def _refuse_if_too_many(self, caller: Caller) -> None:
        self.drop_outdated()
        sizes = [
            request.size
            for request in self._requests.values()
            if (request.approval.requested_by, request.approval.status) == (caller.name, "pending")
        ]
        if len(sizes) >= MAX_PENDING:
            message = f"You already have {MAX_PENDING} requests waiting for an operator."
            raise Refusal("limit_exceeded", message, limit="pending_approvals")
        if sum(sizes) > MAX_PENDING_BYTES:
            size = f"{MAX_PENDING_BYTES // 2**20} MiB"
            message = f"You already have more than {size} of requests waiting for an operator."
            raise Refusal("limit_exceeded", message, limit="pending_approval_bytes")

    def _shown(self, request: ApprovalRequest) -> Approval:
        left_s = request.expires_s - self._loop.time()
        return replace(request.approval, expires_in_s=round(left_s, 1))

    def _with_id(self, approval_id: str) -> ApprovalRequest:
        self.drop_outdated()
        for request in self._requests.values():
            if request.approval.approval_id == approval_id:
                return request
        raise Refusal(
            "unknown_approval",
            f"No request {brief(approval_id)!r} is waiting: it may have expired or been used, its "
            "device may have changed, or the server has restarted. List those that are.",
            approval_id=brief(approval_id),
            remedy=Remedy("list_approvals"),
        )


def not_approved(request: ApprovalRequest | None) -> Blocker:
    """Why work that needs approval cannot start. A dry run has made no request."""
    if request is None:
        return Blocker("approval_required", "Submitting this will ask for an operator's approval.")
    approval = request.approval
    details = {"approval_id": approval.approval_id, "status": approval.status}
    if approval.status == "denied":
        why = f": {approval.note}" if approval.note else ""
        message = f"{approval.decided_by} denied this request{why}. Do not send it again."
        return Blocker("forbidden", message, details)
    changed = "Its effects have changed since it was approved. " if approval.asked_again else ""
    message = changed + (
        "This needs approval. Once it has that, submit exactly the same request again; with "
        "wait_s, that waits for the decision. An operator must approve it."
    )
    return Blocker("approval_required", message, details, Remedy("approve", approval.approval_id))


def _is_denied(request: ApprovalRequest) -> bool:
    return request.approval.status == "denied"


def _refuse_if_denied(request: ApprovalRequest) -> None:
    if _is_denied(request):
        approval = request.approval
        message = (
            f"{approval.decided_by} denied this request, and a denial is final. Once it has "
            "expired, the caller can ask again."
        )
        raise Refusal("forbidden", message, approval_id=approval.approval_id, status="denied")


def _binding(caller: Caller, subject: Subject, arguments: Fingerprint) -> str:
    return digest(
        [caller.name, subject.descriptor_revision, subject.capability_id, arguments.digest]
    )
