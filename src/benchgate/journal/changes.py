"""What can be written to the journal. The ledger's and plans' writes are beside their reads."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any, NoReturn, cast

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from benchgate.journal import kinds
from benchgate.journal.kinds import NULL, Change
from benchgate.journal.log import UNENCODABLE
from benchgate.model import chunked_json
from benchgate.model.audit import Review, SignIn, Token
from benchgate.model.chunks import is_big
from benchgate.model.data import brief
from benchgate.model.redaction import TOKEN_PREFIX, without_tokens
from benchgate.model.roles import SERVER
from benchgate.model.run import ExecutionRecord, RunMetadata
from benchgate.model.steps import StepRecord
from benchgate.platform import now

CHECKED_BYTES = 64 * 1024
"""Reading back a larger record would hold the loop."""

INCOMPLETE = "incomplete"
"""The fact that tells the next server that the journal lacks a change which the last one made."""

_NO_DATA = Raw(b"{}")
_TOKEN_PREFIX = TOKEN_PREFIX.encode()
_encode = msgspec.json.encode


class _Deferred:
    """It stands for JSON that is encoded on the writer's thread, when that first needs it."""

    def __init__(self, encode: Callable[[], bytes]) -> None:
        self.raw = cache(lambda: Raw(encode()))

    def __conform__(self, protocol: object) -> Raw:
        return self.raw()


def _deferred(encode: Callable[[], bytes]) -> Raw:
    return cast(Raw, _Deferred(encode))


def _unstorable(value: object, error: Exception) -> Raw:
    """The writer rejects the change that has this."""

    def refuse() -> NoReturn:
        raise ValueError(f"{type(value).__name__} cannot be stored: {error}")

    return _deferred(refuse)


def as_json(value: object, *, has_floats: bool = True) -> Raw:
    """The value as a field of a change. If it could not be read back, that change fails.

    NaN and infinity are written as null, which a float field does not accept. So a record is read
    back at once, unless the caller saves that time by saying that it has no such field.
    """
    try:
        text = _encode(value)
        suspect = has_floats and len(text) <= CHECKED_BYTES and b"null" in text
        if suspect and isinstance(value, msgspec.Struct):
            msgspec.json.decode(text, type=type(value))
    except UNENCODABLE as error:
        return _unstorable(value, error)
    return Raw(text)


def json_of_any_size(value: object) -> Raw:
    """A big value is encoded later, so nothing may change it any more."""
    return _deferred(lambda: chunked_json.encode(value)) if is_big(value) else as_json(value)


def event(
    kind: str, actor: str, device_id: str | None = None, run_id: str | None = None, /, **data: Any
) -> Change:
    text = json_of_any_size(data) if data else _NO_DATA
    # A big one is a request for approval, which was checked for tokens.
    if data and type(text) is Raw and _TOKEN_PREFIX in bytes(text):
        text = Raw(without_tokens(bytes(text).decode()))
    return kinds.EventAdded(now(), kind, actor, device_id, run_id, text)


def run_event(kind: str, actor: str, record: ExecutionRecord, /, **data: str | bool) -> Change:
    """A change of a run's status. Its data are the server's own few words."""
    text = Raw(_encode(data)) if data else _NO_DATA
    where = (record.request.device_id, record.run_id)
    return kinds.EventAdded(record.updated_at, kind, actor, *where, text)


def record_of_drop(change: Change, error: Exception) -> list[Change]:
    """What is written in place of a change that can never be stored."""
    kind = change.__struct_config__.tag
    record = [event("journal.dropped", SERVER, change=kind, cause=brief(ascii(error)))]
    # Nothing depends on events. Without any other change, the journal is behind the lab.
    is_event = isinstance(change, kinds.EventAdded)
    return record if is_event else [*record, fact_changed(INCOMPLETE, now())]


def run_added(
    number: int, record: ExecutionRecord, metadata: RunMetadata, encoded_arguments: Raw
) -> Change:
    """`encoded_arguments` are the effective ones."""
    request, arguments, effective = record.request, encoded_arguments, NULL
    if record.effective_arguments is not request.arguments:
        arguments, effective = json_of_any_size(request.arguments), encoded_arguments
    return kinds.RunAdded(
        number,
        record.run_id,
        request.device_id,
        request.idempotency_key,
        record.status,
        record.device_released,
        json_of_any_size(metadata) if metadata.moves else as_json(metadata, has_floats=False),
        _bare(record),
        arguments,
        effective,
    )


def run_changed(number: int, record: ExecutionRecord) -> Change:
    return kinds.RunChanged(number, record.status, record.device_released, _bare(record))


def _bare(record: ExecutionRecord) -> Raw:
    request = replace(record.request, arguments={})
    bare = replace(record, request=request, effective_arguments={})
    from_the_driver = (bare.result, bare.progress, bare.completion_evidence.details)
    if any(map(is_big, filter(None, from_the_driver))):
        return _deferred(lambda: chunked_json.encode(bare))
    return as_json(bare, has_floats=False)


def step_changed(run_number: int, step: StepRecord) -> Change:
    text = _deferred(lambda: chunked_json.encode(step)) if step.large else as_json(step)
    return kinds.StepChanged(run_number, step.number, text)


def fact_changed(name: str, value: object) -> Change:
    """Store a small value that must outlive the server. None deletes it."""
    text: Any = None if value is None else as_json(value)
    return kinds.FactChanged(name, bytes(text).decode() if type(text) is Raw else text)


def token_changed(secret_hash: str, token: Token) -> Change:
    return kinds.TokenChanged(secret_hash, as_json(token))


def sign_in_changed(cookie_hash: str, sign_in: SignIn | None) -> Change:
    return kinds.SignInChanged(cookie_hash, as_json(sign_in))


def review_changed(device_id: str, review: Review | None) -> Change:
    return kinds.ReviewChanged(device_id, as_json(review))


def spent(account: str, served_s: float, amount: Decimal) -> Change:
    return kinds.BudgetSpent(account, served_s, str(amount))
