"""SCP's tools as an MCP server, for the link and for streamable HTTP."""

from contextlib import suppress
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from msgspec.structs import asdict

from benchgate import __version__
from benchgate.api.operation import Operation
from benchgate.api.operations import OPERATIONS
from benchgate.lab.computing import sized_by
from benchgate.model.data import JsonObject
from benchgate.model.manifest import Resource, Tool, ToolAnswer
from benchgate.model.refusal import Refusal, not_found
from benchgate.present.agent_advice import AgentVoice
from benchgate.present.brief import in_brief, refusal_in_brief
from benchgate.serve.gateway import Gateway
from benchgate.serve.intake import MAX_BYTES, Unreadable
from benchgate.serve.link_connection import Answer
from benchgate.serve.mcp import attachments, drafts, tools
from benchgate.serve.mcp.attachments import Attachments
from benchgate.serve.mcp.conversation import Conversation
from benchgate.serve.mcp.drafts import Drafts
from benchgate.serve.mcp.progress import reporting
from benchgate.serve.mcp.tool_call import ToolCall

Context = ServerRequestContext[Any, Any]


class McpServer:
    def __init__(self, gateway: Gateway) -> None:
        lab, fleet = gateway.lab, gateway.fleet
        voice = AgentVoice(lambda: not (fleet or lab.registry.has_hardware))
        self._gateway = Gateway(lab, fleet, voice)
        self._drafts = Drafts()
        self._server: Server[Any] = Server(
            "benchgate",
            version=__version__,
            instructions=tools.INSTRUCTIONS,
            get_tool_input_schema=lambda name: None,  # No tool takes a parameter as a header.
            on_list_tools=self._list_tools,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_resource_templates,
            on_read_resource=self._read_resource,
        )
        self._server.add_request_handler("tools/call", types.CallToolRequestParams, self._on_call)
        self._server.middleware.clear()  # Tracing, which nothing here collects.
        self.http = StreamableHTTPSessionManager(
            self._server, json_response=True, stateless=True, max_request_body_size=MAX_BYTES
        )

    def answerer(self, secret: str) -> Answer:
        """For one connection of the link."""
        return Conversation(self._server, secret, self._call_tool).answer

    async def _list_tools(self, _: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(types.Tool.model_validate, self._offered())))

    def _offered(self) -> list[JsonObject]:
        own = tools.offered(
            self._gateway.lab.registry.has_hardware, self._gateway.fleet is not None
        )
        added = self._gateway.lab.driver_tools.offered().values()
        return [
            *(tools.tool(operation.name) for operation in own),
            *(tools.driver_tool(tool) for _, tool in added),
        ]

    async def _on_call(self, context: Context, params: types.CallToolRequestParams) -> JsonObject:
        succeeded = await self._call_tool(_call_of(context), params.name)
        return {"content": [], "isError": not succeeded, "resultType": "complete"}

    async def _call_tool(self, call: ToolCall, name: str) -> bool:
        try:
            operation = OPERATIONS.get(name)
            if operation is None or not operation.is_tool:
                answer = await self._call_driver_tool(call, name)
                call.content = answer.result
                return answer.error is None
            if isinstance((arguments := call.arguments).get("request"), str):
                arguments = await _parsed_arguments(call, ["request"])
            if name == "get_attachment":
                data, call.block = await Attachments(self._gateway, call.secret).for_tool(arguments)
            elif "wait_s" in arguments:
                with reporting(call):
                    data = await self._answer(call, operation, arguments)
            else:
                data = await self._answer(call, operation, arguments)
        except Refusal as refusal:
            call.content = {"ok": False, "error": refusal.error}
            return False
        call.content = {"ok": True, "data": data}
        return True

    async def _answer(self, call: ToolCall, operation: Operation, arguments: JsonObject) -> Any:
        """With the two things that only a model needs: brief answers, and drafts."""
        if not isinstance(brief := arguments.get("brief", False), bool):
            raise Refusal("invalid_arguments", "brief: it must be true or false.", path=["brief"])
        if "brief" in arguments:
            arguments = {name: value for name, value in arguments.items() if name != "brief"}
        draft_id = None
        if operation.name in drafts.TOOLS:
            caller, held = self._gateway.identify(call.secret).name, call.exchange.held
            arguments = await self._drafts.completed(caller, operation.name, arguments, held)
            draft_id = await self._drafts.keep(caller, arguments)
        try:
            data = await self._gateway.call(call.secret, operation, arguments)
        except Refusal as refusal:
            if draft_id and refusal.code != "outcome_unknown":  # That plan may be running.
                refusal.details["draft_id"] = draft_id
            raise refusal_in_brief(refusal) if brief else refusal from None
        if brief:
            data = await sized_by(data, in_brief, data)
        if draft_id and operation.effect == "reads":
            return (data if brief else asdict(data)) | {"draft_id": draft_id}
        return data

    async def _call_driver_tool(self, call: ToolCall, name: str) -> ToolAnswer:
        if (found := self._gateway.lab.driver_tools.offered().get(name)) is None:
            raise self._no_such_tool(name)
        arguments = await _parsed_arguments(call, _structured_inputs(found[1]))
        answer: ToolAnswer = await self._gateway.call(
            call.secret, OPERATIONS["call_driver_tool"], {"name": name, "arguments": arguments}
        )
        return answer

    def _no_such_tool(self, name: str) -> Refusal:
        if name in OPERATIONS and OPERATIONS[name].role == "operator":
            message = f"{name} is for a human operator, and is never offered over MCP."
            return Refusal("forbidden", message, reason="role", required_role="operator")
        return not_found("unknown_method", "tool", name, [tool["name"] for tool in self._offered()])

    def _resources(self) -> dict[str, Resource]:
        own, added = tools.resources(), self._gateway.lab.driver_tools.resources()
        return own | {uri: resource for uri, resource in added.items() if uri not in own}

    async def _list_resources(self, _: Context, params: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(
            resources=[
                types.Resource(uri=uri, name=resource.name, mime_type="text/plain")
                for uri, resource in self._resources().items()
            ]
        )

    async def _list_resource_templates(
        self, _: Context, params: object
    ) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[attachments.TEMPLATE])

    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        if uri := attachments.URI.fullmatch(params.uri):
            try:
                blob = await Attachments(self._gateway, _call_of(context).secret).resource(uri)
            except Refusal as refusal:
                raise MCPError(code=types.INVALID_PARAMS, message=refusal.message) from None
            return types.ReadResourceResult(contents=[blob])
        if params.uri not in (resources := self._resources()):
            unknown = not_found("unknown_resource", "resource", params.uri, resources)
            raise MCPError(code=types.INVALID_PARAMS, message=unknown.message)
        text = resources[params.uri].text
        content = types.TextResourceContents(uri=params.uri, text=text, mime_type="text/plain")
        return types.ReadResourceResult(contents=[content])


def _call_of(context: Context) -> ToolCall:
    request: Any = context.request
    return request if type(request) is ToolCall else request.state.call


def _structured_inputs(tool: Tool) -> list[str]:
    inputs = tool.input_schema.get("properties", {})
    return [name for name, schema in inputs.items() if schema.get("type") in ("object", "array")]


async def _parsed_arguments(call: ToolCall, names: list[str]) -> JsonObject:
    """SCP accepts an object or a list that is sent as JSON text, as some models do."""
    arguments = call.arguments
    for name in names:
        if isinstance(text := arguments.get(name), str):
            with suppress(Unreadable):
                arguments = arguments | {name: await call.exchange.decode_text(text)}
    return arguments
