"""Entering the movement of liquid and tips in a draft. `checks` says whether it can happen."""

from decimal import Decimal

from msgspec.structs import replace

from benchgate.model.ledger.draft import Draft, Entry
from benchgate.model.ledger.labware import ZERO, Spot, Well, WellDoubt, exact
from benchgate.model.ledger.mixture import Mixture

MAX_ORIGINS = 16
"""A tip that has drawn from more wells than this appears in the history as a container itself."""
FIRST_DRAW = "first_draw"
"""Marks the entry with which such a tip's history begins."""

_ALL, _HALF = Decimal(1), Decimal("0.5")


def transfer(draft: Draft, source: Spot, target: Spot, volume: Decimal) -> None:
    """If either well is uncertain, the transfer is entered in both of its possible states."""
    giving, taking = draft.well(source), draft.well(target)
    emptied, filled, moved = _drawn(giving, volume), _filled(taking, giving, volume), giving.samples
    if giving.doubt or taking.doubt:
        other_giving, other_taking = (
            each.doubt.if_completed if each.doubt else each for each in (giving, taking)
        )
        emptied = _either(emptied, _drawn(other_giving, volume), giving.doubt)
        other_filled = _filled(other_taking, other_giving, volume)
        filled = _either(filled, other_filled, taking.doubt or giving.doubt)
        moved = moved.mixed(_HALF, other_giving.samples, _HALF)  # History keeps only the ids.

    # A channel remembers where it drew from, so that history runs from well to well.
    origins, target_id = giving.drawn_from or {source.container_id: _ALL}, target.container_id
    if target.labware.type.kind != "head":
        draft.entries += _flows("transfer", origins, target_id, volume, moved)
    elif len(wells := taking.drawn_from | origins) <= MAX_ORIGINS and target_id not in wells:
        kept, added = taking.volume_ul / filled.volume_ul, volume / filled.volume_ul
        parts = {
            each: taking.drawn_from.get(each, ZERO) * kept + origins.get(each, ZERO) * added
            for each in wells
        }
        filled = replace(filled, drawn_from=parts)
    else:
        earlier = _flows("transfer", taking.drawn_from, target_id, taking.volume_ul, taking.samples)
        if earlier:
            earlier[0].data[FIRST_DRAW] = True
        draft.entries += earlier + _flows("transfer", origins, target_id, volume, moved)
        filled = replace(filled, drawn_from={target_id: _ALL})
    draft.put_well(source.labware, str(source.well), emptied)
    draft.put_well(target.labware, str(target.well), filled)


def move_tip(draft: Draft, source: Spot, target: Spot) -> None:
    tip = draft.well(source).tip
    origin = source.container_id if target.labware.type.kind == "head" else None
    draft.put_well(source.labware, str(source.well), Well())
    draft.put_well(target.labware, str(target.well), Well(tip=tip and replace(tip, origin=origin)))


def discard_tip(draft: Draft, source: Spot) -> None:
    well, channel = draft.well(source), source.container_id
    draft.entries += _flows("discarded", well.drawn_from, channel, well.volume_ul, well.samples)
    draft.put_well(source.labware, str(source.well), Well())


def _drawn(well: Well, volume: Decimal) -> Well:
    left = well.volume_ul - volume
    return Well(left, well.samples, well.tip, well.drawn_from) if left > 0 else Well(tip=well.tip)


def _filled(well: Well, liquid: Well, volume: Decimal) -> Well:
    total = well.volume_ul + volume
    samples = well.samples.mixed(well.volume_ul / total, liquid.samples, volume / total)
    return Well(total, samples, well.tip, well.drawn_from)


def _either(before: Well, if_completed: Well, doubt: WellDoubt | None) -> Well:
    """A well that is in one of two states. If they are the same, it is certain."""
    if not doubt or (
        before.volume_ul == if_completed.volume_ul and before.same_liquid(if_completed)
    ):
        return before
    return replace(before, doubt=replace(doubt, if_completed=if_completed))


def _flows(
    kind: str, origins: dict[str, Decimal], target: str, volume: Decimal, samples: Mixture
) -> list[Entry]:
    return [
        Entry(kind, target, origin, {"volume_ul": float(exact(volume * part))}, samples)
        for origin, part in origins.items()
        if origin != target or kind != "transfer"  # Mixing a well moves nothing.
    ]
