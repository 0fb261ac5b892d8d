"""Normalising and pooling: from the concentrations in the ledger to the moves of one request."""

from collections import defaultdict
from decimal import Decimal
from typing import Literal, NamedTuple

from benchgate.model.data import JsonObject, Name, brief
from benchgate.model.ledger.checks import capacity_of
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import DiscardLiquid, Effect
from benchgate.model.ledger.grid import compress
from benchgate.model.ledger.labware import ZERO, Spot, exact, spelled
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.readings.dosing import Dosing, Sources, Volume, rounded_down, spots_in
from benchgate.model.readings.quantify import Positive, UnitName, Wells


class Normalise(Dosing, frozen=True, kw_only=True, omit_defaults=True):
    target_wells: Wells | None = None
    blanks: Wells | None = None
    diluent: Name
    concentration: Positive
    unit: UnitName | None = None
    volume_ul: Volume
    too_dilute: Literal["pause", "skip", "undiluted"] = "pause"
    reuse_tips: Literal["never", "same_source"] | None = None


class Pool(Dosing, frozen=True, kw_only=True, omit_defaults=True):
    target_well: Name | None = None
    amount: Positive
    unit: UnitName
    max_ul: Volume | None = None
    too_dilute: Literal["pause", "skip", "most"] = "pause"


class Doses(NamedTuple):
    arguments: JsonObject
    """Those of one `transfer_many`."""
    reserve: tuple[Effect, ...]
    """What a rehearsal applies after the arguments, to charge each well its worst case."""
    pending: bool
    """Whether a measurement is still to come, so that the arguments are only a stand-in."""
    remarks: dict[str, str]
    """By source well: why it was left out, or was not given as asked."""


class _Move(NamedTuple):
    source: Spot
    target: Spot
    volume_ul: Decimal
    worst_ul: Decimal | None = None
    """Set if it is a stand-in."""


def doses_for(ledger: Draft, spec: Normalise | Pool) -> Doses:
    """Raises `Unmet`, which names every well at fault."""
    return _normalise(ledger, spec) if isinstance(spec, Normalise) else _pool(ledger, spec)


def _normalise(ledger: Draft, spec: Normalise) -> Doses:
    (diluent,) = spots_in(ledger.find(spec.diluent), None, "diluent")
    sources = Sources(ledger, spec, spec.unit, spec.too_dilute, ledger.well(diluent).samples)
    whole_ul, min_ul = exact(spec.volume_ul), sources.min_ul
    spots = sources.spots()
    targets, blanks = _targets(ledger, spec, spots)
    diluents = [_Move(diluent, blank, whole_ul) for blank in blanks]
    samples: list[_Move] = []
    for source, target in zip(spots, targets, strict=True):
        if not (dose := sources.dose(source, spec.concentration * spec.volume_ul, whole_ul)):
            continue
        if dose.pending and whole_ul >= 2 * min_ul:
            # Channels wait for the slowest, so large and small volumes in turn take longest.
            taken_ul = min_ul if len(samples) % 2 else min(dose.volume_ul, whole_ul - min_ul)
            diluents.append(_Move(diluent, target, whole_ul - taken_ul, whole_ul - min_ul))
            samples.append(_Move(source, target, taken_ul, dose.volume_ul))
            continue
        taken_ul = dose.volume_ul
        # A well that is short of liquid makes a smaller volume, at the right concentration.
        added_ul = rounded_down(whole_ul * exact(dose.part)) - taken_ul
        if added_ul >= min_ul:
            diluents.append(_Move(diluent, target, added_ul))
        elif added_ul > 0 and not dose.pending:
            why = f"the {spelled(added_ul)} uL of diluent that it needs is less than min_ul"
            sources.remarks.setdefault(str(source.well), f"left undiluted, as {why}")
        samples.append(_Move(source, target, taken_ul, taken_ul if dose.pending else None))
    sources.check(any_dose=bool(samples))
    # A sample that takes two strokes needs two tips, or one would bring diluent back to it.
    reuse_tips = "same_source" if whole_ul <= _largest_tip_ul(ledger) else "never"
    return _doses(spec, [*diluents, *samples], spec.reuse_tips or reuse_tips, sources)


