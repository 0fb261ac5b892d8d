"""Idempotency keys as the journal has them.

A key's scope is the device of its run. Plans' keys have one scope of their own, `PLANS`.
"""

from collections.abc import Iterable
from typing import NamedTuple

from benchgate.journal.reader import Reader

PLANS = ""
LAST_KEY = "\U0010ffff" * 257
"""It sorts after every key, since none is this long."""
KEYS_LOST = "keys_lost"
"""The fact that a restore could not read every key. It is that restore's time, in nanoseconds."""


class KeyLookup(NamedTuple):
    """What a scope has under a key, and the used or voided keys that sort next to it."""

    number: int | None
    """Of the run or the plan that has the key."""
    voided: bool
    previous: str
    following: str

    @property
    def taken(self) -> bool:
        return self.number is not None or self.voided


def _query(started: str) -> str:
    voided = "voided WHERE scope = ?1 AND key"
    return f"""SELECT
        (SELECT number FROM {started} = ?2), EXISTS (SELECT 1 FROM {voided} = ?2),
        max(
            coalesce((SELECT max(idempotency_key) FROM {started} < ?2), ''),
            coalesce((SELECT max(key) FROM {voided} < ?2), '')
        ),
        (SELECT min(idempotency_key) FROM {started} > ?2), (SELECT min(key) FROM {voided} > ?2)
    """


_OF_A_RUN = _query("runs WHERE device_id = ?1 AND idempotency_key")
_OF_A_PLAN = _query("plans WHERE idempotency_key")


def keys_lost_ns(reader: Reader) -> int | None:
    """The time before which keys may have been used that this journal does not have."""
    return next(map(int, reader.facts(KEYS_LOST).values()), None)


def key_prefix(lost_ns: int) -> str:
    """What new keys must begin with, once keys were lost at a time."""
    return f"{lost_ns:016x}-"


def look_up(reader: Reader, key: str, scopes: Iterable[str]) -> dict[str, KeyLookup]:
    return {scope: _look_up(reader, scope, key) for scope in scopes}


def _look_up(reader: Reader, scope: str, key: str) -> KeyLookup:
    ((number, voided, previous, *following),) = reader.rows(
        _OF_A_PLAN if scope == PLANS else _OF_A_RUN, scope, key
    )
    return KeyLookup(number, bool(voided), previous, min(filter(None, following), default=LAST_KEY))


def plan_numbered(reader: Reader, number: int) -> tuple[str, str]:
    """A plan's id, and the digest of its content."""
    ((plan_id, content),) = reader.rows(
        "SELECT plan_id, content FROM plans WHERE number = ?", number
    )
    return plan_id, content


def is_live_plan(reader: Reader, plan_id: str) -> bool:
    return bool(reader.rows("SELECT 1 FROM plans WHERE plan_id = ? AND live", plan_id))
