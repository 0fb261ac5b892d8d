"""Blocks that heat and cool."""

from typing import Any

from benchgate.drivers.pylabrobot.machines.heating import HeatedBlock
from benchgate.drivers.pylabrobot.machines.machine import ON_A_DOUBLE, holder, simulation
from benchgate.drivers.pylabrobot.machines.settings import BoxSettings
from benchgate.drivers.pylabrobot.machines.simulated.thermal import BlockBackend
from benchgate.sdk import Backend


class TemperatureController(HeatedBlock):
    """A block that heats or cools the labware on its site `block`."""

    model_id = "temperature_controller"
    device_class = "temperature_controller"
    display_name = "Temperature controller"
    opening_motion = "Nothing moves."

    def make_front_end(self) -> Any:
        return holder("temperature_controlling:TemperatureController", self)


class Simulated(TemperatureController):
    backend = simulation("A block that ramps, and drifts back to the room's temperature when off")

    def make_backend(self) -> BlockBackend:
        return BlockBackend(self.clock, coolest_c=4)

    async def at_rest(self) -> bool:
        return bool(self.instrument.is_off())


class InhecoCpac(TemperatureController):
    backend = Backend(
        name="inheco-cpac",
        instrument="Inheco CPAC",
        tested_against=ON_A_DOUBLE,
        settings={"connection": {"index": 1}, "box": {"serial_number": "BOX-SERIAL"}},
        requires="pylabrobot[hid]",
        remarks="The device has its control box to itself.",
    )
    backend_class = "temperature_controlling.inheco.cpac_backend:InhecoCPACBackend"
    box_class = ("control_box", "temperature_controlling:InhecoTECControlBox")
    settings_type = BoxSettings


class Opentrons(TemperatureController):
    backend = Backend(
        name="opentrons-usb",
        instrument="Opentrons Temperature Module",
        tested_against=ON_A_DOUBLE,
        settings={"connection": {"port": "COM3"}},
        requires="pylabrobot[serial]",
    )
    backend_class = (
        "temperature_controlling.opentrons_backend_usb:OpentronsTemperatureModuleUSBBackend"
    )
