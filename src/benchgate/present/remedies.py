"""Remedies as the commands that an operator types.

Given a `bench`, a command names its device as `BENCH:DEVICE`. Typed at another bench,
`benchgate reset pump` would reset the pump that is there.
"""

from typing import Any

from msgspec import convert
from msgspec.structs import asdict, replace

from benchgate.api.discovery import DeviceAccount, DeviceAccounts, UnavailableState
from benchgate.api.plans import PlanAccount, PlanForecast, WorklistCheck
from benchgate.api.runs import Prediction
from benchgate.api.safety import Simulated
from benchgate.model.blockers import DEVICE_REMEDIES, OperatorTask, Remedy
from benchgate.model.device import DeviceState, DeviceSummary
from benchgate.model.plans.preview import ResumePreview
from benchgate.model.refusal import Error, Refusal
from benchgate.model.run import ExecutionRecord

_COMMANDS = {
    "enable_device": "enable",
    "reset_device": "reset",
    "restart_worker": "restart",
    "approve": "approve",
    "list_approvals": "approve",
    "confirm_step": "confirm",
    "confirm_run": "confirm",
    "resume_plan": "resume",
    "resolve_execution": "resolve",
    "set_container": "correct",
    "reload": "reload",
    "create_token": "token create",
    "create_sign_in_link": "console",
}
_OPTIONS = {"step_id": "step"}
"""The options whose names differ from those of their parameters."""
_PLACEHOLDERS = {
    "name": "NAME",
    "tip": "tip=false",
    "choice": "--choice retry, skip, done or abort",
}


def command(remedy: Remedy, bench: str | None = None) -> str:
    if remedy.operation == "review_protocol":  # The command works out the hash from the file.
        return f"benchgate protocol FILE --device {remedy.target} --review"
    words = ["benchgate", _COMMANDS[remedy.operation]]
    if remedy.target:
        on_bench = bench and remedy.operation in DEVICE_REMEDIES
        words.append(f"{bench}:{remedy.target}" if on_bench else remedy.target)
    words += [_PLACEHOLDERS.get(name, _option(name, name.upper())) for name in remedy.needs]
    words += [_option(name, value) for name, value in remedy.arguments.items()]
    return " ".join(words)


def _option(parameter: str, value: str) -> str:
    """A parameter whose value is `true` is a flag."""
    flag = f"--{_OPTIONS.get(parameter, parameter.replace('_', '-'))}"
    return flag if value == "true" else f"{flag} {value}"


class Voice:
    """Words remedies for a person with a command line."""

    def __init__(self, bench: str | None = None) -> None:
        self._bench = bench

    def advice(self, message: str, remedy: Remedy | None) -> str:
        return advice(message, remedy, self._bench)

    def task_line(self, task: OperatorTask) -> str:
        if task.remedy is None:
            return task.text
        if task.remedy.operation == "confirm_step":  # The text is the plan's author's, not ours.
            return f"{task.text} Then: {command(task.remedy)}"
        return f"{task.text.removesuffix('.')}: {command(task.remedy, self._bench)}"

    def refusal(self, refusal: Refusal) -> Refusal:
        """Another bench has already added the command to its own."""
        if not isinstance(remedy := refusal.details.get("remedy"), Remedy):
            return refusal
        return Refusal(refusal.code, self.advice(refusal.message, remedy), **refusal.details)

    def error(self, error: Error) -> Error:
        remedy = convert(error.details.get("remedy"), Remedy | None)
        return replace(error, message=self.advice(error.message, remedy))

    def from_other_benches(self, result: Any) -> Any:
        """They have worded their remedies as commands already."""
        return result

    def result(self, result: Any) -> Any:
        """An operation's result, with words for the remedies that it has."""
        if type(result) in (ExecutionRecord, DeviceState):  # The commonest, which have none.
            return result
        match result:
            case UnavailableState():
                fields = asdict(result)
                message = self.advice(str(result.availability_message), fields.pop("remedy"))
                return replace(DeviceState(**fields), availability_message=message)
            case DeviceSummary(state=UnavailableState()):
                return replace(result, state=self.result(result.state))
            case [DeviceSummary(), *_]:
                return list(map(self.result, result))
            case DeviceAccounts():
                return DeviceAccounts(list(map(self.result, result.devices)))
            case DeviceAccount():
                lines = list(map(self.task_line, result.operator_tasks))
                return replace(result, state=self.result(result.state), operator_must=lines)
            case PlanAccount():
                return replace(
                    result, operator_must=list(map(self.task_line, result.operator_tasks))
                )
            case Prediction() | PlanForecast():
                return replace(result, blockers=list(map(self.error, result.blockers)))
            case WorklistCheck():
                return replace(result, forecast=self.result(result.forecast))
            case ResumePreview(refusal=Error() as refusal):
                return replace(result, refusal=self.error(refusal))
            case Simulated():
                return replace(result, result=self.result(result.result))
        return result


def advice(message: str, remedy: Remedy | None, bench: str | None = None) -> str:
    """A message whose last sentence says what to do, followed by the command for that."""
    return f"{message.removesuffix('.')}: `{command(remedy, bench)}`." if remedy else message


def advised(refusal: Refusal) -> Refusal:
    return Voice().refusal(refusal)
