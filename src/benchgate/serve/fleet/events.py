"""Copying the journal's events to a stream, in order, with no gap and no repeat.

An event's id is its sequence number in the stream. Each is published on the condition that the
stream ends with the one before, so the broker itself turns away a repeat or an event out of turn.
"""

import asyncio

import msgspec
from msgspec.structs import replace
from nats.aio.client import Client
from nats.js.api import Header

from benchgate.journal.journal import Journal

BATCH = 200
GATHER_S = 0.1
KEPT_S = 90 * 86_400


async def publish_events(client: Client, journal: Journal, stream: str, subject: str) -> None:
    """Catch up from where the stream ends, and then follow. It ends only by raising."""
    jetstream = client.jetstream(timeout=5)
    known = await jetstream.add_stream(name=stream, subjects=[subject], max_age=KEPT_S)
    after = known.state.last_seq
    while True:
        events = journal.events_after(after, BATCH)
        for event in events:
            if len(body := msgspec.json.encode(event)) > client.max_payload - 1024:
                body = msgspec.json.encode(replace(event, data={"too_large": True}))
            headers = {Header.EXPECTED_LAST_SEQUENCE.value: str(event.id - 1)}
            if event is events[-1]:  # That it is accepted shows that all before it were.
                after = (await jetstream.publish(subject, body, headers=headers)).seq
            else:
                await client.publish(subject, body, headers=headers)
        await asyncio.sleep(0 if len(events) == BATCH else GATHER_S)
