"""The one capability model: what a driver declares. Every protocol's view derives from it."""

from typing import Literal

from msgspec import field
from msgspec.structs import replace

from benchgate.model.attachment import FileName
from benchgate.model.data import JsonObject, Name, Record
from benchgate.model.ledger.declared import Container, DeclaredEffect, VolumeUnit
from benchgate.model.ledger.labware_type import LabwareType, Site
from benchgate.model.ledger.statements import LabwareName, Placement
from benchgate.model.refusal import Error
from benchgate.model.roles import Role

Mode = Literal["schema_validation", "official_simulation", "mock", "hardware"]
Risk = Literal["R0", "R1", "R2", "R3"]
"""R0 data only; R1 low energy, reversible; R2 irreversible or high energy; R3 dangerous.

The names sort by danger, so they compare as text.
"""
Kind = Literal["read", "write", "invoke"]
AccessLevel = Literal["L1", "L2", "L3", "L4", "L5"]
DefaultsPolicy = Literal["not_applied", "backend_resolved"]

EXPECTED_REVISION = "expected_revision"
"""The input that every write has: the state revision on which its caller decided."""

MOVE_LIQUID, MOVE_LABWARE, CHANGE_LID = "move_liquid", "move_labware", "change_lid"
"""What a capability `does` if it has the corresponding effects on containers."""
VOLUME = "volume"
"""The quantity that says how much liquid is moved."""


class Capability(Record, frozen=True, kw_only=True):
    """What a device can be asked to do, as SCP publishes it."""

    capability_id: Name
    version: str = "0.1.0"
    description: str
    input_schema: JsonObject
    result_schema: JsonObject = field(default_factory=lambda: {"type": "object"})
    completion_criteria: str = "The run succeeds, with a result and evidence of completion."
    access_level: AccessLevel | None = None
    defaults_policy: DefaultsPolicy = "not_applied"
    limitations: tuple[str, ...] = ()


class InputQuantity(Record, frozen=True):
    """Which quantity a numeric input is. The SDK's `Quantity` explains the fields."""

    field: tuple[str, ...]
    name: str
    per: str | None = None


class Action(Record, frozen=True, kw_only=True):
    """A capability, with the rules for running it."""

    name: Name
    capability: Capability
    kind: Kind = "invoke"
    risk: Risk = "R0"
    does: tuple[str, ...] | None = None
    """What it does, such as `heat`. None means that the driver has not said."""
    quantities: tuple[InputQuantity, ...] = ()
    deadline_s: float | None = None
    prepares: bool = False
    """Whether admission must ask the driver, for its own argument checks or for steps."""
    needs_link: bool = True
    may_act: bool = False
    operator_only: bool = False
    protocols: Literal["lists", "runs"] | None = None
    """What it does with the lab's existing protocols, if anything."""
    title: str | None = None
    containers: tuple[Container, ...] = ()
    sees_deck: bool = False
    constraints: tuple[str, ...] = ()
    effects: tuple[DeclaredEffect, ...] = ()
    volume_unit: VolumeUnit = "uL"
    fresh_for_s: float | None = None
    read_back_tolerance: float = 0
    omissions: tuple[str, ...] = ()
    """What its class of request must declare, and it does not. It is served, but fails `check`."""

    @property
    def occupies(self) -> bool:
        return self.kind != "read"

    @property
    def guarded(self) -> bool:
        """Whether a latch or an open interlock refuses it."""
        return self.occupies or self.may_act


class Interlock(Record, frozen=True, omit_defaults=True):
    """A condition, read from the device, that must hold for it to act."""

    name: str
    description: str
    operator_may_open: bool = False


