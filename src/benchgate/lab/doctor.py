"""`benchgate doctor`: finding what stops a lab or a device from connecting, without motion."""

import asyncio
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial

from benchgate.config.address import bind, tls_context
from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.labfile import DeviceConfig, LabConfig, read_lab
from benchgate.lab.devices.manifests import Manifests, load, missing_prerequisite
from benchgate.lab.devices.twins import twin_warnings
from benchgate.lab.devices.workers import Workers
from benchgate.lab.tasks import Background
from benchgate.model.data import Record
from benchgate.model.refusal import Refusal
from benchgate.platform import ProcessLock
from benchgate.worker.messages import Diagnose, decoded
from benchgate.worker.process import WorkerLost, WorkerProcess

DIAGNOSE_DEADLINE_S = 30
LOW_DISK_BYTES = 200 * 2**20


class Examined(Record, frozen=True):
    device_id: str
    problems: list[str]
    remark: str | None = None


class DoctorReport(Record, frozen=True):
    ok: bool
    problems: list[str]
    devices: list[Examined]


async def examine(folder: LabFolder) -> DoctorReport:
    """Raises `ConfigError` if `lab.toml` cannot be read at all."""
    config = read_lab(folder)
    workers, turns = Workers(partial(WorkerProcess, folder)), asyncio.Semaphore(os.cpu_count() or 1)

    async def in_turn(device: DeviceConfig) -> Examined:
        if device.device_id in twins:  # It is not contacted, since its twin may be at work.
            return Examined(device.device_id, [twins[device.device_id]])
        async with turns:
            return await _examine(folder, workers, device)

    background, hardware = Background(), [d for d in config.devices.values() if d.hardware]
    try:
        pending = Manifests(folder, workers, background).describe(hardware if hardware[1:] else ())
        twins = twin_warnings(config.devices, {n: await each for n, each in pending.items()})
        devices = await asyncio.gather(*map(in_turn, config.devices.values()))
    finally:
        await workers.close()
        await background.close()
    problems = list(_lab_problems(folder, config))
    return DoctorReport(not problems and not any(d.problems for d in devices), problems, devices)


def _lab_problems(folder: LabFolder, config: LabConfig) -> Iterator[str]:
    if not os.access(folder.state if folder.state.exists() else folder.root, os.W_OK):
        yield f"This account cannot write to {folder.state}."
        return
    if (free := shutil.disk_usage(folder.root).free) < LOW_DISK_BYTES:
        yield f"The lab's disk has only {free // 2**20} MiB free."
    server = config.server
    trials: list[Callable[[], object]] = [server.webhook_url, partial(tls_context, folder, server)]
    if not ProcessLock(folder.server_lock).held():
        trials.append(lambda: bind(server, server.port).close())
    for trial in trials:
        try:
            trial()
        except ConfigError as error:
            yield str(error)


async def _examine(folder: LabFolder, workers: Workers, config: DeviceConfig) -> Examined:
    name = config.device_id
    if config.mode == "schema_validation":
        return Examined(name, [], "It connects to nothing.")
    lock = ProcessLock(folder.device_lock(name))
    if config.hardware:
        folder.make_state()
        if not lock.acquire(0.05):  # Held throughout, so that no server opens it under us.
            return Examined(name, [], "This lab's own worker has it open, so it was left alone.")
    worker = workers.start(name)
    try:
        if missing := missing_prerequisite((await load(worker, config)).manifest):
            return Examined(name, [missing])
        async with asyncio.timeout(DIAGNOSE_DEADLINE_S):
            problems = decoded(await worker.ask(Diagnose, name))
        if problems is None and config.hardware:
            return Examined(name, [], "Its driver loads, and has no test of the connection.")
        return Examined(name, problems or [])
    except Refusal as refusal:
        return Examined(name, [refusal.message])
    except WorkerLost as lost:
        return Examined(name, [str(lost)])
    except TimeoutError:
        return Examined(name, [f"its driver gave no answer in {DIAGNOSE_DEADLINE_S} s"])
    finally:
        await workers.end(worker)
        lock.release()
