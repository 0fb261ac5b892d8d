"""Remedies as the pages that have a button for them, in place of the commands."""

from msgspec import convert

from benchgate.api.needs import Need
from benchgate.model.blockers import DEVICE_REMEDIES, Remedy
from benchgate.model.refusal import Error, Refusal
from benchgate.present.remedies import advice
from benchgate.serve.console.wording import url

_PAGES = {
    **dict.fromkeys(DEVICE_REMEDIES, ("/devices", "Open the device")),
    "approve": ("/approvals", "Open the request"),
    "list_approvals": ("/", "Open the overview"),
    "resolve_execution": ("/runs", "Open the run"),
    "resume_plan": ("/plans", "Open the plan"),
}


def link_for(refusal: Refusal) -> dict[str, str] | None:
    """The page on which an operator can put right what was refused."""
    if remedy := _with_a_button(refusal):
        page, text = _PAGES[remedy.operation]
        return {"href": url(page, remedy.target or ""), "text": text}
    return None


def button_for(need: Need) -> tuple[str, str]:
    """The page on which a need is seen to, and the word that leads there."""
    if need.bench or need.kind == "unanswered_stop":
        return url("/devices", need.device_id) if need.device_id else "/benches", "Open"
    if need.approval_id:
        return url("/approvals", need.approval_id), "Review"
    word = "Recover" if need.kind in ("held", "paused") else "Open"
    if need.run_id:
        return url("/runs", need.run_id), word
    if need.device_id:
        return url("/devices", need.device_id), word
    return url("/plans", need.plan_id or ""), word


def without_command(refusal: Refusal) -> Refusal:
    if remedy := _with_a_button(refusal):
        return Refusal(refusal.code, _before_command(refusal.message, remedy), **refusal.details)
    return refusal


def with_link(error: Error) -> tuple[str, dict[str, str] | None]:
    """What blocks work on this bench, and the page that stands in for its command."""
    remedy = convert(error.details.get("remedy"), Remedy | None)
    refusal = Refusal(error.code, error.message, remedy=remedy)
    return without_command(refusal).message, link_for(refusal)


def without_device_command(message: str, device_id: str) -> str:
    """Why a device is unavailable, without a command that its page has a button for."""
    for operation in DEVICE_REMEDIES:
        message = _before_command(message, Remedy(operation, device_id))
    return message


def _with_a_button(refusal: Refusal) -> Remedy | None:
    """Another bench's remedy arrives as plain JSON. It has no button here, so keeps its command."""
    remedy = refusal.details.get("remedy")
    return remedy if isinstance(remedy, Remedy) and remedy.operation in _PAGES else None


def _before_command(message: str, remedy: Remedy) -> str:
    ending = advice("", remedy)
    return f"{message.removesuffix(ending)}." if message.endswith(ending) else message
