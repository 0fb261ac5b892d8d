"""The tables that describe one plan: its steps, and its plates before and after it."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from msgspec.json import encode
from msgspec.structs import asdict

from benchgate.journal.plans import StoredPlans
from benchgate.journal.selection import LAST_KEY, KeyRange, Selection, labware_of, last_entry_at
from benchgate.lab.records.lookups import Lookups, Work
from benchgate.model.data import JsonObject
from benchgate.model.ledger.grid import wells_of
from benchgate.model.ledger.labware import Labware, Well
from benchgate.model.ledger.values import well_values
from benchgate.model.plans.remainder import moves_of
from benchgate.model.plans.state import PlanState

Rows = Iterator[JsonObject]
_Map = tuple[JsonObject, dict[str, Well] | None]
"""The cells that all of its rows share, and its wells."""


def step_keys(
    lookups: Lookups, wanted: Selection, within: KeyRange | None, limit: int
) -> tuple[list[int], KeyRange]:
    """All of the steps are under the plan's own number."""
    number = StoredPlans(lookups.journal).number_of(_plan(lookups).plan_id) or 0
    return [number], KeyRange(number, number)


def of_steps(lookups: Lookups, number: int, skip: int) -> Rows:
    plan = StoredPlans(lookups.journal).plan(number)
    for step in islice(plan.outline.steps.values(), skip, None):
        state, written = plan.steps[step.id], step.written
        moves = (moves_of(written) or []) if state.skipped_moves else []
        work = lookups.run(state.run_id) if state.run_id and state.error else Work()
        error = state.error and f"{state.error.code}: {state.error.message}"
        yield asdict(state) | {
            "number": step.number,
            "step_id": step.id,
            "summary": written.summary,
            "simulated": written.device_id and written.device_id in plan.state.simulated_devices,
            # The message tells of the doubt that a resolution has since settled.
            "error": state.error.code if state.error and work.resolution else error,
            "resolution": work.resolution,
            "resolved_by": work.resolved_by,
            "moves_left_out": [
                {"move": index, "why": why, "written": moves[index]}
                for index, why in state.skipped_moves.items()
            ],
            "written": written.as_json(),
        }


def plate_keys(
    lookups: Lookups, wanted: Selection, within: KeyRange | None, limit: int
) -> tuple[list[int], KeyRange]:
    query = """
        SELECT number FROM labware
        WHERE labware_id IN (SELECT value FROM json_each(?)) AND +number BETWEEN ? AND ?
            AND json_extract(labware, '$.type.kind') NOT IN ('head', 'tip_rack')
        ORDER BY +number DESC LIMIT ?
    """
    ids, within = encode(labware_of(lookups.journal, _plan(lookups))).decode(), within or KeyRange()
    return [number for (number,) in lookups.journal.rows(query, ids, *within, limit)], within


def of_plate(lookups: Lookups, number: int, skip: int) -> Rows:
    """A row for each well and moment. Wells that are not on record have no values."""
    ((labware_id,),) = lookups.journal.rows(
        "SELECT labware_id FROM labware WHERE number = ?", number
    )
    if not (labware := lookups.past.labware(labware_id)):
        return
    kind = labware.type
    places = chain.from_iterable(
        [(shared, wells, *place) for place in wells_of(kind).items()]
        for shared, wells in _maps(lookups, labware)
    )
    for shared, wells, name, (row, column) in islice(places, skip, None):
        values: Any = lookups.in_full(well_values(kind, wells[name])) if wells else {}
        yield shared | {
            "type": kind.type_id,
            "simulated": not labware.physical,
            "well": name,
            "row": row + 1,
            "column": column + 1,
            "booked_ul": values.get("volume_ul"),
            **{key: values.get(key) for key in ("samples", "traces", "uncertain", "or_else")},
        }


def _maps(lookups: Lookups, labware: Labware) -> Iterator[_Map]:
    """When the plan was accepted or the labware was loaded, and when the plan ended or now."""
    plan, past, labware_id = _plan(lookups), lookups.past, labware.labware_id

    def plate_map(moment: str, at: str | None, entry_id: int, *, known: bool) -> _Map:
        shared = {"moment": moment, "at": at, **lookups.plate(labware_id, entry_id)}
        return shared, past.wells(labware, entry_id) if known else None

    at, start = plan.submitted_at, last_entry_at(lookups.journal, plan.submitted_at)
    if start < past.loading_of(labware_id):
        at, start = labware.loaded_at, past.end_of_loading(labware_id)
    yield plate_map("before", at, start, known=bool(past.plan_event(plan.plan_id, "plan.accepted")))
    if plan.finished_at is None:
        yield plate_map("so_far", None, LAST_KEY, known=True)
    else:
        known = bool(past.plan_event(plan.plan_id, f"plan.{plan.status}"))
        end = last_entry_at(lookups.journal, plan.finished_at)
        yield plate_map("after", plan.finished_at, end, known=known)


def _plan(lookups: Lookups) -> PlanState:
    if lookups.plan is None:
        raise ValueError("This table needs a plan.")
    return lookups.plan
