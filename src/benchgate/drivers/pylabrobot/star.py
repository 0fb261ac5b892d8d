"""A Hamilton STAR: its heads and pace, a caller's options, and its back end's keywords."""

from collections.abc import Sequence
from math import inf
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, create_model

from benchgate.drivers.handling.heads import HEAD, HEAD96
from benchgate.drivers.handling.options import options_within
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.liquid_classes import LiquidClasses, with_plunger
from benchgate.sdk import Limit, Quantity, Unit, liquid

# Estimates of a robot's pace. They have not been measured on one.
TIP_CHANGE_S = 8.0
TRAVEL_S = 7.0
"""Of an aspiration or a dispense, apart from the time that the liquid takes to flow."""
GRIP_S = 15.0
"""Of fetching a plate, and again of putting it down."""

HEAD96_RACK_Z_MM = 214.95
"""PyLabRobot returns the tips of the 96 head only to a rack at this height."""

_CHANNEL_DIAMETER_MM = 9.0
_LEVEL_DETECTION = {"capacitive": "GAMMA", "pressure": "PRESSURE"}
_IMMERSION_MM = 2.0


class Geometry(NamedTuple):
    """How far the heads travel. The defaults are PyLabRobot's, for a robot that is not open."""

    spacings_mm: Sequence[float]
    left_side_panel: bool = False
    front_mm: float = 6.0
    back_mm: float = 606.5
    travel_height_mm: float = 245.0

    @classmethod
    def reported_by(cls, backend: Any) -> Self:
        configuration = backend.extended_conf
        return cls(
            backend.get_channel_spacings(range(backend.num_channels)),
            backend.left_side_panel_installed,
            configuration.left_arm_min_y_position,
            configuration.pip_maximal_y_position,
            backend._channel_traversal_height,
        )

    def channels(self, count: int) -> liquid.Head:
        """The first so many. Each needs room for those behind it and in front of it."""
        spacings_mm = self.spacings_mm
        return liquid.Head(
            name=HEAD,
            rows=count,
            pitch_mm=max(spacings_mm),
            reach_x_mm=(320.0 if self.left_side_panel else -inf, inf),
            reach_y_mm=[
                (self.front_mm + sum(spacings_mm[c + 1 :]), self.back_mm - sum(spacings_mm[:c]))
                for c in range(count)
            ],
            channel_diameter_mm=max(_CHANNEL_DIAMETER_MM, *spacings_mm),
        )

    def head96(self) -> liquid.Head:
        return liquid.Head(
            name=HEAD96,
            rows=8,
            columns=12,
            independent=False,
            reach_x_mm=(0.0 if self.left_side_panel else -271.0, 974.0),
            reach_y_mm=[(108.0, 560.0)],
        )


def options_with(classes: LiquidClasses) -> tuple[type[BaseModel], type[BaseModel]]:
    return options_within(
        flow_rate=Limit(min=1, max=500, source="STAR"),
        volume=Limit(max=1000, source="STAR"),
        cycles=Limit(max=99, source="STAR"),
        level_detection=Literal["capacitive", "pressure"],
        liquid_class=Literal[classes.names],
    )


def stroke_options(options: type[BaseModel]) -> type[BaseModel]:
    """Explicit strokes have a few more."""
    kinds: dict[str, Any] = {
        "mix_flow_rate": Annotated[float, Unit("uL/s"), Field(ge=1, le=500), Quantity("flow_rate")],
        "settling_time": Annotated[float, Unit("s"), Field(ge=0, le=9.9)],
        "blow_out_air": Annotated[float, Unit("uL"), Field(gt=0, le=200), Quantity("air")],
    }
    fields: dict[str, Any] = {name: (kind | None, None) for name, kind in kinds.items()}
    return create_model("StrokeOptions", __base__=options, **fields)


def keywords(name: str, stroke: liquid.Stroke, tip: Any, classes: LiquidClasses) -> dict[str, Any]:
    """Further arguments of PyLabRobot's method for a step, with a value for each channel."""
    head96, count = stroke.head == HEAD96, len(stroke.channels)
    mode = {"jet": stroke.jet, "blow_out": stroke.blow_out}
    found = classes.find(stroke.liquid_class, tip, head96=head96, **mode)
    given: dict[str, Any] = {
        "hamilton_liquid_classes": [found] * count,
        "flow_rates": [stroke.flow_ul_s] * count,
        "blow_out": [stroke.blow_out and not left for left in stroke.left_ul or [0] * count],
        "surface_following_distance": list(stroke.follow_mm or [0.0] * count),
    }
    if found and stroke.plunger_ul:
        moved = zip(stroke.volumes_ul, stroke.plunger_ul, strict=True)
        given["hamilton_liquid_classes"] = [with_plunger(found, *each) for each in moved]
    if stroke.settling_s is not None:
        given["settling_time"] = [stroke.settling_s] * count
    if stroke.blow_out_air_ul:
        given["blow_out_air_volume"] = [stroke.blow_out_air_ul] * count
    if name == "dispense":
        given["jet"] = list(stroke.above or [False] * count)
    elif name == "discard_liquid":
        given["empty"] = [True] * count
    if stroke.level_detection:  # The robot finds the surface, and the height is where we expect it.
        modes = plr("liquid_handling.backends.hamilton.STAR_backend").STARBackend.LLDMode
        given["lld_mode"] = [modes[_LEVEL_DETECTION[stroke.level_detection]]] * count
        given["immersion_depth"] = [_IMMERSION_MM] * count
        given["liquid_height"] = [height_mm + _IMMERSION_MM for height_mm in stroke.heights_mm]
    if cycles := stroke.mix_cycles:
        mix = plr("liquid_handling.standard").Mix
        flow_ul_s = stroke.mix_flow_ul_s or stroke.flow_ul_s
        given["mix"] = [mix(ul, cycles, flow_ul_s) if ul else None for ul in stroke.mix_ul]
        given["mix_surface_following_distance"] = list(stroke.mix_follow_mm)
    return _for_head96(name, given) if head96 else given


def _for_head96(name: str, per_channel: dict[str, Any]) -> dict[str, Any]:
    """With 0 for these three, PyLabRobot takes the class's figures in place of its own."""
    renamed = {"hamilton_liquid_classes": "hlc", "flow_rates": "flow_rate"}
    given = {renamed.get(key, key): values[0] for key, values in per_channel.items()}
    given = {"transport_air_volume": 0, "swap_speed": 0, "settling_time": 0} | given
    return given | ({"pre_wetting_volume": 0} if name == "aspirate" else {})
