"""Plans as the journal has them. Its rows name a step by its number less one, not by its id."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Raw
from msgspec.json import Decoder, decode, encode

from benchgate.journal import kinds
from benchgate.journal.changes import as_json
from benchgate.journal.indexes import EVENT_PLAN, OF_A_PLAN
from benchgate.journal.kinds import Change
from benchgate.journal.reader import Reader
from benchgate.model import chunked_json
from benchgate.model.chunks import is_big
from benchgate.model.ledger.labware import Labware
from benchgate.model.plans.definition import FullPlan, Plan
from benchgate.model.plans.outline import Outline, OutlineStep, outline_of
from benchgate.model.plans.state import ENDED, PlanState, Schedule, StepState, tallied
from benchgate.model.shapes import parse_as

_PENDING = StepState()
_step_state = Decoder(StepState).decode
_plan_state = Decoder(PlanState).decode


class StoredPlan(NamedTuple):
    number: int
    outline: Outline
    state: PlanState
    steps: dict[str, StepState]


_HAS_TEXT = """(
    ?1 = '' OR instr(lower(json_extract(state, '$.plan_id', '$.name', '$.submitted_by')), lower(?1))
)"""


class StoredPlans:
    def __init__(self, reader: Reader) -> None:
        self._rows = reader.rows

    def last_number(self) -> int:
        return int(self._rows("SELECT coalesce(max(number), 0) FROM plans")[0][0])

    def unended(self) -> list[int]:
        return [
            number for (number,) in self._rows("SELECT number FROM plans WHERE live ORDER BY 1")
        ]

    def number_of(self, plan_id: str) -> int | None:
        rows = self._rows("SELECT number FROM plans WHERE plan_id = ?", plan_id)
        return rows[0][0] if rows else None

    def plan(self, number: int) -> StoredPlan:
        query = (
            "SELECT plan, state FROM plans JOIN plan_definitions USING (number) WHERE number = ?"
        )
        ((definition, state),) = self._rows(query, number)
        outline = outline_of(parse_as(chunked_json.decode(definition.encode()), FullPlan))
        rows = self._rows("SELECT step + 1, state FROM plan_steps WHERE plan = ?", number)
        stored = {step_number: _step_state(step) for step_number, step in rows}
        steps = {step.id: stored.get(step.number, _PENDING) for step in outline.steps.values()}
        for step_id, step in steps.items():
            if step.worked_out:
                outline.steps[step_id] = outline.steps[step_id].with_moves(step.worked_out)
        return StoredPlan(number, outline, _plan_state(state), steps)

    def schedule(self, number: int, outline: Outline) -> Schedule[str]:
        ((text,),) = self._rows("SELECT outlook FROM plan_outlooks WHERE number = ?", number)
        ids = {step.number - 1: step.id for step in outline.steps.values()}
        return decode(text, type=Schedule[int]).rekeyed(ids)

    def windows_alerted(self, plan_id: str) -> set[str]:
        """The steps whose windows have been reported as missed."""
        query = f"""
            SELECT json_extract(data, '$.step_id') FROM events
            WHERE {OF_A_PLAN} AND {EVENT_PLAN} = ? AND kind = 'plan.window_missed'
        """
        return {step_id for (step_id,) in self._rows(query, plan_id)}

    def worklists_since(self, loaded_at: str) -> dict[int, dict[str, str]]:
        """The worklists with any labware that was loaded no earlier, and its ids by its names."""
        query = "SELECT number, fingerprint FROM plans WHERE fingerprint >= ? AND fingerprint < ':'"
        return {
            number: decode(fingerprint.partition(" ")[2], type=dict[str, str])
            for number, fingerprint in self._rows(query, loaded_at)
        }

    def format_1_worklists(self) -> list[tuple[int, str, str]]:
        """The number of each, the digest of its moves, and the time of its submission."""
        return self._rows(
            "SELECT number, fingerprint, json_extract(state, '$.submitted_at') "
            "FROM plans WHERE fingerprint > 'sha256'"
        )

    def states_before(
        self, number: int, limit: int, text: str, *, unended: bool
    ) -> list[tuple[int, PlanState]]:
        """Newest first, those with the text in their id, their name or their submitter's name."""
        query = f"""
            SELECT number, state FROM plans
            WHERE {"live AND" * unended} number < ?2 AND {_HAS_TEXT} ORDER BY 1 DESC LIMIT ?3
        """
        return [(n, _plan_state(state)) for n, state in self._rows(query, text, number, limit)]

    def count(self, text: str, most: int, *, unended: bool) -> int | None:
        """None if it is more than `most`. The unended ones are always counted."""
        found = f"SELECT 1 FROM plans WHERE {'live AND' * unended} {_HAS_TEXT} ORDER BY number DESC"
        query = f"SELECT count(*) FROM ({found} LIMIT ?2)"
        ((count,),) = self._rows(query, text, -1 if unended else most + 1)
        return int(count) if unended or count <= most else None

    def with_caveat(self, number: int, state: PlanState) -> PlanState:
        """A state of format 1 does not say what was left out, so that is counted from its steps."""
        if state.skipped_step_count is not None:
            return state
        query = """
            SELECT total(json_extract(state, '$.status') = 'skipped'),
                total((SELECT count(*) FROM json_each(state, '$.skipped_moves')))
            FROM plan_steps WHERE plan = ? AND instr(state, 'skipped')
        """
        ((steps, moves),) = self._rows(query, number)
        return tallied(state, state.finished_count, int(steps), int(moves))


def plan_added(number: int, plan: Plan, state: PlanState, key: str | None, content: str) -> Change:
    return kinds.PlanAdded(number, state.plan_id, key, content, True, as_json(state), _json(plan))


def worklist_added(number: int, labware: Collection[Labware]) -> Change:
    """The fingerprint begins with a time, so that its index can answer `worklists_since`."""
    ids = encode({each.name: each.labware_id for each in labware}).decode()
    return kinds.WorklistAdded(number, f"{max(each.loaded_at for each in labware)} {ids}")


def plan_changed(number: int, state: PlanState) -> Change:
    return kinds.PlanChanged(number, state.status not in ENDED, as_json(state))


def plan_schedule_changed(number: int, outline: Outline, schedule: Schedule[str]) -> Change:
    rows = {step.id: step.number - 1 for step in outline.steps.values()}
    return kinds.PlanScheduled(number, _json(schedule.rekeyed(rows)))


def plan_step_changed(number: int, step: OutlineStep, state: StepState) -> Change:
    return kinds.PlanStepChanged(number, step.number - 1, _json(state))


def _json(value: object) -> Raw:
    return Raw(chunked_json.encode(value)) if is_big(value) else as_json(value)
