"""A request on its way through admission."""

from dataclasses import dataclass, field
from typing import NamedTuple

from benchgate.lab.access.approvals import ApprovalRequest
from benchgate.lab.admission.budgets import Charge, Spending
from benchgate.lab.admission.containers import Prepared
from benchgate.lab.devices.connection import Connection
from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.model.blockers import Blocked, Blocker
from benchgate.model.ledger.draft import Draft, LedgerReader
from benchgate.model.plans.state import Grant
from benchgate.model.refusal import Error, Refusal
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRequest


class PlanContext(NamedTuple):
    """What a step's run has from its plan."""

    plan_id: str
    submitted_by: str
    grant: Grant | None


@dataclass
class Projection:
    """The lab as it will stand at some step of a plan."""

    ledger: Draft
    setup: LabwareSetup
    revisions: dict[str, int] = field(default_factory=dict)
    accounts: dict[str, Spending] = field(default_factory=dict)
    waited_s: float = 0
    """How much time is certain to have passed by then."""


@dataclass
class Case:
    """The request, and what the stages have found out so far."""

    request: ExecutionRequest
    caller: Caller
    books: LedgerReader
    dry: bool
    plan: PlanContext | None = None
    projection: Projection | None = None
    blockers: list[Error] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    waited_for_opening: bool = False
    prepared: Prepared | None = None
    interlocks_read_by: Connection | None = None
    expected_s: float = 0
    charges: list[Charge] = field(default_factory=list)
    approval_request: ApprovalRequest | None = None

    def blocked(self, refusal: Refusal | Blocker | None) -> None:
        """Refuse, unless this is a dry run, which lists what only time or an operator can lift."""
        if refusal and not self.dry:
            raise Blocked(refusal) if isinstance(refusal, Blocker) else refusal
        if refusal:
            self.blockers.append(refusal.error)
