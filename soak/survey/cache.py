"""What Opentrons' programs made of each protocol, kept by the hash of all that decides it."""

import json
from hashlib import sha256
from pathlib import Path

import msgspec

from benchgate.drivers.opentrons import environment, program
from benchgate.drivers.opentrons.process import SimulationTimeout
from benchgate.drivers.opentrons.protocols import analysis
from benchgate.drivers.opentrons.protocols.analysis import Analysis, Bundle
from benchgate.drivers.opentrons.simulator import shared

REFERENCE = Path(__file__).with_name("reference.py")
PATIENCE_S = 900
"""The survey runs at the lowest priority, so the clock says little of what a protocol costs."""


def simulated(bundle: Bundle, cache: Path) -> dict:
    file = _file(cache, REFERENCE, bundle)
    if not file.exists():
        files = {f"files/{name}": content for name, content in bundle.files.items()}
        try:
            with shared(environment.python(), REFERENCE).performed(files, PATIENCE_S) as folder:
                outcome = folder / program.OUTCOME
                file.write_text(outcome.read_text() if outcome.exists() else '{"rejected": "died"}')
        except SimulationTimeout as error:
            file.write_text(json.dumps({"rejected": str(error)}))
    return json.loads(file.read_text())


def analysed(bundle: Bundle, cache: Path) -> Analysis:
    file = _file(cache, analysis.TASK, bundle)
    if not file.exists():
        analyst = shared(environment.python(), analysis.TASK)
        file.write_bytes(msgspec.json.encode(analysis.analyse(analyst, bundle, time_s=PATIENCE_S)))
    return msgspec.json.decode(file.read_bytes(), type=Analysis)


def _file(cache: Path, task: Path, bundle: Bundle) -> Path:
    cache.mkdir(parents=True, exist_ok=True)
    digest = sha256(task.read_bytes() + msgspec.json.encode(bundle)).hexdigest()
    return cache / f"{task.stem}-{digest[:24]}.json"
