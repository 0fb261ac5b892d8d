"""Keeping a STAR's heads off what stands beside the labware that they go down to.

No part of a head is lower than the tops of its tips, so only what stands higher than those can be
struck. A channel is taken to be as wide as its pitch. PyLabRobot has no size for the body of the 96
head. Until the lab has measured it, it is taken to reach over each neighbouring site.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from benchgate.drivers.handling.heads import HEAD96
from benchgate.drivers.pylabrobot.layout import Layout, Point, Solid
from benchgate.sdk import Area, Containers, Labware, Spot, Step, Unmet, liquid, wells_of

SITE_MM = (127.76, 85.48)
"""The footprint of a plate, by ANSI/SLAS 1."""
_ROWS = 8


class Body(NamedTuple):
    """What a head has above its tips."""

    name: str
    overhang_mm: tuple[float, float]
    """From the middle of a tip, in X and in Y."""
    rise_mm: float = 0
    """Of its underside, above the tops of the tips."""
    advice: str = ""


_POINT = Body("", (0, 0))


def check(
    layout: Layout, containers: Containers, bodies: Mapping[str, Body], steps: Sequence[Step]
) -> None:
    """`bodies` has each head's by its name. Raises `Unmet`."""
    solids, spot_of = layout.solids(containers), cache(containers.find)
    labware_of = cache(lambda labware_id: containers.find(labware_id).labware)
    origin_of = cache(lambda labware_id: layout.origin(labware_of(labware_id)))

    @cache
    def beside(head: str, labware_id: str) -> list[Solid]:
        """The highest comes first."""
        near = _beside(solids, bodies[head], labware_of(labware_id), origin_of(labware_id))
        return sorted(near, key=lambda each: -each.top_mm)

    lengths_mm: dict[int, float] = {}
    for step in (each for each in steps if each.data and each.data.at):
        stroke: liquid.Stroke = step.data
        body = bodies[stroke.head]
        for index, (channel, place) in enumerate(zip(stroke.channels, stroke.at, strict=True)):
            labware = (spot := spot_of(place)).labware
            kind, origin = labware.type, origin_of(labware.labware_id)
            if kind.holds_tips:
                lengths_mm[channel] = kind.tip.length_mm if kind.tip else 0
            if not (near := beside(stroke.head, labware.labware_id)):
                continue
            z_mm = origin[2] + body.rise_mm
            if kind.holds_tips:
                z_mm += layout.tips_top_mm(kind.type_id)
            else:
                z_mm += (kind.well.floor_mm if kind.well else 0) + lengths_mm[channel]
                z_mm += _lowest_mm(step.name, stroke, index)
            for each in near:
                if each.top_mm <= z_mm:
                    break
                if _is_under(each, body, _tips(spot, origin, stroke, index)):
                    raise _struck(body, each, labware, z_mm)


def _beside(solids: list[Solid], body: Body, labware: Labware, origin: Point) -> Iterator[Solid]:
    """It leaves out what the labware stands on. A head picks up among racks on one level."""
    kind = labware.type
    area = Area(origin[0], origin[1], kind.length_mm or 0, kind.width_mm or 0)
    middle = Area(area.x_mm + area.length_mm / 2, area.y_mm + area.width_mm / 2, 0, 0)
    for each in solids:
        level = kind.holds_tips and each.rack_at_mm is not None and each.rack_at_mm <= origin[2]
        if _is_under(each, body, area) and not (level or _is_under(each, _POINT, middle)):
            yield each


def _tips(spot: Spot, origin: Point, stroke: liquid.Stroke, index: int) -> Area:
    """Where a tip may be. Those that share a well are spread over it."""
    kind = spot.labware.type
    if not (well := kind.well):
        return Area(origin[0], origin[1], kind.length_mm or 0, kind.width_mm or 0)
    row, column = wells_of(kind)[spot.well or "A1"]
    right_mm, back_mm = stroke.offsets_mm[index] if stroke.offsets_mm else (0, 0)
    x_mm = origin[0] + well.x_mm + column * (well.column_pitch_mm or 0) + right_mm
    y_mm = origin[1] + well.y_mm - row * (kind.row_pitch_mm or 0) + back_mm
    sharing = 1 if stroke.offsets_mm else stroke.at.count(stroke.at[index])
    length_mm = well.length_mm if stroke.head == HEAD96 and sharing > _ROWS else 0
    width_mm = well.width_mm if sharing > 1 else 0
    return Area(x_mm - length_mm / 2, y_mm - width_mm / 2, length_mm, width_mm)


def _lowest_mm(name: str, stroke: liquid.Stroke, index: int) -> float:
    """How near a tip's point comes to the bottom of its well."""
    if stroke.level_detection:
        return stroke.lowest_mm[index] if stroke.lowest_mm else 0
    falls = (stroke.follow_mm if name == "aspirate" else (), stroke.mix_follow_mm)
    return stroke.heights_mm[index] - max((each[index] for each in falls if each), default=0)


def _is_under(solid: Solid, body: Body, tips: Area) -> bool:
    area, (x_mm, y_mm) = solid.area, body.overhang_mm
    return (
        -area.length_mm - x_mm < area.x_mm - tips.x_mm < tips.length_mm + x_mm
        and -area.width_mm - y_mm < area.y_mm - tips.y_mm < tips.width_mm + y_mm
    )


def _struck(body: Body, solid: Solid, labware: Labware, z_mm: float) -> Unmet:
    message = (
        f"{body.name} could strike {solid.name} ({solid.top_mm:.1f} mm high), since it "
        f"comes down to {z_mm:.1f} mm beside {labware.name}. Move one of them"
    )
    value, bound = round(solid.top_mm, 1), round(z_mm, 1)
    return Unmet("way_clear", message + body.advice, value=value, bound=bound, unit="mm")
