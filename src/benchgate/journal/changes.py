"""What can be written to the journal. The ledger's and plans' writes are beside their reads."""

from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import replace

from benchgate.journal.writer import Change
from benchgate.model.audit import Review, SignIn, Token
from benchgate.model.run import ExecutionRecord, RunMetadata
from benchgate.model.steps import StepRecord
from benchgate.platform import now

SEARCHED_CHARACTERS = 1000
"""How much of a run's arguments can be found by a search."""


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def event(
    kind: str, actor: str, device_id: str | None = None, run_id: str | None = None, /, **data: Any
) -> Change:
    return (
        "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (now(), kind, actor, device_id, run_id, as_json(data) if data else "{}"),
    )


def run_added(number: int, record: ExecutionRecord, metadata: RunMetadata) -> Change:
    request = record.request
    identity = (number, record.run_id, request.device_id, request.idempotency_key)
    arguments, effective = as_json(request.arguments), None
    if record.effective_arguments is not request.arguments:
        effective = as_json(record.effective_arguments)
    words = (
        f"{record.run_id[:8]} {request.device_id} {request.capability_id} {metadata.submitted_by} "
        f"{' '.join(metadata.labware_ids)} {arguments[:SEARCHED_CHARACTERS]}"
    )
    return (
        "INSERT INTO runs VALUES (?, ?, ?, ?, ?, 1, 0, ?, ?, ?, ?, ?)",
        (*identity, record.status, words, as_json(metadata), _bare(record), arguments, effective),
    )


def run_changed(number: int, record: ExecutionRecord) -> Change:
    return (
        "UPDATE runs SET status = ?, unreleased = ?, record = ? WHERE number = ?",
        (record.status, not record.device_released, _bare(record), number),
    )


def _bare(record: ExecutionRecord) -> str:
    """The record without its arguments, which have columns of their own."""
    request = replace(record.request, arguments={})
    return as_json(replace(record, request=request, effective_arguments={}))


def step_changed(run_number: int, step: StepRecord) -> Change:
    return "REPLACE INTO steps VALUES (?, ?, ?)", (run_number, step.number, as_json(step))


def fact_changed(name: str, value: object) -> Change:
    """A small thing that must outlive the server. None forgets it."""
    if value is None:
        return "DELETE FROM facts WHERE name = ?", (name,)
    return "REPLACE INTO facts VALUES (?, ?)", (name, as_json(value))


def key_voided(scope: str, key: str) -> Change:
    return "REPLACE INTO voided VALUES (?, ?)", (scope, key)


def token_changed(secret_hash: str, token: Token) -> Change:
    return "REPLACE INTO tokens VALUES (?, ?)", (secret_hash, as_json(token))


def sign_in_changed(cookie_hash: str, sign_in: SignIn | None) -> Change:
    if sign_in is None:
        return "DELETE FROM sign_ins WHERE hash = ?", (cookie_hash,)
    return "REPLACE INTO sign_ins VALUES (?, ?)", (cookie_hash, as_json(sign_in))


def review_changed(device_id: str, review: Review | None) -> Change:
    if review is None:
        return "DELETE FROM reviews WHERE device_id = ?", (device_id,)
    return "REPLACE INTO reviews VALUES (?, ?)", (device_id, as_json(review))


def spent(account: str, served_s: float, amount: Decimal) -> Change:
    return "INSERT INTO spending VALUES (?, ?, ?)", (account, served_s, str(amount))


def served(seconds: float) -> Change:
    return "UPDATE served SET seconds = ?", (seconds,)
