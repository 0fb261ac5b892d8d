"""The first release took 900 uL in wells that are rated at 500, and had no dead volumes."""

from tests.drivers.pylabrobot.rig import look, transfer, unmet
from tests.journal.stored_labs import stored_lab


def test_labware_above_its_rating_opens_and_can_be_drawn_from(new_lab):
    lab = stored_lab(new_lab, "1-overfull")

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
