"""Turning the engine's commands into actions, by following each pipette and piece of labware.

A command names one well and the volume of one tip, or no well at all. The rest follows from the
pipette's nozzles, the tips that they found, and its last move.
"""

from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from typing import Any

from benchgate.drivers.opentrons.protocols import actions, modules
from benchgate.drivers.opentrons.protocols.actions import OUTSIDE, UNFOLLOWED, WASTE, Action, Place
from benchgate.drivers.opentrons.protocols.commands import Command, Observed
from benchgate.drivers.opentrons.protocols.deck import Deck
from benchgate.drivers.opentrons.protocols.pipette import InWell, Pipette

_DRAWS = {"aspirate", "aspirateInPlace", "aspirateWhileTracking", "airGapInPlace", "ASPIRATE"}
_GIVES = {"dispense", "dispenseInPlace", "dispenseWhileTracking", "DISPENSE"}
_BLOWS = {"blowout", "blowOutInPlace", "unsafe/blowOutInPlace", "BLOW_OUT"}
_DROPS = {"dropTip", "dropTipInPlace", "unsafe/dropTipInPlace"}
_HARMLESS = {
    *("comment", "custom", "home", "retractAxis", "savePosition", "setRailLights", "setStatusBar"),
    *("waitForDuration", "waitForTasks", "createTimer", "captureImage", "identifyModule"),
    *("loadLiquidClass", "loadLid", "loadLidStack", "reloadLabware", "setTipState", "getNextTip"),
    *("configureForVolume", "prepareToAspirate", "getTipPresence", "verifyTipPresence"),
    *("moveToWell", "moveRelative", "moveToCoordinates", "touchTip", "liquidProbe"),
    *("tryLiquidProbe", "moveToAddressableArea", "moveToAddressableAreaForDropTip"),
}
"""These move no liquid, tip or labware. Any other that is not read below may."""
_Z_AXES = ("leftZ", "rightZ")
_GANTRY_AXES = ("x", "y", *_Z_AXES)
_LID_MOVES = {
    *("thermocycler/openLid", "thermocycler/closeLid"),
    *("absorbanceReader/openLid", "absorbanceReader/closeLid"),
}
"""These take the gantry away, to clear the lid or to carry it."""
_BESIDE, _AROUND = {(0, 0), (1, 0)}, {(0, 0), (1, 0), (0, 1)}
_CLEARED = {
    "heaterShaker/openLabwareLatch": _BESIDE,
    "heaterShaker/setShakeSpeed": _AROUND,
    "heaterShaker/setAndWaitForShakeSpeed": _AROUND,
}
"""These first lift a tip that is so many columns and rows from the module, or is in no well."""
_MODULES = ("temperatureModule", "magneticModule", "thermocycler", "heaterShaker", "absorbance")
_TRASH_MOUTH_MM = 10
_DEEP_IN_TRASH = Place("deep in the trash")
"""Protocols draw air over the trash. One that draws lower down has a vessel standing there."""
_DEPTH_PARTS = {"top": 1, "default": 1, "center": 0.5, "bottom": 0}


