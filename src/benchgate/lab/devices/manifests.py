"""Getting each device's manifest from a worker, or from the cache while nothing has changed."""

import asyncio
import os
import sys
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchgate.config.folder import LabFolder
from benchgate.config.labfile import DeviceConfig
from benchgate.lab.devices.manifest_checks import Described, ManifestChecker, read_model_file
from benchgate.lab.devices.workers import Workers
from benchgate.lab.tasks import Background
from benchgate.model.data import digest
from benchgate.model.manifest import Manifest
from benchgate.model.refusal import Refusal
from benchgate.platform import installed
from benchgate.worker.messages import LoadDriver, Loaded
from benchgate.worker.process import Worker, WorkerLost
from benchgate.worker.sources import fingerprints

LOAD_DEADLINE_S = 60
TURN_S = 3
"""How long a driver may keep others waiting, before they move on to another process.

It doubles with each move. On a slow machine every new process overruns it, and slows the rest.
"""


class _Wanted(NamedTuple):
    key: str
    config: DeviceConfig
    answer: asyncio.Future[Described]


class Manifests:
    def __init__(self, folder: LabFolder, workers: Workers, background: Background) -> None:
        self._folder = folder
        self._workers = workers
        self._background = background
        self._cache: dict[str, Loaded] = {}
        with suppress(OSError, msgspec.DecodeError):
            stored = msgspec.json.decode(folder.manifests.read_bytes(), type=_CacheFile)
            if stored.made_by == runtime():
                self._cache = stored.loaded

    def describe(
        self, configs: Iterable[DeviceConfig], *, afresh: bool = False
    ) -> dict[str, asyncio.Future[Described]]:
        """Each device's manifest, by id.

        Starting a process costs more than loading most drivers, so installed ones that serve no
        hardware take turns in one. Any other driver has a process to itself.
        """
        loop = asyncio.get_running_loop()
        by_key: dict[str, asyncio.Future[Described]] = {}
        by_device = {}
        hashes_of, checker = cache(fingerprints), ManifestChecker()
        missing: defaultdict[str | None, list[_Wanted]] = defaultdict(list)
        for config in configs:
            key = _cache_key(config)
            if key not in by_key:
                by_key[key] = loop.create_future()
                cached = None if afresh else self._cache.get(key)
                if config.names_model_file:
                    by_key[key].set_result(read_model_file(self._folder.root / config.driver))
                elif cached and hashes_of(tuple(cached.sources)) == cached.sources:
                    by_key[key].set_result(checker.served(cached.manifest, config))
                else:
                    alone = config.hardware or ":" in config.driver
                    wanted = _Wanted(key, config, by_key[key])
                    missing[config.driver if alone else None].append(wanted)
            by_device[config.device_id] = by_key[key]
        for queue in missing.values():
            self._background.start(self._load_in_turn(deque(queue), TURN_S))
        return by_device

    def forget(self, config: DeviceConfig) -> None:
        """Distrust the cache for a device whose driver turned out to declare something else."""
        self._cache.pop(_cache_key(config), None)

    async def _load_in_turn(self, queue: deque[_Wanted], turn_s: float) -> None:
        """No driver is failed, or held up for long, by another that shares its process."""
        worker, checker, hosted = (
            self._workers.start(queue[0].config.driver),
            ManifestChecker(),
            set(),
        )
        while queue:
            wanted = queue.popleft()
            hosted.add(driver := wanted.config.driver)
            loading = self._background.start(_loaded_or_why_not(worker, wanted.config))
            await asyncio.wait([loading], timeout=turn_s)
            in_trouble = not loading.done() or isinstance(loading.result(), str)
            if in_trouble and (others := deque(w for w in queue if w.config.driver != driver)):
                next_turn_s = turn_s if loading.done() else 2 * turn_s
                self._background.start(self._load_in_turn(others, next_turn_s))
                queue = deque(w for w in queue if w.config.driver == driver)
            loaded = await loading
            if isinstance(loaded, str) and len(hosted) > 1:
                self._background.start(self._load_in_turn(deque([wanted, *queue]), turn_s))
                break
            if isinstance(loaded, str):
                wanted.answer.set_result(loaded)
                continue
            if isinstance(described := checker.served(loaded.manifest, wanted.config), Manifest):
                self._cache[wanted.key] = loaded
            wanted.answer.set_result(described)
        self._save_cache()
        await self._workers.end(worker)

    def _save_cache(self) -> None:
        with suppress(OSError):  # A lab that is only checked has no place for it.
            content = msgspec.json.encode(_CacheFile(runtime(), self._cache))
            self._folder.manifests.write_bytes(content)  # A torn one is ignored.


async def load(worker: Worker, config: DeviceConfig) -> Loaded:
    """Have a worker import and construct a driver. Raises `Refusal`, with the cause."""
    try:
        async with asyncio.timeout(LOAD_DEADLINE_S):
            given = (config.driver, config.mode, config.settings, config.lab_speed)
            reply = worker.ask(LoadDriver, config.device_id, *given)
            return msgspec.json.decode(await reply, type=Loaded)
    except WorkerLost as lost:
        raise Refusal("backend_unavailable", f"{lost} while loading the driver") from None
    except TimeoutError:
        cause = f"it was still loading after {LOAD_DEADLINE_S} s"
        raise Refusal("backend_unavailable", cause) from None


async def _loaded_or_why_not(worker: Worker, config: DeviceConfig) -> Loaded | str:
    try:
        return await load(worker, config)
    except Refusal as refusal:
        return refusal.message


def _cache_key(config: DeviceConfig) -> str:
    return digest([config.driver, config.mode, config.settings])


class _CacheFile(msgspec.Struct):
    made_by: str
    loaded: dict[str, Loaded]


def runtime() -> str:
    """What turns a driver into a manifest: this interpreter, and our own code."""
    package = Path(__file__).parents[2]
    files = sorted(f for part in ("model", "sdk", "worker") for f in (package / part).rglob("*.py"))
    return digest([sys.prefix, *(file.stat().st_mtime_ns for file in files)])


def missing_prerequisite(manifest: Manifest) -> str | None:
    """Which prerequisite is missing as of now, and how to get it."""
    for needed in manifest.prerequisites:
        path, variable_set = installed(needed.path, needed.variable)
        if not os.path.exists(path):  # noqa: PTH110 - `Path.exists` raises if it may not look.
            return needed.absence(variable_set=variable_set)
    return None