class Prerequisite(Record, frozen=True, kw_only=True):
    """A file or folder without which a device is unavailable. The server looks at each request."""

    what: Name
    """Its name in a sentence, such as "the vendor's simulator"."""
    path: str
    """Absolute, or below the folder in which benchgate keeps a user's installations."""
    variable: str | None = None
    """An environment variable that gives another path, if it is set."""
    remedy: str
    """The sentence that says how to get it."""

    def absence(self, *, variable_set: bool) -> str:
        if variable_set:
            return (
                f"{self.variable} does not lead to {self.what}. Correct it, or unset it, for the "
                f"server's next start. {self.remedy}"
            )
        return f"{self.what} is not installed. {self.remedy}"


class Tool(Record, frozen=True, kw_only=True):
    """A question that a driver answers with no admission, run or reservation."""

    name: str
    description: str
    input_schema: JsonObject
    outline_depth: int | None = None
    """How deep MCP shows the schema, if not to the bottom. All of it is enforced."""
    read_only: bool
    deadline_s: float

    @property
    def role(self) -> Role:
        return "viewer" if self.read_only else "agent"


class ToolAnswer(Record, frozen=True):
    """A tool's result in its own format, and the error if that tells of a failure."""

    result: JsonObject
    error: Error | None = None


class Resource(Record, frozen=True, kw_only=True):
    """A fixed text that a driver publishes over MCP."""

    uri: Name
    name: Name
    text: str


class Survey(Record, frozen=True):
    """Labware that a driver learns of only by opening its device."""

    labware_types: tuple[LabwareType, ...]
    labware: dict[LabwareName, Placement]


class OpenSetting(Record, frozen=True):
    """A setting that only the operator knows. `example` has its lines of TOML."""

    question: str
    example: str


class Identified(Record, frozen=True):
    """What an instrument says that it is, as its driver's settings."""

    description: str
    settings: JsonObject
    open_settings: tuple[OpenSetting, ...] = ()
    remarks: tuple[str, ...] = ()
    definitions: dict[FileName, str] = field(default_factory=dict)
    """Texts to keep in a folder of the lab, which the setting `definitions` then names."""


class Manifest(Record, frozen=True, kw_only=True):
    """All that the server knows of a driver, which it never imports."""

    model_id: Name
    device_class: Name
    display_name: Name
    description: str = ""
    backend_id: Name
    provider: str | None = None
    configuration_version: str | None = None
    actions: tuple[Action, ...] = ()
    risk: Risk = "R0"
    cancellable: bool = False
    has_stop: bool = False
    physical_stop: str | None = None
    opening_motion: str | None = None
    open_deadline_s: float = 60
    interlocks: tuple[Interlock, ...] = ()
    interlock_stale_s: float = 2
    state_schema: JsonObject | None = None
    state_stale_s: float | None = None
    labware_types: tuple[LabwareType, ...] = ()
    sites: tuple[Site, ...] = ()
    reaches: tuple[str, ...] | None = None
    labware: dict[LabwareName, Placement] = field(default_factory=dict)
    prerequisites: tuple[Prerequisite, ...] = ()
    tools: tuple[Tool, ...] = ()
    resources: tuple[Resource, ...] = ()
    surveys: bool = False
    """Whether opening the device gives a `Survey`."""
    findings: tuple[str, ...] = ()
    """What the driver finds wrong with itself. It is served, but fails `check`."""
    capability_bytes: int | None = None
    """The most that `check` lets one capability's id, description and input schema take."""
    address_hashes: tuple[str, ...] = ()
    """Of the addresses of a real instrument. They are hashed, since a setting may be a secret."""
    not_offered: dict[str, str] = field(default_factory=dict)
    """Why, by the name that the capability would have."""
    ignores_mode: bool = False
    """Whether its code never names the mode, and so does the same in each."""
    code_hash: str = ""

    def with_survey(self, survey: Survey | None) -> "Manifest":
        if survey is None:
            return self
        types = (*self.labware_types, *survey.labware_types)
        return replace(
            self, labware_types=types, labware=self.labware | survey.labware, surveys=False
        )

    @property
    def opening_may_move(self) -> bool:
        return self.risk >= "R2"
