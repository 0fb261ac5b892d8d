"""The pipetting half of a liquid handler that `lab.toml` describes: its settings and its heads."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

from msgspec import structs
from pydantic import BeforeValidator, Field, model_validator

from benchgate.drivers.handling.handler import plain_calibration
from benchgate.drivers.handling.heads import HEAD, HEAD96, head_labware
from benchgate.drivers.handling.operations import Operations
from benchgate.drivers.pylabrobot import clearance, star
from benchgate.drivers.pylabrobot.definitions import items_of
from benchgate.drivers.pylabrobot.handler import LayoutHandler
from benchgate.drivers.pylabrobot.layout import Layout
from benchgate.drivers.pylabrobot.liquid_classes import LiquidClasses, OwnClass
from benchgate.drivers.pylabrobot.settings import DeckSettings
from benchgate.drivers.pylabrobot.twin import Twin
from benchgate.sdk import Containers, Invalid, LabwareType, Limit, Mode, Step, Unmet, liquid

_OneOrMore = Annotated[list[OwnClass], BeforeValidator(lambda v: v if type(v) is list else [v])]


class Settings(DeckSettings):
    channels: Annotated[int, Field(ge=1, le=16)] = 8
    channel_pitch_mm: Annotated[float, Field(ge=9, le=36)] = 9
    """For the twin, and until a robot has been opened and has reported its own."""
    head96: bool = False
    head96_overhang_mm: Annotated[float, Field(ge=4.5)] | None = None
    """How far its body reaches beyond the middles of its outer tips."""
    head96_rise_mm: Annotated[float, Field(ge=0, le=100)] = 0
    """How far the underside of its body is above the tops of its tips."""
    min_volume_ul: Annotated[float, Field(ge=0.1)] = 1
    max_volume_ul: Annotated[float, Field(le=1000)] = 1000
    liquid_classes: dict[str, _OneOrMore] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_pipette(self) -> Self:
        if self.min_volume_ul > self.max_volume_ul:
            raise ValueError("min_volume_ul is above max_volume_ul")
        if self.liquid_classes and self.backend != "star":
            raise ValueError("liquid_classes are for the backend star")
        return self

    def geometry(self) -> star.Geometry:
        spacings_mm = [self.channel_pitch_mm] * self.channels
        return star.Geometry(spacings_mm, self.left_side_panel_installed)


class PipettingHandler(LayoutHandler):
    given: ClassVar[Settings]
    twin: Twin
    """In mode `official_simulation`, once open."""

    def __init__(self, device_id: str, mode: Mode, settings: Mapping[str, Any]) -> None:
        super().__init__(device_id, mode, settings)
        self._tips: dict[str, Any] = {}
        self._classes = LiquidClasses(self.given.liquid_classes)
        self._geometry = self.given.geometry()

    def new_twin(self) -> Twin:
        pace = self.given.pace
        if pace is None:
            pace = 1 / self.lab_speed if self.lab_speed else 0
        return Twin(self._geometry.spacings_mm, pace)

    def check_head(self, handler: Any) -> None:
        """Take the geometry that the opened robot reports. Raises `ValueError` if it is unfit."""
        if len(handler.head) != self.given.channels:
            raise ValueError(f"it has {len(handler.head)} channels, and not {self.given.channels}")
        if self.given.head96 and not handler.head96:
            raise ValueError("it has no 96 head")
        if self.given.backend == "star":
            self._geometry = star.Geometry.reported_by(handler.backend)

    def equipment(self, containers: Containers) -> liquid.Equipment:
        geometry, given = self._geometry, self.given
        return liquid.Equipment(
            heads=[geometry.channels(given.channels), *[geometry.head96()] * given.head96],
            calibrate=self._calibrate,
            origin=self.layout.origin,
            travel_height_mm=geometry.travel_height_mm,
            obstacles=self.layout.obstacles(containers),
            tip_change_s=star.TIP_CHANGE_S,
            travel_s=star.TRAVEL_S,
        )

    def planned(
        self, containers: Containers, plan: Callable[[liquid.Equipment], list[Step]]
    ) -> list[Step]:
        """The channels do the work for which the 96 head has no room."""
        steps = plan(robot := self.equipment(containers))
        try:
            self.check_steps(containers, steps)
        except Unmet as unmet:
            if unmet.violation.rule == "way_clear" and self.given.head96:
                with suppress(Unmet, liquid.Refusal):
                    first, *rest = steps = plan(replace(robot, heads=robot.heads[:1]))
                    self.check_steps(containers, steps)
                    note = f"Whether {HEAD96} has room, so the channels do its work: {unmet}."
                    return [structs.replace(first, unchecked=[*first.unchecked, note]), *rest]
            raise
        return steps

    def check_steps(self, containers: Containers, steps: list[Step]) -> None:
        clearance.check(self.layout, containers, self._bodies(), steps)
        for stroke in (step.data for step in steps if step.name == "return_tips"):
            rack = containers.find(stroke.at[0]).labware
            z_mm = self.layout.origin(rack)[2]
            if stroke.head == HEAD96 and abs(z_mm - star.HEAD96_RACK_Z_MM) > 1e-6:
                message = f"{HEAD96} returns tips only to a rack on a standard tip carrier"
                raise Unmet("in_reach", f"{message}, and {rack.name} is not on one")

    def keywords(self, name: str, stroke: liquid.Stroke, tip: Any) -> dict[str, Any]:
        is_star = self.given.backend == "star"
        return star.keywords(name, stroke, tip, self._classes) if is_star else {}

    def _bodies(self) -> dict[str, clearance.Body]:
        given, radius_mm = self.given, max(self._geometry.spacings_mm) / 2
        overhang_mm, advice = clearance.SITE_MM, ""
        if given.head96_overhang_mm:
            overhang_mm = (given.head96_overhang_mm, given.head96_overhang_mm)
        elif not given.head96_rise_mm:
            advice = ", or measure the head for the settings head96_overhang_mm and head96_rise_mm"
        return {
            HEAD: clearance.Body("a channel", (radius_mm, radius_mm)),
            HEAD96: clearance.Body(HEAD96, overhang_mm, given.head96_rise_mm, advice),
        }

    def _calibrate(
        self, head: liquid.Head, rack: LabwareType, technique: liquid.Technique
    ) -> liquid.Calibration:
        plain = plain_calibration(rack, self.given.min_volume_ul, self.given.max_volume_ul)
        if self.given.backend != "star":
            return plain
        if (head96 := head.name == HEAD96) and technique.level_detection:
            raise technique.invalid("level_detection", "only the channels can detect a level")
        if rack.type_id not in self._tips:
            spot = items_of(self.layout.build_as(rack, "specimen"))[0]
            self._tips[rack.type_id] = spot.make_tip()
        return self._classes.calibration(plain, self._tips[rack.type_id], technique, head96=head96)


def pipetting_members(given: Settings, layout: Layout) -> dict[str, Any]:
    """The labware and the capabilities of a driver's class. Raises `Invalid`."""
    if given.head96:
        _check_waste(given.geometry().head96(), layout.deck)
    kinds, heads = head_labware(given.channels, head96=given.head96)
    is_star = given.backend == "star"
    options = star.options_with(LiquidClasses(given.liquid_classes)) if is_star else (None, None)
    operations = Operations(
        channels=given.channels,
        deadline_s=given.timeout_s,
        reuse=liquid.Reuse,
        options=options[0],
        move_options=options[1],
        stroke_options=options[0] and star.stroke_options(options[0]),
    )
    volume = Limit(min=given.min_volume_ul, max=given.max_volume_ul, source="settings")
    return {
        "labware_types": (*kinds, *layout.types.values()),
        "labware": heads | layout.labware,
        **operations.all_of(volume, list(heads)),
    }


def _check_waste(head: liquid.Head, deck: Any) -> None:
    try:
        middle_mm = deck.get_trash_area96().get_location_wrt(deck, x="c").x
    except (RuntimeError, ValueError, LookupError):
        middle_mm = None
    half_mm = (head.columns - 1) * head.pitch_mm / 2
    if middle_mm is None or not head.reach_x_mm[0] <= middle_mm - half_mm <= head.reach_x_mm[1]:
        raise Invalid("settings", "head96", message="the deck has no waste within its reach")
