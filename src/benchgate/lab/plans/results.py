"""What a finished plan found, so that its reply needs no further calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.json import encode
from msgspec.structs import replace

from benchgate.api.readings import GetReadings
from benchgate.journal.reader import Reader
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.readings.pages import page_of_readings
from benchgate.model.data import JsonObject
from benchgate.model.ledger.labware import exact
from benchgate.model.manifest import Action
from benchgate.model.plans.state import StepState
from benchgate.model.readings.tables import Result
from benchgate.model.schema import UNIT, descendants

MAX_BYTES = 6000
MAX_RUNS = 50
"""How many results of other runs are read."""
_LEFT_OUT = "Part of its table is left out here: get_readings gives it."
_A_CHECK = "check_wells"
"""It finds nothing out: it only refuses, if the books are not as a plan expects."""


def finding_out(record: PlanRecord, registry: DeviceRegistry) -> dict[str, Result]:
    """The runs that succeeded and may have found something out, each still without its result.

    A step that pipetted in several runs has its result already, since no one run has all of it.
    """
    found = {}
    for step in record.outline.steps.values():
        written, state = step.written, record.steps[step.id]
        if state.run_id and (written.device_id or written.dosing) and state.status == "succeeded":
            served = registry.find_capability(written.device_id, written.capability_id)
            # The volumes of a pool or a normalisation were not known beforehand.
            # What a device did that has since left the lab is not known either.
            if written.dosing or not served or _finds_out(served.action):
                units = _units_of(served.action) if served else {}
                found[state.run_id] = Result(
                    what=f"step {step.id}: {written.summary}",
                    run_id=state.run_id,
                    unit=units.pop("value", None),
                    result=_in_all_runs(state),
                    units=units,
                )
    return found


def _in_all_runs(state: StepState) -> JsonObject | None:
    """What a normalisation or a pool has delivered, if its run broke off and it was resumed."""
    if not state.worked_out or state.moves is None:
        return None
    moves = enumerate(state.worked_out.arguments["moves"])
    made = [exact(move["volume"]) for index, move in moves if index not in state.skipped_moves]
    runs = len(state.earlier_run_ids) + 1
    return {"moves_completed": len(made), "total_volume": float(sum(made)), "runs": runs}


def _finds_out(action: Action) -> bool:
    does = action.does if action.occupies else None
    measures = not does or any(word.startswith(("measure", "read")) for word in does)
    return measures and action.name != _A_CHECK


def _units_of(action: Action) -> dict[str, str]:
    """A field that the members of a union have in different units is left out."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    for at, node in descendants(action.capability.result_schema):
        if UNIT in node:
            found[".".join(at)].add(node[UNIT])
    return {at: units.pop() for at, units in found.items() if len(units) == 1}


def results_of(
    journal: Reader, plan_id: str, runs: Mapping[str, Result]
) -> tuple[list[Result], bool]:
    """Its results, and whether it has more. `runs` is the result of `finding_out`."""
    page = page_of_readings(journal, GetReadings(plan_id=plan_id))
    read = {run_id for reading in page.readings for run_id in reading.run_ids}
    others = [each for run_id, each in runs.items() if run_id not in read]
    found = [result for reading in page.readings for result in reading.results(raw=False)]
    found += _of_runs(journal, others[-MAX_RUNS:])
    shown, room = list[Result](), MAX_BYTES
    for result in found:
        remark = " ".join(filter(None, (result.remark, _LEFT_OUT)))
        if len(encode(result)) > room and result.table and result.times_s:
            slopes = [row[:-1] for row in result.table]
            result = replace(result, table=slopes, times_s=None, remark=remark)
        if len(encode(result)) > room and result.table:
            result = replace(result, table=None, remark=remark)
        if (size := len(encode(result))) <= room:
            shown.append(result)
            room -= size
    return shown, bool(page.next_cursor or others[MAX_RUNS:]) or shown != found


def _of_runs(journal: Reader, results: Iterable[Result]) -> Iterator[Result]:
    for each in results:
        if (run := journal.run(each.run_id)) and (result := each.result or run.record.result):
            units = {at: u for at, u in (each.units or {}).items() if at.split(".")[0] in result}
            is_simulated = not run.record.physical_execution
            yield replace(each, result=result, units=units or None, simulated=is_simulated)
