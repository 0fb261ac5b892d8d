import pytest

from tests.drivers.pylabrobot.machines.examples import WASHER, container, plate
from tests.support.labs import refused

SERUM = {"volume_ul": 100, "sample": "serum", "concentration": 151, "unit": "g/L"}


def washer(**contents):
    return WASHER.bench(labware=WASHER.labware | {"plate": plate("tray", **SERUM | contents)})


def test_a_wash_dilutes_the_chosen_wells_by_its_residue_and_draws_on_the_bottle():
    with washer(wells={"B1": {"volume_ul": 0, "samples": []}}) as bench:
        result = bench.run("wash", cycles=2, wells="A1:H2,A1")["result"]

        washed, dry, other = (container(bench, f"plate/{well}") for well in ("A1", "B1", "A3"))
        assert [well["volume_ul"] for well in (washed, dry, other)] == [2, 2, 100]
        (serum,) = (each for each in washed["samples"] if each["sample_id"] == "serum")
        assert serum["concentration"] == pytest.approx(151 * (2 / 302) ** 2, rel=1e-3)
        assert (result["buffer_ul"], result["residual_ul"]) == (2 * 16 * 300, 2)
        bottle = container(bench, "bottle")
        assert (bottle["volume_ul"], bottle.get("traces", [])) == (1e6 - 9600, [])


def test_what_cannot_be_washed_is_refused_before_anything_moves():
    with washer() as bench:
        with refused("precondition_unmet", "has room for 358 uL"):
            bench.run("wash", volume_ul=360)
        with refused("invalid_arguments", "'A1:H13' is not a well or a range"):
            bench.run("wash", wells="A1:H13")
        bench.operator.set_container(note="Seen.", container_id="device/bottle", volume_ul=100_000)
        with refused("precondition_unmet", "above its dead volume"):
            bench.run("wash")
        bench.operator.set_container(note="Seen.", container_id="device/plate", lid="closed")
        with refused("precondition_unmet", "closed"):
            bench.run("wash", wells="A1")
        assert bench.trace == []


def test_a_wash_that_is_cancelled_in_a_soak_leaves_the_wells_full_and_certain():
    with washer() as bench:
        with bench.hold("sleep") as hold:
            run_id = bench.submit("wash", soak_s=3600, wells="A1")
            hold.wait()
            bench.agent.cancel_execution(run_id)

        assert bench.wait(run_id)["status"] == "cancelled"
        well = container(bench, "plate/A1")
        assert (well["volume_ul"], well["uncertain"]) == (302, False)


def test_what_is_on_the_surface_stays_and_beads_go_with_the_liquid():
    samples = [{"sample_id": "igg", "phase": "surface"}, {"sample_id": "beads", "phase": "beads"}]
    labware = WASHER.labware | {"plate": plate("tray", volume_ul=100, samples=samples)}
    with WASHER.bench(labware=labware) as bench:
        bench.run("wash", cycles=1, wells="A1")

        left = {s["sample_id"]: s.get("amount_ul") for s in container(bench, "plate/A1")["samples"]}

    assert (left["igg"], left["beads"]) == (100, pytest.approx(2 * 2 / 302, rel=1e-3))
