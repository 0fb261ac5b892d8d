"""Being one of the fleet: joining, keeping up with the others, and joining again after a loss."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from uuid import uuid4

from nats.aio.msg import Msg
from nats.js.kv import KeyValue

from benchgate.api.needs import Needs
from benchgate.config.fleet import FleetConfig
from benchgate.config.folder import ConfigError
from benchgate.journal.sqlite import StorageFailed
from benchgate.lab.lab import Lab
from benchgate.lab.tasks import cancel_and_wait
from benchgate.present.remedies import Voice
from benchgate.serve.fleet.answering import PeerServer
from benchgate.serve.fleet.broker import BROKER_FAULTS, Broker, Connection
from benchgate.serve.fleet.calling import Calls
from benchgate.serve.fleet.claim import Claim
from benchgate.serve.fleet.directory import Directory
from benchgate.serve.fleet.events import EventCopy
from benchgate.serve.fleet.wire import (
    BEAT_S,
    NEEDS_PER_BEAT,
    Beat,
    Listing,
    Subjects,
    packed,
    unpacked,
)
from benchgate.serve.gateway import Gateway

log = logging.getLogger(__name__)

RETRY_S = 0.5
RETRY_NAME_S = 5
FIRST_BEATS_S = 0.05


class Member:
    def __init__(self, lab: Lab, config: FleetConfig) -> None:
        self.name = config.bench
        self.bucket: KeyValue | None = None
        """The fleet's directory, for as long as this bench is in the fleet."""
        self.fault: Exception | None = ConnectionError("the broker has not answered yet")
        """Why it is not."""
        self.tried = asyncio.Event()
        self.directory = Directory(lab.journal, self.name)
        self._subjects = Subjects(config.name)
        self.calls = Calls(self._subjects, self.name)
        self._process = uuid4().hex[:12]
        self._connections = 0
        self._needs = lab.needs
        self._broker = Broker(config, lab.services.folder)
        self._server = PeerServer(Gateway(lab, voice=Voice(self.name)), self.name)
        self._claim = Claim(lab, self._subjects, self.name, self._process)
        self._events = EventCopy(lab.journal, self._subjects, self.name)

    async def stay_joined(self) -> None:
        """Join, and join again whatever goes wrong, until cancelled."""
        said = None
        while True:
            try:
                await self._take_part(await self._broker.connect())
            except Exception as fault:
                self.fault = fault
                if in_words(fault) != said:
                    said = in_words(fault)
                    log.warning("This bench is not in the fleet: %s", said)
            self.tried.set()
            await asyncio.sleep(RETRY_NAME_S if isinstance(self.fault, ConfigError) else RETRY_S)

    async def _take_part(self, connection: Connection) -> None:
        """It ends only by raising."""
        self._connections += 1
        duties = [asyncio.create_task(_until_lost(connection))]
        try:
            bucket = await connection.jetstream().create_key_value(bucket=self._subjects.bucket)
            await self._claim.stake(connection, bucket, self._events)
            await self._listen(connection)
            self.bucket, self.fault = bucket, None
            duties.append(asyncio.create_task(self._keep_beating(connection)))
            duties += [
                asyncio.create_task(_retrying(duty))
                for duty in (
                    partial(self._follow_directory, bucket),
                    partial(self._claim.keep_up, bucket),
                    partial(self._events.keep_up, connection),
                )
            ]
            done, _ = await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            self.bucket = None
            self.fault = self.fault or ConnectionError("the connection was lost")
            try:
                await connection.hang_up()
            finally:
                for peer in self.directory.peers.values():
                    peer.lost()
                await cancel_and_wait(*duties)

    async def _listen(self, connection: Connection) -> None:
        async def on_beat(message: Msg) -> None:
            if (beat := unpacked(message.data, Beat)).bench != self.name:
                self.directory.heard(beat)
                if beat.asks_for_beats:
                    await self._beat(connection)

        subjects, name = self._subjects, self.name
        await self.calls.use(connection)
        await self._server.listen(
            connection, subjects.stops(name), subjects.calls(name, self._process)
        )
        await connection.subscribe(subjects.beats, cb=on_beat)
        await self._beat(connection, asking=True)

    async def _beat(self, connection: Connection, *, asking: bool = False) -> None:
        clock_s = asyncio.get_running_loop().time()
        found = self._needs.current()
        needs = Needs(found[:NEEDS_PER_BEAT], len(found))
        beat = Beat(self.name, self._process, self._connections, clock_s, asking, needs)
        await connection.publish(self._subjects.beats, packed(beat))

    async def _keep_beating(self, connection: Connection) -> None:
        while True:
            await asyncio.sleep(BEAT_S)
            for peer in self.directory.peers.values():
                if peer.beat and not peer.reachable:
                    peer.lost()
            await self._beat(connection)

    async def _follow_directory(self, bucket: KeyValue) -> None:
        async for entry in await bucket.watchall():
            if entry is None:  # The directory has been read to its end.
                await asyncio.sleep(FIRST_BEATS_S)
                self.tried.set()
                continue
            with suppress(ValueError):
                listing = None if entry.operation else unpacked(entry.value or b"", Listing)
                if entry.key == self.name:
                    self._claim.check(entry.revision or 0, listing)
                elif listing:
                    self.directory.listed(entry.key, listing)
                else:
                    self.directory.forget(entry.key)


def in_words(fault: Exception) -> str:
    return str(fault) or type(fault).__name__


async def _until_lost(connection: Connection) -> None:
    await connection.lost.wait()
    raise connection.last_error or ConnectionError("the connection was lost")


async def _retrying(duty: Callable[[], Awaitable[None]]) -> None:
    """What needs storage may fail for a while, and calls and stops must go on."""
    said = None
    while True:
        try:
            await duty()
        except (*BROKER_FAULTS, StorageFailed) as fault:
            if in_words(fault) != said:
                said = in_words(fault)
                log.warning("The fleet's storage failed, and will be tried again: %s", said)
        await asyncio.sleep(RETRY_S)
