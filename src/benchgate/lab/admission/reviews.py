"""Which protocols may run: on hardware, only the versions that an operator has reviewed."""

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.reader import Reader
from benchgate.model.blockers import Blocker

_FACT = "protocol_review/"


class Reviews:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._reviewed = set(journal.read_blocking(Reader.facts, _FACT))

    async def record(
        self, device_id: str, sha256: str, actor: str, note: str | None, *, reviewed: bool
    ) -> None:
        """Raises `StorageFailed`. A withdrawal holds from now on, even if it cannot be stored."""
        key = f"{sha256}/{device_id}"
        kind = "protocol.reviewed" if reviewed else "protocol.review_withdrawn"
        if not reviewed:
            self._reviewed.discard(key)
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
            f"No operator has reviewed this version of the protocol for {device_id}. One does so "
            f"with `benchgate protocol FILE --device {device_id} --review`.",
            {"sha256": sha256},
        )
