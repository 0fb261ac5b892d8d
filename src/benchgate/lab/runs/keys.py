"""Idempotency keys: what each has started, and which may never start anything.

Keys are looked up off the loop. Each lookup also finds the neighbours of its key, and so a range in
which no key has been used. A few such ranges are kept, and are split as keys are taken. Keys that
rise, as generated ones do, stay within one range, and so need no lookup at all.
"""

import asyncio
import re
from collections import OrderedDict, defaultdict

from benchgate.api.fleet import Settle, Settled
from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.keys import (
    PLANS,
    KeyLookup,
    is_live_plan,
    key_prefix,
    keys_lost_ns,
    look_up,
    plan_numbered,
)
from benchgate.journal.kinds import KeyVoided
from benchgate.journal.reader import Reader, StoredRun
from benchgate.journal.writer import Synced
from benchgate.model.refusal import Refusal

__all__ = ["PLANS", "Keys"]

MAX_RANGES = 8

_STEP_KEY = re.compile(r"plan/([0-9a-f-]{36})/")


class _FreeRanges:
    """Open intervals of one scope that have no used or voided key. The newest is first."""

    def __init__(self) -> None:
        self._ranges: list[tuple[str, str]] = []

    def __contains__(self, key: str) -> bool:
        for low, high in self._ranges:  # noqa: SIM110 - This is on every command's path.
            if low < key < high:
                return True
        return False

    def add(self, low: str, high: str) -> None:
        self._ranges = [(low, high), *self._ranges[: MAX_RANGES - 1]]

    def take(self, key: str) -> None:
        split, others = [], []
        for low, high in self._ranges:
            if low < key < high:
                split += [(key, high), (low, key)]
            else:
                others.append((low, high))
        self._ranges = (split + others)[:MAX_RANGES]


class Keys:
    """An answer that a key is free is true in the turn of the loop in which it is given.

    So a caller that finds a key free, and calls `writing` without waiting, has it to itself.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        lost_ns = journal.read_blocking(keys_lost_ns)
        self._prefix = key_prefix(lost_ns) if lost_ns else ""
        self._free: defaultdict[str, _FreeRanges] = defaultdict(_FreeRanges)
        self._recent: OrderedDict[tuple[str, str], Synced] = OrderedDict()
        """The keys that the journal's tables may not have yet, oldest first."""
        self._lookup_turn = asyncio.Lock()
        self._missed_by_lookup: list[tuple[str, str]] = []
        """The keys that were taken too late for the latest lookup to be sure of seeing them."""

    def writing(self, scope: str, key: str | None, synced: Synced) -> None:
        """Say that the commit `synced` takes a key."""
        if key:
            self._free[scope].take(key)
            if self._lookup_turn.locked():
                self._missed_by_lookup.append((scope, key))
            self._recent.pop((scope, key), None)
            self._recent[scope, key] = synced
            derived = self._journal.tables.head.entry
            while (oldest := next(iter(self._recent.values()))).done() and (
                oldest.exception() or oldest.result() <= derived
            ):
                self._recent.popitem(last=False)

    async def run_with(self, device_id: str, key: str) -> StoredRun | None:
        """The run that has a key. Raises `Refusal` if the key may not start one."""
        number = await self._number_with(device_id, key)
        return None if number is None else await self._journal.read(Reader.run_numbered, number)

    async def plan_with(self, key: str) -> tuple[str, str] | None:
        """The id of the plan that has a key, and the digest of its content. Raises `Refusal`."""
        number = await self._number_with(PLANS, key)
        return None if number is None else await self._journal.read(plan_numbered, number)

    async def settle(self, given: Settle, actor: str) -> Settled:
        """What a key has started. If that is nothing, the key is voided, so that it never will.

        Raises `Refusal` if the journal cannot know.
        """
        device_id, key = given.device_id, given.idempotency_key
        taken = await self._find(key, device_id, PLANS)
        for scope, found in taken.items():
            if found.number is not None and scope == PLANS:
                plan_id, _ = await self._journal.read(plan_numbered, found.number)
                return Settled("started", plan_id=plan_id)
            if found.number is not None:
                stored = await self._journal.read(Reader.run_numbered, found.number)
                return Settled("started", run=stored.record)
        if device_id not in taken:
            if self._may_be_lost(key):
                raise self._unknown(key)
            synced = self._journal.commit(
                KeyVoided(device_id, key),
                KeyVoided(PLANS, key),
                changes.event("key.voided", actor, device_id, idempotency_key=key),
            )
            self.writing(device_id, key, synced)
            self.writing(PLANS, key, synced)
            await asyncio.shield(synced)
        return Settled("voided")

    async def _number_with(self, scope: str, key: str) -> int | None:
        may_be_lost = self._may_be_lost(key)
        if not may_be_lost and key in self._free[scope]:
            return None
        if may_be_lost and (step := _STEP_KEY.match(key)):
            # A plan that outlived a restore repeats a step only when an operator has chosen that.
            may_be_lost = not await self._journal.read(is_live_plan, step[1])
        if found := (await self._find(key, scope)).get(scope):
            if found.number is None:
                message = f"The key {key!r} was voided by settle, so nothing was started."
                raise Refusal("key_voided", f"{message} Use a new key.")
            return found.number
        if may_be_lost:
            raise self._unknown(key)
        return None

    async def _find(self, key: str, *scopes: str) -> dict[str, KeyLookup]:
        """The scopes in which a key is used or voided. It is free in the others, in this turn."""
        while not all(key in self._free[scope] for scope in scopes):
            if commits := [self._recent[s, key] for s in scopes if (s, key) in self._recent]:
                await asyncio.wait(commits)
            async with self._lookup_turn:
                self._missed_by_lookup = [
                    each for each, synced in self._recent.items() if not (commits and synced.done())
                ]
                exact = commits or self._journal.tables.failing
                read = self._journal.read if exact else self._journal.read_derived
                found = await read(look_up, key, scopes)
            if any((scope, key) in self._missed_by_lookup for scope in scopes):
                continue
            if taken := {scope: each for scope, each in found.items() if each.taken}:
                return taken
            for scope, each in found.items():
                missed = [other for its, other in self._missed_by_lookup if its == scope]
                self._free[scope].add(
                    max([each.previous, *(other for other in missed if other < key)]),
                    min([each.following, *(other for other in missed if other > key)]),
                )
        return {}

    def _may_be_lost(self, key: str) -> bool:
        """Whether a key may have been used in a part of the journal that a restore has lost."""
        return not key.startswith(self._prefix)

    def _unknown(self, key: str) -> Refusal:
        return Refusal(
            "key_unknown",
            f"This lab was restored from a backup, and cannot know whether the key {key!r} has "
            "already started work. Nothing was started now. If you may have sent this request "
            "before, do not send it again: ask an operator to check at the bench. If it is new "
            f"work, send it with a key that begins with {self._prefix!r}, as with all later keys.",
            key_prefix=self._prefix,
        )
