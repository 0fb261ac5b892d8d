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
from benchgate.lab.background import happens
from benchgate.model.audit import Approval, Subject
from benchgate.model.data import brief, digest
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.platform import now

T = TypeVar("T")

MOST_PENDING = 100
"""For one caller. A list longer than an operator can read would hide the request that matters."""
MOST_PENDING_BYTES = 8 * 2**20
"""For one caller. They are listed whole and in one reply, while a stop would wait."""


@dataclass
class Petition:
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
        self._petitions: dict[str, Petition] = {}

    def find(self, caller: Caller, subject: Subject) -> Petition | None:
        return self._current().get(_binding(caller, subject))

    def petition(self, caller: Caller, subject: Subject) -> Petition:
        """Put a request before the operator."""
        approvals = [petition.approval for petition in self._current().values()]
        pending = [a for a in approvals if a.requested_by == caller.name and a.status == "pending"]
        if len(pending) >= MOST_PENDING:
            message = f"You already have {MOST_PENDING} requests waiting for an operator."
            raise Refusal("limit_exceeded", message, limit="pending_approvals")
        if len(encode(pending)) > MOST_PENDING_BYTES:
            size = f"{MOST_PENDING_BYTES // 2**20} MiB"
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
        self._petitions[binding] = Petition(binding, approval, self._loop.time() + self._expiry_s)
        self._journal.keep(
            changes.event("approval.requested", caller.name, subject.device_id, approval=approval)
        )
        return self._petitions[binding]

    def spend(self, petition: Petition) -> None:
        del self._petitions[petition.binding]

    def refund(self, petition: Petition) -> None:
        """Undo `spend`, for a run whose intent could not be written."""
        self._petitions[petition.binding] = petition

    @contextmanager
    def spending(self, petition: Petition | None) -> Iterator[None]:
        """Spend an approval, if there is one, and refund it if the block raises."""
        if petition:
            self.spend(petition)
        try:
            yield
        except Exception:
            if petition:
                self.refund(petition)
            raise

    def listed(self) -> list[Approval]:
        return [self._shown(petition) for petition in self._current().values()]

    async def outlasting(self, attempt: Callable[[], Awaitable[T]], until_s: float) -> T:
        """Make an attempt, and if it needs an approval that is decided in time, make it again."""
        while True:
            try:
                return await attempt()
            except Refusal as refusal:
                if refusal.code != "approval_required":
                    raise
                petition = self._with_id(refusal.details["approval_id"])
                within_s = min(until_s, petition.expires_s) - self._loop.time()
                if not await happens(petition.decided, within_s):
                    raise

    async def decide(
        self, approval_id: str, status: Literal["approved", "denied"], by: Caller, note: str | None
    ) -> Approval:
        """Say yes or no, which starts the expiry afresh. Raises `Refusal` or `StorageFailed`."""
        petition = self._with_id(approval_id)
        before = petition.approval
        event = changes.event(
            f"approval.{status}", by.name, before.device_id, approval_id=approval_id, note=note
        )
        if status == "denied":  # A no takes effect at once, and on a full disk too.
            self._journal.keep(event)
        else:
            await self._journal.commit(event)
            if petition.approval.status == "denied" and petition.approval is not before:
                raise refusal_for(petition)  # A no that came during the commit wins.
        petition.approval = replace(before, status=status, decided_by=by.name, note=note)
        petition.expires_s = self._loop.time() + self._expiry_s
        petition.decided.set()
        return self._shown(petition)

    def _shown(self, petition: Petition) -> Approval:
        left_s = petition.expires_s - self._loop.time()
        return replace(petition.approval, expires_in_s=round(left_s, 1))

    def _with_id(self, approval_id: str) -> Petition:
        for petition in self._current().values():
            if petition.approval.approval_id == approval_id:
                return petition
        raise Refusal(
            "unknown_approval",
            f"No request {brief(approval_id)!r} is waiting: it may have expired or been used, or "
            "the server has restarted. `benchgate approve` lists those that are.",
            approval_id=brief(approval_id),
        )

    def _current(self) -> dict[str, Petition]:
        at_s = self._loop.time()
        self._petitions = {key: p for key, p in self._petitions.items() if p.expires_s > at_s}
        return self._petitions


def refusal_for(petition: Petition | None) -> Refusal:
    """The answer to a request that is not approved. A dry run has made no petition."""
    if petition is None:
        return Refusal("approval_required", "Submitting this will ask for an operator's approval.")
    approval = petition.approval
    details = {"approval_id": approval.approval_id, "status": approval.status}
    if approval.status == "denied":
        why = f": {approval.note}" if approval.note else ""
        message = f"{approval.decided_by} denied this request{why}. Do not send it again."
        return Refusal("forbidden", message, **details)
    return Refusal(
        "approval_required",
        f"An operator must approve this request, with `benchgate approve {approval.approval_id}`. "
        "Then submit exactly the same request again; with wait_s, that waits for the decision.",
        **details,
    )


def _binding(caller: Caller, subject: Subject) -> str:
    return digest(
        [caller.name, subject.descriptor_revision, subject.capability_id, subject.arguments]
    )
