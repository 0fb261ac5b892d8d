"""FSP's two published methods, and our `x-fsp` extensions for executing a skill."""

import re
from collections.abc import Awaitable, Callable, Collection
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType, field, to_builtins
from msgspec.structs import replace

from benchgate.api.operation import MAX_WAIT_S
from benchgate.api.operations import OPERATIONS
from benchgate.api.runs import Wait
from benchgate.lab.computing import sized_by
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.model.catalogue import CONDITIONS, ServedCapability
from benchgate.model.data import JsonObject, JsonPath, Name, Record, brief
from benchgate.model.manifest import Capability
from benchgate.model.refusal import Refusal, not_found
from benchgate.model.run import ExecutionRecord
from benchgate.model.shapes import ShapeError, parse_as
from benchgate.present.remedies import advice
from benchgate.serve.fsp import skills
from benchgate.serve.fsp.diagnostics import Diagnosed, diagnosed, explained
from benchgate.serve.gateway import Gateway

CAPABILITIES = "fsp/get_capabilities"
TTL_MS = 60_000

Id = Annotated[str, Meta(min_length=1, max_length=128)]

_NAMED_KEY = re.compile(r"unknown key '([^']*)'|the key '([^']*)' is required")


class _Discover(Record, frozen=True):
    pass


class _GetCapabilities(Record, frozen=True):
    device_id: Id
    detail_level: Literal["summary", "full"] = "summary"
    command_ids: Annotated[list[Id], Meta(min_length=1, max_length=100)] | UnsetType = UNSET
    if_revision: str | UnsetType = UNSET


class _Execute(Record, frozen=True):
    device_id: Id
    command_id: Id
    arguments: JsonObject = field(default_factory=dict)
    idempotency_key: Name | None = None
    wait_s: Wait | None = None


class _CancelTask(Record, frozen=True):
    task_id: Id


class _GetTask(Record, frozen=True):
    task_id: Id
    wait_s: Wait = 0


_Handler = Callable[[str, Any], Awaitable[JsonObject]]


