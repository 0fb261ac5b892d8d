"""A liquid handler that `lab.toml` describes in full: its back end, its deck and its gripper."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from benchgate.drivers.pylabrobot import gripper
from benchgate.drivers.pylabrobot.deck_sync import LayoutDeckSync
from benchgate.drivers.pylabrobot.definitions import TABLE, items_of
from benchgate.drivers.pylabrobot.fence import Fence
from benchgate.drivers.pylabrobot.handler import LayoutHandler, with_head
from benchgate.drivers.pylabrobot.layout import Layout
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.operations import MAX_MOVE_UL, Operations
from benchgate.drivers.pylabrobot.robot import Robot
from benchgate.drivers.pylabrobot.settings import Settings
from benchgate.drivers.pylabrobot.star import TIP_CHANGE_S, Options, StarTechnique
from benchgate.drivers.pylabrobot.technique import Technique
from benchgate.drivers.pylabrobot.twin import Twin
from benchgate.sdk import Backend, Driver, Invalid, LabwareType, Limit, Mode

MAX_CYCLES = 100


class ConfiguredHandler(LayoutHandler):
    """A liquid handler on PyLabRobot. list_containers shows the labware that is on its deck."""

    opening_motion = (
        "The channels, the gripper and the autoloader home, and any tips that are on the channels "
        "are thrown off into the waste."
    )
    open_deadline_s = 600

    given: ClassVar[Settings]
    twin: Twin
    """In mode `official_simulation`, once open."""

    @classmethod
    def configured(cls, mode: Mode, settings: Mapping[str, Any]) -> type[Driver]:
        given = Settings.read(settings)
        star = given.backend == "star"
        if star and mode == "hardware" and not given.physical_stop:
            message = "hardware must say where a person finds the robot's own stop"
            raise Invalid("settings", "physical_stop", message=message)
        layout = Layout(given)
        head, labware = with_head(given.channels)
        members = {
            "__doc__": cls.__doc__,
            "given": given,
            "layout": layout,
            "display_name": "Hamilton STAR" if star else "Liquid handler",
            "backend_id": f"pylabrobot.{given.backend}",
            "modes": ("official_simulation", "hardware") if star else ("mock",),
            "physical_stop": given.physical_stop,
            "sites": layout.sites,
            "labware_types": (head, *layout.types.values()),
            "labware": labware | layout.labware,
            "files": (TABLE, *filter(None, [layout.file])),
        }
        return type(cls.__name__, (cls,), members | _capabilities(given))

    @classmethod
    def backends(cls) -> Sequence[Backend]:
        carriers = {"tips": {"type": "TIP_CAR_480_A00", "rails": 1}}
        star = {"backend": "star", "deck": "starlet", "carriers": carriers}
        simulator = "PyLabRobot's STAR simulator"
        return (
            Backend(
                name="star",
                instrument="Hamilton STAR or STARlet",
                tested_against=f"{simulator}, and a scripted USB link",
                settings=star | {"physical_stop": "Where a person finds it"},
                requires="pylabrobot[usb]",
            ),
            Backend(
                name="star",
                instrument="A twin of a STAR",
                tested_against=simulator,
                mode="official_simulation",
                settings=star,
            ),
            Backend(
                name="chatterbox",
                instrument="None: it prints what it is told",
                tested_against="PyLabRobot's chatterbox",
                mode="mock",
                settings=star | {"backend": "chatterbox"},
            ),
        )

    def __init__(self, device_id: str, mode: Mode, settings: Mapping[str, Any]) -> None:
        super().__init__(device_id, mode, settings)
        self._tips: dict[str, Any] = {}

    async def open(self) -> None:
        resources, given = plr("resources"), self.given
        resources.set_tip_tracking(True)
        resources.set_volume_tracking(True)
        handler = plr("liquid_handling").LiquidHandler(self._backend(), self.layout.deck)
        log = Path(given.firmware_log) if given.firmware_log else None
        self.deck = LayoutDeckSync(handler, self.layout, self.device_id)
        fence = Fence(handler.backend, log)
        await fence.verify()
        # Set before the homing, which a stop must be able to reach.
        self.robot = Robot(handler, self.deck, fence, physical=self.mode == "hardware")
        with fence.step():
            await handler.setup()
        async with self.closed_if_unfit():
            if len(handler.head) != given.channels:
                raise ValueError(f"it has {len(handler.head)} channels, and not {given.channels}")

    def diagnose(self) -> list[str]:
        """Listing USB devices opens none of them."""
        if self.mode != "hardware":
            return []
        if not plr("io.usb").USE_USB:
            return ['The USB libraries are missing: pip install "pylabrobot[usb]".']
        if not (found := self._backend().io.get_available_devices()):
            return ["No STAR is on USB. Check its power and cable, and on Windows its USB driver."]
        if len(found) > 1:
            return [f"{len(found)} STARs are on USB, and any might be opened."]
        return []

    async def close(self) -> None:
        await self.robot.handler.stop()

    async def stop(self) -> bool | None:
        """STAR's halt drops the commands that are queued. The one under way runs to its end."""
        fence = self.robot.fence
        fence.block()
        if self.given.backend == "star":
            await self.robot.handler.backend.halt()
        return self.at_rest(fence)

    def technique(self, options: Options | None) -> Technique:
        channel_ul = (self.given.min_volume_ul, self.given.max_volume_ul)
        if self.given.backend != "star":
            return Technique(channel_ul, TIP_CHANGE_S)
        return StarTechnique(channel_ul, options or Options(), self._tip_of)

    def _tip_of(self, rack: LabwareType) -> Any:
        if rack.type_id not in self._tips:
            spot = items_of(self.layout.build(rack.type_id, "specimen"))[0]
            self._tips[rack.type_id] = spot.make_tip()
        return self._tips[rack.type_id]

    def _backend(self) -> Any:
        backends, given = plr("liquid_handling.backends"), self.given
        if given.backend == "chatterbox":
            return backends.LiquidHandlerChatterboxBackend(num_channels=given.channels)
        if self.mode == "hardware":
            return backends.STARBackend()
        self.twin = Twin(given.channels, given.pace)
        return self.twin.backend


def _capabilities(given: Settings) -> dict[str, Any]:
    operations = Operations(
        channels=given.channels,
        deadline_s=given.timeout_s,
        options=Options if given.backend == "star" else None,
    )
    volume = Limit(min=given.min_volume_ul, max=given.max_volume_ul, source="settings")
    whole_move = Limit(min=given.min_volume_ul, max=MAX_MOVE_UL, source="benchgate")
    return {
        "transfer": operations.transfer(volume),
        "transfer_many": operations.transfer_many(whole_move),
        "mix": operations.mix(volume, Limit(max=MAX_CYCLES, source="benchgate")),
        "tracked_volumes": operations.tracked_volumes(),
        "clear_head": operations.clear_head(),
        **(gripper.capabilities(given.timeout_s) if given.gripper else {}),
    }
