"""The one client through which every MCP server is timed. It does as little as a client can."""

import itertools
from typing import Any

from bench.child import Child

PROTOCOL_VERSION = "2025-11-25"


class McpClient(Child):
    _ids = itertools.count()

    def greet(self) -> None:
        """What a host does before its model can call a tool."""
        about = {"name": "bench", "version": "1"}
        self._request(
            "initialize", protocolVersion=PROTOCOL_VERSION, capabilities={}, clientInfo=about
        )
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        self._request("tools/list")

    def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        """The tool's structured content, or else its content. A failure is never a fast result."""
        return content_of(self._request("tools/call", name=tool, arguments=arguments))

    def _request(self, method: str, **params: object) -> Any:
        number = next(self._ids)
        self.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        while (reply := self.receive()).get("id") != number:
            pass
        return result_of(reply)


def result_of(reply: dict[str, Any]) -> Any:
    if "error" in reply:
        raise RuntimeError(f"The request was refused: {reply['error']}")
    return reply["result"]


def content_of(result: dict[str, Any]) -> Any:
    if result.get("isError"):
        raise RuntimeError(f"The tool failed: {result['content']}")
    return result.get("structuredContent") or result["content"]
