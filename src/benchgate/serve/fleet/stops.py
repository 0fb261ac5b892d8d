"""The e-stop across benches: sent to all at once, and again until each has answered."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

import msgspec
from msgspec import Struct

from benchgate.api.discovery import DeviceStop
from benchgate.api.safety import Stopped
from benchgate.config.latches import PendingStop, read_pending_stops, stop_reason, write_latches
from benchgate.journal import changes
from benchgate.journal.reader import Reader
from benchgate.journal.sqlite import StorageFailed
from benchgate.lab.services import Services
from benchgate.model.data import brief
from benchgate.model.device_state import FIRST_REPEAT_S
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.serve.fleet.calling import Silence
from benchgate.serve.fleet.directory import Peer
from benchgate.serve.fleet.member import Member
from benchgate.serve.fleet.names import bench_of
from benchgate.serve.fleet.wire import STOP

ANSWER_S = 0.97
"""Just more than a bench gives its own drivers, and still within the second."""
MAX_REPEAT_S = 1.0
PENDING_POLL_S = 0.1
_FACT = "fleet/stop/"


class _Owed(Struct, frozen=True):
    bench: str
    device_id: str | None
    caller: Caller
    reason: str | None

    @property
    def key(self) -> str:
        return self.device_id or self.bench


class Stops:
    """A stop that has not been answered is owed, also after this server has restarted."""

    def __init__(self, member: Member, services: Services) -> None:
        self._member = member
        self._services = services
        self._owed: dict[str, _Owed] = {}
        for owed in services.journal.read_blocking(Reader.facts, _FACT).values():
            self._repeat(msgspec.json.decode(owed, type=_Owed))

        services.background.start(self._pass_on_pending())

    def owed_to(self, bench: str) -> bool:
        return any(owed.bench == bench for owed in self._owed.values())

    async def stop(
        self,
        peers: list[Peer],
        device_id: str | None,
        caller: Caller,
        reason: str | None,
        here: Awaitable[Stopped] | None = None,
    ) -> Stopped:
        """Stop some benches, and this one too if `here` is its own stop, which goes first."""
        device_id, reason = device_id and brief(device_id, 256), stop_reason(reason)
        sending = (self._first(peer, _Owed(peer.name, device_id, caller, reason)) for peer in peers)
        asked = list(map(self._services.background.start, sending))
        answers = [await here] if here else []
        answers += [await asyncio.shield(each) for each in asked]
        devices = [device for answer in answers for device in answer.devices]
        unanswered = [bench for answer in answers for bench in answer.unanswered_benches]
        return Stopped(devices, unanswered)

    async def _pass_on_pending(self) -> None:
        """Send the stops that the command line left while this server did not answer. For ever."""
        await self._member.tried.wait()  # By then the directory names the other benches.
        while True:
            found = await asyncio.to_thread(read_pending_stops, self._services.folder)
            for path, pending in found.items():
                await self._pass_on(pending)
                with suppress(StorageFailed):
                    await self._services.journal.commit()  # What is still owed is now in there.
                with suppress(OSError):
                    await asyncio.to_thread(path.unlink)
            await asyncio.sleep(PENDING_POLL_S)

    async def _pass_on(self, pending: PendingStop) -> None:
        device_id, latch, directory = pending.device_id, pending.latch, self._member.directory
        bench = bench_of(device_id)
        if device_id and bench == self._member.name:  # The command could not read lab.toml.
            own = [device_id.partition(":")[2]]
            await asyncio.to_thread(write_latches, self._services.folder, own, latch)
        peers = [peer for name, peer in directory.peers.items() if bench in (None, name)]
        with suppress(Refusal):  # There is no such device, and nobody is left to tell.
            await self.stop(peers, device_id, Caller(latch.engaged_by, "viewer"), latch.reason)

    async def _first(self, peer: Peer, owed: _Owed) -> Stopped:
        # Written alongside, so that a crash while we wait for the answer does not lose the stop.
        self._store(owed.key, owed)
        try:
            stopped = await self._ask(peer, owed)
        except Refusal:
            self._store(owed.key, None)
            raise
        if stopped:
            self._store(owed.key, None)
            return stopped
        self._store(owed.key, owed)  # The answer to an earlier stop may have struck it off.
        self._services.journal.write_soon(
            changes.event("estop.unanswered", owed.caller.name, owed.device_id, bench=peer.name)
        )
        self._repeat(owed)
        reason = (
            f"Bench {peer.name} did not answer, and will be asked until it does. Use the physical "
            "stop if there is any danger."
        )
        names = [owed.device_id] if owed.device_id else [d.device_id for d in peer.devices]
        return Stopped([DeviceStop(name, False, False, reason) for name in names], [peer.name])

    async def _ask(self, peer: Peer, owed: _Owed) -> Stopped | None:
        params = {"device_id": owed.device_id, "reason": owed.reason}
        try:
            stopped: Stopped = await self._member.calls.make(
                peer, owed.caller, STOP, params, Stopped, ANSWER_S
            )
        except Silence:
            return None
        except Refusal as refusal:
            if refusal.code == "unknown_device":
                raise
            return None
        return stopped

    def _store(self, key: str, owed: _Owed | None) -> None:
        self._services.journal.write_soon(changes.fact_changed(_FACT + key, owed))

    def _repeat(self, owed: _Owed) -> None:
        async def until_answered() -> None:
            delay_s = FIRST_REPEAT_S
            with suppress(Refusal):  # The device or the bench has gone for good.
                while True:
                    await asyncio.sleep(delay_s)
                    if await self._ask(self._member.directory.get(owed.bench), owed):
                        break
                    delay_s = min(2 * delay_s, MAX_REPEAT_S)
            del self._owed[owed.key]
            self._store(owed.key, None)

        if owed.key not in self._owed:
            self._owed[owed.key] = owed
            self._services.background.start(until_answered())
