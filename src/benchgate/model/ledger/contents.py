"""What a well holds once a person has stated its contents. What they leave out stays as it was.

Each function raises `Unmet` for a statement that cannot be true.
"""

from decimal import Decimal
from operator import attrgetter

from msgspec.structs import replace

from benchgate.model.ledger.checks import capacity_of
from benchgate.model.ledger.labware import ZERO, Spot, Tip, Well, exact, spelled
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.mixture import Mixture, Share
from benchgate.model.ledger.statements import Contents, Sample
from benchgate.model.ledger.unmet import Unmet


def with_contents(spot: Spot, well: Well, stated: Contents, samples: Mixture | None) -> Well:
    """The well with no doubt left about it. `samples` is the result of `stated_samples`."""
    kind = spot.labware.type
    if stated.tip is not None and not kind.holds_tips:
        raise Unmet("container_type", f"{spot.address} does not hold tips")
    volume = None if stated.volume_ul is None else exact(stated.volume_ul)
    if volume is None and (stated.tip is False or kind.kind == "tip_rack"):
        volume = ZERO
    if well.doubt:
        _check_complete(spot, well, stated.tip, volume, samples)
        well = _decided(well, well.doubt.if_completed, stated.tip, volume)
    volume = well.volume_ul if volume is None else volume
    tip = well.tip
    if stated.tip is not None:
        tip = (tip or new_tip(kind)) if stated.tip else None
    if not volume:
        if samples:
            raise Unmet("stated", f"{spot.address} has a sample, so it needs a volume_ul above 0")
        return Well(tip=tip)
    filled = Well(volume, well.samples if samples is None else samples, tip, well.drawn_from)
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
        outcomes = [max(outcomes, key=by_volume), min(outcomes, key=by_volume)]
    doubt = replace(well.doubt, if_completed=outcomes[1], usable=True, earlier=None)
    return replace(outcomes[0], doubt=doubt)


def new_tip(kind: LabwareType) -> Tip:
    return Tip(None if kind.capacity_ul is None else exact(kind.capacity_ul))


def _check_complete(
    spot: Spot, well: Well, tip: bool | None, volume: Decimal | None, samples: Mixture | None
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


def _decided(before: Well, after: Well, tip: bool | None, volume: Decimal | None) -> Well:
    """The tip and the composition of an uncertain well, from what is said of it."""
    well = replace(before, tip=before.tip or after.tip) if tip else before
    if not volume or min(volume, after.volume_ul) <= before.volume_ul:
        return well
    # Any liquid beyond what was there before can only be some of what the step was adding.
    done = min((volume - before.volume_ul) / (after.volume_ul - before.volume_ul), Decimal(1))
    old = (1 - done) * before.volume_ul / volume
    samples = before.samples.mixed(old, after.samples, 1 - old)
    return replace(well, samples=samples, drawn_from=after.drawn_from)


def stated_samples(spot: Spot, stated: Contents) -> Mixture | None:
    short = (stated.concentration, stated.unit, stated.simulated_concentration)
    if stated.sample and stated.samples is not None:
        raise Unmet("stated", f"{spot.address}: give `sample` or `samples`, not both")
    if not stated.sample and short != (None, None, None):
        raise Unmet("stated", f"{spot.address}: a concentration needs the `sample` that it is of")
    samples = (Sample(stated.sample, *short),) if stated.sample else stated.samples
    if samples is None:
        return None
    shares = {}
    for sample in samples:
        known, hidden = sample.concentration, sample.simulated_concentration
        if (known is not None or hidden is not None) and not sample.unit:
            message = f"{spot.address}: the concentration of {sample.sample_id} needs a `unit`"
            raise Unmet("stated", message)
        if hidden is not None and spot.labware.physical:
            message = f"{spot.address} is real, so it has no simulated_concentration"
            raise Unmet("same_world", message)
        if sample.sample_id in shares:
            raise Unmet("stated", f"{spot.address}: {sample.sample_id} is listed twice")
        shares[sample.sample_id] = Share(
            concentration=None if known is None else Decimal(str(known)),
            unit=sample.unit,
            hidden=None if hidden is None else Decimal(str(hidden)),
        )
    return Mixture.of(shares)
