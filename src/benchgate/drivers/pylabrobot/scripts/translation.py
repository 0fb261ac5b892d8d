"""A recording as the steps of a plan: one `pipette` for each time that tips are on the head."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec.structs import replace

from benchgate.drivers.handling.heads import HEAD96
from benchgate.drivers.pylabrobot.scripts.actions import Action, Recording, Share
from benchgate.drivers.pylabrobot.scripts.matching import Match
from benchgate.sdk import ProtocolMove, exact, spelled

WASTE = "trash"

_PLACES = 6
_ROUNDING_UL = Decimal("0.001")
"""Shares of a volume, such as thirds, do not add up to it exactly."""

Fields = dict[str, Any]


class Part(NamedTuple):
    """One step of the plan."""

    name: str
    """A capability's, or else `wait_s` or `manual`."""
    value: Any
    """Its arguments, or else its seconds or its text."""
    origins: list[str]
    """The script's line, for each of its strokes if it has any."""


@dataclass
class _Tip:
    spot: tuple[str | None, str | None]
    held: dict[tuple[str, str | None], Decimal] = field(default_factory=dict)
    """How much it has from each well."""

    @property
    def held_ul(self) -> Decimal:
        return sum(self.held.values(), Decimal())


class Translation:
    """Labware that has no match keeps the script's name, so that its moves can still be listed."""

    def __init__(self, recording: Recording, match: Match) -> None:
        self.parts: list[Part] = []
        self.moves: list[ProtocolMove] = []
        self.tips = 0
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._match, self._items = match, recording.items
        self._mounted: dict[tuple[bool, int], _Tip] = {}
        self._action = Action("wait", "")
        for self._action in recording.actions:
            self._add(self._action)
        if self._mounted:
            self._note("The script ends with tips on the head. They are discarded.")
            self._stroke("discard")
            self._end_trip()

    def _add(self, action: Action) -> None:
        if action.kind == "pick_up":
            self._pick_up(action)
        elif action.kind in ("return", "discard"):
            self._drop(action)
        elif action.shares:
            self._pipette(action)
        elif action.kind == "wait" and self._mounted:
            self._stroke("wait", seconds=action.seconds)
        elif self._mounted:
            what = "A person cannot be waited for" if action.kind == "ask" else "Nothing is gripped"
            self._problem(f"{what} while tips are on the head. Return or discard them first.")
        elif action.kind == "wait":
            self.parts.append(Part("wait_s", action.seconds, [action.at]))
        elif action.kind == "ask":
            text = action.text or f"The script waits for you ({action.at})."
            self.parts.append(Part("manual", text, [action.at]))
        else:
            self._grip(action, str(action.item))

    def _pick_up(self, action: Action) -> None:
        if not self._mounted:
            self.parts.append(Part("pipette", {"strokes": []}, []))
        if any((action.head96, share.channel) in self._mounted for share in action.shares):
            self._problem("This picks up tips on a head that has some.")
        self._mounted |= {(action.head96, s.channel): _Tip((s.item, s.well)) for s in action.shares}
        self.tips += len(action.shares)
        for shares in _alike(action.shares):
            self._stroke("pick_up", shares, **self._where(shares))

    def _drop(self, action: Action) -> None:
        shares = [s for s in action.shares if (action.head96, s.channel) in self._mounted]
        for share in shares:
            tip = self._mounted.pop((action.head96, share.channel))
            if action.kind == "discard":
                self._give(tip, tip.held_ul, WASTE, None)
            elif tip.spot != (share.item, share.well):
                self._problem("A tip can only go back to the spot that it came from, or to waste.")
        if shares:
            self._stroke(action.kind, sorted(shares, key=lambda share: share.channel))
            if not self._mounted:
                self._end_trip()

    def _end_trip(self) -> None:
        """A wait after the last of the liquid becomes a step of its own, which no retry skips."""
        strokes, origins = self.parts[-1].value["strokes"], self.parts[-1].origins
        waits = []
        for index in reversed(range(len(strokes))):
            if strokes[index]["stroke"] == "wait":
                waits.append(Part("wait_s", strokes.pop(index)["seconds"], [origins.pop(index)]))
            elif strokes[index]["stroke"] not in ("return", "discard"):
                break
        self.parts += reversed(waits)

    def _pipette(self, action: Action) -> None:
        if any((action.head96, share.channel) not in self._mounted for share in action.shares):
            self._problem("This pipettes with no tips.")
            return
        if not all(share.volume_ul >= 0 for share in action.shares):
            self._problem("This has a volume that is negative, or no number.")
            return
        if any(
            s.item and not s.options.keys() & {"height", "level_detection"} for s in action.shares
        ):
            message = "Where it gives no height, a tip follows the liquid's surface, and does not"
            self._note(f"{message} go to the bottom of the well as in PyLabRobot.")
        moving = [self._booked(action, s) for s in action.shares if round(s.volume_ul, _PLACES)]
        for shares in _alike(moving):
            self._liquid(action.kind if shares[0].item else "discard_liquid", shares)
        for shares in _alike([s for s in action.shares if not round(s.volume_ul, _PLACES)]):
            self._mix_only(shares)

    def _booked(self, action: Action, share: Share) -> Share:
        tip = self._mounted[action.head96, share.channel]
        volume_ul = exact(round(share.volume_ul, _PLACES))
        if action.kind == "aspirate":
            if share.item is None:
                self._problem("This draws from the waste.")
            source = (self._name(share.item), share.well)
            tip.held[source] = tip.held.get(source, 0) + volume_ul
        else:
            if abs(volume_ul - tip.held_ul) <= _ROUNDING_UL:
                volume_ul = tip.held_ul
            if share.item is None and volume_ul != tip.held_ul:
                held = f"channel {share.channel + 1} holds {spelled(tip.held_ul)} uL"
                self._problem(f"Only all that a tip holds can go to the waste, and {held}.")
            elif (
                volume_ul < tip.held_ul or share.options.get("jet") or share.options.get("blow_out")
            ):
                self._note(
                    "The plunger gives back what it drew, and an aliquot its share. PyLabRobot "
                    "corrects each dispense by itself, which can differ by several percent."
                )
            self._give(tip, volume_ul, self._name(share.item), share.well)
        return replace(share, volume_ul=float(volume_ul))

    def _give(self, tip: _Tip, volume_ul: Decimal, target: str, well: str | None) -> None:
        """What a tip has pooled leaves it as a mixture."""
        left_ul, volume_ul = tip.held_ul, min(volume_ul, tip.held_ul)
        for source, held_ul in list(tip.held.items()):
            share_ul = round(volume_ul * held_ul / left_ul, _PLACES)
            volume_ul, left_ul = volume_ul - share_ul, left_ul - held_ul
            self.moves.append(ProtocolMove(*source, target, well, float(share_ul)))
            tip.held[source] -= share_ul
        tip.held = {source: held_ul for source, held_ul in tip.held.items() if held_ul}

    def _liquid(self, name: str, shares: list[Share], **fields: Any) -> None:
        options = dict(shares[0].options)
        if name == "discard_liquid":
            if options.pop("height", None) is not None or shares[0].offset_mm:
                self._note("Liquid goes to the usual place in the waste.")
        else:
            volumes = [share.volume_ul for share in shares]
            fields |= self._where(shares) | {
                "volume": volumes if len({*volumes}) > 1 else volumes[0]
            }
            if shares[0].offset_mm:
                fields["offsets"] = [list(share.offset_mm or ()) for share in shares]
        self._stroke(name, shares, **fields, **({"options": options} if options else {}))

    def _mix_only(self, shares: list[Share]) -> None:
        """A stroke of no volume is how PyLabRobot mixes."""
        options = dict(shares[0].options)
        cycles = options.pop("mix_before", 0) or options.pop("mix_after", 0)
        if not (cycles and shares[0].item):
            self._note("A channel that has no volume to move stays out of the well.")
            return
        volume_ul, options["flow_rate"] = options.pop("mix_volume"), options.pop("mix_flow_rate")
        mixing = [replace(s, volume_ul=volume_ul, options=options) for s in shares]
        self._liquid("mix", mixing, cycles=cycles)

    def _grip(self, action: Action, item: str) -> None:
        arguments: Fields = {"labware": self._name(item)}
        if action.kind != "move_plate":
            arguments["lid"] = "open" if action.kind == "open_lid" else "closed"
        if action.to:
            if why := self._match.misplaced(item, action.to, lid=action.kind == "open_lid"):
                self._problem(why)
            arguments["to_site"] = self._match.site_under(action.to, self._items[item].type)
        name = "move_lid" if "lid" in arguments else "move_plate"
        self.parts.append(Part(name, arguments, [action.at]))

    def _where(self, shares: list[Share]) -> Fields:
        wells = ",".join(str(share.well) for share in shares)
        return {"labware": self._name(shares[0].item), "wells": wells}

    def _stroke(self, name: str, shares: list[Share] | None = None, **fields: Any) -> None:
        stroke: Fields = {"stroke": name}
        if shares and self._action.head96:
            stroke["head"] = HEAD96
        elif shares:
            stroke["channels"] = [share.channel + 1 for share in shares]
        self.parts[-1].value["strokes"].append(stroke | fields)
        self.parts[-1].origins.append(self._action.at)

    def _name(self, item: str | None) -> str:
        return WASTE if item is None else self._match.names.get(item, item)

    def _problem(self, message: str) -> None:
        if (problem := f"{self._action.at}: {message}") not in self.problems:
            self.problems.append(problem)

    def _note(self, message: str) -> None:
        """Only its first line is named."""
        if not any(note.endswith(message) for note in self.notes):
            self.notes.append(f"{self._action.at}: {message}")


def _alike(shares: Sequence[Share]) -> list[list[Share]]:
    """Those that one stroke can take, since they have the same labware and the same options."""
    groups: defaultdict[object, list[Share]] = defaultdict(list)
    for share in sorted(shares, key=lambda each: each.channel):
        groups[share.item, *sorted(share.options.items())].append(share)
    return list(groups.values())
