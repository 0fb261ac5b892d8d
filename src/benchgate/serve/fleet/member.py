"""Being one of the fleet: claiming the bench's name and staying connected."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from uuid import uuid4

import nats.errors
import nats.js.errors
from msgspec import convert, to_builtins
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.kv import KeyValue

from benchgate.config.fleet import FleetConfig
from benchgate.config.folder import ConfigError
from benchgate.config.labfile import mistake
from benchgate.lab import standing
from benchgate.lab.handlers import Handlers
from benchgate.model.device import DeviceSummary
from benchgate.platform import now
from benchgate.serve.fleet.broker import Broker, hang_up
from benchgate.serve.fleet.directory import Directory, Peer
from benchgate.serve.fleet.events import publish_events
from benchgate.serve.fleet.host import Host
from benchgate.serve.fleet.names import qualify
from benchgate.serve.fleet.wire import BEAT_S, Beat, Listing, Subjects, packed, unpacked
from benchgate.serve.fsp.face import description_of

log = logging.getLogger(__name__)

RETRY_S = 0.5
RELIST_S = 60
_BROKER_FAULTS = (OSError, nats.errors.Error)


class Member:
    def __init__(self, handlers: Handlers, config: FleetConfig) -> None:
        self.name = config.bench
        self.subjects = Subjects(config.name)
        self.client: Client | None = None
        """The connection, for as long as this bench is in the fleet."""
        self.bucket: KeyValue | None = None
        self.fault: Exception | None = None
        """Why it is not."""
        self.tried = asyncio.Event()
        self._lab = handlers.lab
        self.directory = Directory(self._lab.journal, self.name)
        self._broker = Broker(config, self._lab.services.folder)
        self._host = Host(handlers, self.name)
        self._process = uuid4().hex[:12]
        self._connection = 0
        self._inbox = f"_INBOX.{self._process}"
        self._numbers = itertools.count()
        self._awaited: dict[str, asyncio.Future[bytes]] = {}

    async def stay_joined(self) -> None:
        """Join, and join again whenever the connection is lost."""
        while True:
            self._connection += 1
            faults: list[Exception] = []
            try:
                await self._take_part(faults)
            except ConfigError as error:
                faults = [error]
            except _BROKER_FAULTS as error:
                faults = faults or [error]
            fault = faults[-1] if faults else ConnectionError("the connection was lost")
            if str(fault) != str(self.fault):
                log.warning("This bench is not in the fleet: %s", fault or type(fault).__name__)
            self.fault = fault
            self.tried.set()
            await asyncio.sleep(RETRY_S * (10 if isinstance(fault, ConfigError) else 1))

    async def exchange(self, peer: Peer, subject: str, data: bytes, patience_s: float) -> bytes:
        """Send a request. The wait for its answer also ends when the peer or the broker is lost."""
        if self.client is None:
            raise nats.errors.NoRespondersError
        inbox = f"{self._inbox}.{next(self._numbers)}"
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._awaited[inbox] = answer
        peer.calls.add(answer)
        try:
            async with asyncio.timeout(patience_s):
                await self.client.publish(subject, data, reply=inbox)
                return await answer
        finally:
            del self._awaited[inbox]
            peer.calls.discard(answer)

    async def _take_part(self, faults: list[Exception]) -> None:
        lost = asyncio.Event()
        client = await self._broker.connect(lost, faults)
        duties: list[asyncio.Task[None]] = []
        try:
            self.bucket = bucket = await client.jetstream(timeout=2).create_key_value(
                bucket=self.subjects.bucket
            )
            await self._claim_name(client, bucket)
            await self._listen(client)
            self.client, self.fault = client, None
            stream = self.subjects.events(self.name, self._lab.journal.identity("journal"))
            duties = [
                asyncio.create_task(self._keep_beating(client)),
                asyncio.create_task(_persevering(lambda: self._follow_directory(bucket))),
                asyncio.create_task(_persevering(lambda: self._keep_listed(bucket))),
                asyncio.create_task(
                    _persevering(lambda: publish_events(client, self._lab.journal, *stream))
                ),
            ]
            await lost.wait()
        finally:
            self.client = self.bucket = None
            for peer in self.directory.peers.values():
                peer.lost()
            await hang_up(client, *duties)

    async def _claim_name(self, client: Client, bucket: KeyValue) -> None:
        """A name belongs to one journal, since the keys that prevent a second run are there."""
        with suppress(nats.errors.NoRespondersError, TimeoutError):
            await client.request(self.subjects.roll_call(self.name), timeout=0.5)
            raise mistake(("fleet", "bench"), f"another server is in the fleet as {self.name!r}")
        listing = self._listing()
        try:
            await bucket.create(self.name, packed(listing))
        except nats.js.errors.KeyWrongLastSequenceError:
            if (
                unpacked((await bucket.get(self.name)).value or b"", Listing).lab_id
                != listing.lab_id
            ):
                raise mistake(
                    ("fleet", "bench"),
                    f"the name {self.name!r} belongs to another lab. If that has gone for good, "
                    "run "
                    f"`benchgate benches --forget {self.name}` at any bench",
                ) from None

    async def _listen(self, client: Client) -> None:
        background = self._lab.services.background

        async def answer(message: Msg) -> None:
            reply = await self._host.answer(message.data, client.max_payload)
            with suppress(*_BROKER_FAULTS):
                await client.publish(message.reply, reply)

        async def on_call(message: Msg) -> None:
            background.start(answer(message))

        async def on_answer(message: Msg) -> None:
            if (awaited := self._awaited.get(message.subject)) and not awaited.done():
                if message.headers and message.headers.get("Status") == "503":
                    awaited.set_exception(nats.errors.NoRespondersError())
                else:
                    awaited.set_result(message.data)

        async def on_roll_call(message: Msg) -> None:
            await message.respond(b"")

        async def on_beat(message: Msg) -> None:
            if (beat := unpacked(message.data, Beat)).bench != self.name:
                self.directory.heard(beat)
                if beat.asks_for_beats:
                    await self._beat(client)

        await client.subscribe(f"{self._inbox}.*", cb=on_answer)
        await client.subscribe(self.subjects.stops(self.name), cb=on_call)
        await client.subscribe(self.subjects.calls(self.name, self._process), cb=on_call)
        await client.subscribe(self.subjects.roll_call(self.name), cb=on_roll_call)
        await client.subscribe(self.subjects.beats, cb=on_beat)
        await self._beat(client, asking=True)

    async def _beat(self, client: Client, *, asking: bool = False) -> None:
        clock_s = asyncio.get_running_loop().time()
        beat = Beat(self.name, self._process, self._connection, clock_s, asking)
        await client.publish(self.subjects.beats, packed(beat))

    async def _keep_beating(self, client: Client) -> None:
        while True:
            await asyncio.sleep(BEAT_S)
            for peer in self.directory.peers.values():
                if peer.beat and not peer.reachable:
                    peer.lost()
            await self._beat(client)

    async def _follow_directory(self, bucket: KeyValue) -> None:
        async for entry in await bucket.watchall():
            if entry is None:  # The directory has been read to its end.
                await asyncio.sleep(0.05)  # For the beats that we asked for.
                self.tried.set()
            elif entry.operation:
                self.directory.forget(entry.key)
            else:
                with suppress(ValueError):
                    self.directory.listed(entry.key, unpacked(entry.value or b"", Listing))

    async def _keep_listed(self, bucket: KeyValue) -> None:
        listed = None
        for second in itertools.count():
            # A reload or a driver that loads late is what makes a new furnishing.
            if listed is not self._lab.roster.furnishing or second % RELIST_S == 0:
                listed = self._lab.roster.furnishing
                await bucket.put(self.name, packed(self._listing()))
            await asyncio.sleep(1)

    def _listing(self) -> Listing:
        devices = self._lab.roster.devices.values()
        summaries = to_builtins([standing.summary_of(device) for device in devices])
        qualify(summaries, self.name)
        return Listing(
            lab_id=self._lab.journal.identity("lab"),
            seen_at=now(),
            devices=convert(summaries, list[DeviceSummary]),
            descriptions={
                f"{self.name}:{each.device_id}": description_of(each) for each in devices
            },
        )


async def _persevering(duty: Callable[[], Awaitable[None]]) -> None:
    """What needs the broker's storage may fail for a while, and calls and stops must go on."""
    said = None
    while True:
        try:
            await duty()
        except nats.errors.ConnectionClosedError:
            return
        except _BROKER_FAULTS as error:
            if said != (said := str(error)):
                log.warning("The broker's storage failed, and will be tried again: %s", error)
        await asyncio.sleep(RETRY_S)
