"""Finding devices and capabilities, and seeing how they stand."""

from benchgate.api import params, results
from benchgate.api.operations.entry import Operation
from benchgate.model.device import DeviceDescriptor, DeviceState, DeviceSummary

ENTRIES = (
    Operation(
        "list_devices",
        params.ListDevices,
        list[DeviceSummary],
        "viewer",
        "reads",
        "List the lab's devices with their state. Start here. Only a device whose "
        "physical_execution is true touches the real world.",
    ),
    Operation(
        "describe_device",
        params.OneDevice,
        DeviceDescriptor,
        "viewer",
        "reads",
        "Get a device's capabilities. Read a capability's input_schema before you submit it: it "
        "holds the units (x-scp-unit) and the limits that are enforced.",
    ),
    Operation(
        "search_capabilities",
        params.SearchCapabilities,
        results.CapabilityMatches,
        "viewer",
        "reads",
        "Find capabilities by words, such as 'heat plate', across all devices: short summaries, "
        "best first. In a large lab this is far cheaper than list_devices.",
    ),
    Operation(
        "describe_capability",
        params.OneCapability,
        results.CapabilityAccount,
        "viewer",
        "reads",
        "Get one capability in full: its input_schema, and the conditions that are checked before "
        "it runs.",
    ),
    Operation(
        "get_device_state",
        params.OneDevice,
        DeviceState,
        "viewer",
        "reads",
        "Get whether a device is idle, busy, unavailable or needs_attention, and its latest "
        "observation. It never touches the instrument.",
    ),
    Operation(
        "inspect_device",
        params.OneDevice,
        results.DeviceAccount,
        "viewer",
        "reads",
        "Find out why a device cannot be used: its e-stop latch, interlocks and remaining budgets, "
        "and what a human operator must do next.",
    ),
    Operation(
        "inspect_devices",
        params.Nothing,
        results.DeviceAccounts,
        "viewer",
        "reads",
        "Get what inspect_device gives, for every device. It starts no simulated device.",
        tool=False,
    ),
    Operation(
        "list_observations",
        params.OneDevice,
        results.Observations,
        "viewer",
        "reads",
        "List the numbers that a device has observed lately, oldest first. They are kept in "
        "memory, and only since its driver was loaded.",
        tool=False,
    ),
)