def _targets(ledger: Draft, spec: Normalise, sources: list[Spot]) -> tuple[list[Spot], list[Spot]]:
    """A well for each source, and the blanks."""
    target, named = ledger.find(spec.target), spec.target_wells
    same_wells = None if target.well else ",".join(str(each.well) for each in sources)
    targets = spots_in(target, named or same_wells, "target_wells")
    if len(targets) != len(sources):
        message = f"{len(sources)} wells are to be normalised, into {len(targets)}"
        raise Unmet("container_exists", message, path=("target_wells",))
    blanks = spots_in(target, spec.blanks, "blanks") if spec.blanks else []
    if both := {str(each.well) for each in blanks} & {str(each.well) for each in targets}:
        message = (
            f"{brief(compress(target.labware.type, both))} is to get a sample, so it is no blank"
        )
        raise Unmet("distinct_containers", message, path=("blanks",))
    if used := [str(e.well) for e in (*targets, *blanks) if ledger.well(e).fullest().volume_ul]:
        listed = brief(compress(target.labware.type, used))
        message = f"{target.labware.address} is not empty in {listed}, which would spoil the result"
        raise Unmet("target_empty", message, path=("target",))
    return targets, blanks


def _largest_tip_ul(ledger: Draft) -> Decimal:
    racks = (each for each in ledger.deck() if each.type.kind == "tip_rack")
    tips = (well.tip for rack in racks for well in ledger.wells(rack).values())
    return max((tip.capacity_ul or ZERO for tip in tips if tip and not tip.used), default=ZERO)


def _pool(ledger: Draft, spec: Pool) -> Doses:
    target, *others = spots_in(ledger.find(spec.target), spec.target_well, "target_well")
    if others:
        raise Unmet("container_exists", "a pool is made in one well", path=("target_well",))
    sources = Sources(ledger, spec, f"{spec.unit}/uL", spec.too_dilute, ())
    max_ul = exact(spec.max_ul) if spec.max_ul else None
    spots = (each for each in sources.spots() if each.container_id != target.container_id)
    doses = [(each, dose) for each in spots if (dose := sources.dose(each, spec.amount, max_ul))]
    sources.check(any_dose=bool(doses))
    moves = [_Move(each, target, dose.volume_ul) for each, dose in doses if not dose.pending]
    if pending := [(each, dose.volume_ul) for each, dose in doses if dose.pending]:
        # Not every well can give its most, since the pool would overflow.
        well = ledger.well(target).fullest()
        filled_ul = well.volume_ul + sum(move.volume_ul for move in moves)
        room_ul = (capacity_of(target, well) or ZERO) - filled_ul
        share_ul = max(rounded_down(room_ul / len(pending)), sources.min_ul)
        moves += (_Move(each, target, min(most, share_ul), most) for each, most in pending)
    return _doses(spec, moves, "never", sources)


def _doses(spec: Dosing, moves: list[_Move], reuse_tips: str, sources: Sources) -> Doses:
    def written(move: _Move) -> JsonObject:
        return {
            "source": name_of(move.source),
            "source_well": move.source.well,
            "target": name_of(move.target),
            "target_well": move.target.well,
            "volume": float(move.volume_ul),
        }

    def name_of(spot: Spot) -> str:
        labware = spot.labware
        return labware.name if labware.position.device_id == spec.device_id else labware.address

    arguments: JsonObject = {"moves": list(map(written, moves)), "reuse_tips": reuse_tips}
    if spec.options:
        arguments["options"] = spec.options
    further_ul: defaultdict[str, Decimal] = defaultdict(Decimal)
    for move in moves:
        if move.worst_ul is not None:
            further_ul[move.source.container_id] += move.worst_ul - move.volume_ul
    reserve = tuple(DiscardLiquid(name, volume) for name, volume in further_ul.items() if volume)
    return Doses(arguments, reserve, bool(further_ul), sources.remarks)
