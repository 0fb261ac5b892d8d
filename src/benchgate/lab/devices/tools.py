"""The tools and resources that the lab's drivers add. Of two with one name, the first counts."""

from benchgate.api.operations import OPERATIONS
from benchgate.api.runs import CallDriverTool
from benchgate.lab.access.tokens import Tokens
from benchgate.lab.computing import sized_by
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.model.blockers import Blocked
from benchgate.model.manifest import Resource, Tool, ToolAnswer
from benchgate.model.refusal import Refusal, not_found, violated
from benchgate.model.roles import Caller


class ToolHandlers:
    def __init__(self, registry: DeviceRegistry, tokens: Tokens) -> None:
        self._registry = registry
        self._tokens = tokens

    def offered(self) -> dict[str, tuple[Device, Tool]]:
        """Each tool by name, with the device whose driver answers it."""
        found: dict[str, tuple[Device, Tool]] = {}
        for device in self._registry.devices.values():
            for tool in device.catalogue.tools:
                found.setdefault(tool.name, (device, tool))
        return found

    def resources(self) -> dict[str, Resource]:
        found: dict[str, Resource] = {}
        for device in self._registry.devices.values():
            for resource in device.catalogue.manifest.resources:
                found.setdefault(resource.uri, resource)
        return found

    async def call_driver_tool(self, caller: Caller, given: CallDriverTool) -> ToolAnswer:
        if given.name not in (offered := self.offered()):
            raise not_found("unknown_method", "tool", given.name, offered)
        device, tool = offered[given.name]
        as_operation = OPERATIONS["call_driver_tool"]._replace(name=tool.name, role=tool.role)
        self._tokens.authorise(caller, as_operation)
        check = device.catalogue.tool_inputs[tool.name].violations
        if violations := await sized_by(given.arguments, check, given.arguments):
            raise violated("invalid_arguments", violations)
        try:
            connection = await device.loaded()
            return await connection.call_tool(tool, given.arguments)
        except Refusal as refusal:
            if refusal.code != "backend_unavailable":
                raise
            message = f"{device.device_id} could not answer: {refusal.message.removesuffix('.')}."
            raise Blocked(status.unavailable(device, "not_answered", message)) from None
