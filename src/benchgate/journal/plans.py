"""Plans as the journal has them."""

from typing import NamedTuple

from msgspec.json import decode

from benchgate.journal.changes import as_json
from benchgate.journal.journal import Journal
from benchgate.journal.writer import Change
from benchgate.model.plans.definition import Plan
from benchgate.model.plans.state import ENDED, PlanState, Schedule, StepState


class StoredPlan(NamedTuple):
    number: int
    plan: Plan
    state: PlanState
    steps: list[StepState]
    schedule: Schedule


class StoredPlans:
    def __init__(self, journal: Journal) -> None:
        self._rows = journal.rows

    def last_number(self) -> int:
        return int(self._rows("SELECT coalesce(max(number), 0) FROM plans")[0][0])

    def unended(self) -> list[StoredPlan]:
        rows = self._rows("SELECT number FROM plans WHERE live ORDER BY 1")
        return [self._load(number) for (number,) in rows]

    def plan(self, plan_id: str) -> StoredPlan | None:
        rows = self._rows("SELECT number FROM plans WHERE plan_id = ?", plan_id)
        return self._load(rows[0][0]) if rows else None

    def with_key(self, key: str) -> tuple[str, str] | None:
        """The id of the plan that has a key, and the digest of its content."""
        rows = self._rows("SELECT plan_id, content FROM plans WHERE idempotency_key = ?", key)
        return rows[0] if rows else None

    def latest_with_fingerprint(self, fingerprint: str) -> str | None:
        query = "SELECT plan_id FROM plans WHERE fingerprint = ? ORDER BY number DESC LIMIT 1"
        return next((plan_id for (plan_id,) in self._rows(query, fingerprint)), None)

    def states_before(
        self, number: int, limit: int, text: str, *, unended: bool
    ) -> list[tuple[int, PlanState]]:
        """Newest first, those with the text in their id, their name or their submitter's name."""
        query = f"""
            SELECT number, state FROM plans
            WHERE {"live AND" * unended} number < ?1 AND (?2 = '' OR instr(
                lower(json_extract(state, '$.plan_id', '$.name', '$.submitted_by')), lower(?2)
            ))
            ORDER BY 1 DESC LIMIT ?3
        """
        rows = self._rows(query, number, text, limit)
        return [(n, decode(state, type=PlanState)) for n, state in rows]

    def _load(self, number: int) -> StoredPlan:
        query = (
            "SELECT plan, state, outlook FROM plans JOIN plan_definitions USING (number) "
            "JOIN plan_outlooks USING (number) WHERE number = ?"
        )
        ((definition, state, schedule),) = self._rows(query, number)
        plan = decode(definition, type=Plan)
        steps = [StepState()] * len(plan.steps)
        for index, step in self._rows("SELECT step, state FROM plan_steps WHERE plan = ?", number):
            steps[index] = decode(step, type=StepState)
        return StoredPlan(
            number, plan, decode(state, type=PlanState), steps, decode(schedule, type=Schedule)
        )


def plan_added(
    number: int,
    plan: Plan,
    state: PlanState,
    key: str | None,
    content: str,
    fingerprint: str | None,
) -> tuple[Change, Change]:
    row = (number, state.plan_id, key, content, fingerprint, as_json(state))
    return (
        ("INSERT INTO plans VALUES (?, ?, ?, ?, ?, 1, ?)", row),
        ("INSERT INTO plan_definitions VALUES (?, ?)", (number, as_json(plan))),
    )


def plan_changed(number: int, state: PlanState) -> Change:
    row = (state.status not in ENDED, as_json(state), number)
    return "UPDATE plans SET live = ?, state = ? WHERE number = ?", row


def plan_schedule_changed(number: int, schedule: Schedule) -> Change:
    return "REPLACE INTO plan_outlooks VALUES (?, ?)", (number, as_json(schedule))


def plan_step_changed(number: int, index: int, state: StepState) -> Change:
    return "REPLACE INTO plan_steps VALUES (?, ?, ?)", (number, index, as_json(state))
