"""Remedies for an agent, which has no shell: a call to make, or what to ask the operator."""

import json
import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from benchgate.api.discovery import DeviceAccount
from benchgate.api.operations import OPERATIONS
from benchgate.model.blockers import OperatorTask, Remedy
from benchgate.model.device import DeviceState, DeviceSummary
from benchgate.model.refusal import Refusal
from benchgate.present.remedies import Voice

_REQUESTS = {
    "enable_device": "enable {}",
    "reset_device": "reset the e-stop of {}",
    "restart_worker": "restart the driver of {}",
    "approve": "approve request {}",
    "list_approvals": "look at the requests for approval",
    "confirm_step": "confirm this step of plan {}",
    "confirm_run": "confirm this step of run {}",
    "resume_plan": "resume plan {}",
    "resolve_execution": "resolve run {}",
    "set_container": "say what {} holds",
    "review_protocol": "review this protocol for {}",
    "reload": "reload the lab",
    "create_token": "make you a token",
    "create_sign_in_link": "sign you in",
}
_CHOICES = {
    "tip": False,
    "choice": "retry|skip|done|abort",
    "outcome": "completed|not_performed|partial|undetermined",
}
_COMMAND = re.compile(r": `benchgate [^`]*`\.$")
"""What another bench has added, since it does not know who has asked."""


class AgentVoice(Voice):
    def __init__(self, may_simulate: Callable[[], bool]) -> None:
        super().__init__()
        self._may_simulate = may_simulate

    def advice(self, message: str, remedy: Remedy | None) -> str:
        return f"{_COMMAND.sub('.', message)} {self._next_step(remedy)}" if remedy else message

    def task_line(self, task: OperatorTask) -> str:
        text = task.text.removesuffix(" with")  # That leads into a command.
        text += "." if text[-1:].isalnum() else ""
        return f"{text} {self._next_step(task.remedy)}" if task.remedy else task.text

    def refusal(self, refusal: Refusal) -> Refusal:
        return Refusal.of(self.error(refusal.error)) if "remedy" in refusal.details else refusal

    def from_other_benches(self, result: Any) -> Any:
        """A device's state comes with its command, and without the remedy that this was for."""
        match result:
            case DeviceState(availability_message=str(message)):
                asking = _COMMAND.sub(". Ask the operator of its bench to do that.", message)
                return replace(result, availability_message=asking)
            case DeviceSummary() | DeviceAccount():
                return self.result(replace(result, state=self.from_other_benches(result.state)))
            case [DeviceSummary(), *_]:
                return list(map(self.from_other_benches, result))
        return self.result(result)

    def _next_step(self, remedy: Remedy) -> str:
        operation = OPERATIONS[remedy.operation]
        if not (operation.simulated and self._may_simulate()):
            request = _REQUESTS[remedy.operation].format(remedy.target or "it")
            return f"Ask the operator to {request}."
        target = "container_id" if operation.takes_items else operation.fields[0]
        arguments = {
            **({target: remedy.target} if remedy.target else {}),
            **{name: value == "true" or value for name, value in remedy.arguments.items()},
            **{name: _CHOICES.get(name, "...") for name in remedy.needs},
        }
        call = json.dumps({"action": remedy.operation, "arguments": arguments})
        return f"Nothing here is real, so you can call simulate_operator with {call}."
