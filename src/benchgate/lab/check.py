"""`benchgate check`: judging every declaration of a lab, with no server and no motion."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from msgspec import json

from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.labfile import DeviceConfig, read_lab
from benchgate.lab.background import Background
from benchgate.lab.furnishing import Furnishing
from benchgate.lab.manifests import Manifests
from benchgate.lab.roster import catalogue_for
from benchgate.lab.vetting import Described
from benchgate.lab.workers import Workers
from benchgate.model.data import Record, dotted
from benchgate.model.limits import NO_MINIMUM
from benchgate.model.offer import Offer
from benchgate.model.schema import LIMIT_SOURCES, UNIT, descendants, numbers
from benchgate.model.validation import Schema
from benchgate.worker.process import WorkerProcess

Verdict = Literal["passed", "failed"]


class Remark(Record, frozen=True):
    capability_id: str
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


class CheckReport(Record, frozen=True, kw_only=True):
    status: Verdict
    scope: str = "descriptor_and_state_schemas"
    execution_performed: bool = False
    limitations: tuple[str, ...] = (
        "Drivers were imported and constructed, but not opened: no instrument was contacted.",
        "Whether a driver does what it declares was not tested.",
    )
    devices: list[DevicePassed | DeviceFailed]


async def check_lab(folder: LabFolder) -> CheckReport:
    """Raises `ConfigError` if `lab.toml` cannot be read at all."""
    lab = read_lab(folder)
    configs = lab.devices
    background, workers = Background(), Workers(partial(WorkerProcess, folder))
    try:
        pending = Manifests(folder, workers, background).describe(configs.values(), afresh=True)
        described = {name: await manifest for name, manifest in pending.items()}
    finally:
        await workers.close()
        await background.close()
    loaded = {name: each for name, each in described.items() if not isinstance(each, str)}
    furnishing = Furnishing(((c, loaded.get(n)) for n, c in configs.items()), lab.labware_types)
    mistakes: dict[str, str] = {}
    for name, error in furnishing.mistakes():
        mistakes.setdefault(name, str(error))
    devices = [_judge(config, mistakes.get(n, described[n])) for n, config in configs.items()]
    failed = any(device.status == "failed" for device in devices)
    return CheckReport(status="failed" if failed else "passed", devices=devices)


def _judge(config: DeviceConfig, described: Described) -> DevicePassed | DeviceFailed:
    if isinstance(described, str):
        return DeviceFailed(config.device_id, "failed", described)
    try:
        offers = catalogue_for(config, described).offers
    except ConfigError as error:
        return DeviceFailed(config.device_id, "failed", str(error))
    errors = [*described.findings]
    for offer in offers.values():
        errors += [*_errors(offer), *_oversize(offer, described.capability_bytes)]
    if errors:
        return DeviceFailed(config.device_id, "failed", "; ".join(errors))
    warnings = [
        Remark(capability_id, message)
        for capability_id, offer in offers.items()
        for message in _warnings(offer, config)
    ]
    return DevicePassed(config.device_id, "passed", len(offers), warnings)


def _errors(offer: Offer) -> Iterator[str]:
    yield from (f"{offer.action.name}: {omission}" for omission in offer.action.omissions)
    if offer.capability.defaults_policy == "backend_resolved":
        for field, node in descendants(offer.action.capability.input_schema):
            if "default" in node and (fault := Schema(node).first_violation(node["default"])):
                yield f"{offer.action.name}: the default of {dotted(field)} is invalid: {fault}"


def _oversize(offer: Offer, most_bytes: int | None) -> Iterator[str]:
    shown = offer.capability
    size = len(json.encode([shown.capability_id, shown.description, shown.input_schema]))
    if most_bytes and size > most_bytes:
        yield f"G8.TOOL_SIZE: {offer.action.name} takes {size} bytes, and may take {most_bytes}"


def _warnings(offer: Offer, config: DeviceConfig) -> Iterator[str]:
    for field, why in offer.unset_limits.items():
        key = dotted(("limits", offer.action.name, *field))
        yield f"Calls are refused until lab.toml sets {key}: {why}."
    fields = {field for field, _ in descendants(offer.capability.input_schema)}
    for field, node in numbers(offer.capability.input_schema):
        if UNIT not in node and node["type"] == "number" and (*field[:-1], "unit") not in fields:
            yield f"{dotted(field)} declares no unit."
        if config.hardware and "maximum" in node:
            sources = node.get(LIMIT_SOURCES, {})
            if "maximum" not in sources:
                yield f"The maximum of {dotted(field)} has no source."
            if sources.get("minimum") == NO_MINIMUM:
                yield f"{dotted(field)} has no minimum, so values below 0 are refused."
