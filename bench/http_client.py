"""The client through which our HTTP interfaces are timed. It does as little as a client can."""

from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

import msgspec

from bench.mcp_client import PROTOCOL_VERSION, content_of, result_of


class HttpClient:
    """One connection that is kept alive."""

    def __init__(self, server: dict[str, Any]) -> None:
        self._connection = HTTPConnection(urlsplit(server["url"]).netloc)
        self.close = self._connection.close
        self._headers = {
            "Authorization": f"Bearer {server['token']}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": PROTOCOL_VERSION,
        }

    def post(self, path: str, method: str, params: dict[str, Any]) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return result_of(msgspec.json.decode(self.exchange(path, msgspec.json.encode(request))))

    def exchange(self, path: str, body: bytes) -> bytes:
        self._connection.request("POST", path, body, self._headers)
        return self._connection.getresponse().read()

    def mcp(self, tool: str, arguments: dict[str, Any]) -> Any:
        result = self.post("/mcp", "tools/call", {"name": tool, "arguments": arguments})
        return content_of(result)["data"]
