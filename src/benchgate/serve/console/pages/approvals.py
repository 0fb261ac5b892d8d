"""A request for approval, exactly as it would run."""

from benchgate.model.refusal import Refusal
from benchgate.serve.console.labware import previews
from benchgate.serve.console.page import PageContext, View
from benchgate.serve.console.situation import Situation
from benchgate.serve.console.wording import units_of


async def approval(context: PageContext, lab: Situation) -> View:
    asked = next((each for each in lab.approvals if each.approval_id == context.subject), None)
    if asked is None:
        message = "This request is no longer waiting. It has been used, or has expired."
        raise Refusal("unknown_approval", message)
    capability = await lab.capability(context, asked.device_id, asked.capability_id)
    return View(
        "approval.html",
        asked=asked,
        capability=capability,
        units=units_of(capability.input_schema) if capability else {},
        plates=await previews(context, asked.effects),
    )
