"""Idempotency keys that may never start anything, however late their request arrives."""

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.model.refusal import Refusal

PLANS = ""
"""The scope of plans' keys. That of a run's is its device."""


class Voids:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._keys = journal.voided_keys()

    def refuse_if_void(self, scope: str, key: str | None) -> None:
        if self._keys and (scope, key) in self._keys:
            message = f"The key {key!r} was voided by settle, so nothing was started."
            raise Refusal("key_voided", f"{message} Use a new key.")

    async def void(self, device_id: str, key: str, actor: str) -> None:
        """Void a key at once, for the device and for plans. Raises `StorageFailed`."""
        self._keys |= {(device_id, key), (PLANS, key)}
        await self._journal.commit(
            changes.key_voided(device_id, key),
            changes.key_voided(PLANS, key),
            changes.event("key.voided", actor, device_id, idempotency_key=key),
        )
