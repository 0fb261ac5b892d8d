"""What the blocking and the async client have in common: everything but waiting."""

import itertools
import json
import os
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar, get_origin
from urllib.parse import urlsplit

import msgspec

from benchgate.api.operations import OPERATIONS
from benchgate.api.params import MOST_WAIT_S
from benchgate.client.attach import START_DEADLINE_S, TOKEN_VARIABLE, NotAttached, attach
from benchgate.config.folder import ConfigError, LabFolder
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal, suggestion

Result = TypeVar("Result")

_encode = json.JSONEncoder(
    allow_nan=False, separators=(",", ":"), default=msgspec.to_builtins
).encode


class Call(NamedTuple):
    id: int
    line: bytes
    repeatable: bool
    """Whether sending it twice is the same as sending it once."""
    key: str | None

    def lost(self) -> Refusal:
        """The error for a call that was sent and never answered."""
        if self.key is None:
            return Refusal("outcome_unknown", "The server did not answer. It may have acted.")
        message = (
            "The server did not answer. To learn whether the run began, submit it again with the "
            f"key {self.key!r}."
        )
        return Refusal("outcome_unknown", message, idempotency_key=self.key)


class Calls(Generic[Result]):
    """Each operation of the table is a method, whose arguments are its parameters.

    Results are plain JSON values. A refusal is raised as `Refusal`.
    """

    local_token = "token"

    def __init__(
        self,
        lab: str | os.PathLike[str] | None = None,
        *,
        token: str | None = None,
        start: bool = True,
        timeout_s: float = 180,
    ) -> None:
        """`lab` is a folder or a URL. A folder's server is started if need be, given `start`."""
        lab = os.fspath(lab or os.environ.get("BENCHGATE_LAB") or ".")
        self.url = _checked_url(lab) if lab.startswith(("http://", "https://")) else None
        self.folder = LabFolder("." if self.url else lab)
        self.token = token or os.environ.get(TOKEN_VARIABLE)
        self.timeout_s = timeout_s
        self._start = start
        self._ids = itertools.count()

    def call(self, operation: str, /, *arguments: Any, **params: Any) -> Result:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Callable[..., Result]:
        if name not in OPERATIONS:
            raise AttributeError(f"A lab has no operation {name!r}.{suggestion(name, OPERATIONS)}")
        method = self.__dict__[name] = partial(self.call, name)
        method.__doc__ = OPERATIONS[name].description
        return method

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *OPERATIONS]

    def _prepare(self, name: str, arguments: tuple[Any, ...], params: JsonObject) -> Call:
        operation, key = OPERATIONS.get(name), None
        if arguments:
            shape = operation and (get_origin(operation.params) or operation.params)
            names = shape.__struct_fields__[: len(arguments)] if shape else ()
            if len(names) < len(arguments) or not params.keys().isdisjoint(names):
                raise TypeError(f"{name} got too many arguments, or one of them twice")
            params = dict(zip(names, arguments, strict=True)) | params
        if name == "submit_execution" and isinstance(request := params.get("request"), dict):
            if (key := request.get("idempotency_key")) is None:
                key = new_key()
            params = params | {"request": request | {"idempotency_key": key}}
        number = next(self._ids)
        try:
            text = _encode({"jsonrpc": "2.0", "id": number, "method": name, "params": params})
        except (TypeError, ValueError, RecursionError) as error:
            raise Refusal("invalid_arguments", f"The arguments are not JSON: {error}.") from None
        repeatable = key is not None or (operation is not None and operation.effect != "acts")
        return Call(number, text.encode() + b"\n", repeatable, key)

    def _attach(self) -> socket.socket:
        try:
            return attach(
                self.folder,
                "rpc",
                self.token,
                local_token=self.local_token,
                start=self._start,
                patience_s=min(self.timeout_s, START_DEADLINE_S),
            )
        except NotAttached as error:
            raise Refusal(error.code, str(error)) from None
        except ConfigError as error:
            raise Refusal("invalid_configuration", str(error)) from None


def new_key() -> str:
    """Unique, and rising with time, so that the journal's index of keys grows at one end."""
    return f"{time.time_ns():x}-{os.urandom(8).hex()}"


def submission(
    device_id: str, capability_id: str, arguments: JsonObject | None, key: str | None
) -> JsonObject:
    request = {"device_id": device_id, "capability_id": capability_id, "arguments": arguments or {}}
    return {"request": request | {"idempotency_key": key}, "wait_s": MOST_WAIT_S}


def result_of(reply: JsonObject) -> Any:
    """Raises `Refusal`."""
    if "error" not in reply:
        return reply["result"]
    refusal = reply["error"]["data"]
    raise Refusal(refusal["code"], refusal["message"], **refusal["details"])


def _checked_url(url: str) -> str:
    from benchgate.config.labfile import is_loopback

    if url.startswith("http://") and not is_loopback(urlsplit(url).hostname or ""):
        raise Refusal("forbidden", "A token would cross the network in the clear. Use https://.")
    return url.rstrip("/")
