"""Work that is sent as it was previewed, and previewed anew if something has changed since."""

from collections.abc import Awaitable
from typing import Protocol

from benchgate.model.refusal import Refusal
from benchgate.serve.console.forms import Form
from benchgate.serve.console.page import Done, PageContext, View


class Check(Protocol):
    async def __call__(self, context: PageContext, form: Form, *, changed: bool) -> View: ...


async def or_new_preview(
    work: Awaitable[Done | View], check: Check, context: PageContext, form: Form, *codes: str
) -> Done | View:
    """`codes` are those of any other refusals which, for this work, mean such a change."""
    try:
        return await work
    except Refusal as refusal:
        has_changed = refusal.details.get("reason") == "preview_changed" or refusal.code in codes
        if not (has_changed or "problems" in refusal.details):
            raise
        return await check(context, form, changed=True)