class Replay:
    """`robot` is `ot2` or `flex`. A rack is taken to be full, but for spots first given a tip."""

    def __init__(self, robot: str) -> None:
        self.deck = Deck(robot)
        self.pipettes: dict[str, Pipette] = {}
        self._has_tip: dict[Place, bool] = {}
        self._started_empty: set[Place] = set()
        self._lowered: Pipette | None = None
        """The last to move. Any other comes to its next place from above."""

    def of_all(self, commands: Iterable[Command]) -> list[Action]:
        return [action for command in commands for action in self.of(command)]

    def of(self, command: Command) -> list[Action]:
        """Of the next command. Those that load something must have their results."""
        kind, params = command.kind, command.params
        self._follow_gantry(command)
        if pipette := self._pipette_of(command):
            self._follow(pipette, command)
            if (done := self._pipetting(pipette, command)) is not None:
                return done
        if kind in ("loadLabware", "loadModule", "loadPipette", "loadLiquid"):
            return list(self._load(kind, params, command.result or {}))
        if kind == "moveLabware":
            return list(self._relocate(params))
        if kind in ("waitForResume", "pause"):
            return [actions.Pause(str(params.get("message") or ""))]
        if kind.startswith(_MODULES) or command.legacy_kind:
            return list(self._module(command))
        return [] if kind in _HARMLESS else [actions.Unread(kind, self._at_stake(command))]

    def _pipette_of(self, command: Command) -> Pipette | None:
        if "pipetteId" in command.params:
            return self.pipettes.get(command.params["pipetteId"])
        mount = command.observed and command.observed.mount
        return next((p for p in reversed(self.pipettes.values()) if p.mount == mount), None)

    def _load(self, kind: str, params: dict[str, Any], result: dict[str, Any]) -> Iterator[Action]:
        if kind == "loadPipette":
            self.pipettes[result["pipetteId"]] = Pipette(params["pipetteName"], params["mount"])
            yield actions.Load("pipette", params["pipetteName"], params["mount"])
        elif kind == "loadModule":
            self.deck.modules[result["moduleId"]] = params["location"]["slotName"]
            yield actions.Load("module", params["model"], params["location"]["slotName"])
        elif kind == "loadLabware":
            self.deck.load(result["labwareId"], result["definition"], params)
            if item := self.deck.item(result["labwareId"]):
                yield actions.Load("labware", item.load_name, item.site)
        elif item := self.deck.item(params["labwareId"]):
            for well, volume_ul in params["volumeByWell"].items():
                item.declared_ul[well] = item.declared_ul.get(well, 0) + volume_ul

    def _follow_gantry(self, command: Command) -> None:
        """Where a command takes the pipettes without naming one."""
        kind, params = command.legacy_kind or command.kind, command.params
        at = self._lowered.at if self._lowered else None
        if kind in ("home", "retractAxis"):
            axes = params.get("axes", [params["axis"]] if "axis" in params else None)
            self._retract(_GANTRY_AXES if axes is None else axes)
        elif kind in _LID_MOVES or (kind == "moveLabware" and params["strategy"] == "usingGripper"):
            self._retract(_GANTRY_AXES)
        elif kind == "HOME":
            self._retract(_Z_AXES)
        elif kind in _CLEARED:
            apart = isinstance(at, InWell) and self.deck.slots_apart(at.item, params["moduleId"])
            if not apart or apart in _CLEARED[kind]:
                self._retract(_Z_AXES)
        elif kind == "moveLabware":
            moved = self.deck.item(params["labwareId"])
            if self._lowered and isinstance(at, InWell) and at.item is moved:
                self._lowered.at = OUTSIDE

    def _retract(self, axes: Collection[str]) -> None:
        """Whichever axes go home, Opentrons makes its next move from above."""
        self._lowered = None
        for pipette in self.pipettes.values():
            if f"{pipette.mount}Z" in axes:
                pipette.lift()
            if "x" in axes or "y" in axes:
                pipette.at = OUTSIDE

    def _follow(self, pipette: Pipette, command: Command) -> None:
        params, seen, at = command.params, command.observed, pipette.at
        if seen and seen.well:
            labware_id = params.get("labwareId") or self.deck.id_at(seen.slot)
            pipette.at = self._in(labware_id, seen.well, "bottom", seen.offset)
        elif "wellName" in params:
            # A log of apiLevel 2.13 or below says "top" of every place, for want of knowing.
            known = not command.id.startswith("command.")
            where = params.get("wellLocation") or params.get("trackFromLocation") or {}
            offset = [where.get("offset", {}).get(axis, 0) for axis in "xyz"]
            origin = where.get("origin", "top") if known else "meniscus"
            pipette.at = self._in(params["labwareId"], params["wellName"], origin, offset)
        elif area := params.get("addressableAreaName"):
            pipette.at = WASTE if "trash" in area.lower() or "Chute" in area else OUTSIDE
        elif "coordinates" in params:
            pipette.at = self.deck.at_point(params["coordinates"]["x"], params["coordinates"]["y"])
        elif seen and seen.point:
            pipette.at = self.deck.at_point(*seen.point[:2])
        elif command.kind == "moveRelative" and isinstance(at, InWell):
            x, y, z = (params["distance"] * (params["axis"] == axis) for axis in "xyz")
            height_mm = None if at.height_mm is None else at.height_mm + z
            moved = InWell(at.item, at.well, (at.shift[0] + x, at.shift[1] + y), height_mm)
            # How high a lifted tip was is not known.
            pipette.at = Place(at.item.name) if pipette.lifted else moved
        else:
            return
        if pipette.lifted and seen and seen.in_place:
            pipette.lift()
            return
        straight = pipette is self._lowered and not (seen and seen.from_above)
        if straight and isinstance(pipette.at, InWell):
            pipette.at = pipette.at.reached_from(at)
        self._lowered, pipette.lifted = pipette, False

    def _in(self, labware_id: str | None, well: str, origin: str, offset: Any) -> InWell | Place:
        if not (item := self.deck.item(labware_id or "")):
            if self.deck.is_trash(labware_id or ""):
                return _DEEP_IN_TRASH if offset[2] < -_TRASH_MOUTH_MM else WASTE
            return UNFOLLOWED if labware_id and not self.deck.has(labware_id) else OUTSIDE
        x, y, z = (round(each, 6) for each in offset)
        part = _DEPTH_PARTS.get(origin)
        return InWell(item, well, (x, y), None if part is None else part * item.depth_mm(well) + z)

    def _pipetting(self, pipette: Pipette, command: Command) -> list[Action] | None:
        kind, at = command.legacy_kind or command.kind, pipette.at
        seen = command.observed or Observed()
        height_mm = at.height_mm if isinstance(at, InWell) else None
        volume = Decimal(f"{command.params.get('volume', seen.volume or 0):.6f}")
        if kind == "configureNozzleLayout":
            pipette.configure(command.params["configurationParams"])
            return []
        if kind == "pickUpTip":
            return [self._pick_up(pipette)]
        if kind in _DROPS:
            return [self._drop(pipette)]
        if (kind in _DRAWS or kind in _GIVES) and isinstance(at, InWell) and not pipette.tips:
            return [actions.Unread(f"{kind} with tips from unknown labware", (at.item.name,))]
        if kind in _DRAWS:
            at_top = isinstance(at, InWell) and at.item.is_at_top(at.well, height_mm)
            air = kind == "airGapInPlace" or seen.air or at_top or pipette.lifted
            wells = {} if air else self._places(pipette)
            if at in (OUTSIDE, _DEEP_IN_TRASH):
                wells = dict.fromkeys(wells, UNFOLLOWED)
            wells = {c: place for c, place in wells.items() if place not in (WASTE, OUTSIDE)}
            return [actions.Draw(pipette.mount, wells, volume, height_mm)] if volume else []
        if kind in _GIVES or kind in _BLOWS:
            given = None if kind in _BLOWS else volume
            return [actions.Give(pipette.mount, self._places(pipette), given, height_mm)]
        return None

    def _places(self, pipette: Pipette) -> dict[str, Place]:
        """Liquid that is sent into a tip rack is thrown away."""
        if (at := pipette.at) == _DEEP_IN_TRASH or (isinstance(at, InWell) and at.item.is_rack):
            return dict.fromkeys(pipette.tips, WASTE)
        return pipette.places(pipette.tips)

    def _pick_up(self, pipette: Pipette) -> Action:
        """A nozzle gets a tip only if there is one under it, which protocols rely on."""
        at = pipette.at
        spots = {c: spot for c, spot in pipette.places(pipette.nozzles).items() if spot.well}
        refilled = False
        if isinstance(at, InWell) and not self._has_tip.get(Place(at.item.name, at.well), True):
            self._has_tip |= {Place(at.item.name, well): True for well in at.item.wells}
            self._started_empty -= {Place(at.item.name, well) for well in at.item.wells}
            refilled = True
        # Beside a spot that had to start empty, so did those that nothing is known of.
        full = not (isinstance(at, InWell) and Place(at.item.name, at.well) in self._started_empty)
        spots = {c: spot for c, spot in spots.items() if self._has_tip.get(spot, full)}
        self._has_tip |= dict.fromkeys(spots.values(), False)
        pipette.tips = list(spots)
        return actions.PickUp(pipette.mount, spots, refilled)

    def _drop(self, pipette: Pipette) -> Action:
        spots = dict.fromkeys(pipette.tips, WASTE)
        if isinstance(pipette.at, InWell) and pipette.at.item.is_rack:
            for channel, spot in pipette.places(pipette.tips).items():
                if spot.well and not self._has_tip.get(spot):
                    if spot not in self._has_tip:
                        self._started_empty.add(spot)
                    spots[channel], self._has_tip[spot] = spot, True
        pipette.tips = []
        return actions.Drop(pipette.mount, spots)

    def _relocate(self, params: dict[str, Any]) -> Iterator[Action]:
        moved = self.deck.move(params["labwareId"], params["newLocation"])
        by_hand = params["strategy"] != "usingGripper"
        found = [actions.Relocate(item.name, site, by_hand) for item, site in moved]
        if params["strategy"] == "manualMoveWithPause":
            asked = " and ".join(map(actions.described, found)) or "move the lid or the adapter"
            yield actions.Pause(f"By hand, {asked}.")
        yield from found

    def _module(self, command: Command) -> Iterator[Action]:
        site = self.deck.modules.get(command.params.get("moduleId", ""))
        site = site or (command.observed and command.observed.slot) or ""
        if (engaged := modules.magnet_engaged(command)) is not None:
            yield actions.Magnet(site, engaged)
        for quantity, value in dict.fromkeys(stage[:2] for stage in modules.stages(command)):
            yield actions.Setpoint(site, quantity, value)
        if modules.is_profile(command) and (item := self.deck.item(self.deck.id_at(site) or "")):
            yield actions.Cycle(item.name)

    def _at_stake(self, command: Command) -> tuple[str, ...]:
        """The labware that a command names, or else all."""
        item = self.deck.item(command.params.get("labwareId", ""))
        return (item.name,) if item else tuple(self.deck.items)
