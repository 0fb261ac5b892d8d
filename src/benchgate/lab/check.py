"""`benchgate check`: judging every declaration of a lab, with no server and no motion."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from msgspec import UNSET, UnsetType, json

from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.labfile import DeviceConfig, read_lab
from benchgate.lab.devices.manifest_checks import Described
from benchgate.lab.devices.manifests import Manifests
from benchgate.lab.devices.registry import catalogue_for
from benchgate.lab.devices.twins import twin_warnings
from benchgate.lab.devices.workers import Workers
from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.lab.methods.library import Entry, MethodLibrary
from benchgate.lab.tasks import Background
from benchgate.model.catalogue import ServedCapability
from benchgate.model.data import Record, dotted
from benchgate.model.limits import NO_MINIMUM, impossible
from benchgate.model.schema import LIMIT_SOURCES, UNIT, descendants, numbers
from benchgate.model.validation import Schema
from benchgate.worker.process import WorkerProcess

Verdict = Literal["passed", "failed"]


class Remark(Record, frozen=True):
    capability_id: str | None
    """None for a remark on the whole device."""
    message: str


class DevicePassed(Record, frozen=True):
    device_id: str
    status: Verdict
    capabilities_checked: int
    warnings: list[Remark]


class DeviceFailed(Record, frozen=True):
    device_id: str
    status: Verdict
    error: str


class MethodChecked(Record, frozen=True, omit_defaults=True):
    name: str
    status: Verdict
    error: str | None = None


class CheckReport(Record, frozen=True, kw_only=True):
    status: Verdict
    scope: str = "descriptor_and_state_schemas"
    execution_performed: bool = False
    limitations: tuple[str, ...] = (
        "Drivers were imported and constructed, but not opened: no instrument was contacted.",
        "Whether a driver does what it declares was not tested.",
    )
    devices: list[DevicePassed | DeviceFailed]
    methods: list[MethodChecked] | UnsetType = UNSET
    """The lab's own, if it has any. They were imported, and not called."""


async def check_lab(folder: LabFolder) -> CheckReport:
    """Raises `ConfigError` if `lab.toml` cannot be read at all."""
    lab = read_lab(folder)
    configs = lab.devices
    background, workers = Background(), Workers(partial(WorkerProcess, folder))
    library = MethodLibrary(folder, background, cached=False)
    try:
        pending = Manifests(folder, workers, background).describe(configs.values(), afresh=True)
        described = {name: await manifest for name, manifest in pending.items()}
        methods = list(map(_judge_method, await library.entries(only="lab")))
    finally:
        await library.close()
        await workers.close()
        await background.close()
    loaded = {name: each for name, each in described.items() if not isinstance(each, str)}
    labware_setup = LabwareSetup(
        ((c, loaded.get(n)) for n, c in configs.items()), lab.labware_types
    )
    mistakes: dict[str, str] = {}
    for name, error in labware_setup.mistakes():
        mistakes.setdefault(name, str(error))
    devices = [_judge(config, mistakes.get(n, described[n])) for n, config in configs.items()]
    twins = twin_warnings(configs, described)
    for device in devices:
        if isinstance(device, DevicePassed) and device.device_id in twins:
            device.warnings.insert(0, Remark(None, twins[device.device_id]))
    failed = "failed" in [*(each.status for each in devices), *(each.status for each in methods)]
    return CheckReport(
        status="failed" if failed else "passed", devices=devices, methods=methods or UNSET
    )


def _judge_method(entry: Entry) -> MethodChecked:
    if isinstance(entry.declared, str):
        return MethodChecked(entry.name, "failed", entry.declared)
    return MethodChecked(entry.name, "passed")


def _judge(config: DeviceConfig, described: Described) -> DevicePassed | DeviceFailed:
    if isinstance(described, str):
        return DeviceFailed(config.device_id, "failed", described)
    try:
        capabilities = catalogue_for(config, described).capabilities
    except ConfigError as error:
        return DeviceFailed(config.device_id, "failed", str(error))
    errors = [*described.findings]
    for served in capabilities.values():
        errors += [*_errors(served), *_oversize(served, described.capability_bytes)]
    if errors:
        return DeviceFailed(config.device_id, "failed", "; ".join(errors))
    warnings = [
        Remark(capability_id, message)
        for capability_id, served in capabilities.items()
        for message in _warnings(served, config)
    ]
    return DevicePassed(config.device_id, "passed", len(capabilities), warnings)


def _errors(served: ServedCapability) -> Iterator[str]:
    yield from (f"{served.action.name}: {omission}" for omission in served.action.omissions)
    if served.capability.defaults_policy == "backend_resolved":
        for field, node in descendants(served.action.capability.input_schema):
            if "default" in node and (fault := Schema(node).first_violation(node["default"])):
                yield f"{served.action.name}: the default of {dotted(field)} is invalid: {fault}"


def _oversize(served: ServedCapability, max_bytes: int | None) -> Iterator[str]:
    shown = served.capability
    size = len(json.encode([shown.capability_id, shown.description, shown.input_schema]))
    if max_bytes and size > max_bytes:
        yield f"G8.TOOL_SIZE: {served.action.name} takes {size} bytes, and may take {max_bytes}"


def _warnings(served: ServedCapability, config: DeviceConfig) -> Iterator[str]:
    for field, why in served.unset_limits.items():
        key = dotted(("limits", served.action.name, *field))
        yield f"Calls are refused until lab.toml sets {key}: {why}."
    fields = {field for field, _ in descendants(served.capability.input_schema)}
    for field, node in numbers(served.capability.input_schema):
        if cause := impossible(node):
            sources = " and ".join(dict.fromkeys(node.get(LIMIT_SOURCES, {}).values()))
            yield f"{dotted(field)} is always refused: {cause} ({sources})."
        if UNIT not in node and node["type"] == "number" and (*field[:-1], "unit") not in fields:
            yield f"{dotted(field)} declares no unit."
        if config.hardware and "maximum" in node:
            origins = node.get(LIMIT_SOURCES, {})
            if "maximum" not in origins:
                yield f"The maximum of {dotted(field)} has no source."
            if origins.get("minimum") == NO_MINIMUM:
                yield f"{dotted(field)} has no minimum, so values below 0 are refused."
