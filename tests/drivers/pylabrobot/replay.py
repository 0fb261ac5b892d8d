"""What a STAR's firmware commands would physically do, by PyLabRobot's geometry alone.

This imports nothing of benchgate, so that it cannot share a mistake with the planner.
"""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from math import hypot

import pylabrobot.resources as plr
from pylabrobot.liquid_handling.liquid_classes.hamilton import get_star_liquid_class

PITCH_MM = 9
STEP_MM = 0.11
"""A command gives a position to a tenth of a millimetre."""
STEP_UL = 0.07
"""And a volume to a tenth of a microlitre, which is rounded once."""

_ON_CHANNELS = {
    "xp": "x", "yp": "y", "th": "arrive", "te": "leave", "zl": "surface", "zx": "lowest",
    "lp": "search", "lm": "detect", "ip": "immerse", "fp": "follow", "av": "ul", "dv": "ul",
    "mv": "mix_ul", "mc": "cycles", "mp": "mix_depth", "mh": "mix_follow", "dm": "mode",
}  # fmt: skip
_ON_HEAD96 = {
    "xs": "x", "yh": "y", "zh": "arrive", "ze": "leave", "zt": "surface", "zm": "lowest",
    "lz": "search", "cm": "detect", "iw": "immerse", "fh": "follow", "af": "ul", "df": "ul",
    "hv": "mix_ul", "hc": "cycles", "hp": "mix_depth", "mj": "mix_follow", "da": "mode",
}  # fmt: skip
_COUNTS = ("detect", "cycles", "mode")
_CHANNEL_CODES = {"C0TP": "pick_up", "C0AS": "aspirate", "C0DS": "dispense", "C0TR": "drop"}
_HEAD96_CODES = {"C0EP": "pick_up", "C0EA": "aspirate", "C0ED": "dispense", "C0ER": "drop"}


class Mishap(AssertionError):
    """Something that would have gone wrong on the robot."""


def _require(holds, mishap):
    if not holds:
        raise Mishap(mishap)


@dataclass(eq=False)
class Vessel:
    """A well or a tip. `liquid` is uL by sample, and `seen` is every sample that has wetted it."""

    name: str
    liquid: Counter = field(default_factory=Counter)
    seen: set = field(default_factory=set)
    strokes: int = 0

    @property
    def ul(self):
        return sum(self.liquid.values())

    @property
    def rounding_ul(self):
        return STEP_UL * (self.strokes + 1)

    def pour(self, ul, into):
        self.strokes += 1
        into.strokes += 1
        _require(ul <= self.ul + self.rounding_ul, f"{self.name} ran dry")
        share = min(1, ul / self.ul) if self.ul else 0
        for sample, held_ul in self.liquid.items():
            into.liquid[sample] += held_ul * share
            self.liquid[sample] -= held_ul * share
        into.seen |= self.seen


class Tip(Vessel):
    def __init__(self, name, model):
        super().__init__(name, Counter(), set())
        self.model = model
        self.length_mm = model.total_tip_length - model.fitting_depth
        self.plunger_ul = 0


class Well(Vessel):
    def __init__(self, name, shape, corner):
        super().__init__(name, Counter(), set())
        self.shape = shape
        self.x, self.y, self.rim = corner + shape.get_anchor("c", "c", "t")
        self.floor = corner.z + shape.material_z_thickness
        self.across = (shape.get_size_x(), shape.get_size_y())
        section = getattr(shape, "cross_section_type", plr.CrossSectionType.CIRCLE)
        # The library has oblong wells that it calls circles.
        self.round = section == plr.CrossSectionType.CIRCLE and len(set(self.across)) == 1

    def surface(self, change_ul=0):
        """With no known shape, this is the lowest that it can be: that between straight walls."""
        ul = max(0, self.ul + change_ul)
        try:
            return self.floor + self.shape.compute_height_from_volume(ul)
        except NotImplementedError:
            return self.floor + ul / (self.across[0] * self.across[1] * (1, 0.7854)[self.round])

    def clearance(self, x, y):
        """From a point to the nearest wall. It is negative outside the well."""
        if self.round:
            return self.across[0] / 2 - hypot(x - self.x, y - self.y)
        return min(self.across[0] / 2 - abs(x - self.x), self.across[1] / 2 - abs(y - self.y))

    def has_baffle_at(self, y, z):
        y += self.across[1] / 2 - self.y
        z += self.shape.get_size_z() - self.rim
        zones = self.shape.no_go_zones
        return any(low.y - 2 < y < high.y + 2 and z < high.z for low, high in zones)


