"""Translating a planned stroke into one call of a PyLabRobot `LiquidHandler`."""

from collections.abc import Callable, Sequence
from operator import add
from typing import Any

from benchgate.drivers.handling.heads import HEAD96
from benchgate.drivers.pylabrobot.library import plr
from benchgate.sdk import liquid

Keywords = Callable[[str, liquid.Stroke, Any], dict[str, Any]]
"""Gives a back end's own arguments for a step's name, its stroke and one of the tips."""

_OWN_PITCH_MM = 9.0
_WASTE_HEIGHT_MM = 50.0
"""Above the channels' waste, where their ends are when they drop tips into it."""
_WASTE96_OFFSET_MM = (4.5, -58.5, 0.0)
"""From where PyLabRobot would have the 96 head dispense in its waste, to where it drops tips.

Only the second is taken from a robot's layout: the library has placed the waste to give it.
"""


async def perform_stroke(
    handler: Any, name: str, stroke: liquid.Stroke, items: list[Any], keywords: Keywords
) -> None:
    """`items` are the wells or the tip spots that the stroke is `at`."""
    on_head = _on_head96 if stroke.head == HEAD96 else _on_channels
    await on_head(handler, name, stroke, items, keywords)


async def _on_channels(
    handler: Any, name: str, stroke: liquid.Stroke, items: list[Any], keywords: Keywords
) -> None:
    channels = list(stroke.channels)
    if name == "pick_up_tips":
        await handler.pick_up_tips(items, use_channels=channels)
    elif name == "return_tips":
        # The ledger has them empty, and PyLabRobot's sums may leave a rounding error.
        await handler.drop_tips(items, use_channels=channels, allow_nonzero_volume=True)
    elif name == "discard_tips":
        # PyLabRobot adds these to its own, which put the channels side by side at 9 mm.
        own = _in_line(range(len(channels)), _OWN_PITCH_MM)
        offsets = [a - b for a, b in zip(_in_line(channels, _pitch_mm(handler)), own, strict=True)]
        apart = {"offsets": offsets} if any(offset.y for offset in offsets) else {}
        await handler.discard_tips(use_channels=channels, **apart)
    else:
        given: dict[str, Any] = {"liquid_height": list(stroke.heights_mm)}
        if name == "discard_liquid":
            items = [handler.deck.get_trash_area()] * len(channels)
            given = {"offsets": _in_line(channels, _pitch_mm(handler)), "spread": "custom"}
            given["liquid_height"] = [_WASTE_HEIGHT_MM] * len(channels)
        if stroke.offsets_mm:
            offsets = [plr("resources").Coordinate(*each, 0) for each in stroke.offsets_mm]
            given |= {"offsets": offsets, "spread": "custom"}
        if stroke.lowest_mm:
            bottoms = (item.get_location_wrt(handler.deck, z="cavity_bottom").z for item in items)
            given["minimum_height"] = list(map(add, bottoms, stroke.lowest_mm))
        given |= keywords(name, stroke, handler.head[channels[0]].get_tip())
        # PyLabRobot forgets the air of all channels once any one of them has blown out.
        handler._blow_out_air_volume = given.get("blow_out_air_volume")
        method = handler.aspirate if name == "aspirate" else handler.dispense
        await method(items, list(stroke.volumes_ul), use_channels=channels, **given)


async def _on_head96(
    handler: Any, name: str, stroke: liquid.Stroke, items: list[Any], keywords: Keywords
) -> None:
    if name == "pick_up_tips":
        await handler.pick_up_tips96(items[0].parent)
    elif name == "return_tips":
        await handler.drop_tips96(items[0].parent, allow_nonzero_volume=True)
    elif name == "discard_tips":
        await handler.discard_tips96()
    else:
        given = keywords(name, stroke, handler.head96[0].get_tip())
        if name == "discard_liquid":
            where = handler.deck.get_trash_area96()
            given["offset"] = plr("resources").Coordinate(*_WASTE96_OFFSET_MM)
        else:  # Only the first of a list of wells positions the head.
            where = items[0] if items[0] is items[-1] else items
            given["liquid_height"] = stroke.heights_mm[0]
        method = handler.aspirate96 if name == "aspirate" else handler.dispense96
        await method(where, stroke.volumes_ul[0], **given)


def _pitch_mm(handler: Any) -> float:
    return float(max(handler.backend.get_channel_spacings(list(handler.head))))


def _in_line(channels: Sequence[int], pitch_mm: float) -> list[Any]:
    """Their offsets from their middle. An idle channel between two others needs room too."""
    middle, coordinate = (channels[0] + channels[-1]) / 2, plr("resources").Coordinate
    return [coordinate(0, (middle - channel) * pitch_mm, 0) for channel in channels]
