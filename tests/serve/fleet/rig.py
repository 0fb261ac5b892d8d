"""Benches with real servers, each on a link of its own to a real broker."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import nats

from bench.broker import PROGRAM, Broker
from tests.serve.fleet.proxy import Link
from tests.support.labs import MOCK_PUMP, LiveLab, require, until


class Fleet:
    def __init__(self, folder, stack, configuration):
        self.broker = stack.enter_context(Broker(folder / "broker", configuration))
        self.folder = folder
        self._stack = stack

    def bench(self, name, devices=MOCK_PUMP, settings="", *, folder=None, scheme="nats"):
        """A lab that is not served until something asks. Its `link` leads to the broker."""
        link = Link(self.broker)
        self._stack.callback(link.close)
        table = f'[fleet]\nurl = "{scheme}://127.0.0.1:{link.port}"\nbench = "{name}"\n{settings}\n'
        lab = LiveLab(self.folder / (folder or name), table + devices)
        self._stack.callback(lab.end)
        lab.link, lab.name, lab.devices = link, name, devices
        return lab

    def on_broker(self, work):
        """The result of `await work(client)`, on a plain NATS connection."""

        async def connected():
            client = await nats.connect(f"nats://127.0.0.1:{self.broker.port}")
            try:
                return await work(client)
            finally:
                await client.close()

        return asyncio.run(connected())

    def streams(self, lab, part=lambda message: json.loads(message.data)):
        """The events in each of a bench's streams, or another part of their messages."""

        async def read(client):
            jetstream, streams = client.jetstream(timeout=30), []
            for info in await jetstream.streams_info():
                if (name := info.config.name).startswith(f"benchgate-lab-{lab.name}-"):
                    numbers = range(1, info.state.last_seq + 1)
                    found = await asyncio.gather(*(jetstream.get_msg(name, n) for n in numbers))
                    streams.append(list(map(part, found)))
            return streams

        return self.on_broker(read)


@contextmanager
def fleet_in(folder, configuration=""):
    require(PROGRAM, "A test of the fleet")
    with ExitStack() as stack:
        yield Fleet(folder, stack, configuration)


def at_once(work, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


def seen_from(lab):
    return {other["bench"]: other for other in lab.agent.list_benches()["others"]}


def joined(*labs):
    """Serve the labs, and wait until each can reach all the others and knows their devices."""

    def sees_all(lab):
        seen = seen_from(lab)
        reached = {
            name
            for name, other in seen.items()
            if other["reachable"] and (other["device_count"] or name not in equipped)
        }
        return lab.agent.list_benches()["joined"] and reached >= names - {lab.name}

    names = {lab.name for lab in labs}
    equipped = {lab.name for lab in labs if lab.devices}
    at_once(lambda lab: until(lambda: sees_all(lab), f"{lab.name} to join"), labs)
    return labs


def events(lab, kind=None):
    found = []
    while page := lab.agent.list_events(after=len(found), limit=1000)["events"]:
        found += page
    return [event for event in found if kind in (None, event["kind"])]


def is_latched(lab):
    return lab.agent.inspect_device("pump")["latch"] is not None


def stops_delivered(*labs):
    until(lambda: not any(o["stop_owed"] for lab in labs for o in seen_from(lab).values()))


def reset(*labs):
    for lab in labs:
        for device in lab.agent.list_devices():
            name = device["device_id"]
            if ":" not in name and lab.agent.inspect_device(name)["latch"]:
                lab.operator.reset_device(name, "checked")
