"""The pipetting half of a liquid handler that `lab.toml` describes: its settings and its head."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from benchgate.drivers.pylabrobot.definitions import items_of
from benchgate.drivers.pylabrobot.handler import LayoutHandler, with_head
from benchgate.drivers.pylabrobot.layout import Layout
from benchgate.drivers.pylabrobot.operations import MAX_MOVE_UL, Operations
from benchgate.drivers.pylabrobot.settings import DeckSettings
from benchgate.drivers.pylabrobot.star import TIP_CHANGE_S, Options, StarTechnique
from benchgate.drivers.pylabrobot.technique import Technique
from benchgate.drivers.pylabrobot.twin import Twin
from benchgate.sdk import LabwareType, Limit, Mode

MAX_CYCLES = 100


class Settings(DeckSettings):
    channels: Annotated[int, Field(ge=1, le=16)] = 8
    min_volume_ul: Annotated[float, Field(ge=0.1)] = 1
    max_volume_ul: Annotated[float, Field(le=1000)] = 1000

    @model_validator(mode="after")
    def _volumes_in_order(self) -> Self:
        if self.min_volume_ul > self.max_volume_ul:
            raise ValueError("min_volume_ul is above max_volume_ul")
        return self


class PipettingHandler(LayoutHandler):
    given: ClassVar[Settings]
    twin: Twin
    """In mode `official_simulation`, once open."""

    def __init__(self, device_id: str, mode: Mode, settings: Mapping[str, Any]) -> None:
        super().__init__(device_id, mode, settings)
        self._tips: dict[str, Any] = {}

    def new_twin(self) -> Twin:
        return Twin(self.given.channels, self.given.pace)

    def check_head(self, handler: Any) -> None:
        """Raises `ValueError` if the robot that has been opened is not as the settings say."""
        if len(handler.head) != self.given.channels:
            raise ValueError(f"it has {len(handler.head)} channels, and not {self.given.channels}")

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


def pipetting_members(given: Settings, layout: Layout) -> dict[str, Any]:
    """The labware and the capabilities of a driver's class."""
    head, labware = with_head(given.channels)
    operations = Operations(
        channels=given.channels,
        deadline_s=given.timeout_s,
        options=Options if given.backend == "star" else None,
    )
    volume = Limit(min=given.min_volume_ul, max=given.max_volume_ul, source="settings")
    whole_move = Limit(min=given.min_volume_ul, max=MAX_MOVE_UL, source="benchgate")
    return {
        "labware_types": (head, *layout.types.values()),
        "labware": labware | layout.labware,
        "transfer": operations.transfer(volume),
        "transfer_many": operations.transfer_many(whole_move),
        "mix": operations.mix(volume, Limit(max=MAX_CYCLES, source="benchgate")),
        "tracked_volumes": operations.tracked_volumes(),
        "clear_head": operations.clear_head(),
    }
