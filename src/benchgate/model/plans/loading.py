"""A plan's loading list: what must be where before it starts, and how much."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from msgspec.structs import replace

from benchgate.model.data import JsonObject, Record
from benchgate.model.ledger.contents import new_tip
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import compress, expand
from benchgate.model.ledger.labware import ZERO, Labware, Spot, Well, exact
from benchgate.model.ledger.patterns import matcher
from benchgate.model.ledger.traces import NO_TRACES
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.plans.needs import Needs
from benchgate.model.readings.assay import sample_ids_in
from benchgate.model.readings.quantify import Quantify

MAX_SAMPLES = 8


class WellsToFill(Record, frozen=True, kw_only=True, omit_defaults=True):
    wells: str
    volume_ul: float
    """The least that each must hold, with its dead volume."""
    short_ul: float
    """How much of that each lacks now."""
    samples: list[str]
    """What the ledger says that they hold."""
    more_samples: bool = False


class ToLoad(Record, frozen=True, kw_only=True, omit_defaults=True):
    address: str
    site: str | None
    type: str
    contents: tuple[WellsToFill, ...] = ()
    tips: int = 0
    short_tips: int = 0
    refill: bool = False
    """Whether the plan needs more than it can hold, so that a manual step must refill it."""


class TopUps:
    """Gives a rehearsal's ledger whatever a step is short of, and keeps count."""

    def __init__(self, ledger: Draft) -> None:
        self.added_ul: defaultdict[str, Decimal] = defaultdict(Decimal)
        self.added_tips: Counter[str] = Counter()
        self._ledger = ledger
        self._start = Draft(ledger.base)

    def supply(self, violations: list[JsonObject]) -> bool:
        """Whether it has added anything, so that the step is worth trying again."""
        draft, added = Draft(self._ledger), False
        present = [each for device_id in draft.decks() for each in draft.deck(device_id)]
        for violation in violations:
            named = _named_in(violation["message"], present, draft)
            if violation.get("rule") == "tip_available":
                added |= any(self._add_tips(draft, spot.labware) for spot in named)
            elif violation.get("rule") == "liquid_present" and violation.get("unit") == "uL":
                lack_ul = exact(violation["value"]) - exact(violation["bound"])
                added |= any(self._add_liquid(draft, spot, lack_ul) for spot in named)
        self._ledger.absorb(draft)
        return added

    def _add_liquid(self, draft: Draft, spot: Spot, lack_ul: Decimal) -> bool:
        """A reagent is filled up. A plate's well may need its room later, so it gets no extra."""
        labware = spot.labware
        if labware.type.holds_tips or not spot.well or not self._start.labware(labware.labware_id):
            return False
        well = draft.well(spot)
        room_ul = exact(labware.type.capacity_ul or 0) - well.volume_ul
        lack_ul += max(labware.dead_ul - well.volume_ul, ZERO)
        added_ul = room_ul if labware.type.single else min(lack_ul, room_ul)
        if (
            added_ul <= 0
            or well.doubt
            or draft.changed_wells.get(labware.labware_id, {}).get(spot.well)
        ):
            return False
        draft.put_well(labware, spot.well, replace(well, volume_ul=well.volume_ul + added_ul))
        self.added_ul[spot.container_id] += added_ul
        return True

    def _add_tips(self, draft: Draft, named: Labware) -> bool:
        """Of the racks of its type, fill the one that lacked most at the start."""
        racks = [
            rack
            for rack in draft.deck(named.position.device_id)
            if rack.type.type_id == named.type.type_id and self._start.labware(rack.labware_id)
        ]

        def empty_from_start(rack: Labware) -> list[str]:
            wells = self._start.wells(rack).items()
            return [n for n, w in wells if not w.has_fresh_tip and draft.well(Spot(rack, n)) == w]

        def emptied(rack: Labware) -> list[str]:
            return [name for name, well in draft.wells(rack).items() if not well.tip]

        for spots_of in (empty_from_start, emptied):
            options = [(rack, names) for rack in racks if (names := spots_of(rack))]
            if options:
                rack, names = max(options, key=lambda option: len(option[1]))
                for name in names:
                    draft.put_well(rack, name, Well(tip=new_tip(rack.type)))
                self.added_tips[rack.labware_id] += len(names)
                return True
        return False


