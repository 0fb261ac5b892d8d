"""How long samples have been growing in a simulated plate, which the ledger does not keep.

A sample's time in a well starts when a simulated machine first warms it or reads it there. It is
the lab's time, and is kept on disk, so that it passes between machines and outlasts the server.
"""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from benchgate.sdk import Well

Ages = dict[str, dict[str, float]]
"""In seconds, by well and by sample."""


class _Noted(BaseModel):
    at: float = 0
    """When it was written, by the computer's clock."""
    ages_s: Ages = {}


def advance(folder: Path, labware_id: str, wells: Mapping[str, Well], lab_speed: float) -> Ages:
    """The age of each sample that is now in the wells."""
    file, now = folder / f"{labware_id}.ages.json", time.time()
    last = _Noted.model_validate_json(file.read_bytes()) if file.exists() else _Noted()
    passed_s = max(0, now - last.at) * lab_speed

    def aged(name: str, well: Well) -> dict[str, float]:
        known = last.ages_s.get(name, {})
        return {each: known[each] + passed_s if each in known else 0 for each in well.samples}

    ages_s = {name: aged(name, well) for name, well in wells.items() if well.samples}
    folder.mkdir(parents=True, exist_ok=True)
    with (draft := file.with_suffix(".new")).open("wb") as stream:
        stream.write(_Noted(at=now, ages_s=ages_s).model_dump_json().encode())
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
    return ages_s
