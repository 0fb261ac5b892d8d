"""Measured concentrations, which are kept beside the booked ones until they lapse."""

from collections.abc import Iterable

from msgspec import to_builtins
from msgspec.structs import replace

from benchgate.model.data import JsonObject, brief
from benchgate.model.ledger.checks import usable_well
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware import Labware, Spot, Well
from benchgate.model.ledger.mixture import Measured, Mixture, Rewritten, Share, Shares, unquantified
from benchgate.model.ledger.sample_views import sample_view
from benchgate.model.ledger.unmet import Unmet


def measure(draft: Draft, spot: Spot, sample_id: str, measured: Measured, data: JsonObject) -> None:
    """Enter the concentration that a sample has in a well's liquid as it is now.

    `data` is added to the entry of history. Raises `Unmet` unless the sample is dissolved there.
    """

    def with_measurement(state: Well) -> Well:
        if not state.volume_ul:
            return state
        shares = state.samples.flattened()
        if sample_id not in shares:
            return state
        share = replace(shares[sample_id], measured=measured)
        return replace(state, samples=Mixture.of(shares | {sample_id: share}))

    well = usable_well(draft, spot)
    if not any(state.samples.share_of(sample_id, {}) for state in well.outcomes()):
        message = f"{spot.address} has no dissolved sample {brief(sample_id)!r}"
        raise Unmet("sample_present", message)
    after = well.in_each_state(with_measurement)
    if shown := sample_view(sample_id, Share(measured=measured)).measured:
        data = {"measured": to_builtins(shown)} | data
    draft.enter_well("measured", spot, after, data, unquantified([sample_id], ()))


def lapse(draft: Draft, labware: Labware, names: Iterable[str]) -> int:
    """End the measurements of some wells, and say how many wells had any.

    Each well with a sample gets a new revision, since an earlier reading no longer describes it.
    """
    known: Rewritten = {}
    count = 0
    for name in names:
        states = (well := draft.well(Spot(labware, name))).outcomes()
        if any(state.samples.has_measured for state in states):
            well, count = well.in_each_state(lambda state: unmeasured(state, known)), count + 1
        if any(state.samples for state in states):
            draft.put_well(labware, name, well)
    return count


def unmeasured(state: Well, known: Rewritten) -> Well:
    """Calls save work by passing the same `known`."""
    if not state.samples.has_measured:
        return state
    return replace(state, samples=state.samples.rewritten(_without_measurements, known))


def _without_measurements(shares: Shares) -> Shares:
    return {sample_id: replace(share, measured=None) for sample_id, share in shares.items()}