def loading_of(
    start: Draft, needs: Needs, top_ups: TopUps, quantified: Sequence[tuple[str, Quantify]]
) -> list[ToLoad]:
    """By device and site. What the plan loads or refills by its own manual steps is left out.

    `quantified` has the id of each plate whose reading is quantified, and how.
    """
    found, needed_ul = [], needs.by_well()
    for labware_id, spec in dict.fromkeys(quantified):
        for name, volume_ul in _read_ul(start, labware_id, spec).items():
            wells = needed_ul.setdefault(labware_id, {})
            wells[name] = max(volume_ul, wells.get(name, ZERO))
    tips = {need.address: need.count for need in needs.tips()}
    for labware in filter(None, map(start.labware, needs.labware_ids)):
        kind = labware.type
        item = ToLoad(address=labware.address, site=labware.position.site, type=kind.type_id)
        if kind.kind == "tip_rack":
            fresh = sum(spot.has_fresh_tip for spot in start.wells(labware).values())
            count = tips.get(labware.address, 0)
            count = min(count, fresh + top_ups.added_tips[labware.labware_id])
            refill = count > kind.rows * kind.columns
            item = replace(item, tips=count, short_tips=max(count - fresh, 0), refill=refill)
        elif volumes_ul := needed_ul.get(labware.labware_id):
            contents = tuple(_contents(start, labware, volumes_ul, top_ups))
            refill = any(each.volume_ul > (kind.capacity_ul or each.volume_ul) for each in contents)
            item = replace(item, contents=contents, refill=refill)
        if kind.kind != "head":
            found.append(item)
    return sorted(found, key=lambda item: (item.address.partition("/")[0], item.site or ""))


def _read_ul(start: Draft, labware_id: str, spec: Quantify) -> dict[str, Decimal]:
    """The samples, standards and blanks that are there at the start, at their present volumes."""
    if not (labware := start.labware(labware_id)):
        return {}
    wells, names = start.wells(labware), set[str]()
    for text in filter(None, (spec.wells or spec.samples, spec.standards, spec.blanks)):
        try:
            names.update(expand(labware.type, text))
        except ValueError:  # It is a pattern for samples.
            matches = matcher(text)
            names.update(n for n, well in wells.items() if any(map(matches, sample_ids_in(well))))
    return {n: well.volume_ul for n, well in wells.items() if n in names and well.volume_ul}


def _contents(
    start: Draft, labware: Labware, volumes_ul: Mapping[str, Decimal], top_ups: TopUps
) -> Iterator[WellsToFill]:
    alike: defaultdict[tuple[Decimal, Decimal], dict[str, Well]] = defaultdict(dict)
    for name, volume_ul in volumes_ul.items():
        well = start.well(spot := Spot(labware, name))
        volume_ul = min(volume_ul, well.volume_ul + top_ups.added_ul.get(spot.container_id, ZERO))
        if volume_ul:
            alike[volume_ul, max(volume_ul - well.volume_ul, ZERO)][name] = well
    for (volume_ul, short_ul), wells in alike.items():
        samples, more = dict[str, None](), False
        for well in wells.values():
            ids, more = well.held().preview(NO_TRACES)
            samples |= dict.fromkeys(ids)
            if more := more or len(samples) > MAX_SAMPLES:
                break
        yield WellsToFill(
            wells=compress(labware.type, wells),
            volume_ul=float(volume_ul),
            short_ul=float(short_ul),
            samples=list(samples)[:MAX_SAMPLES],
            more_samples=more,
        )


def _named_in(message: str, present: list[Labware], ledger: Draft) -> Iterator[Spot]:
    """A violation names its container only in words, by its address."""
    for labware in present:
        if labware.address in message:
            pattern = rf"(?<!\S){re.escape(labware.address)}(/[A-Z]+[0-9]+)?(?=[ ,]|$)"
            if found := re.search(pattern, message):
                try:
                    yield ledger.find(found[0])
                except Unmet:
                    continue
