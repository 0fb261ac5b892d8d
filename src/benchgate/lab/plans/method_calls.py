"""Asking the methods that a plan names for their steps."""

from benchgate.lab.computing import off_loop, off_loop_if
from benchgate.lab.methods.handlers import Methods
from benchgate.lab.protocols import ProtocolHandlers
from benchgate.model.data import JsonObject
from benchgate.model.methods import MethodSteps
from benchgate.model.plans.definition import FullPlan, MethodCall, Plan, PlanStep
from benchgate.model.plans.outline import MAX_NESTING, call_key, parsed, written_steps
from benchgate.model.protocols import METHOD_PREFIX
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller

MAX_CALLS = 100


async def with_methods(
    plan: Plan, methods: Methods, protocols: ProtocolHandlers, caller: Caller, *, large: bool
) -> FullPlan:
    """A method is asked once for each set of arguments. Raises `Refusal`."""
    calls: dict[str, MethodCall] = {}
    lists = [(plan.steps, 0)]
    for steps, depth in lists:
        for key, step in (await off_loop_if(large, _by_key, steps)).items():
            if key in calls:
                continue
            if len(calls) == MAX_CALLS:
                message = f"A plan can call methods with {MAX_CALLS} different sets of arguments."
                raise Refusal("limit_exceeded", message, limit="method_calls", bound=MAX_CALLS)
            name, arguments = str(step.method), step.arguments or {}
            if name.startswith(METHOD_PREFIX):
                calls[key] = await protocols.call(name, arguments, caller)
            else:
                given = await _steps_of(methods, name, arguments, is_alone=not plan.steps[1:])
                calls[key] = MethodCall(name, arguments, given.arguments, given.sha256, given.steps)
            if depth < MAX_NESTING:  # The outline refuses what is deeper.
                lists.append((await off_loop(parsed, calls[key].steps), depth + 1))
    return FullPlan(plan.name, plan.steps, tuple(calls.values()))


async def _steps_of(
    methods: Methods, name: str, arguments: JsonObject, *, is_alone: bool
) -> MethodSteps:
    try:
        return await methods.steps_of(name, arguments)
    except Refusal as refusal:
        if is_alone or refusal.code != "invalid_arguments":
            raise
        raise Refusal(
            refusal.code, f"Method {name}: {refusal.message}", **refusal.details
        ) from None


def _by_key(steps: list[PlanStep]) -> dict[str, PlanStep]:
    calling = (step for step in written_steps(steps) if step.method and not step.fault())
    return {call_key(str(step.method), step.arguments): step for step in calling}