class Fsp:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._registry = gateway.lab.registry
        self.methods: dict[str, tuple[type[Record], _Handler]] = {
            "fsp/discover": (_Discover, self._discover),
            CAPABILITIES: (_GetCapabilities, self._get_capabilities),
            "x-fsp/execute": (_Execute, self._execute),
            "x-fsp/get_task": (_GetTask, self._get_task),
            "x-fsp/cancel_task": (_CancelTask, self._cancel_task),
        }

    async def call(self, secret: str, method: str, params: object) -> JsonObject:
        """The method's result. Raises `Diagnosed`."""
        shape, handler = self.methods[method]
        try:
            self._gateway.identify(secret)  # Every role may read what is published.
            return await handler(secret, await sized_by(params, parse_as, params, shape))
        except ShapeError as error:
            key = _NAMED_KEY.match(str(error))
            path = (*error.violation.path, *([key[1] or key[2] or ""] if key else ()))
            raise diagnosed("invalid_request", path, str(error)) from None
        except Refusal as refusal:
            if refusal.code == "unknown_run":
                raise diagnosed("task_not_found", ("task_id",), refusal.message) from None
            violations = refusal.details.get("violations", ())
            paths = [(("arguments", *each["path"]), each["message"]) for each in violations]
            raise explained(refusal, *paths) from None

    def capabilities_for_peer(self, params: object) -> JsonObject:
        """The `value` or the `error` of a request that another bench passes on."""
        try:
            return {"value": self._own_capabilities(parse_as(params, _GetCapabilities))}
        except Diagnosed as fault:
            return {"error": fault.error}
        except ShapeError as error:
            raise Refusal("invalid_request", str(error)) from None

    async def _discover(self, secret: str, given: _Discover) -> JsonObject:
        devices = [
            _identity(device)
            | {
                "capability_revision": device.catalogue.descriptor.descriptor_revision,
                "available": _available(device),
            }
            for device in self._registry.devices.values()
        ]
        if fleet := self._gateway.fleet:
            devices += [
                {
                    "device_id": other.device_id,
                    "name": brief(other.display_name, 128),
                    "description": fleet.description(other.device_id),
                    "capability_revision": other.descriptor_revision,
                    "available": other.state.available and other.state.state != "needs_attention",
                }
                for other in await self._gateway.call(secret, OPERATIONS["list_devices"], {})
                if other.device_id not in self._registry.devices
            ]
        return _result({"devices": devices})

    async def _get_capabilities(self, secret: str, given: _GetCapabilities) -> JsonObject:
        if not (fleet := self._gateway.fleet):
            return self._own_capabilities(given)
        if fleet.is_here(given.device_id):
            own_id = given.device_id.split(":", 1)[-1]
            return self._own_capabilities(replace(given, device_id=own_id))
        try:
            caller = self._gateway.identify(secret)
            answer = await fleet.skills(caller, to_builtins(given))
        except Refusal as refusal:
            missing = refusal.code == "unknown_device"
            code = "device_not_found" if missing else "capability_unavailable"
            raise diagnosed(code, ("device_id",), refusal.message) from None
        if "error" in answer:
            raise Diagnosed(answer["error"])
        return dict(answer["value"])

    def _own_capabilities(self, given: _GetCapabilities) -> JsonObject:
        wanted = given.command_ids or []
        if wanted and given.detail_level != "full":
            message = "command_ids needs detail_level full."
            raise diagnosed("invalid_request", ("command_ids",), message)
        for index, command_id in enumerate(wanted):
            if command_id in wanted[:index]:
                message = f"{command_id!r} is listed twice."
                raise diagnosed("invalid_request", ("command_ids", index), message)
        if given.if_revision is not UNSET and not 1 <= len(given.if_revision) <= 128:
            message = "A revision has 1 to 128 characters."
            raise diagnosed("invalid_revision", ("if_revision",), message)
        device = self._device(given.device_id)
        capabilities = _capabilities(
            device, {("command_ids", i): name for i, name in enumerate(wanted)}
        )
        revision = device.catalogue.descriptor.descriptor_revision
        caching = {
            "revision": revision,
            "detail_level": given.detail_level,
            "ttl_ms": TTL_MS,
            "cache_scope": "service",
        }
        if given.if_revision == revision:
            return _result(caching, "not_modified")
        project = skills.full if given.detail_level == "full" else skills.summary
        return _result(
            {
                "device": _identity(device),
                **caching,
                "skills": [project(served) for served in capabilities],
            }
        )

    async def _execute(self, secret: str, given: _Execute) -> JsonObject:
        capability = await self._capability(secret, given.device_id, given.command_id)
        request = {
            "device_id": given.device_id,
            "capability_id": capability.capability_id,
            "arguments": given.arguments,
            "idempotency_key": given.idempotency_key,
        }
        usual_s = 0 if capability.input_schema[CONDITIONS]["kind"] == "invoke" else MAX_WAIT_S
        wait_s = usual_s if given.wait_s is None else given.wait_s
        return await self._task(secret, "submit_execution", request=request, wait_s=wait_s)

    async def _capability(self, secret: str, device_id: str, command_id: str) -> Capability:
        if ":" not in device_id:
            (served,) = _capabilities(self._device(device_id), {("command_id",): command_id})
            return served.capability
        try:
            described = await self._gateway.call(
                secret, OPERATIONS["describe_device"], {"device_id": device_id}
            )
        except Refusal as refusal:
            if refusal.code != "unknown_device":
                raise
            raise diagnosed("device_not_found", ("device_id",), refusal.message) from None
        prefix = f"{described.model_id}."
        named: dict[str, Capability] = {
            c.capability_id.removeprefix(prefix): c for c in described.capabilities
        }
        if command_id not in named:
            unknown = not_found("command_not_found", "command_id", command_id, named)
            raise diagnosed("command_not_found", ("command_id",), unknown.message)
        return named[command_id]

    async def _get_task(self, secret: str, given: _GetTask) -> JsonObject:
        return await self._task(secret, "get_execution", run_id=given.task_id, wait_s=given.wait_s)

    async def _cancel_task(self, secret: str, given: _CancelTask) -> JsonObject:
        return await self._task(secret, "cancel_execution", run_id=given.task_id)

    async def _task(self, secret: str, operation: str, **params: Any) -> JsonObject:
        record: ExecutionRecord = await self._gateway.call(secret, OPERATIONS[operation], params)
        task: JsonObject = {
            "task_id": record.run_id,
            "status": skills.TASK_STATUSES[record.status],
            "simulated": not record.physical_execution,
        }
        if record.status == "succeeded":
            task["result"] = record.result
        if record.final:
            task["evidence"] = record.completion_evidence
        task |= {key: value for key in ("progress", "error") if (value := getattr(record, key))}
        return _result(task)

    def _device(self, device_id: str) -> Device:
        try:
            return self._registry.get(device_id)
        except Refusal as refusal:
            raise diagnosed("device_not_found", ("device_id",), refusal.message) from None


def _capabilities(device: Device, wanted: dict[JsonPath, str]) -> Collection[ServedCapability]:
    """The capabilities with the wanted names, or all of them if no name is given."""
    if device.load_fault and (blocker := status.broken(device)):
        message = advice(blocker.message, blocker.remedy)
        raise diagnosed("capability_unavailable", ("device_id",), message)
    if not wanted:
        return device.catalogue.capabilities.values()
    capabilities = {served.action.name: served for served in device.catalogue.capabilities.values()}
    missing = [
        (path, not_found("command_not_found", "command_id", name, capabilities).message)
        for path, name in wanted.items()
        if name not in capabilities
    ]
    if missing:
        raise explained(Refusal("command_not_found", missing[0][1]), *missing)
    return [capabilities[name] for name in wanted.values()]


def description_of(device: Device) -> str:
    label = "" if device.config.hardware else f" [simulated: {device.config.mode}]"
    return (brief(device.catalogue.manifest.description, 1024 - len(label)) + label).strip()


def _identity(device: Device) -> JsonObject:
    manifest = device.catalogue.manifest
    return {
        "device_id": device.device_id,
        "name": brief(manifest.display_name, 128),
        "description": description_of(device),
    }


def _available(device: Device) -> bool:
    """Whether it is in none of FSP's states `fault`, `maintenance` and `offline`."""
    if device.latch or status.disabled(device):
        return False
    return status.state_of(device).state in ("idle", "busy")


def _result(value: JsonObject, result_type: str = "complete") -> JsonObject:
    return {"result_type": result_type, "value": value, "diagnostics": []}
