"""The part of a ledger that a driver is shown."""

from collections.abc import Iterable
from typing import Self

from msgspec import field

from benchgate.model.data import Record
from benchgate.model.ledger.draft import LedgerReader
from benchgate.model.ledger.labware import Deck, Key, Labware, Well


class Snapshot(Record, frozen=True, omit_defaults=True):
    """Some labware with its wells, in a form that can be sent to a worker."""

    shown: dict[str, Labware] = field(default_factory=dict)
    wells: dict[str, dict[str, Well]] = field(default_factory=dict)
    shown_decks: dict[str, Deck] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    """The container id for each role that names one container."""

    @classmethod
    def of(
        cls, ledger: LedgerReader, device_id: str, labware: Iterable[Labware], roles: dict[str, str]
    ) -> Self:
        shown = {each.labware_id: each for each in labware}
        wells = {labware_id: dict(ledger.recorded_wells(labware_id)) for labware_id in shown}
        return cls(shown, wells, {device_id: ledger.decks()[device_id]}, roles)

    def stamp(self) -> list[tuple[str, int]]:
        """What differs between two snapshots if anything in them does."""
        return [(labware_id, labware.revision) for labware_id, labware in self.shown.items()]


class SnapshotReader:
    """A snapshot as `LedgerReader`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._holders = {
            key: i for i, labware in snapshot.shown.items() for key in labware.occupied()
        }

    def labware(self, labware_id: str) -> Labware | None:
        return self._snapshot.shown.get(labware_id)

    def recorded_wells(self, labware_id: str) -> dict[str, Well]:
        return self._snapshot.wells.get(labware_id, {})

    def holder(self, key: Key) -> str | None:
        return self._holders.get(key)

    def loaded_on(self, device_id: str) -> list[str]:
        shown = self._snapshot.shown
        return [i for i, labware in shown.items() if labware.position.device_id == device_id]

    def decks(self) -> dict[str, Deck]:
        return self._snapshot.shown_decks
