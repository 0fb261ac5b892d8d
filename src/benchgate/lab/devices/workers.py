"""Which device runs in which worker."""

import asyncio
from collections.abc import Callable

from benchgate.config.labfile import DeviceConfig
from benchgate.worker.process import Listener, Worker

Spawn = Callable[[str], Worker]
"""Starts a worker, given the name under which to log what it prints."""


class Workers:
    """Hardware has a worker to itself. Software shares one with the same driver code only."""

    def __init__(self, spawn: Spawn) -> None:
        self._spawn = spawn
        self._alive: set[Worker] = set()
        self._shared: dict[tuple[str, str], Worker] = {}

    def start(self, name: str) -> Worker:
        worker = self._spawn(name)
        self._alive.add(worker)
        worker.lost.add_done_callback(lambda _: self._alive.discard(worker))
        return worker

    def join(self, config: DeviceConfig, code_hash: str, listener: Listener) -> Worker:
        if config.hardware:
            worker = self.start(config.device_id)
        else:
            key = (config.driver, code_hash)
            if key not in self._shared or self._shared[key].lost.done():
                self._shared[key] = self.start(config.driver)
            worker = self._shared[key]
        worker.listeners[config.device_id] = listener
        return worker

    async def leave(self, worker: Worker, device_id: str) -> None:
        """Take a device out of its worker, which ends if that was its last."""
        worker.listeners.pop(device_id, None)
        if not worker.listeners:
            await self.end(worker)

    async def end(self, worker: Worker) -> None:
        self._shared = {key: other for key, other in self._shared.items() if other is not worker}
        worker.kill()
        # A process that is stuck in the kernel outlives its kill; its device lock then says so.
        await asyncio.wait([worker.lost], timeout=5)
        worker.gone("its worker was killed")

    async def close(self) -> None:
        await asyncio.gather(*map(self.end, list(self._alive)))
