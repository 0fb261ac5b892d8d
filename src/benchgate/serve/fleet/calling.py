"""Calling another bench. Silence is never taken for a no."""

import asyncio
import itertools
from typing import Any

import msgspec
from nats.aio.client import Client
from nats.aio.msg import Msg

from benchgate.lab.computing import off_loop_if, sized_by
from benchgate.model import chunked_json
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.model.shapes import parse_as
from benchgate.serve.fleet.broker import BROKER_FAULTS
from benchgate.serve.fleet.directory import Peer
from benchgate.serve.fleet.wire import (
    STOP,
    TRANSIT_S,
    Answer,
    PeerRequest,
    Subjects,
    is_compressed,
    packed,
    unpacked,
)

_HUGE_BYTES = 2**20


class Silence(Exception):
    """A call was sent, and it is not known what came of it."""


class Calls:
    def __init__(self, subjects: Subjects, bench: str) -> None:
        self._subjects = subjects
        self._bench = bench
        self._client: Client | None = None
        self._inbox = ""
        self._numbers = itertools.count()
        self._awaited: dict[str, asyncio.Future[Msg | None]] = {}

    async def use(self, client: Client) -> None:
        """Make calls on a connection, for as long as it lasts."""
        self._inbox = client.new_inbox()
        await client.subscribe(f"{self._inbox}.*", cb=self._on_answer)
        self._client = client

    async def make(
        self, peer: Peer, caller: Caller, method: str, params: Any, shape: Any, patience_s: float
    ) -> Any:
        """The result, as `shape`. Raises `Silence`, or a `Refusal` if nothing was started."""
        if not (client := self._client) or not client.is_connected:
            raise peer.unreachable()
        if method == STOP:  # Tried however long the bench has been silent.
            subject, expires_s = self._subjects.stops(peer.name), None
        elif peer.beat and peer.reachable:
            subject = self._subjects.calls(peer.name, peer.beat.process)
            expires_s = peer.clock_s() + TRANSIT_S
        else:
            raise peer.unreachable()
        request = PeerRequest(method, params, caller, self._bench, expires_s, patience_s)
        data = await sized_by(params, packed, request)
        if len(data) > (bound := client.max_payload):
            message = (
                f"The request is larger than the broker takes, {bound} bytes. Send it to bench "
                f"{peer.name} itself."
            )
            raise Refusal("limit_exceeded", message, limit="fleet_bytes", bound=bound)
        try:
            if (reply := await self._exchange(client, peer, subject, data, patience_s)) is None:
                raise Silence
            if reply.headers and reply.headers.get("Status") == "503":  # Nobody was listening.
                raise peer.unreachable()
            # A stop's answer must not queue behind other large work.
            large = is_compressed(reply.data) and method != STOP
            answer = await off_loop_if(large, unpacked, reply.data, Answer)
            if answer.error is None:
                return await off_loop_if(
                    len(answer.result) > _HUGE_BYTES, _read, answer.result, shape
                )
        except (*BROKER_FAULTS, ValueError):
            raise Silence from None
        if answer.error.code == "outcome_unknown":
            raise Silence(answer.error.message)
        raise Refusal.of(answer.error)

    async def _exchange(
        self, client: Client, peer: Peer, subject: str, data: bytes, patience_s: float
    ) -> Msg | None:
        """None if the time runs out, or the peer or the broker is lost."""
        loop, inbox = asyncio.get_running_loop(), f"{self._inbox}.{next(self._numbers)}"
        reply: asyncio.Future[Msg | None] = loop.create_future()
        self._awaited[inbox] = reply
        peer.calls.add(reply)
        # Not asyncio.timeout: that works by cancelling, which `publish` can swallow.
        timer = loop.call_later(patience_s, self._deliver, inbox, None)
        try:
            await client.publish(subject, data, reply=inbox)
            return await reply
        finally:
            timer.cancel()
            del self._awaited[inbox]
            peer.calls.discard(reply)

    async def _on_answer(self, message: Msg) -> None:
        self._deliver(message.subject, message)

    def _deliver(self, inbox: str, message: Msg | None) -> None:
        if (reply := self._awaited.get(inbox)) and not reply.done():
            reply.set_result(message)


def _read(result: msgspec.Raw, shape: Any) -> Any:
    if len(result) <= _HUGE_BYTES:
        return msgspec.json.decode(result, type=shape)
    return parse_as(chunked_json.decode(bytes(result)), shape)
