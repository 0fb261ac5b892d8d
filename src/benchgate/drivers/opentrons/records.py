"""SCP's record of a simulation, and keeping it for `read_simulation_run`."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from benchgate.drivers.opentrons.protocol import Protocol
from benchgate.sdk import Failed, now

Record = dict[str, Any]


def recorded(
    protocol: Protocol, code: str, validation: Record, simulate: Callable[[str], Record]
) -> Record:
    """Simulate the code, and give the whole record."""
    started_at, outcome = now(), simulate(code)
    data = protocol.model_dump(mode="json")
    evidence = "official_simulator_runlog" if outcome["status"] == "succeeded" else "none"
    return {
        "schema_version": "scp-lab.simulation-run.v0.1",
        "run_id": str(uuid4()),
        "experiment_id": protocol.experiment_id,
        "started_at": started_at,
        "finished_at": now(),
        "execution_mode": "official_simulation",
        "physical_execution": False,
        "completion_evidence": {"kind": evidence, "physical_completion_verified": False},
        **outcome,
        "protocol_sha256": _sha256(json.dumps(data, sort_keys=True, separators=(",", ":"))),
        "code_sha256": _sha256(code),
        "protocol": data,
        "generated_code": code,
        "validation": validation,
    }


def save(folder: Path, record: Record) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{record['run_id']}.json").write_text(json.dumps(record), encoding="ascii")


def read(folder: Path, run_id: UUID) -> Record:
    """Raises `Failed`."""
    try:
        return dict(json.loads((folder / f"{run_id}.json").read_bytes()))
    except (FileNotFoundError, ValueError):
        message = (
            f"There is no simulation record {run_id}. For an execution, the id to give is the "
            "run_id inside its result."
        )
        raise Failed(message, code="unknown_run", run_id=str(run_id)) from None


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
