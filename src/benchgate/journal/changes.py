"""What can be written to the journal. The ledger's and plans' writes are beside their reads."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from benchgate.journal.writer import Change
from benchgate.model import chunked_json
from benchgate.model.audit import Review, SignIn, Token
from benchgate.model.chunks import is_big
from benchgate.model.data import brief
from benchgate.model.redaction import without_tokens
from benchgate.model.roles import SERVER
from benchgate.model.run import ExecutionRecord, RunMetadata
from benchgate.model.steps import StepRecord
from benchgate.platform import now

SEARCHED_CHARACTERS = 1000
"""How much of a run's arguments can be found by a search."""
CHECKED_BYTES = 64 * 1024
"""Reading back a larger record would hold the loop."""

INCOMPLETE = "incomplete"
"""The fact that tells the next server that the journal lacks a change which the last one made."""


class _Unstorable(str):
    """Why a value cannot be stored. SQLite refuses to bind it, so the writer rejects its change."""

    def __conform__(self, protocol: object) -> str:
        raise ValueError(str(self))


class _Deferred:
    """A parameter that is computed on the writer's thread, when SQLite binds it."""

    def __init__(self, compute: Callable[[], str]) -> None:
        self.text = cache(compute)

    def __conform__(self, protocol: object) -> str:
        return self.text()


def as_json(value: object, *, has_floats: bool = True) -> str:
    """The value as a parameter of a change. If it could not be read back, that change fails.

    NaN and infinity are written as null, which a float field does not accept. So a record is read
    back at once, unless the caller saves that time by saying that it has no such field.
    """
    try:
        text = msgspec.json.encode(value)
        suspect = has_floats and len(text) <= CHECKED_BYTES and b"null" in text
        if suspect and isinstance(value, msgspec.Struct):
            msgspec.json.decode(text, type=type(value))
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
        return _Unstorable(f"{type(value).__name__} cannot be stored: {error}")
    return text.decode()


def _deferred_json(value: object) -> _Deferred:
    """For a big value that nothing will change any more."""
    return _Deferred(lambda: chunked_json.encode(value).decode())


def _json_of_any_size(value: object) -> str | _Deferred:
    return _deferred_json(value) if is_big(value) else as_json(value)


def event(
    kind: str, actor: str, device_id: str | None = None, run_id: str | None = None, /, **data: Any
) -> Change:
    text = _json_of_any_size(data) if data else "{}"
    if type(text) is str:  # A big one is a request for approval, which was checked for tokens.
        text = without_tokens(text)
    return (
        "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (now(), kind, actor, device_id, run_id, text),
    )


def record_of_drop(change: Change, error: Exception) -> list[Change]:
    """What is written in place of a queued change that can never be stored."""
    statement = change[0]
    record = [event("journal.dropped", SERVER, statement=statement, cause=brief(ascii(error)))]
    # Nothing is derived from events. Without any other change, the journal is behind the lab.
    return record if statement == record[0][0] else [*record, fact_changed(INCOMPLETE, now())]


def run_added(number: int, record: ExecutionRecord, metadata: RunMetadata) -> Change:
    request = record.request
    identity = (number, record.run_id, request.device_id, request.idempotency_key)
    arguments, effective = _json_of_any_size(request.arguments), None
    if record.effective_arguments is not request.arguments:
        effective = _json_of_any_size(record.effective_arguments)
    names = (
        f"{record.run_id[:8]} {request.device_id} {request.capability_id} {metadata.submitted_by} "
        f"{' '.join(metadata.labware_ids)} "
    )
    words = (
        names + arguments[:SEARCHED_CHARACTERS]
        if isinstance(arguments, str)
        else _Deferred(lambda: names + arguments.text()[:SEARCHED_CHARACTERS])
    )
    terms = _json_of_any_size(metadata) if metadata.moves else as_json(metadata)
    return (
        "INSERT INTO runs VALUES (?, ?, ?, ?, ?, 1, 0, ?, ?, ?, ?, ?)",
        (*identity, record.status, words, terms, _bare(record), arguments, effective),
    )


def run_changed(number: int, record: ExecutionRecord) -> Change:
    return (
        "UPDATE runs SET status = ?, unreleased = ?, record = ? WHERE number = ?",
        (record.status, not record.device_released, _bare(record), number),
    )


def _bare(record: ExecutionRecord) -> str | _Deferred:
    """The record without its arguments, which have columns of their own."""
    request = replace(record.request, arguments={})
    bare = replace(record, request=request, effective_arguments={})
    from_the_driver = (bare.result, bare.progress, bare.completion_evidence.details)
    if any(from_the_driver) and is_big(from_the_driver):
        return _deferred_json(bare)
    return as_json(bare, has_floats=False)


def step_changed(run_number: int, step: StepRecord) -> Change:
    return "REPLACE INTO steps VALUES (?, ?, ?)", (run_number, step.number, as_json(step))


def fact_changed(name: str, value: object) -> Change:
    """Store a small value that must outlive the server. None deletes it."""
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
