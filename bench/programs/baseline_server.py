"""The baseline: the official SDK's default server, with runs in a dict and nothing on disk.

Its tools are async, which spares each call a thread, and its schema is compiled once.
"""

import asyncio
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from jsonschema import Draft202012Validator
from mcp.server import MCPServer

MOVE = Draft202012Validator(
    {
        "type": "object",
        "properties": {"position": {"type": "number", "minimum": 0, "maximum": 100}},
        "required": ["position"],
        "additionalProperties": False,
    }
)

server = MCPServer("baseline")
runs: dict[str, dict[str, Any]] = {}
run_ids_by_key: dict[str, str] = {}


@server.tool()
async def get_device_state(device_id: str) -> dict[str, Any]:
    """A device's state."""
    state = {"device_id": device_id, "state": "idle", "observed_at": _now(), "position": 0.0}
    return {"ok": True, "data": state}


@server.tool()
async def submit_execution(request: dict[str, Any]) -> dict[str, Any]:
    """Start a run."""
    run_id = run_ids_by_key.get(request["idempotency_key"])
    if run_id is None:
        MOVE.validate(request["arguments"])
        run_id = run_ids_by_key[request["idempotency_key"]] = str(uuid4())
        runs[run_id] = {
            "run_id": run_id,
            "request": request,
            "status": "accepted",
            "submitted_at": _now(),
        }
        asyncio.get_running_loop().call_soon(_perform, runs[run_id])
    return {"ok": True, "data": runs[run_id]}


@server.tool()
async def get_execution(run_id: str) -> dict[str, Any]:
    """A run's record."""
    return {"ok": True, "data": runs[run_id]}


def _perform(run: dict[str, Any]) -> None:
    run.update(status="succeeded", result=run["request"]["arguments"], finished_at=_now())


def _now() -> str:
    return datetime.now(UTC).isoformat()


server.run()
