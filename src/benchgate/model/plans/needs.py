"""What a plan will use up."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain

from msgspec.structs import replace

from benchgate.model.data import Record
from benchgate.model.ledger.books import Books, Draft
from benchgate.model.ledger.effects import Effect, MoveLabware, MoveTip, SetLid, Transfer
from benchgate.model.ledger.grid import compress
from benchgate.model.ledger.labware import ZERO, exact
from benchgate.model.ledger.staging import Staged


class TipNeed(Record, frozen=True):
    address: str
    count: int


class LiquidNeed(Record, frozen=True):
    """What each of some wells must hold beforehand, with its dead volume."""

    address: str
    wells: str
    volume_ul: float


class Needs:
    def __init__(self) -> None:
        self.tip_pickups = 0
        self._tips: Counter[str] = Counter()
        self._balance: defaultdict[str, Decimal] = defaultdict(Decimal)
        self._lowest: dict[str, Decimal] = {}

    def add(self, staged: Staged) -> None:
        books = staged.after
        for effects in (staged.call_effects, *staged.step_effects):
            racks = [books.find(e.source).labware for e in effects if isinstance(e, MoveTip)]
            picked = [rack.labware_id for rack in racks if rack.type.kind == "tip_rack"]
            self._tips.update(picked)
            self.tip_pickups += bool(picked)
            for effect in effects:
                if isinstance(effect, Transfer):
                    self._balance[effect.target] += effect.volume_ul
                    self._balance[effect.source] -= effect.volume_ul
                    if self._balance[effect.source] < self._lowest.get(effect.source, ZERO):
                        self._lowest[effect.source] = self._balance[effect.source]

    def tips(self, books: Draft) -> list[TipNeed]:
        return [TipNeed(books.find(rack).address, count) for rack, count in self._tips.items()]

    def liquids(self, books: Draft) -> list[LiquidNeed]:
        alike: defaultdict[tuple[str, Decimal], list[str]] = defaultdict(list)
        for container_id, lowest in self._lowest.items():
            spot = books.find(container_id)
            alike[spot.labware.labware_id, spot.labware.dead_ul - lowest].append(str(spot.well))
        needs = []
        for (labware_id, volume), wells in alike.items():
            labware = books.find(labware_id).labware
            needs.append(LiquidNeed(labware.address, compress(labware.type, wells), float(volume)))
        return needs


def net_effects(staged: Staged, loaded: Books) -> Iterable[Effect]:
    """What a run changes in the end, without the tips and channels by which it does so.

    Labware that is not yet `loaded` is named by its address, since it will get another id.
    """
    before = Draft(staged.after.base)

    def name(container_id: str) -> str:
        spot = before.find(container_id)
        return container_id if loaded.labware(spot.labware.labware_id) else spot.address

    for entry in staged.after.entries:
        if entry.kind == "transfer" and entry.source:
            yield Transfer(name(entry.source), name(entry.target), exact(entry.data["volume_ul"]))
    for effect in chain(staged.call_effects, *staged.step_effects):
        if isinstance(effect, MoveLabware | SetLid):
            yield replace(effect, target=name(effect.target))
