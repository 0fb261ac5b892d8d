"""SCP's tools as an MCP server, for the link and for streamable HTTP."""

from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import msgspec
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_loop
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from benchgate import __version__
from benchgate.api.operations import OPERATIONS
from benchgate.lab.handlers import Handlers
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal, not_found
from benchgate.serve.intake import MOST_BYTES, Unreadable, decode
from benchgate.serve.lines import Lines
from benchgate.serve.mcp import tools
from benchgate.serve.mcp.streams import LineStream

Context = ServerRequestContext[Any, Any]

_link_secret: ContextVar[str] = ContextVar("link_secret")


class McpFace:
    def __init__(self, handlers: Handlers) -> None:
        self._handlers = handlers
        self._server: Server[Any] = Server(
            "benchgate",
            version=__version__,
            instructions=tools.INSTRUCTIONS,
            get_tool_input_schema=lambda name: None,  # No tool takes a parameter as a header.
            on_list_tools=self._list_tools,
            on_list_resources=self._list_resources,
            on_read_resource=self._read_resource,
        )
        self._server.add_request_handler("tools/call", types.CallToolRequestParams, self._call_tool)
        self._server.middleware.clear()  # Tracing, which nothing here collects.
        self.http = StreamableHTTPSessionManager(
            self._server, json_response=True, stateless=True, max_request_body_size=MOST_BYTES
        )

    async def serve(self, lines: Lines, secret: str) -> None:
        """Serve one connection of the link, in whichever era of MCP its client opens with."""
        _link_secret.set(secret)
        stream = LineStream(lines)
        if await stream.opens_with_handshake():
            # `run` would find that out too, but then pass every message through a task and a queue.
            await serve_loop(self._server, stream, stream, lifespan_state={})
        else:
            await self._server.run(stream, stream, self._server.create_initialization_options())

    async def _list_tools(self, _: Context, params: object) -> types.ListToolsResult:
        offered = tools.offered(self._handlers.lab.roster.has_hardware)
        listed = [types.Tool.model_validate(tools.tool(operation.name)) for operation in offered]
        return types.ListToolsResult(tools=listed)

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> JsonObject:
        secret = context.request.state.secret if context.request else _link_secret.get()
        envelope: JsonObject
        try:
            operation = OPERATIONS.get(params.name)
            if operation is None or not operation.is_tool:
                raise self._no_such_tool(params.name)
            arguments = _with_parsed_request(params.arguments or {})
            envelope = {"ok": True, "data": await self._handlers.call(secret, operation, arguments)}
        except Refusal as refusal:
            envelope = {"ok": False, "error": refusal.error}
        text = msgspec.json.encode(envelope)
        result = {
            "content": [{"type": "text", "text": text.decode()}],
            "isError": not envelope["ok"],
            "resultType": "complete",
        }
        if context.request:  # On the link, `LineStream` adds it.
            result["structuredContent"] = msgspec.json.decode(text)
        return result

    def _no_such_tool(self, name: str) -> Refusal:
        if name in OPERATIONS and OPERATIONS[name].role == "operator":
            message = f"{name} is for a human operator, and is never offered over MCP."
            return Refusal("forbidden", message, reason="role", required_role="operator")
        offered = tools.offered(self._handlers.lab.roster.has_hardware)
        return not_found("unknown_method", "tool", name, [operation.name for operation in offered])

    async def _list_resources(self, _: Context, params: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(
            resources=[
                types.Resource(uri=uri, name=name, mime_type="text/plain")
                for uri, (name, _) in tools.RESOURCES.items()
            ]
        )

    async def _read_resource(
        self, _: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        if params.uri not in tools.RESOURCES:
            unknown = not_found("unknown_resource", "resource", params.uri, tools.RESOURCES)
            raise MCPError(code=types.INVALID_PARAMS, message=unknown.message)
        text = tools.resource_text(params.uri)
        content = types.TextResourceContents(uri=params.uri, text=text, mime_type="text/plain")
        return types.ReadResourceResult(contents=[content])


def _with_parsed_request(arguments: JsonObject) -> JsonObject:
    """SCP accepts a `request` that is sent as JSON text, as some models do."""
    if isinstance(request := arguments.get("request"), str):
        with suppress(Unreadable):
            return arguments | {"request": decode(request.encode())}
    return arguments
