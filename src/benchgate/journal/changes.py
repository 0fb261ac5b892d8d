"""Everything that can be written to the journal."""

from decimal import Decimal
from typing import Any

import msgspec

from benchgate.journal.writer import Change
from benchgate.model.audit import Review, Token
from benchgate.model.run import ExecutionRecord, Terms
from benchgate.model.steps import StepRecord
from benchgate.platform import now


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def event(
    kind: str, actor: str, device_id: str | None = None, run_id: str | None = None, /, **data: Any
) -> Change:
    return (
        "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (now(), kind, actor, device_id, run_id, _json(data) if data else "{}"),
    )


def run_added(number: int, record: ExecutionRecord, terms: Terms) -> Change:
    request = record.request
    identity = (number, record.run_id, request.device_id, request.idempotency_key)
    return (
        "INSERT INTO runs VALUES (?, ?, ?, ?, ?, 1, ?, ?)",
        (*identity, record.status, _json(terms), _json(record)),
    )


def run_changed(number: int, record: ExecutionRecord) -> Change:
    return (
        "UPDATE runs SET status = ?, unreleased = ?, record = ? WHERE number = ?",
        (record.status, not record.device_released, _json(record), number),
    )


def step_changed(run_number: int, step: StepRecord) -> Change:
    return "REPLACE INTO steps VALUES (?, ?, ?)", (run_number, step.number, _json(step))


def token_changed(secret_hash: str, token: Token) -> Change:
    return "REPLACE INTO tokens VALUES (?, ?)", (secret_hash, _json(token))


def review_changed(device_id: str, review: Review | None) -> Change:
    if review is None:
        return "DELETE FROM reviews WHERE device_id = ?", (device_id,)
    return "REPLACE INTO reviews VALUES (?, ?)", (device_id, _json(review))


def spent(account: str, served_s: float, amount: Decimal) -> Change:
    return "INSERT INTO spending VALUES (?, ?, ?)", (account, served_s, str(amount))


def served(seconds: float) -> Change:
    return "UPDATE served SET seconds = ?", (seconds,)
