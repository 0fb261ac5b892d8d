"""How the simulated machines behave, beyond what every driver owes."""

import pytest

from benchgate import Refusal
from tests.drivers.pylabrobot.machines.examples import (
    BLOCK,
    CENTRIFUGE,
    CYCLER,
    INCUBATOR,
    PCR,
    PEELER,
    PUMP,
    SCALE,
    SEALER,
    SHAKER,
    container,
    plate,
    state,
)
from tests.support.labs import until

DEEP = "NEST_96_wellplate_2200uL_Ub"


def temperature(bench):
    return bench.run("read_temperature")["result"]["temperature_c"]


def test_a_temperature_ramps_and_a_stop_switches_it_off():
    with BLOCK.bench(speed=5) as block:
        run_id = block.submit("set_temperature", temperature_c=95)
        until(lambda: state(block).get("temperature_c", 0) > 22)
        assert state(block)["temperature_c"] < 94

        block.agent.emergency_stop()

        assert block.wait(run_id)["status"] == "cancelled"
        assert block.run("read_temperature")["result"]["target_c"] is None


def test_a_set_temperature_stays_and_a_hold_ends_by_switching_off():
    with BLOCK.bench() as block:
        block.run("set_temperature", temperature_c=4)
        until(lambda: temperature(block) == 4)

        held = block.run("hold", temperature_c=65, duration_s=600)["result"]

        assert 64.5 <= held["lowest_c"] <= held["highest_c"] == 65
        until(lambda: temperature(block) < 30)


def test_a_block_with_no_cooling_takes_a_lower_target_but_cannot_go_below_the_room():
    with SHAKER.bench() as shaker:
        shaker.run("set_temperature", temperature_c=80)
        assert shaker.run("set_temperature", temperature_c=37)["status"] == "succeeded"

        record = shaker.run("set_temperature", temperature_c=10)

        assert (record["status"], record["error"]["code"]) == ("failed", "temperature_not_reached")
        assert shaker.driver.instrument.is_off()


@pytest.mark.parametrize(
    ("example", "action", "arguments", "is_active"),
    [
        (SHAKER, "shake", {"speed_rpm": 800, "duration_s": 86_400}, lambda it: it.shaking),
        (CENTRIFUGE, "spin", {"force_g": 50, "duration_s": 86_400}, lambda it: it.spinning),
        (
            CYCLER,
            "run_protocol",
            PCR | {"stages": [{"steps": [{"temperature_c": 37, "hold_s": 86_400}]}]},
            lambda it: it.running(),
        ),
    ],
    ids=["shaker", "centrifuge", "thermocycler"],
)
def test_a_cancellation_stops_the_instrument_and_it_can_be_used_again(
    example, action, arguments, is_active
):
    with example.bench(speed=1000) as bench:
        run_id = bench.submit(action, **arguments)
        until(lambda: is_active(bench.driver.instrument))

        bench.agent.cancel_execution(run_id)

        assert bench.wait(run_id)["status"] == "cancelled"
        assert not is_active(bench.driver.instrument)
        assert bench.run(action, **example.calls[action])["status"] == "succeeded"


def test_a_protocol_takes_its_holds_and_ramps_and_leaves_the_lid_open():
    with CYCLER.bench(speed=1000) as cycler:
        record = cycler.run("run_protocol", **PCR)

        lid_s, ramps_s, holds_s = 83, (73 + 5 * 34.5) / 3, 30 + 3 * 25
        elapsed_s = record["completion_evidence"]["details"]["elapsed_s"]
        assert elapsed_s >= int(lid_s + ramps_s + holds_s)
        assert cycler.driver.instrument.lid_open


