"""Results as answers, and not as records: what a model needs for its next step, and no echo.

Whatever went wrong, is in doubt or was left out stays. A key whose value is empty goes.
"""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict

from benchgate.api.containers import Amended, LabwarePage
from benchgate.api.discovery import CapabilityAccount
from benchgate.api.methods import MethodAccounts
from benchgate.api.plans import PlanAccount, PlanForecast, WorklistCheck
from benchgate.api.readings import ReadingPage
from benchgate.api.runs import Prediction, RunPage
from benchgate.api.safety import Simulated, Stopped
from benchgate.model.data import JsonObject, Record, brief
from benchgate.model.ledger.summary import contents_summary, figure, labware_summary, wells_words
from benchgate.model.ledger.views import ContainerView, Forecast, LabwareMap, WellGroup
from benchgate.model.readings.results import Quantification
from benchgate.model.readings.tables import quantified
from benchgate.model.refusal import Refusal
from benchgate.model.run import ExecutionRecord
from benchgate.model.signatures import signature
from benchgate.present.containers import content_words, place_words

MAX_LINES = 20
_VIOLATIONS_IN_A_MESSAGE = 5
_KEPT_IF_FALSE = ("ok", "ready", "physical_execution", "device_released", "physical")


def in_brief(result: Any) -> Any:
    """A result that has no shorter form is given as it is."""
    answer = _answer(result)
    return result if answer is None else {"brief": True, **answer}


def refusal_in_brief(refusal: Refusal) -> Refusal:
    """Without the details that its message has already."""
    details = dict(refusal.details)
    if len(details.get("violations", ())) <= _VIOLATIONS_IN_A_MESSAGE:
        details.pop("violations", None)
    problems = to_builtins(details.pop("problems", []))
    if problems and "step_id" not in details:
        details["problems"] = problems
    elif problems[1:]:
        details["problems"] = [f"Step {p['step_id']}: {p['message']}" for p in problems[1:]]
    return Refusal(refusal.code, refusal.message, **details)


def _answer(result: Any) -> JsonObject | None:
    match result:
        case ExecutionRecord():
            return _run(result)
        case RunPage():
            runs = [_run(each, listed=True) for each in result.runs]
            return _without(result, runs=runs)
        case Prediction():
            names = ("effective_arguments", "descriptor_revision", "deadline_s", "preview_id")
            return _without(
                result,
                *names,
                steps=_steps(result),
                effects=_effects(result.effects),
                expected_duration_s=round(result.expected_duration_s, 1),
            )
        case PlanForecast():
            return _forecast(result)
        case WorklistCheck():
            forecast = result.forecast and _forecast(result.forecast)
            moves = [
                f"{m.source}/{m.source_well} to {m.target}/{m.target_well} {m.volume_ul:g} uL"
                for m in result.moves
            ]
            return _without(result, forecast=forecast, moves=moves)
        case PlanAccount():
            return _plan(result)
        case LabwarePage() | Amended():
            return _without(result, labware=list(map(_labware, result.labware)))
        case ContainerView():
            return _container(result)
        case ReadingPage():
            found = [each for reading in result.readings for each in reading.results(raw=True)]
            return _without(result) | {"readings": found}
        case Quantification():
            found_here = to_builtins(quantified(result, result.container_id))
            left = {"not_entered": result.not_entered} if result.not_entered else {}
            return {**found_here, "simulated": result.simulated, "entered": result.entered, **left}
        case CapabilityAccount():
            capability = result.capability
            return {
                "capability_id": capability.capability_id,
                "description": capability.description,
                "arguments": signature(capability.input_schema),
                "conditions": result.conditions,
            }
        case MethodAccounts():
            methods = [
                _without(m, "source", "sha256", "input_schema")
                | ({"arguments": signature(m.input_schema)} if m.input_schema else {})
                for m in result.methods
            ]
            return {"methods": methods}
        case Stopped():
            confirmed = [
                each.device_id for each in result.devices if each.confirmed and each.latched
            ]
            others = [each for each in result.devices if not (each.confirmed and each.latched)]
            return _without(result, "devices", stopped=confirmed) | {"not_confirmed": others}
        case Simulated():
            return {"simulated": True, "result": _answer(result.result) or result.result}
    return None


def _without(record: Record, *names: str, **changed: Any) -> JsonObject:
    fields = asdict(record) | changed
    return {k: v for k, v in fields.items() if k not in names and (v or k in _KEPT_IF_FALSE)}


def _run(run: ExecutionRecord, *, listed: bool = False) -> JsonObject:
    succeeded = run.status == "succeeded"
    answer = {
        "run_id": run.run_id,
        "status": run.status,
        "physical_execution": run.physical_execution,
        "what": f"{run.request.capability_id} on {run.request.device_id}" if listed else None,
        "submitted_at": run.submitted_at[:19] if listed else None,
        "progress": None if succeeded else run.progress,
        "result": None if listed else run.result,
        "error": run.error,
    }
    answer = {key: value for key, value in answer.items() if value or value is False}
    if succeeded and run.physical_execution:
        answer["completion_verified"] = run.completion_evidence.physical_completion_verified
    return answer | ({"device_released": False} if run.final and not run.device_released else {})


