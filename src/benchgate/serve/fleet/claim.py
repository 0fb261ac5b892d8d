"""This bench's entry in the directory, which is its claim to its name.

A name belongs to one journal, since the keys that prevent a second run are there, and to one
server at a time. Each write of the entry names the revision that it replaces, so the broker
decides between two servers that claim at once.
"""

import asyncio
import itertools
from contextlib import suppress

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.errors import KeyNotFoundError, KeyWrongLastSequenceError
from nats.js.kv import KeyValue

from benchgate.config.folder import ConfigError
from benchgate.config.labfile import mistake
from benchgate.journal.reader import Reader
from benchgate.lab.devices import status
from benchgate.lab.lab import Lab
from benchgate.platform import now
from benchgate.present.remedies import Voice
from benchgate.serve.fleet.events import EventCopy
from benchgate.serve.fleet.names import qualified_summary
from benchgate.serve.fleet.wire import Listing, Subjects, packed, unpacked
from benchgate.serve.fsp.methods import description_of

ROLL_CALL_S = 1.0
RELIST_S = 60


class Displaced(Exception):
    def __str__(self) -> str:
        return "its entry in the directory was changed by someone else"


class Claim:
    def __init__(self, lab: Lab, subjects: Subjects, name: str, process: str) -> None:
        self._lab = lab
        self._lab_id = lab.journal.read_blocking(Reader.identity, "lab")
        self._roll_call = subjects.roll_call(name)
        self._name = name
        self._process = process
        self._revision = 0

    async def stake(self, client: Client, bucket: KeyValue, events: EventCopy) -> None:
        """Raises `ConfigError` if the name is taken."""
        while True:
            entry = None
            # NATS 2.9 crashes at a read of a bucket that another bench is still creating.
            if (await bucket.status()).values:
                with suppress(KeyNotFoundError):
                    entry = await bucket.get(self._name)
            holder = unpacked(entry.value or b"", Listing) if entry else None
            still_ours = holder and holder.process == self._process
            if holder and not still_ours:
                await self._check_holder(client, holder, events)
            # Before the write, so that whoever reads the new entry gets an answer.
            answering = await client.subscribe(self._roll_call, cb=_present)
            if entry and still_ours:  # With no write, so that a full broker still carries stops.
                self._revision = entry.revision or 0
                return
            listing = self._listing()
            with suppress(KeyWrongLastSequenceError):
                self._revision = await (
                    bucket.update(self._name, listing, entry.revision)
                    if entry
                    else bucket.create(self._name, listing)
                )
                return
            await answering.unsubscribe()

    async def keep_up(self, bucket: KeyValue) -> None:
        """Keep the entry's devices current. It ends only by raising."""
        listed = None
        for second in itertools.count():
            # A reload or a driver that loads late is what makes a new setup.
            labware_setup = self._lab.ledger.setup
            if labware_setup is not listed or second % RELIST_S == 0:
                try:
                    self._revision = await bucket.update(
                        self._name, self._listing(), self._revision
                    )
                except KeyWrongLastSequenceError:
                    raise Displaced from None
                listed = labware_setup
            await asyncio.sleep(1)

    def check(self, revision: int, listing: Listing | None) -> None:
        """Raises `Displaced` if a change of the entry has taken the name from this server."""
        if revision > self._revision and (listing is None or listing.process != self._process):
            raise Displaced

    async def _check_holder(self, client: Client, holder: Listing, events: EventCopy) -> None:
        # Silence is no objection: the broker keeps a dead PC's connection for minutes.
        with suppress(nats.errors.NoRespondersError, TimeoutError):
            await client.request(self._roll_call, timeout=ROLL_CALL_S)
            raise mistake(("fleet", "bench"), f"another server is in the fleet as {self._name!r}")
        if holder.lab_id != self._lab_id:
            raise self._taken("another lab")
        if await events.has_forked(client):
            raise self._taken("another copy of this lab, whose journal has what this one lacks")

    def _taken(self, by: str) -> ConfigError:
        return mistake(
            ("fleet", "bench"),
            f"the name {self._name!r} belongs to {by}. If that has gone for good, run "
            f"`benchgate benches --forget {self._name}` at another bench",
        )

    def _listing(self) -> bytes:
        devices = self._lab.registry.devices.values()
        listing = Listing(
            lab_id=self._lab_id,
            process=self._process,
            seen_at=now(),
            devices=[
                qualified_summary(Voice(self._name).result(status.summary_of(d)), self._name)
                for d in devices
            ],
            descriptions={f"{self._name}:{d.device_id}": description_of(d) for d in devices},
        )
        return packed(listing)


async def _present(roll_call: Msg) -> None:
    await roll_call.respond(b"")
