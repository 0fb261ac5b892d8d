"""The first release took 900 uL in wells that are rated at 500, and had no dead volumes."""

import shutil
from pathlib import Path

from tests.drivers.pylabrobot.rig import look, transfer, unmet

STORED = Path(__file__).with_name("formats") / "1-overfull"


def test_labware_above_its_rating_opens_and_can_be_drawn_from(new_lab):
    lab = new_lab((STORED / "lab.toml").read_text())
    lab.folder.state.mkdir(mode=0o700)
    shutil.copy(STORED / "journal.sqlite", lab.folder.journal)

    def run(**arguments):
        return lab.agent.run("star", "liquid_handler.transfer", transfer(["A1"], **arguments))

    well = look(lab, "source/A1")
    assert (well["volume_ul"], well["capacity_ul"]) == (800, 500)
    assert run(volume=200)["status"] == "succeeded"
    assert [look(lab, f"{name}/A1")["volume_ul"] for name in ("source", "target")] == [600, 300]
    with unmet("room_available"):
        run(source="target", target="source")
    with unmet("liquid_present", "dead volume"):
        run(source="trough")