@pytest.mark.parametrize(
    ("example", "action", "labware", "precondition"),
    [
        (SHAKER, "shake", {}, "container_exists"),
        (CYCLER, "run_protocol", {"p": plate("block")}, "lid"),
        (CYCLER, "run_protocol", {"p": plate("block", lid="sealed", volume_ul=0)}, "constraint"),
        (CENTRIFUGE, "spin", {"p": plate("bucket1")}, "container_exists"),
        (
            CENTRIFUGE,
            "spin",
            {"p": plate("bucket1"), "q": plate("bucket2", volume_ul=21)},
            "constraint",
        ),
        (SEALER, "seal", {"p": plate("tray", lid="closed")}, "lid"),
        (PEELER, "peel", {"p": plate("tray")}, "lid"),
        (INCUBATOR, "fetch", INCUBATOR.labware, "site_free"),
        (
            INCUBATOR,
            "store",
            {"p": plate("tray", type=DEEP), "in the tall slot": plate("rack1-21")},
            "site_free",
        ),
    ],
)
def test_nothing_is_sent_unless_the_labware_is_right(example, action, labware, precondition):
    with example.bench(labware=labware) as bench:
        with pytest.raises(Refusal) as refusal:
            bench.run(action, **example.calls[action])

        assert refusal.value.details["precondition"] == precondition
        assert bench.trace == []


def test_a_plate_goes_into_a_free_slot_and_another_comes_out():
    with INCUBATOR.bench() as incubator:
        assert incubator.run("store")["result"]["site"] == "rack1-2"
        assert incubator.run("fetch", plate="stored")["status"] == "succeeded"

        assert container(incubator, "plate")["site"] == "rack1-2"
        assert container(incubator, "stored")["site"] == "tray"


def test_an_incubator_says_at_once_that_it_has_been_left_warming():
    with INCUBATOR.bench() as incubator:
        assert until(lambda: state(incubator))["outputs_on"] == []
        incubator.run("set_temperature", **INCUBATOR.calls["set_temperature"])
        assert state(incubator)["outputs_on"] == ["temperature_control"]


def test_a_pump_whose_start_raises_counts_as_on():
    with PUMP.bench() as pump:
        pump.driver.instrument.connected = False
        assert pump.run("pump", volume_ul=25)["status"] == "unknown"
        assert state(pump)["outputs_on"] == ["drive"]


def test_a_scale_weighs_what_was_added_since_the_tare():
    with SCALE.bench() as scale:
        scale.run("tare")
        scale.operator.set_container(container_id="device/plate/A1", volume_ul=120, note="Added.")

        weight = scale.run("weigh")["result"]

        assert weight["weight_g"] == pytest.approx(0.0998, abs=0.0003)
        assert weight["simulated"] is True


def test_a_pump_moves_its_volume_and_one_that_is_stopped_leaves_it_uncertain():
    with PUMP.bench(speed=1) as pump:
        pump.run("pump", volume_ul=25)
        assert container(pump, "flask")["volume_ul"] == 25

        run_id = pump.submit("pump", volume_ul=40_000)
        until(lambda: pump.driver.instrument.running)
        pump.agent.emergency_stop()
        pump.wait(run_id)

        assert not pump.driver.instrument.running
        assert container(pump, "flask")["uncertain"]
        assert container(pump, "stock")["uncertain"]


def test_a_sealer_cancelled_while_it_heats_leaves_the_plate_certainly_open():
    with SEALER.bench(speed=1) as sealer:
        run_id = sealer.submit("seal", **SEALER.calls["seal"])
        until(lambda: sealer.driver.instrument.heater_on)
        sealer.agent.cancel_execution(run_id)

        assert sealer.wait(run_id)["status"] == "cancelled"
        assert not sealer.driver.instrument.heater_on
        left = container(sealer, "plate")
        assert (left["lid"], left["uncertain"]) == ("open", False)


def test_a_seal_that_stays_on_is_a_failure_and_stays_in_the_ledger():
    with PEELER.bench() as peeler:
        peeler.driver.instrument.grips = False

        assert peeler.run("peel")["error"]["code"] == "still_sealed"
        left = container(peeler, "plate")
        assert (left["lid"], left["uncertain"]) == ("sealed", False)
