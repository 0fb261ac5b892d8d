"""The commands of Opentrons' engine, as an analysis and a robot's log of a run both have them."""

from typing import Any

from msgspec import Struct, field


class Observed(Struct, frozen=True):
    """What a protocol asked for, where a command of apiLevel 2.13 or below leaves it out."""

    air: bool = False
    """Whether it is part of an `air_gap`."""
    mount: str | None = None
    volume: float | None = None
    slot: str | None = None
    """Of the well's labware, or of the module."""
    well: str | None = None
    offset: tuple[float, float, float] = (0, 0, 0)
    """From the middle of the well's bottom."""
    point: tuple[float, float, float] | None = None
    """On the deck, for a place that is not a well."""
    from_above: bool = False
    """Whether the tip was last elsewhere, or has been lifted by something that is not logged."""
    in_place: bool = False
    """Whether Opentrons takes the tip to be at the place already, and does not move it."""


class Command(Struct, frozen=True):
    id: str
    kind: str = field(name="commandType")
    status: str = "succeeded"
    params: dict[str, Any] = field(default_factory=dict)
    result: dict[str, Any] | None = None
    observed: Observed | None = None

    @property
    def legacy_kind(self) -> str:
        """For a `custom` command of apiLevel 2.13 or below, a name such as `MAGDECK_ENGAGE`."""
        return str(self.params.get("legacyCommandType", "")).removeprefix("command.")

    @property
    def flow_ul_s(self) -> float | None:
        """Of a draw or a dispense."""
        moves_liquid = self.kind.startswith(("aspirate", "dispense"))
        return self.params.get("flowRate") if moves_liquid else None

    @property
    def legacy_text(self) -> str:
        return str(self.params.get("legacyCommandText", ""))
