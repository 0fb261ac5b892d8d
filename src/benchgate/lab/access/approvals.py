"""Requests that wait for an operator's yes or no.

They live in memory, on the monotonic clock: a restart voids them all, and no change of the time
of day extends one. The journal has each request, decision and use.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeVar
from uuid import uuid4

from msgspec.json import encode
from msgspec.structs import asdict, replace

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.lab.services import wait_for_event
from benchgate.model.audit import Approval, Subject
from benchgate.model.blockers import Blocked, Blocker, Remedy
from benchgate.model.data import brief, digest
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.platform import now

T = TypeVar("T")

MAX_PENDING = 100
"""For one caller. A list longer than an operator can read would hide the request that matters."""
MAX_PENDING_BYTES = 8 * 2**20
"""For one caller. They are listed whole and in one reply, while a stop would wait."""


@dataclass
class ApprovalRequest:
    """A request for approval. `binding` is the hash of all that it is good for."""

    binding: str
    approval: Approval
    expires_s: float
    decided: asyncio.Event = field(default_factory=asyncio.Event)


class Approvals:
    def __init__(self, journal: Journal, expiry_s: float) -> None:
        self._expiry_s = expiry_s
        self._journal = journal
        self._loop = asyncio.get_running_loop()
        self._requests: dict[str, ApprovalRequest] = {}

    def find(self, caller: Caller, subject: Subject) -> ApprovalRequest | None:
        return self._current().get(_binding(caller, subject))

    def request(self, caller: Caller, subject: Subject) -> ApprovalRequest:
        """Put a request before the operator."""
        approvals = [approval_request.approval for approval_request in self._current().values()]
        pending = [a for a in approvals if a.requested_by == caller.name and a.status == "pending"]
        if len(pending) >= MAX_PENDING:
            message = f"You already have {MAX_PENDING} requests waiting for an operator."
            raise Refusal("limit_exceeded", message, limit="pending_approvals")
        if len(encode(pending)) > MAX_PENDING_BYTES:
            size = f"{MAX_PENDING_BYTES // 2**20} MiB"
            message = f"You already have more than {size} of requests waiting for an operator."
            raise Refusal("limit_exceeded", message, limit="pending_approval_bytes")
        approval = Approval(
            approval_id=uuid4().hex[:12],
            requested_by=caller.name,
            requested_at=now(),
            **asdict(subject),
            expires_in_s=self._expiry_s,
        )
        binding = _binding(caller, subject)
        self._requests[binding] = ApprovalRequest(
            binding, approval, self._loop.time() + self._expiry_s
        )
        self._journal.write_soon(
            changes.event("approval.requested", caller.name, subject.device_id, approval=approval)
        )
        return self._requests[binding]

    def spend(self, approval_request: ApprovalRequest) -> None:
        del self._requests[approval_request.binding]

    def refund(self, approval_request: ApprovalRequest) -> None:
        """Undo `spend`, for a run whose intent could not be written."""
        self._requests[approval_request.binding] = approval_request

    @contextmanager
    def spending(self, approval_request: ApprovalRequest | None) -> Iterator[None]:
        """Spend an approval, if there is one, and refund it if the block raises."""
        if approval_request:
            self.spend(approval_request)
        try:
            yield
        except Exception:
            if approval_request:
                self.refund(approval_request)
            raise

    def listed(self) -> list[Approval]:
        return [self._shown(approval_request) for approval_request in self._current().values()]

    async def once_approved(self, attempt: Callable[[], Awaitable[T]], until_s: float) -> T:
        """Make an attempt, and if it needs an approval that is decided in time, make it again."""
        while True:
            try:
                return await attempt()
            except Refusal as refusal:
                if refusal.code != "approval_required":
                    raise
                approval_request = self._with_id(refusal.details["approval_id"])
                within_s = min(until_s, approval_request.expires_s) - self._loop.time()
                if not await wait_for_event(approval_request.decided, within_s):
                    raise

    async def decide(
        self, approval_id: str, status: Literal["approved", "denied"], by: Caller, note: str | None
    ) -> Approval:
        """Say yes or no, which starts the expiry afresh. Raises `Refusal` or `StorageFailed`."""
        approval_request = self._with_id(approval_id)
        before = approval_request.approval
        event = changes.event(
            f"approval.{status}", by.name, before.device_id, approval_id=approval_id, note=note
        )
        if status == "denied":  # A no takes effect at once, and on a full disk too.
            self._journal.write_soon(event)
        else:
            await self._journal.commit(event)
            if (
                approval_request.approval.status == "denied"
                and approval_request.approval is not before
            ):
                raise Blocked(
                    not_approved(approval_request)
                )  # A no that came during the commit wins.
        approval_request.approval = replace(before, status=status, decided_by=by.name, note=note)
        approval_request.expires_s = self._loop.time() + self._expiry_s
        approval_request.decided.set()
        return self._shown(approval_request)

    def _shown(self, approval_request: ApprovalRequest) -> Approval:
        left_s = approval_request.expires_s - self._loop.time()
        return replace(approval_request.approval, expires_in_s=round(left_s, 1))

    def _with_id(self, approval_id: str) -> ApprovalRequest:
        for approval_request in self._current().values():
            if approval_request.approval.approval_id == approval_id:
                return approval_request
        raise Refusal(
            "unknown_approval",
            f"No request {brief(approval_id)!r} is waiting: it may have expired or been used, or "
            "the server has restarted. List those that are.",
            remedy=Remedy("list_approvals"),
            approval_id=brief(approval_id),
        )

    def _current(self) -> dict[str, ApprovalRequest]:
        at_s = self._loop.time()
        self._requests = {key: p for key, p in self._requests.items() if p.expires_s > at_s}
        return self._requests


def _binding(caller: Caller, subject: Subject) -> str:
    return digest(
        [caller.name, subject.descriptor_revision, subject.capability_id, subject.arguments]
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
    message = (
        "Submit exactly the same request again once it is approved; with wait_s, that waits for "
        "the decision. An operator must approve it."
    )
    return Blocker("approval_required", message, details, Remedy("approve", approval.approval_id))
