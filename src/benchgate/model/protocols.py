"""A lab's existing protocol: its files, and what a driver foresees of it."""

import hashlib
from typing import Annotated

from msgspec import Meta, field

from benchgate.model.data import JsonObject, Record, digest
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.statements import Load
from benchgate.model.shapes import matching
from benchgate.model.steps import Setting

READING_DEADLINE_S = 180
"""How long a driver may take to read one."""
MAX_PARAMETERS = 1000
SHA256 = r"^[0-9a-f]{64}$"

Sha256 = Annotated[str, matching(SHA256, "64 hexadecimal digits")]
FileName = Annotated[
    str, matching(r"^[^./\\:\x00-\x1f][^/\\:\x00-\x1f]{0,199}\Z", "a file's name, with no folder")
]
Parameters = Annotated[dict[str, bool | int | float | str], Meta(max_length=MAX_PARAMETERS)]


class Protocol(Record, frozen=True):
    """All the files of one version of a protocol."""

    file_name: FileName
    code: bytes
    labware: dict[FileName, bytes] = field(default_factory=dict)
    """The Opentrons labware definitions that are beside it."""
    data: dict[FileName, bytes] = field(default_factory=dict)
    """The JSON and CSV files beside it that its code names, and the modules that it imports."""

    @property
    def name(self) -> str:
        return self.file_name.removesuffix(".py")

    @property
    def sha256(self) -> str:
        """That of the file itself, if it stands alone."""
        own = hashlib.sha256(self.code).hexdigest()
        others = {n: hashlib.sha256(c).hexdigest() for n, c in (self.labware | self.data).items()}
        return digest([own, others]).removeprefix("sha256:") if others else own


METHOD_PREFIX = "protocols/"


class ProtocolCall(Record, frozen=True):
    """The arguments of the method `protocols/NAME`, which gives the steps of that protocol."""

    device_id: str
    sha256: Sha256


def calling_step(name: str, device_id: str, sha256: str) -> JsonObject:
    """The step of a plan that stands for a protocol's `plan_steps`, and puts its hash on record."""
    return {"method": METHOD_PREFIX + name, "arguments": {"device_id": device_id, "sha256": sha256}}


class ProtocolMove(Record, frozen=True):
    """What one channel carries from one well to another. The trash has no well."""

    source: str
    source_well: str | None
    target: str
    target_well: str | None
    volume_ul: float


class ProtocolLabware(Record, frozen=True, kw_only=True):
    """A piece of labware that a protocol uses, and what it must start with."""

    name: str
    site: str
    type: str
    volumes_ul: dict[str, float] = field(default_factory=dict)
    """The least in each well, by ranges of wells."""
    tips: int = 0
    tip_spots: str = ""


class ProtocolPreview(Record, frozen=True, kw_only=True):
    """A protocol as it would run once `loading` had been done."""

    title: str = ""
    parameters: list[JsonObject] = field(default_factory=list)
    """Those that it declares: `name`, `type`, `default`, and any bounds or choices."""
    problems: list[str] = field(default_factory=list)
    """Why it cannot run, even then."""
    notes: list[str] = field(default_factory=list)
    """What cannot be booked comes first."""
    loading: list[Load] = field(default_factory=list)
    """The labware that the ledger lacks, with the least that the protocol needs in it."""
    labware_types: list[LabwareType] = field(default_factory=list)
    """Those of `loading` that the device does not know."""
    labware: list[ProtocolLabware] = field(default_factory=list)
    """All that it uses, loaded or not, unless it is run as `plan_steps`."""
    moves: list[ProtocolMove] = field(default_factory=list)
    tips: int = 0
    duration_s: float = 0
    pauses: list[str] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)
    plan_steps: list[JsonObject] = field(default_factory=list)
    """The steps of a plan that does it, if the instrument does not run it itself."""
