"""The lab's methods: which there are, what each declares, and which worker runs it.

Nothing happens here before a method is first asked for. Each use looks at the files again, so a
method that is added or edited needs no reload.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import msgspec

from benchgate.config.folder import LabFolder
from benchgate.lab.devices.manifests import runtime
from benchgate.lab.tasks import Background
from benchgate.model.data import digest
from benchgate.model.refusal import Refusal, not_found
from benchgate.worker.methods.files import folder_of, methods_in
from benchgate.worker.methods.messages import Declared, Order, Source
from benchgate.worker.methods.process import MethodWorker
from benchgate.worker.sources import fingerprints

MAX_IMPORTING = 4
"""How many of a lab's own methods are imported at once to be listed, each in its own worker."""

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


class Entry(NamedTuple):
    name: str
    source: Source
    declared: Declared | str
    """Or why it cannot be used."""


class Imported(NamedTuple):
    source: Source
    declared: Declared
    worker: MethodWorker


class _CacheFile(msgspec.Struct):
    made_by: str
    declared: dict[str, Declared]


class MethodLibrary:
    """The bundled methods share a worker. Each of the lab's own has one to itself."""

    def __init__(self, folder: LabFolder, background: Background, *, cached: bool = True) -> None:
        self._root = folder.root
        self._cache_file = folder.state / "methods.json" if cached else None
        self._background = background
        self._declared: dict[str, Declared] | None = None
        self._faults: dict[str, tuple[str, str]] = {}
        """Why a method could not be imported, and how the lab's methods then stood."""
        self._importing: dict[str, asyncio.Task[Declared | str]] = {}
        self._room = asyncio.Semaphore(MAX_IMPORTING)
        self._workers: dict[str, MethodWorker] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def entries(
        self, timeout_s: float | None = None, only: Source | None = None
    ) -> list[Entry]:
        """Every method. With `timeout_s`, the lab's own are waited for no longer than that."""
        entries, state = await asyncio.to_thread(self._survey)
        entries = [entry for entry in entries if only in (None, entry.source)]
        tasks = {e.name: self._import_soon(e, state) for e in entries if not e.declared}
        for source, timeout in (("bundled", None), ("lab", timeout_s)):
            if waited := [tasks[e.name] for e in entries if e.name in tasks and e.source == source]:
                await asyncio.wait(waited, timeout=timeout)
        found = {n: t.result() if t.done() else "it is still loading" for n, t in tasks.items()}
        return [entry._replace(declared=found.get(entry.name, entry.declared)) for entry in entries]

    @asynccontextmanager
    async def imported(self, name: str) -> AsyncIterator[Imported]:
        """A method as its files now stand, and the sole use of its worker. Raises `Refusal`."""
        sources = await asyncio.to_thread(methods_in, self._root)
        if name not in sources:
            raise not_found("unknown_method", "method", name, sources)
        if not _NAME.fullmatch(name):
            cause = "its file's name must be a letter and then letters, digits or _, up to 64"
            raise Refusal("method_failed", cause)
        source = sources[name]
        key = name if source == "lab" else ""
        async with self._turns[key]:
            worker = await self._current_worker(key, name)
            if name not in worker.imported:
                answer, _ = await worker.ask(msgspec.json.encode(Order(name, source)))
                if not answer.declared:
                    await worker.close()  # It would keep whatever the method had imported so far.
                    raise Refusal("method_failed", answer.error.message if answer.error else "")
                worker.imported[name] = answer.declared
                self._faults.pop(name, None)
            yield Imported(source, worker.imported[name], worker)

    async def close(self) -> None:
        for task in self._importing.values():
            task.cancel()
        await asyncio.gather(*(worker.close() for worker in self._workers.values()))

    async def _current_worker(self, key: str, name: str) -> MethodWorker:
        if worker := self._workers.get(key):
            declared = worker.imported.get(name)
            if (not declared or await is_current(declared)) and not worker.ended:
                return worker
            await worker.close()
        self._workers[key] = MethodWorker(self._root, key or "bundled")
        return self._workers[key]

    def _survey(self) -> tuple[list[Entry], str]:
        """What is known without a worker, and how the lab's methods stand. It reads files."""
        if self._declared is None:
            self._declared = self._read_cache()
        state = digest(fingerprints(map(str, folder_of("lab", self._root).glob("*.py"))))
        entries = []
        for name, source in methods_in(self._root).items():
            declared = self._declared.get(_cache_key(name, source))
            fault, when = self._faults.get(name, ("", state))
            if declared and fingerprints(declared.files) == declared.files:
                entries.append(Entry(name, source, declared))
            else:
                entries.append(Entry(name, source, fault if when == state else ""))
        return entries, state

    def _import_soon(self, entry: Entry, state: str) -> asyncio.Task[Declared | str]:
        if entry.name not in self._importing:
            self._importing[entry.name] = self._background.start(self._import(entry, state))
        return self._importing[entry.name]

    async def _import(self, entry: Entry, state: str) -> Declared | str:
        try:
            if entry.source == "bundled":
                async with self.imported(entry.name) as method:
                    return self._remember(entry.name, method)
            async with self._room, self.imported(entry.name) as method:
                await method.worker.close()
                return self._remember(entry.name, method)
        except Refusal as refusal:
            if entry.source == "lab":  # Or one that hangs would hold up every listing.
                self._faults[entry.name] = refusal.message, state
            return refusal.message
        finally:
            del self._importing[entry.name]
            if not self._importing:
                self._background.start(asyncio.to_thread(self._write_cache, self._declared))

    def _remember(self, name: str, method: Imported) -> Declared:
        self._declared = (self._declared or {}) | {_cache_key(name, method.source): method.declared}
        return method.declared

    def _read_cache(self) -> dict[str, Declared]:
        with suppress(OSError, msgspec.DecodeError):
            content = self._cache_file.read_bytes() if self._cache_file else b""
            if (stored := msgspec.json.decode(content, type=_CacheFile)).made_by == self._maker():
                return stored.declared
        return {}

    def _write_cache(self, declared: dict[str, Declared] | None) -> None:
        if self._cache_file and declared:
            content = msgspec.json.encode(_CacheFile(self._maker(), declared))
            with suppress(OSError):
                self._cache_file.write_bytes(content)  # A torn one is ignored.

    def _maker(self) -> str:
        """A lab that has been copied elsewhere must not be judged by the files of the original."""
        return digest([runtime(), str(self._root)])


async def is_current(declared: Declared) -> bool:
    return await asyncio.to_thread(fingerprints, declared.files) == declared.files


def _cache_key(name: str, source: Source) -> str:
    return f"{source}/{name}"
