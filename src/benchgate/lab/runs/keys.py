"""Idempotency keys: what each has started, and those that may never start anything.

A run's key belongs to its device. Plans' keys have one scope of their own, `PLANS`.
"""

import asyncio

from benchgate.api.fleet import Settle, Settled
from benchgate.journal import changes
from benchgate.journal.journal import Journal, StoredRun
from benchgate.journal.plans import StoredPlans
from benchgate.model.refusal import Refusal

PLANS = ""


class Keys:
    """Each answer is true in the turn of the loop in which it is given.

    So a caller that finds a key free, and calls `writing` without waiting, has it to itself.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._plans = StoredPlans(journal)
        self._voided = journal.voided_keys()
        self._unsynced: dict[tuple[str, str], asyncio.Future[None]] = {}

    def writing(self, scope: str, key: str | None, synced: asyncio.Future[None]) -> None:
        """Say that the run or the plan which takes a key is in the commit `synced`."""
        if key:
            self._unsynced[scope, key] = synced
            synced.add_done_callback(lambda _: self._unsynced.pop((scope, key)))

    async def run_with(self, device_id: str, key: str) -> StoredRun | None:
        """The run that has a key. Raises `Refusal` if the key may not start one."""
        await self._synced(key, device_id)
        self._refuse_if_void(device_id, key)
        return self._journal.run_with_key(device_id, key)

    async def plan_with(self, key: str) -> tuple[str, str] | None:
        """The id of the plan that has a key, and the digest of its content. Raises `Refusal`."""
        await self._synced(key, PLANS)
        self._refuse_if_void(PLANS, key)
        return self._plans.with_key(key)

    async def settle(self, given: Settle, actor: str) -> Settled:
        """What a key has started. If that is nothing, the key is voided, so that it never will."""
        device_id, key = given.device_id, given.idempotency_key
        await self._synced(key, device_id, PLANS)
        if stored := self._journal.run_with_key(device_id, key):
            return Settled("started", run=stored.record)
        if found := self._plans.with_key(key):
            return Settled("started", plan_id=found[0])
        self._voided |= {(device_id, key), (PLANS, key)}
        await self._journal.commit(
            changes.key_voided(device_id, key),
            changes.key_voided(PLANS, key),
            changes.event("key.voided", actor, device_id, idempotency_key=key),
        )
        return Settled("voided")

    async def _synced(self, key: str, *scopes: str) -> None:
        while commits := [self._unsynced[s, key] for s in scopes if (s, key) in self._unsynced]:
            await asyncio.wait(commits)

    def _refuse_if_void(self, scope: str, key: str) -> None:
        if (scope, key) in self._voided:
            message = f"The key {key!r} was voided by settle, so nothing was started."
            raise Refusal("key_voided", f"{message} Use a new key.")
