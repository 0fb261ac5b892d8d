"""The Python client, for asyncio."""

import asyncio
from collections.abc import AsyncIterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import msgspec

from benchgate.api.operation import MAX_WAIT_S
from benchgate.client.calls import BaseClient, RpcRequest, content_of, result_of, submission
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.model.run import FINAL

if TYPE_CHECKING:
    from benchgate.client.operations import AsyncOperations, Event, ExecutionRecord
    from benchgate.client.remote import AsyncRemote
else:
    AsyncOperations = object


class _Connection(asyncio.Protocol):
    """Carries any number of calls at once, and matches the replies to them by id."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._replies: dict[int, asyncio.Future[JsonObject]] = {}
        self._partial = bytearray()

    async def exchange(self, call: RpcRequest, timeout_s: float) -> JsonObject:
        self.transport.write(call.line)
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[JsonObject] = loop.create_future()
        self._replies[call.id] = reply
        timer = loop.call_later(timeout_s, _fail, reply, TimeoutError)
        try:
            return await reply
        finally:
            timer.cancel()
            del self._replies[call.id]

    def data_received(self, data: bytes) -> None:
        self._partial += data
        if b"\n" in data:
            *lines, self._partial = self._partial.split(b"\n")
            for reply in map(msgspec.json.decode, lines):
                if (waiting := self._replies.get(reply["id"])) and not waiting.done():
                    waiting.set_result(reply)

    def connection_lost(self, exc: Exception | None) -> None:
        for waiting in self._replies.values():
            _fail(waiting, ConnectionError("the server closed the connection"))


def _fail(reply: asyncio.Future[JsonObject], error: OSError | type[OSError]) -> None:
    if not reply.done():
        reply.set_exception(error)


class AsyncClient(BaseClient, AsyncOperations):
    """`Client`, with every method a coroutine. Tasks may share one."""

    _connection: _Connection | None = None

    async def call(self, operation: str, /, *arguments: Any, **params: Any) -> Any:
        """Carry out an operation. If its reply is lost, it is sent once more, if that is safe."""
        return await self._carry_out(self._prepare(operation, arguments, params))

    async def run(
        self,
        device_id: str,
        capability_id: str,
        arguments: JsonObject | Any = None,
        *,
        idempotency_key: str | None = None,
    ) -> "ExecutionRecord":
        """Submit a run, and give its record once it is final, whichever way it ended."""
        asked = submission(device_id, capability_id, arguments, idempotency_key)
        record: ExecutionRecord = await self.call("submit_execution", **asked)
        return record if record["status"] in FINAL else await self.wait(record["run_id"])

    async def wait(self, run_id: str) -> "ExecutionRecord":
        """A run's record, once it is final."""
        while True:
            record: ExecutionRecord = await self.call("get_execution", run_id, MAX_WAIT_S)
            if record["status"] in FINAL:
                return record

    async def read_attachment(self, run_id: str, name: str) -> bytes:
        """The whole of a file that a run's result lists."""
        parts = [await self.call("get_attachment", run_id, name)]
        while offset := parts[-1]["next_offset"]:
            parts.append(await self.call("get_attachment", run_id, name, offset))
        return content_of(parts)

    async def events(self, after: int = 0) -> AsyncIterator["Event"]:
        """Every event that follows the id `after`, until you stop reading or the server ends."""
        page = await self.call("list_events", after=after)
        while True:
            for event in page["events"]:
                yield event
            page = await self._carry_out(self._next_events(page["last_id"]))

    async def close(self) -> None:
        """Disconnect. Runs go on."""
        if self._connection:
            self._connection.transport.close()
            await asyncio.sleep(0)
        if remote := self.__dict__.pop("_remote", None):
            await remote.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _carry_out(self, call: RpcRequest) -> Any:
        try:
            return result_of(await self._exchange(call))
        except Refusal as refusal:
            if rekeyed := self._rekeyed(call, refusal):
                return await self._carry_out(rekeyed)
            raise
        except OSError as error:
            call.raise_unless_retried(error)
        with call.retrying():
            return result_of(await self._exchange(call))

    async def _exchange(self, call: RpcRequest) -> JsonObject:
        if self.url:
            return await self._remote.exchange(call.line)
        connection = self._open_connection() or await self._connect(call)
        return await connection.exchange(call, self.timeout_s)

    def _open_connection(self) -> _Connection | None:
        connection = self._connection
        return connection if connection and not connection.transport.is_closing() else None

    async def _connect(self, call: RpcRequest) -> _Connection:
        async with self._connecting:
            if connection := self._open_connection():
                return connection
            link = await asyncio.to_thread(self._attach, call)
            loop = asyncio.get_running_loop()
            transport, connection = await loop.create_connection(_Connection, sock=link)
            connection.transport, self._connection = transport, connection
            return connection

    @cached_property
    def _connecting(self) -> asyncio.Lock:
        return asyncio.Lock()

    @cached_property
    def _remote(self) -> "AsyncRemote":
        from benchgate.client.remote import AsyncRemote

        return AsyncRemote(str(self.url), self.token, self.timeout_s)
