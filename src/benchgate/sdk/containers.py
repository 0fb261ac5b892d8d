"""A driver's view of the ledger."""

from benchgate.model.ledger import arithmetic
from benchgate.model.ledger.books import Draft
from benchgate.model.ledger.effects import Effect
from benchgate.model.ledger.labware import Spot, Well
from benchgate.model.ledger.snapshot import Snapshot, SnapshotBooks


class Containers(Draft):
    """The containers that a request names, as they stood when it was admitted.

    With `sees_deck`, it has all that are on the device. `find`, `well`, `wells` and `deck` read
    it. It is a copy: only the effects of steps change the ledger.
    """

    def __init__(self, snapshot: Snapshot, device_id: str) -> None:
        super().__init__(SnapshotBooks(snapshot), device_id)
        self._roles = snapshot.roles

    def __getitem__(self, role: str) -> Spot:
        """The container that has a declared role."""
        return self.find(self._roles[role])

    def certain(self, reference: str) -> Well:
        """What a well holds. Raises `Unmet` if that is in doubt."""
        return arithmetic.certain_well(self, self.find(reference))

    def rehearse(self, effect: Effect) -> None:
        """Apply an effect to this copy, by the ledger's own rules. Raises `Unmet`."""
        arithmetic.apply(self, effect)
