"""Where a tip is in relation to a well's liquid. Only what is certain from its shape counts."""

from benchgate.drivers.opentrons.protocols.deck import Item
from benchgate.sdk import LabwareType, WellShape, liquid

CLEAR_MM = 3.0
"""A tip is taken to be out of the liquid only this far above it, which allows for a meniscus."""


class Levels:
    """Of one piece of labware. Its type in the ledger may know more than its definition does."""

    def __init__(self, item: Item, kind: LabwareType) -> None:
        self._item, self._kind = item, kind
        self._vessels: dict[str, liquid.heights.Vessel] = {}

    def is_above(self, well: str, volume_ul: float, height_mm: float | None) -> bool:
        if height_mm is None or height_mm <= CLEAR_MM:
            return False
        return height_mm > self._vessel(well).level_mm(volume_ul)[1] + CLEAR_MM

    def immersion_mm(self, well: str, volume_ul: float, height_mm: float | None) -> float:
        """The least depth of the tip's point under the surface."""
        return 0 if height_mm is None else self._vessel(well).level_mm(volume_ul)[0] - height_mm

    def _vessel(self, name: str) -> liquid.heights.Vessel:
        if name not in self._vessels:
            well = self._item.wells[name]
            shape = self._kind.well or WellShape(
                x_mm=0,
                y_mm=0,
                floor_mm=0,
                depth_mm=well["depth"],
                length_mm=well.get("diameter") or well.get("xDimension", 0),
                width_mm=well.get("diameter") or well.get("yDimension", 0),
                round=well["shape"] == "circular",
            )
            self._vessels[name] = liquid.heights.Vessel(shape, well["totalLiquidVolume"])
        return self._vessels[name]
