"""What a capability declares about containers."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from benchgate.model.data import Record
from benchgate.model.ledger.labware_type import Holding, LabwareKind, LabwareType, Lid

VolumeUnit = Literal["nL", "uL", "mL", "L"]
MICROLITRES = {"nL": Decimal("0.001"), "uL": Decimal(1), "mL": Decimal(1000), "L": Decimal(10**6)}


class Container(Record, frozen=True, omit_defaults=True):
    """Something that a capability acts on, under a `role` that constraints and effects use.

    It is whatever stands at `site`, or else what the input `argument` names, which is the role
    itself unless given. It must be of one of `types` or `kinds` if there are any, have its lid and
    its content in one of the states listed if any are, and be on this device unless `anywhere`.
    """

    role: str
    argument: str | None = None
    site: str | None = None
    types: tuple[LabwareType, ...] = ()
    kinds: tuple[LabwareKind, ...] = ()
    lid: tuple[Lid, ...] = ()
    holding: tuple[Holding, ...] = ()
    anywhere: bool = False
    description: str = ""

    @property
    def field(self) -> tuple[str, ...]:
        return tuple((self.argument or self.role).split("."))


class Transfers(Struct, frozen=True, tag=True, tag_field="effect"):
    """The call moves liquid between two roles. `volume` is an expression, as a constraint is."""

    volume: str
    source: str
    target: str


class SetsLid(Struct, frozen=True, tag=True, tag_field="effect"):
    """The call leaves the lid of a role in a state."""

    target: str
    lid: Lid


DeclaredEffect = Transfers | SetsLid
