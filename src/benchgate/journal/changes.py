"""Everything that can be written to the journal."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from benchgate.journal.writer import Change
from benchgate.model.audit import HistoryEntry, Review, SignIn, Token
from benchgate.model.ledger.books import Entry
from benchgate.model.ledger.labware import Labware, Well
from benchgate.model.plans.definition import Plan
from benchgate.model.plans.state import ENDED, Outlook, PlanState, StepState
from benchgate.model.run import ExecutionRecord, Terms
from benchgate.model.steps import StepRecord
from benchgate.platform import now

SEARCHED_CHARACTERS = 1000
"""How much of a run's arguments can be found by a search."""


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
    arguments, effective = _json(request.arguments), None
    if record.effective_arguments is not request.arguments:
        effective = _json(record.effective_arguments)
    words = (
        f"{record.run_id[:8]} {request.device_id} {request.capability_id} {terms.submitted_by} "
        f"{' '.join(terms.labware_ids)} {arguments[:SEARCHED_CHARACTERS]}"
    )
    return (
        "INSERT INTO runs VALUES (?, ?, ?, ?, ?, 1, 0, ?, ?, ?, ?, ?)",
        (*identity, record.status, words, _json(terms), _bare(record), arguments, effective),
    )


def run_changed(number: int, record: ExecutionRecord) -> Change:
    return (
        "UPDATE runs SET status = ?, unreleased = ?, record = ? WHERE number = ?",
        (record.status, not record.device_released, _bare(record), number),
    )


def _bare(record: ExecutionRecord) -> str:
    """The record without its arguments, which have columns of their own."""
    request = replace(record.request, arguments={})
    return _json(replace(record, request=request, effective_arguments={}))


def step_changed(run_number: int, step: StepRecord) -> Change:
    return "REPLACE INTO steps VALUES (?, ?, ?)", (run_number, step.number, _json(step))


def labware_changed(labware: Labware) -> Change:
    placed = labware.position.device_id is not None
    return (
        "INSERT INTO labware VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (labware_id) DO UPDATE "
        "SET placed = excluded.placed, barcode = excluded.barcode, labware = excluded.labware",
        (labware.labware_id, placed, labware.barcode, _json(labware)),
    )


def well_changed(labware_id: str, name: str, well: Well) -> Change:
    return "REPLACE INTO wells VALUES (?, ?, ?)", (labware_id, name, _json(well))


def furnished(place: str) -> Change:
    return "INSERT INTO furnished VALUES (?)", (place,)


def history_added(
    number: int,
    entry: Entry,
    addresses: Sequence[str | None],
    actor: str,
    run_id: str | None,
    note: str | None,
) -> Iterator[Change]:
    shown = HistoryEntry(
        id=number,
        at=now(),
        actor=actor,
        run_id=run_id,
        source_address=addresses[0],
        target_address=addresses[1],
        note=note,
        **asdict(entry),
    )
    yield (
        "INSERT INTO history VALUES (?, ?, ?, ?)",
        (number, entry.source, entry.target, _json(shown)),
    )
    for sample_id in entry.samples:
        yield "INSERT INTO sample_history VALUES (?, ?)", (sample_id, number)


def plan_added(
    number: int,
    plan: Plan,
    state: PlanState,
    key: str | None,
    content: str,
    fingerprint: str | None,
) -> tuple[Change, Change]:
    row = (number, state.plan_id, key, content, fingerprint, _json(state))
    return (
        ("INSERT INTO plans VALUES (?, ?, ?, ?, ?, 1, ?)", row),
        ("INSERT INTO plan_definitions VALUES (?, ?)", (number, _json(plan))),
    )


def plan_changed(number: int, state: PlanState) -> Change:
    row = (state.status not in ENDED, _json(state), number)
    return "UPDATE plans SET live = ?, state = ? WHERE number = ?", row


def plan_outlook_changed(number: int, outlook: Outlook) -> Change:
    return "REPLACE INTO plan_outlooks VALUES (?, ?)", (number, _json(outlook))


def plan_step_changed(number: int, index: int, state: StepState) -> Change:
    return "REPLACE INTO plan_steps VALUES (?, ?, ?)", (number, index, _json(state))


def fact_changed(name: str, value: object) -> Change:
    """A small thing that must outlive the server. None forgets it."""
    if value is None:
        return "DELETE FROM facts WHERE name = ?", (name,)
    return "REPLACE INTO facts VALUES (?, ?)", (name, _json(value))


def key_voided(scope: str, key: str) -> Change:
    return "REPLACE INTO voided VALUES (?, ?)", (scope, key)


def token_changed(secret_hash: str, token: Token) -> Change:
    return "REPLACE INTO tokens VALUES (?, ?)", (secret_hash, _json(token))


def sign_in_changed(cookie_hash: str, sign_in: SignIn | None) -> Change:
    if sign_in is None:
        return "DELETE FROM sign_ins WHERE hash = ?", (cookie_hash,)
    return "REPLACE INTO sign_ins VALUES (?, ?)", (cookie_hash, _json(sign_in))


def review_changed(device_id: str, review: Review | None) -> Change:
    if review is None:
        return "DELETE FROM reviews WHERE device_id = ?", (device_id,)
    return "REPLACE INTO reviews VALUES (?, ?)", (device_id, _json(review))


def spent(account: str, served_s: float, amount: Decimal) -> Change:
    return "INSERT INTO spending VALUES (?, ?, ?)", (account, served_s, str(amount))


def served(seconds: float) -> Change:
    return "UPDATE served SET seconds = ?", (seconds,)
