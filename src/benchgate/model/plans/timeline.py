"""The order that a plan's steps must keep because of what they share, and when each would start.

Steps that share labware keep the order in which they were rehearsed, unless both only draw from it.
The order on devices and sites is kept apart from that, since a scheduler may change it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import DiscardLiquid, MoveTip, Transfer
from benchgate.model.ledger.staging import Staged
from benchgate.model.plans.scheduling import Stay


class Use(NamedTuple):
    """What one step takes."""

    duration_s: float = 0
    devices: tuple[str, ...] = ()
    changed: Collection[str] = ()
    """The labware that it changes or looks at, and any device that a person works at."""
    drawn: Collection[str] = ()
    filled: tuple[str, ...] = ()
    cleared: tuple[str, ...] = ()
    """These two are sites, as `DEVICE/SITE`."""


def sites_of(draft: Draft) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The sites that a draft fills, and those that it clears."""
    filled, cleared = [], []
    for key, holder in draft.changed_keys.items():
        if key[0] == "site" and holder != (before := draft.base.holder(key)):
            filled += [f"{key[1]}/{key[2]}"] if holder else []
            cleared += [f"{key[1]}/{key[2]}"] if before else []
    return tuple(filled), tuple(cleared)


def labware_of(staged: Staged) -> tuple[set[str], set[str]]:
    """`Use.changed` and `Use.drawn`. A head is in neither, as it is a part of its device."""
    giving, other = set[str](), set[str]()
    for effects in (staged.call_effects, *staged.step_effects):
        for effect in effects:
            if isinstance(effect, Transfer | MoveTip | DiscardLiquid):
                giving.add(effect.source)
            if isinstance(effect, Transfer | MoveTip):
                other.add(effect.target)
            elif not isinstance(effect, DiscardLiquid):
                other.update(effect.containers())
    drawn = {each.partition("/")[0] for each in giving} - {each.partition("/")[0] for each in other}
    used = {i for i in staged.labware_ids if staged.after.find(i).labware.type.kind != "head"}
    return used - drawn, used & drawn


class Timeline:
    def __init__(self) -> None:
        self.uses: dict[str, Use] = {}
        """In the order of rehearsal."""
        self._written: dict[str, set[str]] = {}
        self.fixed: dict[str, set[str]] = {}
        """What each step waits for in any schedule."""
        self.on_sites: dict[str, set[str]] = {}
        self.on_devices: dict[str, set[str]] = {}
        self.starts_s: dict[str, float] = {}
        self.ends_s: dict[str, float] = {}
        self.stays: list[Stay] = []
        self.contended = False
        """Whether any step has had to wait for a device or a site."""
        self._last: dict[str, str] = {}
        """The last step to change each piece of labware, or to clear each site."""
        self._last_on: dict[str, str] = {}
        self._drawing: defaultdict[str, list[str]] = defaultdict(list)
        self._open_stays: dict[str, int] = {}

    def add(self, step_id: str, after: set[str], use: Use) -> None:
        fixed = after | _among(self._last, (*use.changed, *use.drawn, *use.devices))
        for each in use.changed:
            fixed.update(self._drawing.pop(each, ()))
        on_sites, on_devices = _among(self._last, use.filled), _among(self._last_on, use.devices)
        free_s, start_s = self.end_of(fixed), self.end_of(on_sites | on_devices)
        self.contended |= start_s > free_s
        self.uses[step_id], self._written[step_id], self.fixed[step_id] = use, after, fixed
        self.on_sites[step_id], self.on_devices[step_id] = on_sites, on_devices
        self.starts_s[step_id] = max(free_s, start_s)
        self.ends_s[step_id] = self.starts_s[step_id] + use.duration_s
        self._last |= dict.fromkeys((*use.changed, *use.cleared), step_id)
        self._last_on |= dict.fromkeys(use.devices, step_id)
        for each in (*use.drawn, *use.devices):
            self._drawing[each].append(step_id)
        self._add_stays(step_id, use)

    def only(self, step_ids: Iterable[str]) -> "Timeline":
        """Some of the steps in a valid order, as if the others had never been there."""
        other = Timeline()
        for step_id in step_ids:
            after = {each for each in self._written[step_id] if each in other.uses}
            other.add(step_id, after, self.uses[step_id])
        return other

    def end_of(self, step_ids: Iterable[str]) -> float:
        return max(map(self.ends_s.__getitem__, step_ids), default=0)

    def after(self, *, on_devices: bool) -> dict[str, list[str]]:
        """What each step waits for, with or without those that only have its device before it."""
        return {
            i: [*fixed.union(self.on_sites[i], self.on_devices[i] if on_devices else ())]
            for i, fixed in self.fixed.items()
        }

    def stays_s(self) -> dict[str, dict[str, float]]:
        """For each step that fills a site, how long it stays filled, if that ends."""
        found: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for stay in self.stays:
            if stay.arrives and stay.leaves:
                length_s = self.ends_s[stay.leaves] - self.starts_s[stay.arrives]
                found[stay.arrives][stay.site] = length_s
        return dict(found)

    def _add_stays(self, step_id: str, use: Use) -> None:
        for site in use.cleared:
            if site in use.filled:  # One plate takes the place of another, so the stay goes on.
                continue
            if (index := self._open_stays.pop(site, None)) is None:
                self.stays.append(Stay(site, None, step_id))
            else:
                self.stays[index] = replace(self.stays[index], leaves=step_id)
        for site in use.filled:
            if site not in use.cleared:
                self._open_stays[site] = len(self.stays)
                self.stays.append(Stay(site, step_id, None))


def _among(last: dict[str, str], keys: Iterable[str]) -> set[str]:
    return {last[key] for key in keys if key in last}
