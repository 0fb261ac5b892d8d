"""The Python client."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import msgspec

from benchgate.api.operation import MAX_WAIT_S
from benchgate.client.calls import BaseClient, RpcRequest, content_of, result_of, submission
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.model.run import FINAL

if TYPE_CHECKING:
    from benchgate.client.operations import Event, ExecutionRecord, Operations
    from benchgate.client.remote import Remote
else:
    Operations = object


class _Connection:
    def __init__(self, link: socket.socket, timeout_s: float) -> None:
        link.settimeout(timeout_s)
        self._link = link
        self._lines = link.makefile("rb")

    def exchange(self, line: bytes) -> JsonObject:
        self._link.sendall(line)
        reply = self._lines.readline()
        if not reply.endswith(b"\n"):
            raise ConnectionError("the server closed the connection")
        decoded: JsonObject = msgspec.json.decode(reply)
        return decoded

    def close(self) -> None:
        self._lines.close()
        self._link.close()


class BlockingClient(BaseClient):
    """All of `Client` but the types of its operations."""

    def call(self, operation: str, /, *arguments: Any, **params: Any) -> Any:
        """Carry out an operation. If its reply is lost, it is sent once more, if that is safe."""
        return self._carry_out(self._prepare(operation, arguments, params))

    def run(
        self,
        device_id: str,
        capability_id: str,
        arguments: JsonObject | Any = None,
        *,
        idempotency_key: str | None = None,
    ) -> "ExecutionRecord":
        """Submit a run, and give its record once it is final, whichever way it ended."""
        # `arguments` admits Any, because mypy finds no dict in `request["arguments"]` of a literal.
        asked = submission(device_id, capability_id, arguments, idempotency_key)
        record: ExecutionRecord = self.call("submit_execution", **asked)
        return record if record["status"] in FINAL else self.wait(record["run_id"])

    def wait(self, run_id: str) -> "ExecutionRecord":
        """A run's record, once it is final."""
        while True:
            record: ExecutionRecord = self.call("get_execution", run_id, MAX_WAIT_S)
            if record["status"] in FINAL:
                return record

    def read_attachment(self, run_id: str, name: str) -> bytes:
        """The whole of a file that a run's result lists."""
        parts = [self.call("get_attachment", run_id, name)]
        while offset := parts[-1]["next_offset"]:
            parts.append(self.call("get_attachment", run_id, name, offset))
        return content_of(parts)

    def events(self, after: int = 0) -> Iterator["Event"]:
        """Every event that follows the id `after`, until you stop reading or the server ends."""
        page = self.call("list_events", after=after)
        while True:
            yield from page["events"]
            page = self._carry_out(self._next_events(page["last_id"]))

    def _carry_out(self, call: RpcRequest) -> Any:
        try:
            return result_of(self._exchange(call))
        except Refusal as refusal:
            if rekeyed := self._rekeyed(call, refusal):
                return self._carry_out(rekeyed)
            raise
        except OSError as error:
            call.raise_unless_retried(error)
        with call.retrying():
            return result_of(self._exchange(call))

    def _exchange(self, call: RpcRequest) -> JsonObject:
        """Send a call once, and give the reply. A subclass may supply another way to the lab."""
        if self.url:
            return self._remote.exchange(call.line)
        try:
            # An idle connection may lead to a server that has since ended, which would leave the
            # outcome of a call that cannot be repeated in needless doubt.
            connection = self._idle.pop() if call.repeatable else None
        except IndexError:
            connection = None
        connection = connection or _Connection(self._attach(call), self.timeout_s)
        try:
            reply = connection.exchange(call.line)
        except BaseException:
            connection.close()
            self._close_idle()
            raise
        if not call.repeatable:
            self._close_idle()
        self._idle.append(connection)
        return reply

    def close(self) -> None:
        """Disconnect. Runs go on."""
        self._close_idle()
        if remote := self.__dict__.pop("_remote", None):
            remote.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _idle(self) -> list[_Connection]:
        return []

    @cached_property
    def _remote(self) -> "Remote":
        from benchgate.client.remote import Remote

        return Remote(str(self.url), self.token, self.timeout_s)

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


class Client(BlockingClient, Operations):
    """A lab, by its folder or its URL. Threads may share one: a stop never queues behind a wait.

    Each operation is a method. Results are plain JSON values, and a refusal is raised as `Refusal`.
    """
