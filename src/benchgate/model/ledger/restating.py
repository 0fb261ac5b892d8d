"""What one well holds once a person has said so. What they leave out stays as it was."""

from decimal import Decimal

from msgspec.structs import replace

from benchgate.model.ledger.arithmetic import capacity_of, mixed
from benchgate.model.ledger.labware import ZERO, LabwareType, Share, Spot, Tip, Well, exact, spelled
from benchgate.model.ledger.statements import Contents, Sample
from benchgate.model.ledger.unmet import Unmet


def restated(spot: Spot, well: Well, stated: Contents) -> Well:
    """The well with no doubt left about it. Raises `Unmet`."""
    kind, shares = spot.labware.type, _shares(spot, stated)
    if stated.tip is not None and not kind.holds_tips:
        raise Unmet("container_type", f"{spot.address} does not hold tips")
    volume = None if stated.volume_ul is None else exact(stated.volume_ul)
    if volume is None and (stated.tip is False or kind.kind == "tip_rack"):
        volume = ZERO
    if well.doubt:
        well = _decided(spot, well, well.doubt.if_completed, stated.tip, volume)
    volume = well.volume_ul if volume is None else volume
    tip = well.tip
    if stated.tip is not None:
        tip = (tip or new_tip(kind)) if stated.tip else None
    if not volume:
        if shares:
            raise Unmet("stated", f"{spot.address} has a sample, so it needs a volume_ul above 0")
        return Well(tip=tip)
    filled = Well(volume, well.samples if shares is None else shares, tip, well.drawn_from)
    capacity = ZERO if kind.kind == "tip_rack" else capacity_of(spot, filled)
    if capacity is not None and volume > capacity:
        message = f"{spot.address} takes at most {spelled(capacity)} uL, not {spelled(volume)} uL"
        raise Unmet(
            "room_available", message, value=float(volume), bound=float(capacity), unit="uL"
        )
    return filled


def new_tip(kind: LabwareType) -> Tip:
    return Tip(None if kind.capacity_ul is None else exact(kind.capacity_ul))


def _decided(
    spot: Spot, before: Well, after: Well, tip: bool | None, volume: Decimal | None
) -> Well:
    """The tip and the composition of an uncertain well, from what is said of it."""
    if tip is None and (before.tip is None) != (after.tip is None):
        raise Unmet("stated", f"{spot.address} is uncertain: say its tip")
    if volume is None and before.volume_ul != after.volume_ul:
        raise Unmet("stated", f"{spot.address} is uncertain: say its volume_ul")
    well = replace(before, tip=before.tip or after.tip) if tip else before
    if not volume or min(volume, after.volume_ul) <= before.volume_ul:
        return well
    # Any liquid beyond what was there before can only be some of what the step was adding.
    done = min((volume - before.volume_ul) / (after.volume_ul - before.volume_ul), Decimal(1))
    old = (1 - done) * before.volume_ul / volume
    samples = mixed(before.samples, after.samples, old, 1 - old)
    return replace(well, samples=samples, drawn_from=after.drawn_from)


def _shares(spot: Spot, stated: Contents) -> dict[str, Share] | None:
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
    return shares
