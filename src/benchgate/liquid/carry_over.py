"""Refusing to let a reused tip take a sample from one of its targets to any other well."""

from collections.abc import Sequence

from benchgate.liquid.places import Place
from benchgate.liquid.wells import Portion
from benchgate.model.data import JsonPath
from benchgate.model.ledger.unmet import Unmet


class CarryOver:
    """Follows the samples through one request. A set of them is an integer, with a bit for each."""

    def __init__(self) -> None:
        self._bits: dict[str, int] = {}
        self._sets: dict[object, int] = {}
        self._in_well: dict[Place, int] = {}
        self._carried: dict[int, int] = {}
        self._picked_up: dict[int, list[tuple[Place, int]]] = {}
        self._foreign: dict[int, int] = {}

    def change_tips(self) -> None:
        self._picked_up.clear()
        self._foreign.clear()

    def draw(self, channel: int, source: Place, path: JsonPath) -> None:
        """Raises `Unmet`."""
        self._carried[channel] = there = self._samples(source)
        self._check(channel, there, "back to", source, path)

    def give(self, portions: Sequence[Portion], contacts: Sequence[bool]) -> None:
        """One stroke, in which tips that share a well meet each other's liquid. Raises `Unmet`."""
        for each in portions:
            self._in_well[each.place] = self._samples(each.place) | self._carried[each.channel]
        for portion, contact in zip(portions, contacts, strict=True):
            channel, target = portion.channel, portion.place
            there, foreign = self._in_well[target], self._foreign.get(channel, 0)
            self._check(channel, there, "into", target, portion.path)
            if contact and (new := there & ~self._carried[channel] & ~foreign):
                self._foreign[channel] = foreign | new
                self._picked_up.setdefault(channel, []).append((target, new))

    def _check(self, channel: int, allowed: int, how: str, place: Place, path: JsonPath) -> None:
        if foreign := self._foreign.get(channel, 0) & ~allowed:
            bit = foreign & -foreign
            sample = next(name for name, each in self._bits.items() if each == bit)
            origin = next(well for well, samples in self._picked_up[channel] if samples & bit)
            raise Unmet(
                "uncontaminated_tip",
                f"the tip would carry {sample!r} from {origin.address} {how} {place.address}. "
                "Use a fresh tip for each move, or dispense from above the liquid",
                path=path,
            )

    def _samples(self, place: Place) -> int:
        if (found := self._in_well.get(place)) is None:
            ids = place.contents.leavings()
            if (found := self._sets.get(ids.key())) is None:
                bits = self._bits
                found = sum(bits.setdefault(each, 1 << len(bits)) for each in sorted(ids))
                self._sets[ids.key()] = found
            self._in_well[place] = found
        return found
