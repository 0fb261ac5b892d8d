import asyncio
import threading
import time

import pytest

from benchgate.api.containers import Amendment
from benchgate.config.folder import LabFolder
from benchgate.config.labfile import read_lab
from benchgate.lab.devices import manifests
from benchgate.lab.devices.registry import wait_while_loading
from benchgate.lab.lab import Lab
from benchgate.lab.ledger.handlers import ContainerHandlers
from benchgate.model.ledger.statements import Load
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.testing.in_process import InProcessWorker
from benchgate.testing.tap import Tap
from tests.lab.rig import Rig
from tests.support.labs import until


def slow_lab(tmp_path):
    folder = LabFolder(tmp_path)
    folder.lab_file.write_text('devices.slow = { driver = "test:Rig", mode = "mock" }')
    folder.make_state()
    may_load = threading.Event()

    class Slow(Rig):
        """It loads only when the test lets it."""

        @classmethod
        def configured(cls, mode, settings):
            assert may_load.wait(30)
            return super().configured(mode, settings)

    loader = InProcessWorker(folder, {"test:Rig": Slow}, Tap())
    return Lab(folder, read_lab(folder), lambda _: loader), loader, may_load


@pytest.mark.anyio
async def test_a_slow_driver_that_loads_while_labware_is_being_loaded_is_taken_up(tmp_path):
    lab, loader, may_load = slow_lab(tmp_path)
    try:
        async with lab.ledger.turn:
            applying = asyncio.create_task(lab.registry.apply(lab.config, timeout_s=0))
            await asyncio.to_thread(until, lambda: lab.registry.devices, "it to be listed")
            may_load.set()
            await asyncio.wait([loader.lost])  # It is ended once it has loaded the driver.
        assert (await applying).unavailable == {"slow": "it is still loading"}
        await asyncio.to_thread(
            until, lambda: not lab.registry.get("slow").load_fault, "it to load"
        )
    finally:
        await lab.close()


@pytest.mark.anyio
async def test_labware_for_a_driver_that_is_still_loading_is_refused_for_that_reason(tmp_path):
    lab, _, may_load = slow_lab(tmp_path)
    try:
        await lab.registry.apply(lab.config, timeout_s=0)
        load = Amendment(items=[Load(device_id="slow", name="plate", type="its_own")])
        with pytest.raises(Refusal, match="driver of slow is still loading"):
            await ContainerHandlers(lab.ledger).load_labware(Caller("olga", "operator"), load)
    finally:
        may_load.set()
        await lab.close()


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("delays_s", "loaded"),
    [((0.2, 0.4, 0.6), [3]), ((0.1, 20), [1]), ([n / 4 for n in range(1, 81)], range(4, 80))],
    ids=["a slow machine", "a driver that hangs", "the limit"],
)
async def test_a_start_waits_for_as_long_as_drivers_keep_loading(delays_s, loaded):
    loop = asyncio.get_running_loop()
    drivers = [loop.create_future() for _ in delays_s]
    for driver, delay_s in zip(drivers, delays_s, strict=True):
        loop.call_later(delay_s, driver.set_result, "loaded")
    await wait_while_loading(drivers, timeout_s=0.38)
    assert sum(driver.done() for driver in drivers) in loaded


@pytest.mark.anyio
async def test_a_slow_machine_is_not_given_a_process_for_each_driver(tmp_path, monkeypatch):
    monkeypatch.setattr(manifests, "TURN_S", 0.05)
    names, workers = [f"rig-{number}" for number in range(12)], []
    folder = LabFolder(tmp_path)
    folder.lab_file.write_text(
        "\n".join(f'devices.{name} = {{ driver = "{name}", mode = "mock" }}' for name in names)
    )
    folder.make_state()

    def start_slowly(_):
        ready_s = time.monotonic() + 0.15

        class Slow(Rig):
            """It loads once its worker has imported the libraries that all drivers share."""

            @classmethod
            def configured(cls, mode, settings):
                time.sleep(max(0, ready_s - time.monotonic()))
                return super().configured(mode, settings)

        workers.append(InProcessWorker(folder, dict.fromkeys(names, Slow), Tap()))
        return workers[-1]

    lab = Lab(folder, read_lab(folder), start_slowly)
    try:
        assert not (await lab.registry.apply(lab.config, timeout_s=30)).unavailable
        assert len(workers) <= 8
    finally:
        await lab.close()