def _steps(prediction: Prediction) -> str:
    names = sorted(step.name for step in prediction.steps)
    return brief(", ".join(f"{len(list(same))} {name}" for name, same in groupby(names)), 300)


def _cut(lines: list[str]) -> list[str]:
    more = len(lines) - MAX_LINES
    return lines[:MAX_LINES] + ([f"and {more} more: ask without brief"] if more > 0 else [])


def _effects(forecasts: Iterable[Forecast]) -> list[str]:
    """The wells that change, as they would be afterwards. Tips are counted elsewhere."""
    lines = []
    for each in forecasts:
        liquids = [group for group in each.contents if group.tip is None]
        emptied = [g for g in liquids if not (g.volume_ul or g.samples or g.uncertain)]
        parts = [
            contents_summary(liquids) if len(emptied) < len(liquids) else "",
            f"{wells_words(emptied)} empty" if emptied else "",
            place_words(to_builtins(each.position)) if each.position else "",
            f"{each.unlisted_wells} wells change" if each.unlisted_wells else "",
        ]
        lines += [f"{each.address}: {'; '.join(filter(None, parts))}"] if any(parts) else []
    return _cut(lines)


def _forecast(forecast: PlanForecast) -> JsonObject:
    short = [
        each
        for each in forecast.loading or ()
        if each.short_tips or each.refill or any(wells.short_ul for wells in each.contents)
    ]
    return _without(
        forecast,
        *("schedule", "methods", "tip_pickups", "loading"),
        simulated_devices=forecast.simulated_devices if forecast.physical_execution else None,
        tips=_cut([f"{each.count} from {each.address}" for each in forecast.tips]),
        liquids=None,
        must_hold_with_dead_volume=_cut(
            [f"{n.address} {n.wells}: {figure(n.volume_ul)} uL" for n in forecast.liquids]
        ),
        problems=[f"Step {each.step_id}: {each.message}" for each in forecast.problems],
        final=None if forecast.provisional else _effects(forecast.final),
        estimated_s=round(forecast.estimated_s),
        short=short,
    )


def _plan(plan: PlanAccount) -> JsonObject:
    current = {step.id for step in plan.current}
    notable = [
        step
        for step in plan.steps
        if step.id not in current
        if step.status not in ("succeeded", "pending") or step.remark or step.short_wells
        or step.skipped_move_count or step.earlier_run_ids or step.decided_by
    ]  # fmt: skip
    unseen = plan.counts.keys() - {"succeeded", "pending"} or plan.caveat
    names = ("name", "submitted_by", "submitted_at", "finished_at", "methods", "operator_tasks")
    ended = ("fraction", "step_count") if plan.finished_at else ()
    return _without(
        plan, *names, *ended, steps=notable, next_cursor=plan.next_cursor if unseen else None
    )


def _labware(labware: LabwareMap) -> str:
    facts = (labware.type_id, labware.site, labware.barcode, "REAL" * labware.physical)
    held = f", reserved by run {labware.reserved_by}" if labware.reserved_by else ""
    name = labware.address or labware.container_id
    return f"{name}: {labware_summary(labware)}{held} ({', '.join(filter(None, facts))})"


def _container(view: ContainerView) -> JsonObject:
    kept = ("address", "site", "physical", "barcode", "capacity_ul", "dead_ul", "tip", "tip_used")
    doubts = ("uncertain", "doubt", "reserved_by", "next_cursor")
    answer = {key: value for key, value in _without(view).items() if key in (*kept, *doubts)}
    answer |= {"type": view.type.type_id} | ({} if view.lid == "open" else {"lid": view.lid})
    answer |= {} if view.address else {"container_id": view.container_id}
    if view.contents:
        return answer | {"wells": {group.wells: _group(group) for group in view.contents}}
    held = {"volume_ul": view.volume_ul, "samples": view.samples, "traces": view.traces}
    return answer | {key: value for key, value in held.items() if value or value == 0}


def _group(group: WellGroup) -> str:
    """Each dissolved sample with the volume of it, as it was entered, that the well has."""
    if group.uncertain or group.tip is not None or any(each.phase for each in group.samples):
        return content_words(to_builtins(group), most=MAX_LINES)
    parts = []
    for each in group.samples[:MAX_LINES]:
        words = [each.sample_id]
        if each.fraction not in (None, 1):
            words.append(f"{figure((each.fraction or 0) * (group.volume_ul or 0))} uL")
        if each.concentration is not None:
            words.append(f"at {figure(each.concentration)} {each.unit}")
        if found := each.measured:
            value = found.flag or f"{figure(found.concentration or 0)} {found.unit}"
            words.append(f"measured {value}{' for the whole pool' * bool(found.total_of)}")
        words += [str(each.attributes)] if each.attributes else []
        parts.append(" ".join(words))
    parts += ["more"] if group.more_samples or group.samples[MAX_LINES:] else []
    held = ": ".join(filter(None, (f"{figure(group.volume_ul or 0)} uL", " + ".join(parts))))
    return (held if group.volume_ul else "empty") + (", with traces" if group.traces else "")
