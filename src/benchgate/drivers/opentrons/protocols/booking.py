"""Turning a protocol's actions into the ledger's effects, for each channel.

A draw books what is there. If that is less than the protocol asks for, the rest is air, and the
well is listed as over-drawn: that is how a supernatant is taken off. But a supply that is empty, or
that would leave some of its targets short or give them air, refuses the run.

A well that cannot be booked stays in the arithmetic, and passes its doubt on to the wells that it
feeds. The effects make them uncertain only at the end, so that no check stops the protocol on their
account. Whoever enters a part of the effects must add the `doubts` that have arisen by then.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from decimal import Decimal

from benchgate.drivers.opentrons.protocols import actions
from benchgate.drivers.opentrons.protocols.actions import OUTSIDE, WASTE, Action, Place
from benchgate.drivers.opentrons.protocols.deck import Item
from benchgate.drivers.opentrons.protocols.findings import Findings
from benchgate.drivers.opentrons.protocols.levels import Levels
from benchgate.drivers.opentrons.protocols.loading import Loading
from benchgate.drivers.opentrons.protocols.sites import Sites
from benchgate.drivers.opentrons.protocols.tips import NEGLIGIBLE_UL, TipContents
from benchgate.sdk import (
    Containers,
    DiscardLiquid,
    DiscardTip,
    Effect,
    Incubate,
    MoveTip,
    RefillTips,
    Spot,
    Transfer,
    Unbooked,
    exact,
    spelled,
)

_ZERO = Decimal()
_NO_WELL = "a protocol's pipetting at a place that is not a well"
_RUNS_DRY = "a protocol that runs a well dry unless it is refilled at a pause"
_OVERFILLS = "a protocol that overfills a well unless it is emptied at a pause"
_ABOVE = "The tip is above the liquid in {}, so what it draws there is booked as air."
_WET = "The liquid in {} is deeper than the tip is long, and may wet the pipette."
_SPILT = "Liquid from {} is dispensed outside all labware, and is booked as waste."
_CARRIED = "A used tip takes traces of other samples into {}, which supplies other wells."
_STRAYS = "An offset takes a tip out of the well that is named and into {}, where it is booked."
_PAST_RATING = (
    "It passes the rating of the wells of {}. If they truly take more, an operator can load a type "
    "there that has a larger capacity_ul in lab.toml. Otherwise use less, or larger labware."
)
_NO_PAUSE = "It takes tips that it has used up from {}, with no pause in which to refill that"


class Booking:
    """It rehearses on `containers`, where `names` finds each piece of labware and each mount.

    The volumes in `assumed` labware are guesses, so no level is worked out from them. Methods raise
    `Unmet` for what the ledger rules out, apart from the shortages and overflows in `findings`.
    """

    def __init__(
        self,
        containers: Containers,
        items: Mapping[str, Item],
        loading: Loading,
        names: Mapping[str, str],
        assumed: Collection[str] = (),
    ) -> None:
        self.findings = Findings()
        self.unbooked_ul: set[Decimal] = set()
        """The volumes of the dispenses of which the effects do not have all."""
        self.doubts: dict[str, tuple[int, str]] = {}
        """By the id of each well that cannot be booked: the index of the action, and the cause."""
        for place in (place for item in items.values() for place in item.strayed_into):
            self.findings.warn(_STRAYS, place)
        self._containers, self._items, self._loading = containers, items, loading
        self._ids = {key: containers.find(name).labware.labware_id for key, name in names.items()}
        self._levels = {
            name: Levels(item, containers.find(names[name]).labware.type)
            for name, item in items.items()
            if name not in assumed
        }
        self._sites = Sites(containers, {name: self._ids[name] for name in items})
        self._tips: dict[str, dict[str, TipContents]] = defaultdict(dict)
        self._tip_mm: dict[str, float] = {}
        self._pauses = 0
        self._first_used: dict[Place, int] = {}
        self._last_picked: dict[str, int] = {}
        """These two hold how many pauses there had been by then."""
        self._start_ul: dict[Place, Decimal] = {}
        self._filled: set[Place] = set()
        self._missed: dict[tuple[str, str], Place] = {}
        """By mount and channel: the supply that its tip stayed above, until it next gives."""
        self._effects: list[Effect] = []
        self._index = 0

    def book(self, index: int, action: Action) -> list[Effect]:
        """The effects of the next action, whose index is among those that `Loading` was given."""
        self._effects, self._index = [], index
        match action:
            case actions.PickUp():
                self._pick_up(action)
            case actions.Drop():
                self._drop(action)
            case actions.Draw():
                self._draw(action, mixing=index in self._loading.mixing)
            case actions.Give():
                self._give(action)
            case actions.Relocate() | actions.Magnet():
                self._effects += self._sites.moves(action)
            case actions.Cycle(labware=name):
                self._add(Incubate(self._ids[name]))
            case actions.Pause():
                self._pauses += 1
            case actions.Unread(command=command, labware=names):
                for name in names:
                    self._doubt(Place(name), f"a protocol's {command}, which is not read")
        return self._effects

    def end(self) -> list[Effect]:
        """A robot drops its tips as a run ends."""
        self._effects = []
        for mount, tips in self._tips.items():
            self._drop(actions.Drop(mount, dict.fromkeys(tips, WASTE)))
        for doubt in unbooked({well: cause for well, (_, cause) in self.doubts.items()}):
            self._add(doubt)
        return self._effects

    def _pick_up(self, pick_up: actions.PickUp) -> None:
        for rack in {spot.labware for spot in pick_up.spots.values()}:
            if pick_up.refilled:
                self._add(RefillTips(self._ids[rack]))
                if self._last_picked.get(rack) == self._pauses:
                    self.findings.refuse("tip_available", rack, _NO_PAUSE.format(rack))
            self._last_picked[rack] = self._pauses
            self._tip_mm[pick_up.mount] = self._items[rack].definition["parameters"]["tipLength"]
        for channel, spot in pick_up.spots.items():
            self._add(MoveTip(self._id(spot), self._id(Place(pick_up.mount, channel))))
        self._tips[pick_up.mount] = {channel: TipContents() for channel in pick_up.spots}

    def _drop(self, drop: actions.Drop) -> None:
        for name, spot in drop.spots.items():
            channel = self._id(Place(drop.mount, name))
            if spot.well and (held_ul := self._containers.well(channel).volume_ul):
                self._add(DiscardLiquid(channel, held_ul))
            self._add(MoveTip(channel, self._id(spot)) if spot.well else DiscardTip(channel))
            self._missed.pop((drop.mount, name), None)
        self._tips[drop.mount] = {}

    def _draw(self, draw: actions.Draw, *, mixing: bool) -> None:
        for channel, tip in self._tips[draw.mount].items():
            source, taken_ul = draw.wells.get(channel), _ZERO
            if source and not source.well:
                self._doubt(source, _NO_WELL)
            elif source:
                taken_ul = self._take(draw, channel, source, mixing=mixing)
            tip.draw(source, taken_ul)
            unknown = source and (not source.well or source in self.findings.uncertain)
            tip.draw(source if unknown else None, draw.volume_ul - taken_ul)

    def _take(self, draw: actions.Draw, channel: str, source: Place, *, mixing: bool) -> Decimal:
        spot = self._spot(source)
        before = self._containers.well(spot)
        if (levels := self._levels.get(source.labware)) and before.volume_ul:
            where = (str(source.well), float(before.volume_ul), draw.height_mm)
            if levels.is_above(*where):
                self.findings.warn(_ABOVE, source)
                if not mixing and source not in self._filled:
                    self._missed[draw.mount, channel] = source
                return _ZERO
            if levels.immersion_mm(*where) > self._tip_mm[draw.mount]:
                self.findings.warn(_WET, source)
        there_ul = max(before.emptiest().volume_ul - spot.labware.dead_ul, _ZERO)
        if draw.volume_ul > there_ul + NEGLIGIBLE_UL and not mixing:
            self._short(source, spot, draw.volume_ul - there_ul)
        if taken_ul := min(draw.volume_ul, there_ul):
            self._add(Transfer(spot.container_id, self._id(Place(draw.mount, channel)), taken_ul))
            after = self._containers.well(spot)
            changed = after.residue is not before.residue and self._loading.feeds_several(source)
            if changed and source not in self._filled and after.traces - set(before.leavings()):
                self.findings.warn(_CARRIED, source)
        return taken_ul

    def _short(self, source: Place, spot: Spot, lack_ul: Decimal) -> None:
        """An over-draw, unless it is a supply that fails its targets."""
        start_ul = self._start_ul[source]
        needed_ul = exact(self._loading.supplies_ul.get(source, 0)) + spot.labware.dead_ul
        supplies = source not in self._filled and source in self._loading.targets
        if source in self.findings.uncertain:
            return
        if not (supplies and (self._loading.feeds_several(source) or not start_ul)):
            self.findings.overdrawn_ul[source] += lack_ul
        elif needed_ul > self._capacity_ul(source, spot) and self._paused_since_use(source):
            self._doubt(source, _RUNS_DRY)
        else:
            has = f"{spot.address} has {_shown(start_ul)} uL"
            message = f"{has}, and the protocol needs {_shown(needed_ul)} uL there"
            if needed_ul > (capacity_ul := self._capacity_ul(source, spot)):
                message += f", though it takes only {_shown(capacity_ul)} uL"
                self.findings.warn(_PAST_RATING, Place(source.labware))
            self.findings.refuse("liquid_present", source.labware, message)

    def _give(self, give: actions.Give) -> None:
        for name, target in give.wells.items():
            channel = self._id(Place(give.mount, name))
            liquid_ul, sources = self._tips[give.mount][name].give(give.volume_ul)
            missed = self._missed.pop((give.mount, name), None)
            if not liquid_ul:
                if missed and not self._containers.well(channel).volume_ul:
                    self._gives_air(missed, target)
                continue
            for source in sources:
                if cause := self.findings.uncertain.get(source) if source.well else _NO_WELL:
                    self._doubt(target, cause)
                if target == OUTSIDE:
                    self.findings.warn(_SPILT, source)
            if sources.keys() - {target}:
                self._filled.add(target)
            known_ul, booked_ul = min(liquid_ul, self._containers.well(channel).volume_ul), _ZERO
            if target.well:
                booked_ul = self._fill(channel, target, known_ul, give.height_mm)
            else:
                self._doubt(target, _NO_WELL)
            if liquid_ul > booked_ul + NEGLIGIBLE_UL and target not in (WASTE, OUTSIDE):
                self.unbooked_ul.add(liquid_ul)
            if known_ul > booked_ul:
                self._add(DiscardLiquid(channel, known_ul - booked_ul))

    def _gives_air(self, supply: Place, target: Place) -> None:
        """Over a supernatant, a high tip is on purpose. Over a supply, it fails the target."""
        if target.well and target != supply and self._loading.feeds_several(supply):
            spot = self._spot(supply)
            held = f"the {_shown(self._containers.well(spot).volume_ul)} uL in {spot.address}"
            message = f"the tip stays above {held}, so {self._spot(target).address} would get air"
            self.findings.refuse("tip_in_liquid", supply.labware, message)

    def _fill(
        self, channel: str, target: Place, liquid_ul: Decimal, height_mm: float | None
    ) -> Decimal:
        """Gives how much the well takes."""
        spot = self._spot(target)
        held_ul = self._containers.well(spot).fullest().volume_ul
        capacity_ul = self._capacity_ul(target, spot)
        if held_ul + liquid_ul > capacity_ul + NEGLIGIBLE_UL:
            if self._paused_since_use(target) and target not in self._loading.sources:
                self._doubt(target, _OVERFILLS)
            elif target not in self.findings.uncertain:
                holds = f"{spot.address} takes {_shown(capacity_ul)} uL"
                message = f"{holds}, and would come to hold {_shown(held_ul + liquid_ul)} uL"
                self.findings.refuse("room_available", target.labware, message)
                self.findings.warn(_PAST_RATING, Place(target.labware))
        if given_ul := min(liquid_ul, max(capacity_ul - held_ul, _ZERO)):
            levels, well = self._levels.get(target.labware), str(target.well)
            above = self._items[target.labware].is_at_top(well, height_mm) or (
                levels and levels.is_above(well, float(held_ul + given_ul), height_mm)
            )
            self._add(Transfer(channel, spot.container_id, given_ul, contact=not above))
        return given_ul

    def _doubt(self, place: Place, cause: str) -> None:
        if item := self._items.get(place.labware):
            for well in [place.well] if place.well else item.wells:
                self.findings.uncertain.setdefault(each := Place(place.labware, well), cause)
                self.doubts.setdefault(self._id(each), (self._index, cause))

    def _capacity_ul(self, place: Place, spot: Spot) -> Decimal:
        """The wells of a rack of mixed tubes differ, and its type has the largest."""
        item, rated_ul = self._items[place.labware], spot.labware.type.capacity_ul
        own_ul = item.capacity_ul(str(place.well))
        return exact(own_ul if rated_ul is None or not item.is_uniform else rated_ul)

    def _paused_since_use(self, place: Place) -> bool:
        return self._first_used[place] < self._pauses

    def _spot(self, place: Place) -> Spot:
        spot = self._containers.find(self._id(place))
        if place not in self._first_used:
            self._first_used[place] = self._pauses
            self._start_ul[place] = self._containers.well(spot).volume_ul
        return spot

    def _id(self, place: Place) -> str:
        return f"{self._ids[place.labware]}/{place.well}"

    def _add(self, effect: Effect) -> None:
        self._containers.rehearse(effect)
        self._effects.append(effect)


def unbooked(causes: Mapping[str, str]) -> list[Unbooked]:
    """What makes wells uncertain, given the cause for each by its id."""
    return [
        Unbooked(tuple(well for well in causes if causes[well] == cause), cause)
        for cause in dict.fromkeys(causes.values())
    ]


def _shown(volume_ul: Decimal) -> str:
    return spelled(round(volume_ul, 3))
