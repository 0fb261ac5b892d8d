"""Finding devices and capabilities, and seeing how they stand."""

from typing import Annotated

from msgspec import Meta, field

from benchgate.api.operation import Nothing, OneDevice, Operation
from benchgate.config.latches import Latch
from benchgate.model.audit import Review
from benchgate.model.blockers import OperatorTask, Remedy
from benchgate.model.data import Record
from benchgate.model.device import DeviceDescriptor, DeviceState, DeviceSummary
from benchgate.model.manifest import Capability, Kind, Mode, Risk


class ListDevices(Record, frozen=True):
    device_class: str | None = None


class SearchCapabilities(Record, frozen=True):
    query: Annotated[str, Meta(max_length=1000)]
    limit: Annotated[int, Meta(ge=1, le=50)] = 5


class OneCapability(Record, frozen=True, kw_only=True):
    device_id: str | None = None
    """Without it, `capability_id` is the name of a method."""
    capability_id: str


class DeviceStop(Record, frozen=True):
    device_id: str
    latched: bool
    confirmed: bool
    reason: str


class InterlockReading(Record, frozen=True):
    name: str
    description: str
    closed: bool
    cause: str | None


class BudgetBalance(Record, frozen=True):
    capability_id: str
    field: str
    max: float
    window_s: float
    remaining: float


class UnavailableState(DeviceState, frozen=True, kw_only=True):
    """The interfaces put the remedy into the message, since SCP's object has no place for it."""

    remedy: Remedy | None


class DeviceAccount(Record, frozen=True, kw_only=True):
    state: DeviceState
    execution_mode: Mode
    risk: Risk
    enabled: bool
    review: Review | None
    opening_motion: str | None
    physical_stop: str | None
    latch: Latch | None
    stop: DeviceStop | None
    interlocks: list[InterlockReading]
    budgets: list[BudgetBalance]
    observation_stale: bool
    state_revision: int
    operator_tasks: list[OperatorTask]
    operator_must: list[str] = field(default_factory=list)
    """The tasks as lines with their commands. The interfaces fill it in."""


class DeviceAccounts(Record, frozen=True):
    devices: list[DeviceAccount]


class ObservedNumbers(Record, frozen=True):
    """By their dotted paths in the observation's values."""

    observed_at: str
    numbers: dict[str, float]


class Observations(Record, frozen=True):
    observations: list[ObservedNumbers]


class CapabilityMatch(Record, frozen=True, kw_only=True):
    capability_id: str
    summary: str
    kind: Kind
    execution_mode: Mode
    device_ids: list[str]
    device_count: int


class MethodMatch(Record, frozen=True):
    method: str
    summary: str


class CapabilityMatches(Record, frozen=True, omit_defaults=True):
    capabilities: list[CapabilityMatch]
    total: int
    """How many capabilities match."""
    methods: list[MethodMatch] = field(default_factory=list)


class CapabilityAccount(Record, frozen=True, kw_only=True):
    device_id: str | None
    execution_mode: Mode | None
    """A method has neither this nor a device."""
    descriptor_revision: str
    capability: Capability
    conditions: list[str]


ENTRIES = (
    Operation(
        "list_devices",
        ListDevices,
        list[DeviceSummary],
        "viewer",
        "reads",
        "List the lab's devices with their state. Start here. Only a device whose "
        "physical_execution is true touches the real world.",
    ),
    Operation(
        "describe_device",
        OneDevice,
        DeviceDescriptor,
        "viewer",
        "reads",
        "Get a device's capabilities. Read a capability's input_schema before you submit it: it "
        "holds the units (x-scp-unit) and the limits that are enforced.",
    ),
    Operation(
        "search_capabilities",
        SearchCapabilities,
        CapabilityMatches,
        "viewer",
        "reads",
        "Find capabilities and methods by words, such as 'heat plate': short summaries, "
        "best first. In a large lab this is far cheaper than list_devices.",
    ),
    Operation(
        "describe_capability",
        OneCapability,
        CapabilityAccount,
        "viewer",
        "reads",
        "Get one capability in full: its input_schema, and the conditions that are checked before "
        "it runs. For a method, give only its name.",
    ),
    Operation(
        "get_device_state",
        OneDevice,
        DeviceState,
        "viewer",
        "reads",
        "Get whether a device is idle, busy, unavailable or needs_attention, and its latest "
        "observation. It never touches the instrument.",
    ),
    Operation(
        "inspect_device",
        OneDevice,
        DeviceAccount,
        "viewer",
        "reads",
        "Find out why a device cannot be used: its e-stop latch, interlocks and remaining budgets, "
        "and what a human operator must do next.",
    ),
    Operation(
        "inspect_devices",
        Nothing,
        DeviceAccounts,
        "viewer",
        "reads",
        "Get what inspect_device gives, for every device. It starts no simulated device.",
        tool=False,
    ),
    Operation(
        "list_observations",
        OneDevice,
        Observations,
        "viewer",
        "reads",
        "List the numbers that a device has observed lately, oldest first. They are kept in "
        "memory, and only since its driver was loaded.",
        tool=False,
    ),
)
