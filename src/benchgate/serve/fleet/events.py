"""Copying the journal's events to a stream, in order, with no gap and no repeat.

An event's id is its sequence number in the stream. Each is published on the condition that the
stream ends with the one before, so the broker itself turns away a repeat or an event out of turn.
"""

import asyncio
import secrets

import msgspec
from msgspec.structs import replace
from nats.aio.client import Client
from nats.js.api import Header
from nats.js.errors import NotFoundError

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.reader import Reader
from benchgate.model.audit import Event
from benchgate.serve.fleet.wire import Subjects

BATCH = 200
GATHER_S = 0.1
KEPT_S = 90 * 86_400
_HEADER_BYTES = 1024


class EventCopy:
    def __init__(self, journal: Journal, subjects: Subjects, bench: str) -> None:
        self._journal = journal
        self._subjects = subjects
        self._bench = bench

    async def has_forked(self, client: Client) -> bool:
        """Whether the stream ends with an event that only another copy of the journal has."""
        jetstream, (stream, _) = client.jetstream(), await self._names()
        try:
            last = (await jetstream.stream_info(stream)).state.last_seq
            if last > await self._journal.read(Reader.last_event_id):
                return True
            message = await jetstream.get_msg(stream, last) if last else None
        except NotFoundError:  # There is no stream yet, or its events have all expired.
            return False
        if message is None:
            return False
        theirs = msgspec.json.decode(message.data or b"", type=Event)
        (ours,) = await self._journal.read(Reader.events_after, last - 1, 1)
        return replace(ours, data={}) != replace(theirs, data={})

    async def keep_up(self, client: Client) -> None:
        """Catch up from where the stream ends, and then follow. It ends only by raising."""
        if await self.has_forked(client):  # Its ids are taken there, so it needs its own stream.
            await self._journal.commit(changes.fact_changed("fleet/fork", secrets.randbits(32)))
        jetstream, (stream, subject) = client.jetstream(), await self._names()
        known = await jetstream.add_stream(name=stream, subjects=[subject], max_age=KEPT_S)
        after = known.state.last_seq
        while True:
            events, head = await self._journal.await_events_after(after, BATCH, 0)
            for event in events:
                if len(body := msgspec.json.encode(event)) > client.max_payload - _HEADER_BYTES:
                    body = msgspec.json.encode(replace(event, data={"too_large": True}))
                headers = {
                    Header.EXPECTED_LAST_SEQUENCE.value: str(event.id - 1),
                    "Benchgate-Head-Entry": str(head.entry),
                    "Benchgate-Head-Hash": head.hash,
                }
                if event is events[-1]:  # That it is accepted shows that all before it were.
                    after = (await jetstream.publish(subject, body, headers=headers)).seq
                else:
                    await client.publish(subject, body, headers=headers)
            await asyncio.sleep(0 if len(events) == BATCH else GATHER_S)

    async def _names(self) -> tuple[str, str]:
        fork = (await self._journal.read(Reader.facts, "fleet/fork")).get("", "")
        identity = await self._journal.read(Reader.identity, "journal")
        return self._subjects.events(self._bench, identity + fork)
