"""A protocol simulated through MCP, against Opentrons' own command on the same generated code."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import ROOT
from bench.lab import WELLS, simulated_lab
from bench.report import Comparison, Speed
from bench.timing import medians, timed
from benchgate.drivers.opentrons import environment

TITLE = "The OT-2 simulator"

LAB = '[devices.ot2-sim]\ndriver = "opentrons-simulator"\nmode = "official_simulation"\n'
PROTOCOL = {
    "name": "Copy a plate",
    "experiment_id": "bench",
    "setup": {
        "labware": [
            {"id": "tips", "load_name": "opentrons_96_tiprack_300ul", "location": "1"},
            {"id": "from", "load_name": "nest_96_wellplate_200ul_flat", "location": "2"},
            {"id": "to", "load_name": "nest_96_wellplate_200ul_flat", "location": "3"},
        ],
        "pipette": {"model": "p300_single_gen2", "tip_racks": ["tips"]},
    },
    "liquids": [
        {"sample_id": well, "location": {"labware": "from", "well": well}, "volume_ul": 100}
        for well in WELLS
    ],
    "steps": [
        {
            "id": well,
            "action": "liquid_transfer",
            "source": {"labware": "from", "well": well},
            "destination": {"labware": "to", "well": well},
            "volume_ul": 50,
        }
        for well in WELLS
    ],
}


def measure(scratch: Path) -> Iterator[Comparison]:
    os.environ.setdefault(str(environment.PREREQUISITE.variable), str(ROOT / "build" / "opentrons"))
    file = scratch / "protocol.py"
    command = [environment.python(), "-m", "opentrons.simulate", file]
    away_from_home = os.environ | {"OT_API_CONFIG_DIR": str(scratch / "opentrons")}

    def theirs() -> None:
        subprocess.run(command, check=True, capture_output=True, env=away_from_home)

    with simulated_lab(scratch, LAB) as lab, lab.mcp() as host:
        host.greet()
        file.write_text(host.call("compile_protocol", {"protocol": PROTOCOL})["code"])
        ours = timed(lambda: host.call("simulate_protocol", {"protocol": PROTOCOL}), 1)
        times = medians({"ours": ours, "theirs": timed(theirs, 1)}, 11)
    what = f"{len(WELLS)} transfers, warm, through MCP"
    yield Comparison(what, times["ours"], "opentrons.simulate", times["theirs"], Speed(4))
