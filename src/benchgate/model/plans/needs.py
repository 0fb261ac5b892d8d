"""What a plan will use up."""

from collections import Counter, defaultdict
from decimal import Decimal
from itertools import chain

from benchgate.model.data import Record
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import (
    INCUBATED,
    DiscardLiquid,
    Effect,
    Incubate,
    MoveLabware,
    MoveTip,
    SetLid,
    Transfer,
)
from benchgate.model.ledger.grid import compress
from benchgate.model.ledger.labware import ZERO, Labware, Spot, exact
from benchgate.model.ledger.staging import Staged
from benchgate.model.plans.state import NetEffects


class TipNeed(Record, frozen=True):
    address: str
    count: int


class LiquidNeed(Record, frozen=True):
    """What each of some wells must hold beforehand, with its dead volume."""

    address: str
    wells: str
    volume_ul: float


class Needs:
    """Labware is named as it stood when it was first drawn on, wherever the plan leaves it."""

    def __init__(self) -> None:
        self.tip_pickups = 0
        self.labware_ids: dict[str, None] = {}
        self._tips: Counter[str] = Counter()
        self._balance: defaultdict[str, Decimal] = defaultdict(Decimal)
        self._lowest: dict[str, Decimal] = {}
        self._sources: dict[str, Spot] = {}

    def add(self, staged: Staged) -> None:
        """Count a run's effects. Call it before they are absorbed into the ledger below them."""
        before, emptied = Draft(staged.after.base), set()
        self.labware_ids |= dict.fromkeys(staged.labware_ids)
        for effects in (staged.call_effects, *staged.step_effects):
            spots = [before.find(e.source) for e in effects if isinstance(e, MoveTip)]
            picked = [spot for spot in spots if spot.labware.type.kind == "tip_rack"]
            self.tip_pickups += bool(picked)
            for spot in picked:  # A tip that was parked is not a further one.
                tip = before.well(spot).tip
                if tip and not tip.used and spot.container_id not in emptied:
                    self._tips[spot.labware.address] += 1
                emptied.add(spot.container_id)
            for effect in effects:
                if isinstance(effect, Transfer):
                    self._balance[effect.target] += effect.volume_ul
                if isinstance(effect, Transfer | DiscardLiquid):
                    self._draw(effect.source, effect.volume_ul, before)

    def tips(self) -> list[TipNeed]:
        return [TipNeed(address, count) for address, count in self._tips.items()]

    def liquids(self) -> list[LiquidNeed]:
        first: dict[str, Labware] = {}
        alike: defaultdict[tuple[str, Decimal], list[str]] = defaultdict(list)
        for container_id, spot in self._sources.items():
            labware = first.setdefault(spot.labware.labware_id, spot.labware)
            volume = labware.dead_ul - self._lowest[container_id]
            alike[labware.labware_id, volume].append(str(spot.well))
        return [
            LiquidNeed(first[i].address, compress(first[i].type, wells), float(volume))
            for (i, volume), wells in alike.items()
        ]

    def by_well(self) -> dict[str, dict[str, Decimal]]:
        """What each well must hold beforehand, by its labware's id and its name."""
        found: defaultdict[str, dict[str, Decimal]] = defaultdict(dict)
        for container_id, spot in self._sources.items():
            volume = spot.labware.dead_ul - self._lowest[container_id]
            found[spot.labware.labware_id][str(spot.well)] = volume
        return found

    def _draw(self, source: str, volume_ul: Decimal, ledger: Draft) -> None:
        self._balance[source] -= volume_ul
        if self._balance[source] < self._lowest.get(source, ZERO):
            self._lowest[source] = self._balance[source]
            if source not in self._sources:
                self._sources[source] = ledger.find(source)


def net_effects(staged: Staged, rehearsed: Draft) -> NetEffects:
    """What a run changes in the end, without the tips and channels by which it does so.

    Labware that only the `rehearsed` ledger has is named by its address, as it will get another id.
    """
    before, addresses = Draft(staged.after.base), {}

    def name(container_id: str) -> str:
        spot = before.find(container_id)
        if not rehearsed.original(spot.labware.labware_id):
            return spot.address
        addresses[spot.labware.labware_id] = spot.labware.address
        return container_id

    def drawn_earlier(container_id: str) -> bool:
        spot = before.find(container_id)
        return spot.labware.type.holds_tips and bool(before.well(spot).volume_ul)

    every = chain(staged.call_effects, *staged.step_effects)
    in_place = (each for each in every if isinstance(each, MoveLabware | SetLid | Incubate))
    effects: list[Effect] = []
    for entry in staged.after.entries:
        if entry.kind in ("moved", "lid", INCUBATED):  # Each of those effects makes one entry.
            effects.append(next(in_place).renamed(name))
        elif entry.source and entry.kind == "transfer":
            volume = exact(entry.data["volume_ul"])
            effects.append(Transfer(name(entry.source), name(entry.target), volume))
        elif entry.source and entry.kind == "discarded" and not drawn_earlier(entry.target):
            effects.append(DiscardLiquid(name(entry.source), exact(entry.data["volume_ul"])))
    return NetEffects(tuple(effects), addresses)
