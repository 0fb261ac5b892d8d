"""How liquid is drawn and delivered, apart from where and how much."""

from decimal import Decimal
from typing import Any, Literal

from benchgate.sdk import Labware, LabwareType, Unmet, exact

Stroke = Literal["aspirate", "dispense"]


class Technique:
    """Whatever the back end does by default, with each step given the same time."""

    def __init__(self, channel_ul: tuple[float, float] | None, step_s: float) -> None:
        """`channel_ul` is the least and the most that a channel may carry, if that is stated."""
        self.min_ul = exact(channel_ul[0] if channel_ul else 0)
        self._channel_ul = channel_ul[1] if channel_ul else None
        self.tip_change_s = step_s
        """How long it takes to pick tips up, or to discard them."""

    def max_ul(self, rack: LabwareType) -> Decimal:
        """The most that one tip of a rack may carry. Raises `Invalid` or `Unmet`."""
        if not rack.capacity_ul:
            raise Unmet("room_available", f"what the tips of a {rack.type_id} hold is not known")
        return exact(min(rack.capacity_ul, self._channel_ul or rack.capacity_ul))

    def check_stroke(self, stroke: Stroke, labware: Labware) -> None:
        """Raises `Invalid` if it cannot be used in the wells of some labware."""

    def mixing_ul(self, stroke: Stroke, volume_ul: Decimal) -> Decimal | None:
        """What a channel takes up and gives back to mix the well, if it does."""
        return None

    def seconds(self, stroke: Stroke, volume_ul: Decimal, rack: LabwareType) -> float:
        return self.tip_change_s

    def keywords(self, stroke: Stroke, volumes_ul: list[float], tip: Any) -> dict[str, Any]:
        """Further arguments for PyLabRobot's method of that name."""
        return {}
