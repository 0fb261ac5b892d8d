"""Telling a host how a long wait is going, if its request has asked for that."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from benchgate.lab.tasks import Watch, watching
from benchgate.serve.mcp.tool_call import ToolCall

PERIOD_S = 1


@contextmanager
def reporting(call: ToolCall) -> Iterator[None]:
    """The protocol wants a figure that always rises, so that is the seconds waited."""
    meta, wait_s = call.exchange.message["params"].get("_meta"), call.arguments.get("wait_s")
    token = meta.get("progressToken") if isinstance(meta, dict) else None
    is_wanted = type(token) in (str, int) and isinstance(wait_s, int | float) and wait_s > PERIOD_S
    if not (is_wanted and (send := call.exchange.notify)):
        yield
        return
    loop, watch = asyncio.get_running_loop(), Watch()

    timer: asyncio.TimerHandle

    def report(waited_s: int) -> None:
        nonlocal timer
        params = {"progressToken": token, "progress": waited_s, "message": watch.describe()}
        notification = {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
        send(msgspec.json.encode(notification))
        timer = loop.call_later(PERIOD_S, report, waited_s + PERIOD_S)

    timer = loop.call_later(PERIOD_S, report, PERIOD_S)
    earlier = watching.set(watch)
    try:
        yield
    finally:
        timer.cancel()
        watching.reset(earlier)
