"""Calls to a lab that is named by its URL."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx2
import msgspec

from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal


class Remote:
    """`exchange` raises `Refusal` if nothing was sent, and otherwise `OSError`."""

    def __init__(self, url: str, token: str | None, timeout_s: float) -> None:
        self._http = httpx2.Client(**_options(url, token, timeout_s))
        self.close = self._http.close

    def exchange(self, line: bytes) -> JsonObject:
        with _translated():
            return _reply(self._http.post("/rpc", content=line))


class AsyncRemote:
    """`Remote`, for async code."""

    def __init__(self, url: str, token: str | None, timeout_s: float) -> None:
        self._http = httpx2.AsyncClient(**_options(url, token, timeout_s))
        self.close = self._http.aclose

    async def exchange(self, line: bytes) -> JsonObject:
        with _translated():
            return _reply(await self._http.post("/rpc", content=line))


def _options(url: str, token: str | None, timeout_s: float) -> dict[str, Any]:
    if not token:
        raise Refusal("forbidden", "A lab's URL needs a token: pass one, or set BENCHGATE_TOKEN.")
    # Escaped, so that a badly pasted token is refused by the lab like any other wrong one.
    authorization = f"Bearer {quote(token.strip(), errors='replace')}"
    return {
        "base_url": url,
        "headers": {"Authorization": authorization, "Content-Type": "application/json"},
        "timeout": timeout_s,
        "limits": httpx2.Limits(max_connections=None),  # A stop must never queue behind waits.
        "verify": url.startswith("https://") and ssl.create_default_context(),
        "trust_env": False,  # A proxy from the environment would be shown the token.
    }


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise Refusal("server_unavailable", f"The lab cannot be reached: {error}.") from None
    except httpx2.TimeoutException as error:
        raise TimeoutError(str(error)) from error
    except httpx2.TransportError as error:
        raise ConnectionError(str(error)) from error


def _reply(response: httpx2.Response) -> JsonObject:
    try:
        reply = msgspec.json.decode(response.content, type=dict)
    except msgspec.DecodeError:
        reply = {}
    if "jsonrpc" in reply:
        return reply
    if response.status_code >= 500:  # A proxy's answer: the lab may have had the request.
        raise ConnectionError(f"HTTP {response.status_code}")
    message = f"{response.url} answered HTTP {response.status_code}, and is not a lab."
    raise Refusal("server_unavailable", message)
