"""Which protocols may run: on hardware, only the versions that an operator has reviewed."""

from collections.abc import Callable

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.reader import Reader
from benchgate.model.blockers import Blocker, Remedy
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller

_FACT = "protocol_review/"


def refuse_handed_in(name: str, caller: Caller) -> None:
    """A file that an operator has handed in stays theirs."""
    if name.endswith(".py") and not caller.ranks_as("operator"):
        message = "Only an operator may run a file. Choose a name from list_protocols."
        raise Refusal("forbidden", message, reason="role", required_role="operator")


class Reviews:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._reviewed = set(journal.read_blocking(Reader.facts, _FACT))
        self.on_withdrawal: list[Callable[[str], None]] = []
        """Each is given the actor, and halts whatever is under way that now lacks its review."""

    async def record(
        self, device_id: str, sha256: str, actor: str, note: str | None, *, reviewed: bool
    ) -> None:
        """Raises `StorageFailed`. A withdrawal holds from now on, even if it cannot be stored."""
        key = f"{sha256}/{device_id}"
        kind = "protocol.reviewed" if reviewed else "protocol.review_withdrawn"
        if not reviewed:
            self._reviewed.discard(key)
            for halt in self.on_withdrawal:
                halt(actor)
        await self._journal.commit(
            changes.fact_changed(_FACT + key, actor if reviewed else None),
            changes.event(kind, actor, device_id, sha256=sha256, note=note),
        )
        if reviewed:
            self._reviewed.add(key)

    def missing(self, device_id: str, sha256: str) -> Blocker | None:
        if f"{sha256}/{device_id}" in self._reviewed:
            return None
        return Blocker(
            "protocol_not_reviewed",
            f"No operator has reviewed this version of the protocol for {device_id}.",
            {"sha256": sha256},
            Remedy("review_protocol", device_id, needs=("sha256",)),
        )
