"""What a well holds once a person has stated its contents. What they leave out stays as it was.

No such statement cleans anything: a sample that a well no longer holds stays as a trace.
Each function raises `Unmet` for a statement that cannot be true.
"""

from decimal import Decimal
from operator import attrgetter

from msgspec.structs import replace

from benchgate.model.ledger.bound import NOTHING_BOUND, Bound
from benchgate.model.ledger.checks import capacity_of
from benchgate.model.ledger.labware import ZERO, Spot, Tip, Well, exact, spelled
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.measurements import unmeasured
from benchgate.model.ledger.stated_samples import StatedSamples
from benchgate.model.ledger.statements import Contents
from benchgate.model.ledger.traces import NO_TRACES
from benchgate.model.ledger.unmet import Unmet

TOPPED_UP = Decimal("1.05")
"""With more than so many times its booked volume, a well is not the liquid that was measured."""


def with_contents(
    spot: Spot,
    well: Well,
    stated: Contents,
    samples: StatedSamples | None,
    earlier: Well,
    *,
    magnet: bool = False,
) -> Well:
    """The well with no doubt left about it. `samples` is the result of `stated_samples`.

    Its traces are of what it held `earlier`, since one part of a statement may overrule another.
    """
    kind = spot.labware.type
    if stated.tip is not None and not kind.holds_tips:
        raise Unmet("container_type", f"{spot.address} does not hold tips")
    volume = None if stated.volume_ul is None else exact(stated.volume_ul)
    if volume is None and (stated.tip is False or kind.kind == "tip_rack"):
        volume = ZERO
    tip = _tip(kind, well) if stated.tip or (well.tip and stated.tip is None) else None
    if kind.holds_tips:
        earlier = well if tip else Well()
    if well.doubt:
        _check_complete(spot, well, stated.tip, volume, samples)
        well = _decided(well, well.doubt.if_completed, volume)
    volume = well.volume_ul if volume is None else volume
    bound = samples.bound(spot, volume) if samples else _bound_at(spot, well, volume, magnet=magnet)
    if not volume:
        if (samples and samples.dissolved) or (bound and kind.holds_tips):
            raise Unmet("stated", f"{spot.address} has a sample, so it needs a volume_ul above 0")
        return Well(tip=tip, residue=earlier.leavings(), bound=bound)
    if volume > well.volume_ul * TOPPED_UP:
        well = unmeasured(well, {})
    dissolved = samples.dissolved if samples else well.samples
    tip = tip if not tip or tip.used else tip.of_unknown_use()
    residue = earlier.leavings(dissolved)
    filled = Well(volume, dissolved, tip, well.drawn_from, residue=residue, bound=bound)
    capacity = ZERO if kind.kind == "tip_rack" else capacity_of(spot, filled)
    if capacity is not None and volume > capacity:
        message = f"{spot.address} takes at most {spelled(capacity)} uL, not {spelled(volume)} uL"
        raise Unmet(
            "room_available", message, value=float(volume), bound=float(capacity), unit="uL"
        )
    return filled


def with_usable(spot: Spot, well: Well, *, usable: bool) -> Well:
    """An uncertain well that work may, or may no longer, go on with.

    After several uncertain steps, it keeps the fullest and the emptiest of its possible states.
    """
    if not well.doubt:
        return well
    if not usable:
        return replace(well, doubt=replace(well.doubt, usable=False))
    if spot.labware.type.holds_tips:
        raise Unmet("stated", f"{spot.address} is uncertain: say its tip")
    if not well.doubt.run_id:
        message = f"{spot.address} may hold anything since {well.doubt.step}: say its volume_ul"
        raise Unmet("stated", message)
    outcomes = well.outcomes()
    if len(outcomes) > 2:
        if not all(each.same_liquid(well) for each in outcomes if each.volume_ul):
            message = f"{spot.address} may hold any of several liquids: say its contents"
            raise Unmet("stated", message)
        by_volume = attrgetter("volume_ul")
        ends = max(outcomes, key=by_volume), min(outcomes, key=by_volume)
        outcomes = [replace(each, residue=well.possible_residue()) for each in ends]
    doubt = replace(well.doubt, if_completed=outcomes[1], usable=True, earlier=None)
    return replace(outcomes[0], doubt=doubt)


