"""The ledger after a restore: real labware may have been used since the backup.

That includes initial labware which the backup has never seen. It is not loaded until its driver
is, so the journal remembers which it is.
"""

from collections.abc import Iterable, Iterator

from msgspec.json import decode
from msgspec.structs import replace

from benchgate.config.labfile import DeviceConfig
from benchgate.journal.changes import fact_changed
from benchgate.journal.containers import StoredContainers
from benchgate.journal.kinds import Change
from benchgate.lab.ledger.view import LedgerView
from benchgate.model.data import Record
from benchgate.model.ledger.draft import Draft, Entry
from benchgate.model.ledger.labware import Labware, Spot, Well
from benchgate.model.ledger.measurements import holding_anything
from benchgate.model.ledger.mixture import Rewritten
from benchgate.model.manifest import Manifest

_FACT = "ledger/possibly-used"


class PossiblyUsed(Record, frozen=True):
    """The real initial labware that the lab had when it was restored."""

    addresses: frozenset[str] = frozenset()
    awaited: frozenset[str] | None = frozenset()
    """The devices whose drivers have yet to list all of theirs. None until lab.toml is read."""

    @classmethod
    def read(cls, stored: StoredContainers) -> "PossiblyUsed":
        fact = stored.fact(_FACT)
        return decode(fact, type=cls) if fact else cls()

    def saving(self) -> Change:
        return fact_changed(_FACT, self)

    def updated(self, devices: Iterable[tuple[DeviceConfig, Manifest | None]]) -> "PossiblyUsed":
        """Add what lab.toml has at the first start after the restore, and what drivers now list."""
        addresses, awaited = set(self.addresses), set(self.awaited or ())
        for config, manifest in devices:
            device_id = config.device_id
            if config.hardware and self.awaited is None:
                addresses.update(f"{device_id}/{name}" for name in config.labware)
                awaited.add(device_id)
            if config.hardware and manifest and device_id in awaited:
                addresses.update(f"{device_id}/{name}" for name in manifest.labware)
                if not manifest.surveys:
                    awaited.remove(device_id)
        return PossiblyUsed(frozenset(addresses), frozenset(awaited))


def doubt_labware(ledger: LedgerView, draft: Draft) -> Iterator[Change]:
    """Mark all real labware as uncertain in the draft, and give what must commit with that."""
    for labware in ledger.placed():
        if labware.physical:
            doubt_wells(draft, labware)
    yield replace(PossiblyUsed.read(ledger.stored), awaited=None).saving()


def doubt_wells(draft: Draft, labware: Labware) -> None:
    known: Rewritten = {}

    def doubted(well: Well) -> Well:
        return holding_anything(well, "the restoring of a backup", known)

    data = {"before": {"uncertain": bool(labware.untouched.doubt)}, "after": {"uncertain": True}}
    labware = draft.put(replace(labware, untouched=doubted(labware.untouched)))
    for name, well in list(draft.recorded_wells(labware.labware_id).items()):
        if well.doubt and well.doubt.run_id:  # It loses the states that a run left it between.
            draft.enter_well("restored", Spot(labware, name), doubted(well), {})
        else:
            draft.put_well(labware, name, doubted(well))
    draft.entries.append(Entry("restored", labware.labware_id, data=data))
