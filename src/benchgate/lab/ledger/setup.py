"""The labware that a lab starts with. It is loaded once, and never over what has happened since."""

import logging
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING
from uuid import uuid4

from msgspec.structs import asdict, replace

from benchgate.config.folder import ConfigError
from benchgate.config.labfile import DeviceConfig, mistake
from benchgate.journal.containers import furnished
from benchgate.journal.writer import Change, StorageFailed
from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware import Deck, LabwareType
from benchgate.model.ledger.snapshot import Snapshot, SnapshotReader
from benchgate.model.ledger.statements import Load
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.manifest import Manifest
from benchgate.model.refusal import Refusal
from benchgate.model.roles import SERVER
from benchgate.platform import now

if TYPE_CHECKING:
    from benchgate.lab.ledger.ledger import Ledger

log = logging.getLogger(__name__)


def new_labware_id() -> str:
    return f"lw-{uuid4().hex[:12]}"


class LabwareSetup:
    """The types and initial labware of some devices. A driver that failed has no manifest."""

    def __init__(
        self,
        devices: Iterable[tuple[DeviceConfig, Manifest | None]],
        lab_types: Mapping[str, LabwareType],
    ) -> None:
        self._devices = {config.device_id: (config, manifest) for config, manifest in devices}
        self._lab_types = lab_types
        # Devices of one driver share a manifest, so a thousand of them cost no more than one.
        manifests = {id(m): m for _, m in self._devices.values() if m}
        self._own_types = {
            key: {t.type_id: t for t in m.labware_types} for key, m in manifests.items()
        }
        self._driver_types = {i: t for own in self._own_types.values() for i, t in own.items()}
        self.decks: dict[str, Deck] = {}
        for device_id, (config, manifest) in self._devices.items():
            sites = {site.name: site for site in manifest.sites} if manifest else {}
            self.decks[device_id] = Deck(config.hardware, sites)

    def types_for(self, device_id: str) -> Mapping[str, LabwareType]:
        """Every type that the lab knows. Where two drivers disagree, the device's own is meant."""
        manifest = self._devices.get(device_id, (None, None))[1]
        return ChainMap(
            self._own_types.get(id(manifest), {}), self._driver_types, dict(self._lab_types)
        )

    def mistakes(self) -> Iterator[tuple[str, ConfigError]]:
        """By device, what could not be loaded even into an empty lab. Raises `ConfigError` too."""
        if clashes := self._lab_types.keys() & self._driver_types.keys():
            raise mistake(
                ("labware_types", min(clashes)), "a driver already has a type with this id"
            )
        draft = Draft(SnapshotReader(Snapshot(shown_decks=self.decks)))
        complete = all(manifest for _, manifest in self._devices.values())
        for item in self._initial():
            try:
                self._load_initial(draft, item)
            except Unmet as unmet:
                # The type may belong to a driver that failed, which is that driver's fault alone.
                if complete or unmet.violation.rule != "type_exists":
                    key = ("devices", item.device_id, "labware", item.name)
                    yield item.device_id, mistake(key, unmet.violation.message)

    def load(self, draft: Draft, item: Load) -> None:
        edits.load(draft, item, self.types_for(item.device_id), new_labware_id(), now())

    async def load_initial(self, ledger: "Ledger") -> dict[str, str]:
        """Load what has never been loaded, and say why anything could not be."""
        passed_over = {}

        def edit(draft: Draft) -> Iterator[Change]:
            self._follow_types(draft, ledger)
            done = ledger.stored.furnished()
            for item in self._initial():
                address = f"{item.device_id}/{item.name}"
                world = "real" if self.decks[item.device_id].physical else "simulated"
                place = f"{world}:{address}"
                if place in done or item.type not in self.types_for(item.device_id):
                    continue
                try:
                    self._load_initial(draft, item)
                except Unmet as unmet:
                    passed_over[address] = f"it was not loaded, and will not be: {unmet}"
                    log.warning("%s: %s", address, passed_over[address])
                yield furnished(place)

        try:
            await ledger.amend(edit, SERVER, "Initial labware.")
        except StorageFailed:
            return {"labware": "the journal cannot be written; reload once it can"}
        except Refusal as refusal:
            return {"labware": f"{refusal.message} Then reload again"}
        return passed_over

    def _load_initial(self, draft: Draft, item: Load) -> None:
        draft.stated = 0  # lab.toml cannot be split as a request can, so each item counts alone.
        self.load(draft, item)

    def _initial(self) -> Iterator[Load]:
        for device_id, (config, manifest) in self._devices.items():
            if manifest and config.mode != "schema_validation":
                for name, placement in {**manifest.labware, **config.labware}.items():
                    yield Load(**asdict(placement), device_id=device_id, name=name)

    def _follow_types(self, draft: Draft, ledger: "Ledger") -> None:
        """Give loaded labware its type's corrected figures, as long as its wells are the same."""
        for device_id in self.decks:
            types = self.types_for(device_id)
            for labware in Draft(ledger).deck(device_id):
                old = labware.type
                new = types.get(old.type_id, old)
                same_wells = (new.kind, new.rows, new.columns) == (old.kind, old.rows, old.columns)
                # A head cannot be unloaded, so this is its only way to other channels.
                bare_head = new.kind == old.kind == "head" and not draft.has_tips(labware)
                free = labware.labware_id not in ledger.reserved
                if new != old and free and (same_wells or bare_head):
                    draft.put(replace(labware, type=new))
