"""A driver's view of the ledger."""

from typing import Self

from benchgate.liquid.heights import Vessel
from benchgate.model.ledger import checks, edits
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.effects import Effect
from benchgate.model.ledger.grid import expand, wells_of
from benchgate.model.ledger.labware import Labware, Position, Spot, Well, exact
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.mixture import Mixture, Share
from benchgate.model.ledger.snapshot import Snapshot, SnapshotReader
from benchgate.model.ledger.statements import Load
from benchgate.sdk.signals import Invalid


class Containers(Draft):
    """The containers that a request names, as they stood when it was admitted.

    With `sees_deck`, it has all that are on the device. `find`, `well`, `wells` and `deck` read
    it. It is a copy: only the effects of steps change the ledger.
    """

    def __init__(self, snapshot: Snapshot, device_id: str) -> None:
        super().__init__(SnapshotReader(snapshot), device_id)
        self._roles = snapshot.roles

    @classmethod
    def imagined(cls, device_id: str) -> Self:
        """An empty deck that is no part of the lab's ledger, to `imagine` labware on."""
        return cls(Snapshot(), device_id)

    def imagine(
        self, name: str, kind: LabwareType, volume_ul: float = 0, sample: str | None = None
    ) -> str:
        """Add labware to this copy, with the same in each of its wells, and give its id."""
        labware = Labware(
            labware_id=f"lw-{len(self.changed):012x}",
            type=kind,
            position=Position(name, self.device_id),
            physical=False,
            loaded_at="",
            untouched=Well(exact(volume_ul), Mixture.of({sample: Share()} if sample else {})),
        )
        return self.add(labware).labware_id

    def imagine_load(self, item: Load, kind: LabwareType) -> str:
        """Load labware into this copy as an operator would, and give its id. Raises `Unmet`."""
        labware_id = f"lw-{len(self.changed):012x}"
        return edits.load(self, item, {item.type: kind}, labware_id, "").labware_id

    def __getitem__(self, role: str) -> Spot:
        """The container that has a declared role."""
        return self.find(self._roles[role])

    def chosen(self, labware: Labware, ranges: str | None, argument: str = "wells") -> list[str]:
        """The wells of ranges such as `A1:H6,A12`, or else all, each once and down each column.

        Raises `Invalid` for the argument.
        """
        every = wells_of(labware.type)
        try:
            named = every if ranges is None else set(expand(labware.type, ranges))
        except ValueError as error:
            raise Invalid(argument, message=str(error)) from None
        return [name for name in every if name in named]

    def certain(self, reference: str) -> Well:
        """What a well holds. Raises `Unmet` if that is in doubt."""
        spot = self.find(reference)
        if (well := checks.usable_well(self, spot)).doubt:
            raise checks.uncertain(spot, well.doubt)
        return well

    def depths_mm(self, labware: Labware) -> dict[str, float]:
        """How deep the liquid is in each well that has any, or nothing if wells have no shape.

        A well whose `levels` are not known is taken as straight-walled.
        """
        if not labware.type.well:
            return {}
        vessel, wells = Vessel(labware.type.well, labware.type.capacity_ul), self.wells(labware)
        return {n: vessel.level_mm(float(w.volume_ul))[0] for n, w in wells.items() if w.volume_ul}

    def rehearse(self, effect: Effect) -> None:
        """Apply an effect to this copy, by the ledger's own rules. Raises `Unmet`."""
        effect.apply(self)