class Replay:
    """A STAR's deck, built from the same tables as a device, on which commands are acted out."""

    def __init__(self, settings, labware):
        self.deck = plr.STARLetDeck()
        self.wells, self.spots, self._models, self._stated = {}, {}, {}, {}
        self._lengths_mm, self._found = {}, {}
        holders = {}
        for name, placed in settings["carriers"].items():
            carrier = getattr(plr, placed["type"])(f"carrier {name}")
            self.deck.assign_child_resource(carrier, rails=placed["rails"])
            holders |= {f"{name}-{index + 1}": each for index, each in carrier.sites.items()}
        for site, model in settings.get("magnets", {}).items():
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                magnet = getattr(plr, model)(f"magnet on {site}")
            holders[site].assign_child_resource(magnet)
            holders[site] = magnet
        self._highest_mm = 0
        for name, placed in labware.items():
            holders[placed["site"]].assign_child_resource(
                piece := getattr(plr, placed["type"])(name)
            )
            self._highest_mm = max(self._highest_mm, piece.get_location_wrt(self.deck, z="t").z)
            self._add(name, piece, placed)
        self.reset()

    def reset(self):
        """Back to full racks, and the liquid that the labware was loaded with."""
        self.racked = {at: Tip(f"the tip from {at}", model) for at, model in self._models.items()}
        self.mounted, self.picked_wet, self.waste = {}, [], Vessel("the waste")
        for address, well in self.wells.items():
            liquid = self._stated.get(address, {})
            well.liquid, well.seen, well.strokes = Counter(liquid), set(liquid), 0

    def run(self, commands):
        """Raises `Mishap`."""
        parsed = [(each[:4], _parameters(each)) for each in commands]
        for at, (code, given) in enumerate(parsed):
            if code == "C0TT":
                self._lengths_mm[given["tt"][0]] = given["tl"][0] / 10
            elif code != "H0DQ":  # It lowers the 96 head's plunger, before tips are on.
                _require(code in _CHANNEL_CODES | _HEAD96_CODES, f"{code} is not known")
                modes = (p.get("dm") or p["da"] for c, p in parsed[at:] if c in ("C0DS", "C0ED"))
                self._command(code, given, next(modes, [2])[0])
        _require(not self.mounted, "tips were left on")

    def _add(self, name, piece, placed):
        if isinstance(piece, plr.ItemizedResource):
            items = {piece.get_child_identifier(each): each for each in piece.get_all_items()}
        else:
            items = {"A1": piece}
        origin, model = piece.get_location_wrt(self.deck), None
        for label, item in items.items():
            address, corner = f"{name}/{label}", origin if item is piece else origin + item.location
            if isinstance(item, plr.TipSpot):
                self.spots[address] = corner + item.center()
                self._models[address] = model = model or item.make_tip()
                continue
            self.wells[address] = Well(address, item, corner)
            if "volume_ul" in (stated := placed.get("wells", {}).get(label, placed)):
                self._stated[address] = {stated["sample"]: stated["volume_ul"]}

    def _command(self, code, given, mode):
        strokes = _on_channels(given) if code in _CHANNEL_CODES else _on_head96(given)
        action = (_CHANNEL_CODES | _HEAD96_CODES)[code]
        for stroke in strokes.values():
            lowest_mm = min(stroke["arrive"], stroke.get("leave", stroke["arrive"]))
            _require(lowest_mm > self._highest_mm, "a tip struck labware as it travelled")
        if action in ("pick_up", "drop"):
            for channel, stroke in strokes.items():
                getattr(self, f"_{action}")(channel, stroke, given)
            return
        by_well = {}
        for channel, stroke in strokes.items():
            _require(channel in self.mounted, f"channel {channel} has no tip")
            tip = self.mounted[channel]
            if action == "aspirate":
                stroke["liquid_ul"] = _liquid_ul(tip, stroke["ul"], code in _HEAD96_CODES, mode)
            else:  # What the tip holds leaves in step with the plunger.
                stroke["liquid_ul"] = tip.ul * min(1, stroke["ul"] / max(tip.plunger_ul, STEP_UL))
            by_well.setdefault(self._well_at(stroke["x"], stroke["y"]), []).append((tip, stroke))
        for well, together in by_well.items():
            getattr(self, f"_{action}")(well, together)

    def _pick_up(self, channel, stroke, given):
        spot = self._spot_at(stroke)
        _require(spot in self.racked, f"there is no tip at {stroke['x']}, {stroke['y']}")
        _require(channel not in self.mounted, f"channel {channel} has a tip already")
        self.mounted[channel] = tip = self.racked.pop(spot)
        defined_mm = self._lengths_mm[given["tt"][0]]
        _require(abs(defined_mm - tip.length_mm) < STEP_MM, "the tip is of another length")
        if tip.seen:
            self.picked_wet.append(spot)

    def _drop(self, channel, stroke, _):
        _require(channel in self.mounted, f"channel {channel} has no tip")
        tip = self.mounted.pop(channel)
        if spot := self._spot_at(stroke):
            _require(spot not in self.racked, f"a tip was dropped on the one at {spot}")
            _require(tip.ul <= tip.rounding_ul, f"{tip.name} went back with liquid in it")
            self.racked[spot] = tip
        else:
            _require(self._over_waste(stroke), "a tip was dropped on the deck")
            tip.pour(tip.ul, self.waste)

    def _aspirate(self, well, together):
        _require(well, "a tip came down outside any well")
        drawn_ul = sum(stroke["liquid_ul"] for _, stroke in together)
        for tip, stroke in together:
            start = self._enter(well, tip, stroke)
            end = max(start - stroke["follow"], stroke["lowest"])
            self._mix(well, tip, stroke, start, together)
            self._stay_clear(well, tip, stroke, end, well.surface(-drawn_ul))
            for part in (0, 0.25, 0.5, 0.75, 1):
                _in_liquid(well, start + part * (end - start), -part * drawn_ul)
        well.seen.update(*(tip.seen for tip, _ in together))
        for tip, stroke in together:
            well.pour(stroke["liquid_ul"], tip)
            tip.plunger_ul += stroke["ul"]
            _require(tip.plunger_ul <= tip.model.maximal_volume, f"{tip.name} was overfilled")

    def _dispense(self, well, together):
        for tip, stroke in together:
            tip.plunger_ul -= stroke["ul"]
            tip.strokes += 1
            _require(tip.plunger_ul > -tip.rounding_ul, "the plunger went past its end")
        if well is None:
            for tip, stroke in together:
                _require(self._over_waste(stroke), "liquid was dispensed on the deck")
                tip.pour(tip.ul, self.waste)
            return
        starts = [self._enter(well, tip, stroke) for tip, stroke in together]
        before = well.surface()
        for tip, stroke in together:
            tip.pour(stroke["liquid_ul"], well)
        _require(well.ul <= well.shape.max_volume + well.rounding_ul, f"{well.name} overflowed")
        for (tip, stroke), start in zip(together, starts, strict=True):
            end = start + stroke["follow"]
            _require(end <= well.rim + 3, f"a tip was far above {well.name}")
            self._stay_clear(well, tip, stroke, end, well.surface())
            touches = start < before or end < well.surface()
            _require(not (touches and stroke["mode"] < 2), f"a jet ended in {well.name}'s liquid")
            self._mix(well, tip, stroke, end, together)
            if touches or stroke["cycles"]:
                tip.seen |= well.seen

    def _enter(self, well, tip, stroke):
        """The height at which the tip starts."""
        surface = stroke["surface"]
        if stroke["detect"]:
            surface = well.surface()
            _require(stroke["search"] > surface, f"the search began under {well.name}'s surface")
            # If the well holds less than was thought, the search goes all the way down.
            self._stay_clear(well, tip, stroke, stroke["lowest"], well.floor)
        z = max(surface - stroke["immerse"], stroke["lowest"])
        self._stay_clear(well, tip, stroke, z, well.surface())
        return z

    def _mix(self, well, tip, stroke, z, together):
        if stroke["cycles"]:
            drawn_ul = sum(each["mix_ul"] for _, each in together if each["cycles"])
            _require(drawn_ul <= well.ul + well.rounding_ul, f"mixing drew {well.name} dry")
            low = max(z - stroke["mix_depth"] - stroke["mix_follow"], stroke["lowest"])
            self._stay_clear(well, tip, stroke, low, well.surface(-drawn_ul))
            _in_liquid(well, low, -drawn_ul)

    def _stay_clear(self, well, tip, stroke, z, surface):
        _require(z > well.floor - STEP_MM, f"a tip struck the bottom of {well.name}")
        _require(not well.has_baffle_at(stroke["y"], z), f"a tip struck a baffle of {well.name}")
        clearance_mm = well.clearance(stroke["x"], stroke["y"])
        _require(clearance_mm > 1, f"a tip struck the wall of {well.name}")
        channel = z + tip.length_mm
        _require(channel > surface, f"a channel was under the liquid of {well.name}")
        # One channel can follow its tip into a trough. A whole 96 head fits in nothing.
        fits = clearance_mm > PITCH_MM / 2 - STEP_MM and not stroke.get("head96")
        _require(fits or channel > well.rim, f"a channel went into {well.name}")

    def _well_at(self, x, y):
        if (x, y) not in self._found:
            inside = (well for well in self.wells.values() if well.clearance(x, y) > 0)
            self._found[x, y] = next(inside, None)
        return self._found[x, y]

    def _spot_at(self, stroke):
        x, y = stroke["x"], stroke["y"]
        return next((n for n, at in self.spots.items() if hypot(at.x - x, at.y - y) < 0.3), None)

    def _over_waste(self, stroke):
        waste = self.deck.get_resource("trash_core96" if stroke.get("head96") else "trash")
        x, y, _ = waste.get_location_wrt(self.deck)
        if stroke.get("head96"):  # The library has placed it by the head's first channel.
            y -= 6.5 * PITCH_MM
        along = x - 1 <= stroke["x"] <= x + waste.get_size_x() + 1
        return along and y - 1 <= stroke["y"] <= y + waste.get_size_y() + 1


