"""The labware that a lab starts with. It is loaded once, and never over what has happened since."""

import logging
from collections import ChainMap
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from benchgate.config.folder import ConfigError
from benchgate.config.labfile import DeviceConfig, mistake
from benchgate.journal.containers import StoredContainers
from benchgate.journal.kinds import Change, InitialLabwareLoaded
from benchgate.lab.ids import new_uuid
from benchgate.lab.ledger.restored import PossiblyUsed, doubt_wells
from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft, Entry, LedgerReader
from benchgate.model.ledger.labware import Labware
from benchgate.model.ledger.labware_type import Deck, LabwareType, Site
from benchgate.model.ledger.snapshot import Snapshot, SnapshotReader
from benchgate.model.ledger.statements import Load
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.manifest import Manifest
from benchgate.platform import now

log = logging.getLogger(__name__)


def new_labware_id() -> str:
    return f"lw-{new_uuid()[-12:]}"


class LabwareSetup:
    """The types and initial labware of some devices. A driver that failed has no manifest."""

    def __init__(
        self,
        devices: Iterable[tuple[DeviceConfig, Manifest | None]],
        lab_types: Mapping[str, LabwareType],
        loading: Sequence[str] = (),
    ) -> None:
        """`loading` names the devices whose drivers have yet to give their types and sites."""
        self._loading = loading
        self._devices = {config.device_id: (config, manifest) for config, manifest in devices}
        self._lab_types = dict(lab_types)
        # Devices of one driver share a manifest, so a thousand of them cost no more than one.
        manifests = {id(m): m for _, m in self._devices.values() if m}
        self._own_types = {
            key: {t.type_id: t for t in m.labware_types} for key, m in manifests.items()
        }
        self._driver_types = {i: t for own in self._own_types.values() for i, t in own.items()}
        self.decks: dict[str, Deck] = {}
        for device_id, (config, manifest) in self._devices.items():
            declared = manifest.sites if manifest else ()
            sites = {s.name: self._with_lab_plates(s) for s in declared if not s.device_id}
            modules = tuple((site.device_id, site.name) for site in declared if site.device_id)
            self.decks[device_id] = Deck(config.hardware, sites, modules, *_gripping(manifest))
        for site in (site for each in manifests.values() for site in each.sites if site.magnet):
            # A module's site has a magnet if either the module or the device under it says so.
            if (deck := self.decks.get(site.device_id or "")) and site.name in deck.sites:
                deck.sites[site.name] = replace(deck.sites[site.name], magnet=True)

    def labware_users(self) -> list[str]:
        return [
            device_id
            for device_id, (_, manifest) in self._devices.items()
            if manifest and any(each.containers or each.sees_deck for each in manifest.actions)
        ]

    def types_for(self, device_id: str) -> Mapping[str, LabwareType]:
        """Every type that the lab knows. Its own come first, and then those of the device."""
        manifest = self._devices.get(device_id, (None, None))[1]
        return ChainMap(self._lab_types, self._own_types.get(id(manifest), {}), self._driver_types)

    def mistakes(self, loaded: Container[str] = ()) -> Iterator[tuple[str, ConfigError]]:
        """By device, what could not be loaded even into an empty lab. Raises `ConfigError` too.

        Labware that the journal has as `loaded` may be above a capacity that a driver has lowered.
        """
        ours, theirs = self._lab_types, self._driver_types
        if clashes := [i for i in ours if i in theirs and not _restates(ours[i], theirs[i])]:
            raise mistake(
                ("labware_types", min(clashes)), "a driver already has a type with this id"
            )
        draft = Draft(SnapshotReader(Snapshot(decks=self.decks)))
        complete = all(manifest for _, manifest in self._devices.values())
        for item in self._initial():
            try:
                self._load_initial(draft, item)
            except Unmet as unmet:
                overfull = unmet.violation.rule == "room_available"
                if overfull and item.type in self._driver_types and self._place_of(item) in loaded:
                    continue
                # The type may belong to a driver that failed, which is that driver's fault alone.
                if complete or unmet.violation.rule != "type_exists":
                    key = ("devices", item.device_id, "labware", item.name)
                    yield item.device_id, mistake(key, unmet.violation.message)

    def load(self, draft: Draft, item: Load, custom: LabwareType | None = None) -> Labware:
        """A `custom` type is for this load alone, and yields to one that the lab knows."""
        types = self.types_for(item.device_id)
        awaited = [n for n in self._loading if n == item.device_id or item.type not in types]
        if awaited:
            raise Unmet(
                "driver_loaded",
                f"the driver of {item.device_id if item.device_id in awaited else awaited[0]} is "
                "still loading, so its labware types and sites are not known yet. Try again in a "
                "few seconds",
            )
        if custom and item.type not in types:
            types = {item.type: custom}
        return edits.load(draft, item, types, new_labware_id(), now())

    def load_initial(
        self, draft: Draft, stored: StoredContainers, not_loaded: dict[str, str]
    ) -> Iterator[Change]:
        """Load what has never been loaded, and note in `not_loaded` why anything could not be."""
        done, known = stored.initial_labware(), PossiblyUsed.read(stored)
        if (used := known.updated(self._devices.values())) != known:
            yield used.saving()
        for item in self._initial():
            address = f"{item.device_id}/{item.name}"
            physical = self.decks[item.device_id].physical
            place = self._place_of(item)
            if place in done or item.type not in self.types_for(item.device_id):
                continue
            try:
                labware = self._load_initial(draft, item)
                if physical and address in used.addresses:
                    doubt_wells(draft, labware)
            except Unmet as unmet:
                not_loaded[address] = f"it was not loaded, and will not be: {unmet}"
                log.warning("%s: %s", address, not_loaded[address])
            yield InitialLabwareLoaded(place)

    def outdated(self, ledger: LedgerReader) -> list[str]:
        """The ids of the labware in play whose type has changed. Its wells are read in."""
        decks = (Draft(ledger).deck(device_id) for device_id in self.decks)
        found = [i.labware_id for deck in decks for i in deck if self._type_of(i) != i.type]
        for labware_id in found:
            ledger.recorded_wells(labware_id)
        return found

    def follow_type(self, draft: Draft, labware: Labware, *, in_use: bool = False) -> str | None:
        """Give labware its type's present figures, or else say why it keeps the old ones."""
        old, new = labware.type, self._type_of(labware)
        if (new.kind, new.rows, new.columns) != (old.kind, old.rows, old.columns):
            if not new.kind == old.kind == "head":
                return f"{old.type_id} now has other wells; it keeps the old type until replaced"
            # A head cannot be unloaded, so this is its only way to other channels.
            if in_use or draft.has_tips(labware):
                return "it keeps its old channels; reload once it has no tips and no run"
        if new != old:
            draft.put(replace(labware, type=new))
            after = {key: value for key, value in asdict(new).items() if value != getattr(old, key)}
            figures = {key: after[key] for key in after if key not in ("well", "tip")}
            values = {"before": {key: getattr(old, key) for key in after}, "after": after}
            data = to_builtins(figures | values)
            draft.entries.append(Entry("retyped", labware.labware_id, data=data))
        return None

    def _place_of(self, item: Load) -> str:
        world = "real" if self.decks[item.device_id].physical else "simulated"
        return f"{world}:{item.device_id}/{item.name}"

    def _with_lab_plates(self, site: Site) -> Site:
        if (footprint := site.footprint) is None:
            return site
        plates = (each for each in self._lab_types.values() if each.kind == "plate" and each.well)
        fitting = (each.type_id for each in plates if footprint.fits(each))
        return replace(site, accepts=(*fitting, *site.accepts), footprint=None)

    def _type_of(self, labware: Labware) -> LabwareType:
        types = self.types_for(labware.position.device_id or "")
        return types.get(labware.type.type_id, labware.type)

    def _load_initial(self, draft: Draft, item: Load) -> Labware:
        draft.stated = 0  # lab.toml cannot be split as a request can, so each item counts alone.
        return self.load(draft, item)

    def _initial(self) -> Iterator[Load]:
        for device_id, (config, manifest) in self._devices.items():
            if manifest and config.mode != "schema_validation":
                for name, placement in {**manifest.labware, **config.labware}.items():
                    yield Load(**asdict(placement), device_id=device_id, name=name)


def _restates(ours: LabwareType, theirs: LabwareType) -> bool:
    """Whether both are one product from its maker's definition, which alone gives a name.

    A lab that has imported such a file must still start once it has a driver that offers it too.
    """
    grids = {(each.kind, each.rows, each.columns) for each in (ours, theirs)}
    return len(grids) == 1 and all(each.name and each.well for each in (ours, theirs))


def _gripping(manifest: Manifest | None) -> tuple[bool, bool, tuple[str, ...] | None]:
    """Whether a device moves plates and lids, and where to. One that is not described yet may."""
    if manifest is None:
        return True, True, None
    actions = {action.name for action in manifest.actions}
    return "move_plate" in actions, "move_lid" in actions, manifest.reaches
