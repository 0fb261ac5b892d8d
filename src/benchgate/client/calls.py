"""What the blocking and the async client share: building requests and deciding on retries."""

import itertools
import os
import socket
from binascii import a2b_base64
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from benchgate.api.keys import new_key, prefix_asked_for
from benchgate.api.operation import MAX_WAIT_S, Operation
from benchgate.client.attach import START_DEADLINE_S, TOKEN_VARIABLE, NotAttached, attach
from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.latches import stop_reason
from benchgate.model.data import JsonObject, strict_json
from benchgate.model.refusal import Refusal, suggestion

_UNREACHED = ("server_unavailable", "not_running", "invalid_configuration")
_BEFORE_KEY_LOOKUP = ("forbidden", "unknown_device", "bench_unreachable")
"""The refusals that come before the lab looks for a request's key."""


class RpcRequest(NamedTuple):
    id: int
    line: bytes
    repeatable: bool
    """Whether sending it twice is the same as sending it once."""
    reads: bool
    key: str | None
    starts_server: bool
    key_is_new: bool = False
    """Whether the client has made the key, so that no earlier request can have had it."""

    def raise_unless_retried(self, error: OSError) -> None:
        """After a first attempt got no answer, raise `Refusal` unless it is safe to try again."""
        if not self.repeatable or isinstance(error, TimeoutError):
            raise self._no_answer() from error

    @contextmanager
    def retrying(self) -> Iterator[None]:
        """Wrap the second attempt, so that its failure still says that the first may have acted."""
        try:
            yield
        except OSError as error:
            raise self._no_answer() from error
        except Refusal as refusal:
            if self.reads or refusal.code not in (*_UNREACHED, *_BEFORE_KEY_LOOKUP):
                raise
            raise self._no_answer() from refusal

    def _no_answer(self) -> Refusal:
        if self.reads:
            return Refusal("server_unavailable", "The server did not answer.")
        if self.key is None:
            return Refusal("outcome_unknown", "The server did not answer. It may have acted.")
        message = (
            "The server did not answer. To learn whether the run began, submit it again with the "
            f"key {self.key!r}."
        )
        return Refusal("outcome_unknown", message, idempotency_key=self.key)


class BaseClient:
    """Each operation of the table is a method, whose arguments are its parameters.

    Results are plain JSON values. A refusal is raised as `Refusal`.
    """

    local_token = "token"
    _operations: Mapping[str, Operation] = {}

    def __init__(
        self,
        lab: str | os.PathLike[str] | None = None,
        *,
        token: str | None = None,
        start: bool = True,
        timeout_s: float = 180,
    ) -> None:
        """`lab` is a folder or a URL. With `start`, a folder's server is started if none runs."""
        lab = os.fspath(lab or os.environ.get("BENCHGATE_LAB") or ".")
        self.url = _checked_url(lab) if "://" in lab else None
        self.folder = LabFolder("." if self.url else lab)
        self.token = token or os.environ.get(TOKEN_VARIABLE)
        self.timeout_s = timeout_s
        self._start = start
        self._ids = itertools.count()
        self._key_prefix = ""
        self._operations = self._load_operations()

    def _load_operations(self) -> Mapping[str, Operation]:
        """It is imported here, so that a client that needs only a few can do without the rest."""
        from benchgate.api.operations import OPERATIONS

        return OPERATIONS

    def call(self, operation: str, /, *arguments: Any, **params: Any) -> Any:
        raise NotImplementedError

    def _method(self, name: str) -> Callable[..., Any]:
        if name not in (known := self._operations):
            raise AttributeError(f"A lab has no operation {name!r}.{suggestion(name, known)}")
        method = self.__dict__[name] = partial(self.call, name)
        method.__doc__ = known[name].description
        return method

    if not TYPE_CHECKING:  # A type checker reads operations.pyi, and must reject any other name.
        __getattr__ = _method

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._operations]

    def _prepare(self, name: str, arguments: tuple[Any, ...], params: JsonObject) -> RpcRequest:
        operation, key, made = self._operations.get(name), None, None
        if arguments:
            names = operation.fields[: len(arguments)] if operation else ()
            if len(names) < len(arguments) or not params.keys().isdisjoint(names):
                raise TypeError(f"{name} got too many arguments, or one of them twice")
            params = dict(zip(names, arguments, strict=True)) | params
        if name == "submit_execution" and isinstance(request := params.get("request"), dict):
            if (key := request.get("idempotency_key")) is None:
                key = made = new_key(self._key_prefix)
            params = params | {"request": request | {"idempotency_key": key}}
        elif operation and "idempotency_key" in operation.fields:
            key = params.get("idempotency_key") or (made := new_key(self._key_prefix))
            params = params | {"idempotency_key": key}
        elif name == "emergency_stop" and "reason" in params:
            params = params | {"reason": stop_reason(params["reason"])}
        number = next(self._ids)
        try:
            text = strict_json({"jsonrpc": "2.0", "id": number, "method": name, "params": params})
        except (TypeError, ValueError, RecursionError) as error:
            raise Refusal("invalid_arguments", f"The arguments are not JSON: {error}.") from None
        effect = operation.effect if operation else "acts"
        repeatable = key is not None or effect != "acts"
        line, reads = text + b"\n", effect == "reads"
        return RpcRequest(number, line, repeatable, reads, key, self._start, bool(made))

    def _rekeyed(self, call: RpcRequest, refusal: Refusal) -> RpcRequest | None:
        """A call whose first attempt was refused, with the key prefix that the lab asks for.

        None if the refusal is not about a key which the client has just made.
        """
        if not (call.key and call.key_is_new and (prefix := prefix_asked_for(refusal))):
            return None
        self._key_prefix, key = prefix, new_key(prefix)
        line = call.line.replace(strict_json(call.key), strict_json(key))
        return call._replace(line=line, key=key, key_is_new=False)

    def _next_events(self, after: int) -> RpcRequest:
        """Following events never starts a server, since that would undo every shutdown."""
        call = self._prepare("list_events", (), {"after": after, "wait_s": MAX_WAIT_S})
        return call._replace(starts_server=False)

    def _attach(self, call: RpcRequest) -> socket.socket:
        try:
            return attach(
                self.folder,
                "rpc",
                self.token,
                local_token=self.local_token,
                start=call.starts_server,
                timeout_s=min(self.timeout_s, START_DEADLINE_S),
            )
        except NotAttached as error:
            raise Refusal(error.code, str(error)) from None
        except ConfigError as error:
            raise Refusal("invalid_configuration", str(error)) from None


def submission(
    device_id: str, capability_id: str, arguments: JsonObject | None, key: str | None
) -> JsonObject:
    request = {"device_id": device_id, "capability_id": capability_id, "arguments": arguments or {}}
    return {"request": request | {"idempotency_key": key}, "wait_s": MAX_WAIT_S}


def result_of(reply: JsonObject) -> Any:
    """Raises `Refusal`."""
    if "error" not in reply:
        return reply["result"]
    refusal = reply["error"]["data"]
    raise Refusal(refusal["code"], refusal["message"], **refusal["details"])


def _checked_url(url: str) -> str:
    from benchgate.config.labfile import is_loopback

    try:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it must be like https://HOST:PORT")
    except ValueError as error:
        raise Refusal("invalid_configuration", f"{url!r} is not a lab's URL: {error}.") from None
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise Refusal("forbidden", "A token would cross the network in the clear. Use https://.")
    return parts.geturl().rstrip("/")


def content_of(parts: list[JsonObject]) -> bytes:
    """An attachment, from the answers of `get_attachment`."""
    return b"".join(a2b_base64(part["content_base64"]) for part in parts)