def _in_liquid(well, z, change_ul):
    at_bottom = z < well.floor + STEP_MM
    _require(at_bottom or z < well.surface(change_ul), f"a tip drew air in {well.name}")


def _parameters(command):
    found = re.findall(r"([a-z]{2})([0-9 ]+)", command[4:])
    return {name: [int(each) for each in values.split()] for name, values in found}


def _stroke(given, names, index):
    found = {
        names[key]: values[min(index, len(values) - 1)]
        for key, values in given.items()
        if key in names
    }
    return {name: value if name in _COUNTS else value / 10 for name, value in found.items()}


def _on_channels(given):
    strokes = {at: _stroke(given, _ON_CHANNELS, at) for at, on in enumerate(given["tm"]) if on}
    for back, behind in strokes.items():
        for front, ahead in strokes.items():
            if front > back and ahead["x"] == behind["x"]:
                room_mm = behind["y"] - ahead["y"] - PITCH_MM * (front - back)
                _require(room_mm > -STEP_MM, f"channels {back + 1} and {front + 1} collided")
    return strokes


def _on_head96(given):
    first = _stroke(given, _ON_HEAD96, 0) | {"head96": True}
    x = -first["x"] if given["xd"][0] else first["x"]
    return {
        (row, column): first | {"x": x + PITCH_MM * column, "y": first["y"] - PITCH_MM * row}
        for column in range(12)
        for row in range(8)
    }


def _liquid_ul(tip, plunger_ul, head96, mode):
    """The water that a plunger's travel moves, by Hamilton's curve for that way of dispensing."""
    size_ul, filtered, water = tip.model.nominal_volume, tip.model.has_filter, plr.Liquid.WATER
    classes = (
        get_star_liquid_class(size_ul, head96, True, filtered, water, mode < 2, blow_out)
        for blow_out in (mode % 2 == 1, mode % 2 == 0)  # An aliquot is never blown out.
    )
    liquid_class = next(filter(None, classes), None)
    if liquid_class is None or not plunger_ul:
        return plunger_ul
    points = sorted((travel, ul) for ul, travel in liquid_class.curve.items())
    for (low, low_ul), (high, high_ul) in zip([(0, 0), *points], points, strict=False):
        if low < plunger_ul <= high:
            return low_ul + (high_ul - low_ul) * (plunger_ul - low) / (high - low)
    return plunger_ul * points[-1][1] / points[-1][0]
