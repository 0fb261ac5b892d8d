"""Choosing fresh tips, and making sure that the head can take them."""

from collections.abc import Sequence

from benchgate.sdk import Containers, Labware, Spot, Unmet, wells_of

HEAD = "head"
"""The head's name in the ledger. Its wells are the channels, from `1`."""


def head_of(containers: Containers) -> Labware:
    return containers.find(HEAD).labware


def require_free_head(containers: Containers) -> None:
    """Raises `Unmet` unless every channel is known to have no tip."""
    head = head_of(containers)
    channels = containers.wells(head)
    way_out = f"set_container on {head.address}, with tip: false"
    if doubt := next((well.doubt for well in channels.values() if well.doubt), None):
        raise Unmet(
            "certain",
            f"{head.address} is uncertain since step {doubt.step!r} of run {doubt.run_id}. An "
            f"operator must take off any tips, and say so with {way_out}",
        )
    if mounted := [name for name, well in channels.items() if well.tip]:
        raise Unmet(
            "channel_free",
            f"{head.address} still has tips, on channels {', '.join(mounted)}. An operator must "
            f"clear the head: with clear_head if the device has it, or by hand and then {way_out}",
        )


class Supply:
    """The fresh tips of some racks, handed out once each. An uncertain spot is never offered."""

    def __init__(self, containers: Containers, racks: Sequence[Labware]) -> None:
        self._racks = racks
        self._left = [
            {
                wells_of(rack.type)[name]: Spot(rack, name)
                for name, well in containers.wells(rack).items()
                if well.tip and not well.doubt
            }
            for rack in racks
        ]
        self.available = sum(map(len, self._left))

    def take_column(self, count: int) -> list[Spot]:
        """The first run of adjacent rows, scanning the columns in order. Raises `Unmet`."""
        if spots := self._first_run(count):
            return spots
        raise self.shortage(f"no column has {count} fresh tip{'s' * (count > 1)} in a row")

    def take_any(self, count: int) -> list[Spot]:
        """A run if there is one, or else up to `count` scattered tips of one rack, or none."""
        if spots := self._first_run(count):
            return spots
        fullest = max(self._left, key=len)
        return [fullest.pop(position) for position in list(fullest)[:count]]

    def shortage(self, what: str) -> Unmet:
        names = ", ".join(rack.name for rack in self._racks)
        return Unmet(
            "tip_available",
            f"{what} in {names} ({self.available} in all). Use another rack, or an operator must "
            f"refill one and say so with set_container on {self._racks[0].address}, with tip: true",
        )

    def _first_run(self, count: int) -> list[Spot]:
        for left in self._left:
            for row, column in left:
                run = [(row + offset, column) for offset in range(count)]
                if all(position in left for position in run):
                    return [left.pop(position) for position in run]
        return []
