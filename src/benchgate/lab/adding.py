"""`benchgate add`: a worker asks an instrument what it is, and its table joins `lab.toml`."""

import asyncio
import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from shutil import rmtree
from typing import Any

from msgspec.structs import replace

from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.labfile import DeviceConfig, parse_lab, read_lab
from benchgate.lab.devices.manifests import Manifests
from benchgate.lab.devices.twins import address_hashes
from benchgate.lab.devices.workers import Workers
from benchgate.lab.tasks import Background
from benchgate.model.data import JsonObject, digest
from benchgate.model.manifest import Identified
from benchgate.model.refusal import Refusal
from benchgate.model.shapes import ShapeError, parse_as
from benchgate.worker.messages import Identify, decoded
from benchgate.worker.process import WorkerLost, WorkerProcess

IDENTIFY_DEADLINE_S = 60


async def add_device(
    folder: LabFolder, driver: str, address: str, device_id: str, options: JsonObject
) -> Identified:
    """The file is only appended to, and only if it stays valid. Raises `ConfigError`, `Refusal`."""
    _check_room(folder, device_id, _table(device_id, driver, Identified("", {})))
    taken = await _addresses(folder, read_lab(folder).devices.values())
    _refuse_twin(folder, taken, {digest(address)})  # Even a question could disturb its work.
    found = await _identify(folder, driver, address, device_id, options)
    kept_in = f"definitions/{device_id}"
    if found.definitions:
        found = replace(found, settings={"definitions": kept_in} | found.settings)
    table = _table(device_id, driver, found)
    before, config = _check_room(folder, device_id, table)
    with ExitStack() as undo:
        if found.definitions:
            _write_definitions(folder, kept_in, found.definitions, undo)
        if taken:
            _refuse_twin(folder, taken, (await _addresses(folder, [config]))[device_id])
            before, _ = _check_room(folder, device_id, table)
        _append(folder, before, table)
        undo.pop_all()
    return found


async def _addresses(folder: LabFolder, configs: Iterable[DeviceConfig]) -> dict[str, set[str]]:
    """The hashes of the addresses of each hardware device. No instrument is contacted."""
    hardware = [config for config in configs if config.hardware]
    background, workers = Background(), Workers(partial(WorkerProcess, folder))
    try:
        pending = Manifests(folder, workers, background).describe(hardware)
        return {c.device_id: address_hashes(c, await pending[c.device_id]) for c in hardware}
    finally:
        await workers.close()
        await background.close()


def _refuse_twin(folder: LabFolder, taken: Mapping[str, set[str]], wanted: set[str]) -> None:
    for name, hashes in taken.items():
        if hashes & wanted:
            raise ConfigError(
                f"Nothing was added: this instrument is already the device {name}, and a second "
                f"device could undo its e-stop. {_how_to_replace(folder, name)}"
            )


def _how_to_replace(folder: LabFolder, device_id: str) -> str:
    kept_in = f"definitions/{device_id}"
    also = f", delete the folder {kept_in}," if (folder.root / kept_in).exists() else ""
    return f"To replace {device_id}, remove its tables from lab.toml{also} and add it again."


def _write_definitions(
    folder: LabFolder, name: str, texts: dict[str, str], undo: ExitStack
) -> None:
    try:
        (path := folder.root / name).mkdir(parents=True)
        undo.callback(rmtree, path)
        for file_name, text in texts.items():
            with (path / file_name).open("xb") as file:
                file.write(text.encode())
    except OSError as error:
        raise ConfigError(f"Nothing was added: {name} cannot be made ({error.strerror}).") from None


def _append(folder: LabFolder, before: bytes, table: str) -> None:
    gap = "" if not before else "\n" if before.endswith(b"\n") else "\n\n"
    added = (gap + table).replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()
    try:
        with folder.lab_file.open("ab", buffering=0) as file:
            if file.write(added) != len(added):
                file.truncate(len(before))
                raise ConfigError("lab.toml cannot be written: its disk is full.")
    except OSError as error:
        raise ConfigError(f"lab.toml cannot be written: {error.strerror}.") from None


def _check_room(folder: LabFolder, device_id: str, table: str) -> tuple[bytes, DeviceConfig]:
    """The file as it is and the new device, if the file would be valid with the table after it."""
    if device_id in read_lab(folder).devices:
        raise ConfigError(
            f"lab.toml already has a device {device_id}. {_how_to_replace(folder, device_id)} "
            "A different instrument needs another --id."
        )
    before = folder.lab_file.read_bytes()
    try:
        lab = parse_lab(tomllib.loads(f"{before.decode('utf-8-sig')}\n{table}"), folder.root)
    except (tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"Nothing was added, since the result would be wrong. {error}") from None
    return before, lab.devices[device_id]


async def _identify(
    folder: LabFolder, driver: str, address: str, device_id: str, options: JsonObject
) -> Identified:
    workers = Workers(partial(WorkerProcess, folder))
    try:
        async with asyncio.timeout(IDENTIFY_DEADLINE_S):
            worker = workers.start(device_id)
            found = decoded(await worker.ask(Identify, device_id, driver, address, options))
    except WorkerLost as lost:
        raise Refusal("backend_unavailable", f"Nothing was added: {lost}.") from None
    except TimeoutError:
        message = f"The instrument gave no answer in {IDENTIFY_DEADLINE_S} s."
        raise Refusal("backend_unavailable", message) from None
    finally:
        await workers.close()
    if found is None:
        message = f"The driver {driver} cannot ask what an instrument is. Write the table yourself."
        raise Refusal("backend_unavailable", message)
    try:
        return parse_as(found, Identified)
    except ShapeError as error:
        message = f"Nothing was added, since the driver's answer is not valid: {error}"
        raise Refusal("backend_unavailable", message) from None


def _table(device_id: str, driver: str, found: Identified) -> str:
    def lines() -> Iterator[str]:
        yield _comment(f"{found.description}.")
        yield f"[devices.{_key(device_id)}]"
        yield f"driver = {_value(driver)}"
        yield 'mode = "hardware"'
        yield f"\n[devices.{_key(device_id)}.settings]"
        for name, value in found.settings.items():
            if isinstance(value, dict):  # Dotted keys, so that a later line can add to the table.
                yield from (f"{_key(name)}.{_key(k)} = {_value(v)}" for k, v in value.items())
            else:
                yield f"{_key(name)} = {_value(value)}"
        for setting in found.open_settings:
            yield f"\n{_comment(setting.question)}"
            yield from map(_comment, setting.example.splitlines())

    return "\n".join(lines()) + "\n"


def _comment(text: str) -> str:
    """An instrument chooses its own name, which must not end the comment."""
    return "# " + "".join(each if each.isprintable() else " " for each in text)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(k)} = {_value(v)}' for k, v in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    # Of the control characters, JSON leaves this one as it is, which TOML forbids.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
