"""Changes of phase. The ledger knows no chemistry, so each one is somebody's assumption."""

from decimal import Decimal
from typing import Annotated

from msgspec import Meta, field
from msgspec.structs import replace

from benchgate.model.data import Name, Record, brief
from benchgate.model.ledger.bound import NO_AMOUNTS, NOTHING_BOUND, Amounts, Bound, Phase
from benchgate.model.ledger.checks import usable_well, wells_named
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.grid import wells_of
from benchgate.model.ledger.labware import Spot, Well
from benchgate.model.ledger.labware_type import Label
from benchgate.model.ledger.measurements import unmeasured
from benchgate.model.ledger.mixture import Mixture, Rewritten, Shares
from benchgate.model.ledger.patterns import alternatives, matcher
from benchgate.model.ledger.traces import NO_TRACES, Traces
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.refusal import MAX_CHOICES

MAX_PATTERNS = 100


class Assumption(Record, frozen=True, kw_only=True, omit_defaults=True):
    """That some samples have bound to beads or to their wells' surface, or have dissolved."""

    container_id: Name
    wells: Annotated[str, Meta(min_length=1, max_length=10_000)] | None = None
    """Ranges, such as `A1:H6`. The default is all of the container."""
    samples: Label | Annotated[tuple[Label, ...], Meta(min_length=1, max_length=MAX_PATTERNS)]
    """A sample's id, with `*` for any text, or a list of those."""
    phase: Phase
    yield_: Annotated[float, Meta(ge=0, le=1)] = field(default=1.0, name="yield")
    """The part of each sample that changes phase. The rest keeps the phase that it has."""

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.samples,) if isinstance(self.samples, str) else self.samples


def assume(draft: Draft, assumption: Assumption) -> None:
    """Enter it for each well that has a matching sample. Raises `Unmet`, and then enters nothing.

    Volumes and each sample's whole amount stay as they are. Those wells' measurements lapse.
    """
    spots, change = _spots(draft, assumption), _PhaseChange(assumption)
    changed = []
    for spot in spots:
        if matched := change.matched_in(draft.well(spot)):
            changed.append((spot, change.applied(spot, usable_well(draft, spot)), matched))
    if not changed:
        raise _nothing_matches(draft, assumption, spots)
    data = {
        "samples": list(assumption.patterns),
        "phase": assumption.phase,
        "yield": assumption.yield_,
    }
    for spot, well, matched in changed:
        draft.enter_well("assumed", spot, well, data, matched.as_samples())


class _Selection:
    """Splits mixtures by their samples' ids. A record that wells share is split only once."""

    def __init__(self, patterns: list[str]) -> None:
        self._matches = matcher(*patterns)
        self._chosen: Rewritten = {}
        self._others: Rewritten = {}

    def chosen(self, samples: Mixture) -> Mixture:
        return samples.rewritten(lambda shares: self._only(shares, matching=True), self._chosen)

    def split(self, amounts: Amounts, part: Decimal) -> tuple[Amounts, Amounts]:
        """That part of the chosen samples, and all that is left."""
        if not (part and (chosen := self.chosen(amounts.samples))):
            return NO_AMOUNTS, amounts
        others = amounts.samples.rewritten(lambda s: self._only(s, matching=False), self._others)
        left = Mixture.sum_of((others, Decimal(1)), (chosen, 1 - part))
        return Amounts.of(chosen, amounts.volume_ul * part), Amounts.of(left, amounts.volume_ul)

    def _only(self, shares: Shares, *, matching: bool) -> Shares:
        return {i: share for i, share in shares.items() if self._matches(i) == matching}


class _PhaseChange:
    def __init__(self, assumption: Assumption) -> None:
        self._phase, self._part = assumption.phase, Decimal(str(assumption.yield_))
        self._samples = _Selection(list(assumption.patterns))
        # The beads themselves change phase only if they are named in full.
        named = [each for each in alternatives(*assumption.patterns) if "*" not in each]
        self._carriers = _Selection(named)
        self._unmeasured: Rewritten = {}

    def matched_in(self, well: Well) -> Traces:
        found = NO_TRACES
        for state in well.outcomes():
            mixtures = (state.samples, state.beads.samples, state.surface.samples)
            carriers = self._carriers.chosen(state.carriers.samples)
            for chosen in (*map(self._samples.chosen, mixtures), carriers):
                found = found.joined(Traces.left_by(chosen))
        return found

    def applied(self, spot: Spot, well: Well) -> Well:
        return well.in_each_state(lambda state: self._applied(spot, state))

    def _applied(self, spot: Spot, state: Well) -> Well:
        state = unmeasured(state, self._unmeasured)
        carriers, beads, surface = state.bound or NOTHING_BOUND
        dissolved = Amounts.of(state.samples, state.volume_ul)
        phases = {"dissolved": dissolved, "beads": beads, "surface": surface}
        moved = NO_AMOUNTS
        for phase in [each for each in phases if each != self._phase]:
            taken, phases[phase] = self._samples.split(phases[phase], self._part)
            moved = moved.plus(taken)
        if self._phase != "beads":
            taken, carriers = self._carriers.split(carriers, self._part)
            moved = moved.plus(taken)

        samples = phases["dissolved"].samples
        if self._phase != "dissolved":
            phases[self._phase] = phases[self._phase].plus(moved)
        elif moved and not state.volume_ul:
            message = f"{spot.address} is dry, so nothing can dissolve in it. Add liquid first"
            raise Unmet("liquid_present", message)
        elif moved:
            added = moved.samples, moved.volume_ul / state.volume_ul
            samples = Mixture.sum_of((samples, Decimal(1)), added)
        if phases["beads"] and not carriers:
            raise Unmet(
                "beads_present",
                f"{spot.address} would have samples on beads, but no beads. "
                'Beads are a sample that is stated with phase = "beads"',
            )
        bound = Bound(carriers, phases["beads"], phases["surface"])
        return replace(state, samples=samples, bound=bound.or_none())


def _spots(draft: Draft, assumption: Assumption) -> list[Spot]:
    spot = draft.find(assumption.container_id)
    labware = spot.labware
    if labware.type.holds_tips:
        raise Unmet("container_type", f"{labware.address} holds tips, where nothing is assumed")
    if assumption.wells is None:
        return [spot] if spot.well else [Spot(labware, name) for name in wells_of(labware.type)]
    if not spot.whole:
        raise Unmet("container_type", f"`wells` is for labware, and {spot.address} is a well")
    names = wells_named(labware, assumption.wells)
    return [Spot(labware, name) for name in dict.fromkeys(names)]


def _nothing_matches(draft: Draft, assumption: Assumption, spots: list[Spot]) -> Unmet:
    there: dict[str, None] = {}
    for well in map(draft.well, spots):
        there |= dict.fromkeys(well.held().preview(NO_TRACES)[0])
        if len(there) > MAX_CHOICES:
            break
    listed = [*list(there)[:MAX_CHOICES], "..."] if len(there) > MAX_CHOICES else list(there)
    where = " ".join(filter(None, (draft.address(assumption.container_id), assumption.wells)))
    message = f"no sample in {brief(where)} matches {brief(', '.join(assumption.patterns))!r}"
    message += f". It holds: {', '.join(listed) or 'no sample'}"
    if any(draft.well(spot).carriers for spot in spots):
        message += ". A `*` never matches the beads themselves"
    return Unmet("sample_present", message)
