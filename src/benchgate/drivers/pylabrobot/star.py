"""Pipetting on a Hamilton STAR: the options that a caller has, and what they mean to PyLabRobot."""

from bisect import bisect_right
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from benchgate.drivers.pylabrobot.inputs import without_nulls
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.technique import Stroke, Technique
from benchgate.sdk import Invalid, Labware, LabwareType, Limit, Quantity, Unit, exact, spelled

# Estimates of a robot's pace. They have not been measured on one.
TIP_CHANGE_S = 8.0
TRAVEL_S = 7.0
"""Of an aspiration or a dispense, apart from the time that the liquid takes to flow."""
GRIP_S = 15.0
"""Of fetching a plate, and again of putting it down."""

_USUAL_FLOW_UL_S = 100.0
_LEVEL_DETECTION = {"capacitive": "GAMMA", "pressure": "PRESSURE"}
_IMMERSION_MM = 2.0

LiquidClass = Literal["water", "dmso", "ethanol", "serum", "plasma", "glycerin", "glycerin80"]
_Cycles = Annotated[int, Field(ge=1), Limit(max=99, source="STAR"), Quantity("mix_cycles")]
_MixVolume = Annotated[
    float, Unit("uL"), Field(ge=1), Limit(max=1000, source="STAR"), Quantity("volume")
]
_Height = Annotated[
    float, Unit("mm"), Field(ge=0), Limit(max=90, source="benchgate"), Quantity("height")
]
_FlowRate = Annotated[
    float, Unit("uL/s"), Limit(min=1, max=500, source="STAR"), Quantity("flow_rate")
]


class Options(BaseModel):
    model_config = ConfigDict(json_schema_extra=without_nulls)

    liquid_class: LiquidClass | None = None
    level_detection: Literal["capacitive", "pressure"] | None = None
    flow_rate: _FlowRate | None = None
    height: _Height | None = Field(default=None, description="Above the well's bottom")
    source_height: _Height | None = None
    blow_out: bool | None = None
    mix_before: _Cycles | None = None
    mix_after: _Cycles | None = None
    mix_volume: _MixVolume | None = None


class StarTechnique(Technique):
    """`tip_of` gives a PyLabRobot tip for a type of rack. Raises `Invalid`."""

    def __init__(
        self,
        channel_ul: tuple[float, float],
        options: Options,
        tip_of: Callable[[LabwareType], Any],
    ) -> None:
        super().__init__(channel_ul, TIP_CHANGE_S)
        self._options = options
        self._tip_of = tip_of
        self._cycles = {"aspirate": options.mix_before, "dispense": options.mix_after}
        if options.mix_volume and not any(self._cycles.values()):
            raise Invalid("options", "mix_volume", message="it needs mix_before or mix_after")
        if options.level_detection and (options.height, options.source_height) != (None, None):
            raise Invalid("options", "height", message="level_detection finds the height itself")

    def max_ul(self, rack: LabwareType) -> Decimal:
        max_ul, tip = super().max_ul(rack), self._tip_of(rack)
        if liquid := self._liquid(tip):
            # The plunger takes in a corrected volume, and then air. PyLabRobot refuses too much of
            # the two only inside the back end, when the tips are already on.
            def taken_ul(tenths: int) -> float:
                corrected_ul = liquid.compute_corrected_volume(tenths / 10)
                return float(corrected_ul + liquid.aspiration_air_transport_volume)

            tenths = range(1, int(max_ul * 10) + 1)
            if (fitting := bisect_right(tenths, tip.maximal_volume, key=taken_ul)) < len(tenths):
                max_ul = Decimal(max(fitting, 1)) / 10
        if exact(self._options.mix_volume or 0) > max_ul:
            message = f"these tips carry at most {spelled(max_ul)} uL"
            raise Invalid("options", "mix_volume", message=message, value=self._options.mix_volume)
        return max_ul

    def check_stroke(self, stroke: Stroke, labware: Labware) -> None:
        option, height_mm = self._height(stroke)
        top_mm = labware.type.height_mm
        if height_mm and top_mm and height_mm >= top_mm:
            message = f"{labware.name} is only {top_mm:g} mm high"
            raise Invalid("options", option, message=message, value=height_mm)

    def mixing_ul(self, stroke: Stroke, volume_ul: Decimal) -> Decimal | None:
        return exact(self._options.mix_volume or volume_ul) if self._cycles[stroke] else None

    def seconds(self, stroke: Stroke, volume_ul: Decimal, rack: LabwareType) -> float:
        mixed_ul = 2 * (self._cycles[stroke] or 0) * (self.mixing_ul(stroke, volume_ul) or 0)
        return TRAVEL_S + float(volume_ul + mixed_ul) / self._flow_ul_s(stroke, self._tip_of(rack))

    def keywords(self, stroke: Stroke, volumes_ul: list[float], tip: Any) -> dict[str, Any]:
        options, flow_ul_s = self._options, self._flow_ul_s(stroke, tip)
        alike = {
            "flow_rates": flow_ul_s,
            "liquid_height": self._height(stroke)[1],
            "hamilton_liquid_classes": self._liquid(tip),
            "blow_out": bool(options.blow_out),
        }
        # A target may be empty, and then has no surface to find.
        if options.level_detection and stroke == "aspirate":
            modes = plr("liquid_handling.backends.hamilton.STAR_backend").STARBackend.LLDMode
            alike["lld_mode"] = modes[_LEVEL_DETECTION[options.level_detection]]
            alike["immersion_depth"] = _IMMERSION_MM
        keywords = {name: [value] * len(volumes_ul) for name, value in alike.items()}
        if cycles := self._cycles[stroke]:
            mix = plr("liquid_handling.standard").Mix
            keywords["mix"] = [mix(options.mix_volume or v, cycles, flow_ul_s) for v in volumes_ul]
        return keywords

    def _height(self, stroke: Stroke) -> tuple[str, float | None]:
        """The option that decides the height of a stroke, and its value."""
        if stroke == "aspirate" and self._options.source_height is not None:
            return "source_height", self._options.source_height
        return "height", self._options.height

    def _flow_ul_s(self, stroke: Stroke, tip: Any) -> float:
        rate = "aspiration_flow_rate" if stroke == "aspirate" else "dispense_flow_rate"
        return self._options.flow_rate or getattr(self._liquid(tip), rate, _USUAL_FLOW_UL_S)

    def _liquid(self, tip: Any) -> Any:
        """Hamilton's liquid class. Unless one is asked for, it is water's if the tip has that."""
        name, blow_out = self._options.liquid_class, bool(self._options.blow_out)
        found = _liquid_class(tip, name or "water", blow_out)
        if name and not found:
            choices = [each for each in get_args(LiquidClass) if _liquid_class(tip, each, blow_out)]
            message = (
                f"Hamilton has no class for {name} in these tips "
                f"{'with' if blow_out else 'without'} blow_out. It has: "
                f"{', '.join(choices) or 'none'}"
            )
            raise Invalid("options", "liquid_class", message=message, value=name)
        return found


def _liquid_class(tip: Any, liquid: str, blow_out: bool) -> Any:
    # By nominal volume: PyLabRobot's own look-up misses the 50 uL and the unfiltered 300 uL tips.
    return plr("liquid_handling.liquid_classes.hamilton").get_star_liquid_class(
        tip_volume=tip.nominal_volume,
        is_core=False,
        is_tip=True,
        has_filter=tip.has_filter,
        liquid=plr("resources.liquid").Liquid[liquid.upper()],
        jet=False,
        blow_out=blow_out,
    )