def cleaned(well: Well, *, restated: bool) -> Well:
    """The well with no traces. Its liquid stays, and so does any doubt.

    A dry well also loses what was bound in it, unless its samples have just been `restated`.
    """

    def clean(state: Well) -> Well:
        tip = state.tip
        if tip and not state.volume_ul:
            tip = Tip(tip.capacity_ul, tip.origin, used=False)
        bound = state.bound if state.volume_ul or restated else None
        return replace(state, tip=tip, residue=NO_TRACES, bound=bound)

    return well.in_each_state(clean)


def new_tip(kind: LabwareType) -> Tip:
    return Tip(None if kind.capacity_ul is None else exact(kind.capacity_ul))


def _tip(kind: LabwareType, well: Well) -> Tip:
    """The tip that is said to be there. It is as used as any that the ledger could have there."""
    tips = [each.tip for each in well.outcomes() if each.tip]
    used = {each for each in tips if each.used}
    tip = next((each for each in tips if each.used), tips[0] if tips else new_tip(kind))
    restored = well.doubt and not well.doubt.run_id
    unexplained = kind.kind == "head" and (restored or not tips)
    return tip.of_unknown_use() if unexplained or len(used) > 1 else tip


def _check_complete(
    spot: Spot, well: Well, tip: bool | None, volume: Decimal | None, samples: StatedSamples | None
) -> None:
    """What is said of an uncertain well must tell its possible states apart."""
    others = well.outcomes()[1:]
    if tip is None and any((each.tip is None) != (well.tip is None) for each in others):
        raise Unmet("stated", f"{spot.address} is uncertain: say its tip")
    if volume is None and any(each.volume_ul != well.volume_ul for each in others):
        raise Unmet("stated", f"{spot.address} is uncertain: say its volume_ul")
    worked_on = len(others) > 1 or (well.doubt and well.doubt.usable)
    told_by_volume = len(others) == 1 and others[0].volume_ul > well.volume_ul
    differs = any(each.volume_ul and not each.same_liquid(well) for each in others)
    if worked_on and differs and not told_by_volume and samples is None and volume != ZERO:
        raise Unmet("stated", f"{spot.address} is uncertain: say its samples")


def _decided(before: Well, after: Well, volume: Decimal | None) -> Well:
    """An uncertain well as far through its step as the volume that it is said to have tells."""
    if volume is None or after.volume_ul == before.volume_ul:
        return before
    done = min((volume - before.volume_ul) / (after.volume_ul - before.volume_ul), Decimal(1))
    if done <= 0:
        return before
    bound = (before.bound or NOTHING_BOUND).times(1 - done)
    bound = bound.plus((after.bound or NOTHING_BOUND).times(done))
    reached = before.volume_ul + done * (after.volume_ul - before.volume_ul)
    decided = replace(before, volume_ul=reached, bound=bound.or_none())
    if after.volume_ul < before.volume_ul:
        return decided
    # Any liquid beyond what was there before can only be some of what the step was adding.
    old = (1 - done) * before.volume_ul / volume
    samples = before.samples.mixed(old, after.samples, 1 - old)
    return replace(decided, samples=samples, drawn_from=after.drawn_from)


def _bound_at(spot: Spot, well: Well, volume: Decimal, *, magnet: bool) -> Bound | None:
    """What is bound once only a volume is stated. No such statement takes a sample off a well.

    Bare beads in suspension are a reagent like any other: more of the liquid has more of them.
    """
    if not (well.bound and well.volume_ul) or magnet:
        return well.bound
    if spot.labware.type.holds_tips or (volume and not well.beads):
        return well.bound.with_beads_for(volume, well.volume_ul).or_none()
    return well.bound
