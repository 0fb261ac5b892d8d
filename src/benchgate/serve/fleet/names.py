"""`BENCH:DEVICE`. A bench adds its name to what it sends, and takes it off what it is sent."""

from collections.abc import Container, Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from benchgate.lab.methods.view import MAX_NAMES, texts_in
from benchgate.model.blockers import DEVICE_REMEDIES
from benchgate.model.device import DeviceSummary
from benchgate.model.ledger.labware import LABWARE_ID
from benchgate.model.plans.definition import ByHand
from benchgate.model.plans.outline import written_steps

_DEVICE_KEYS = frozenset(
    {"device_id", "device_ids", "address", "source_address", "target_address", "simulated_devices"}
)
_OPAQUE_KEYS = frozenset(
    {"arguments", "effective_arguments", "result", "progress", "values", "data"}
    | {"input_schema", "result_schema", "state_schema", "completion_evidence"}
)
"""These hold what a caller or a driver wrote, where a key such as `address` is not ours."""


def bench_of(name: str | None) -> str | None:
    """The bench in a device's id or a container's address, if it names one."""
    bench, colon, _ = (name or "").partition("/")[0].partition(":")
    return bench if colon else None


def qualify(value: Any, bench: str) -> None:
    """Put the bench before each device's id and each address in a result, in place."""
    if type(value) is dict:
        for key, inner in value.items():
            if key in _DEVICE_KEYS or (
                key == "target" and value.get("operation") in DEVICE_REMEDIES
            ):
                value[key] = _qualified(inner, bench)
            elif type(inner) in (dict, list, tuple) and key not in _OPAQUE_KEYS:
                qualify(inner, bench)
    elif type(value) in (list, tuple):
        for inner in value:
            qualify(inner, bench)


def qualified_summary(device: DeviceSummary, bench: str) -> DeviceSummary:
    """Do what `qualify` does, but several times as fast, since lists of devices are long."""
    name = f"{bench}:{device.device_id}"
    state = replace(device.state, device_id=name)
    return replace(device, device_id=name, state=state)


def _qualified(name: Any, bench: str) -> Any:
    if isinstance(name, list | tuple):
        return [_qualified(each, bench) for each in name]
    # Labware that has been unloaded has its permanent id for an address.
    if not isinstance(name, str) or LABWARE_ID.fullmatch(name.partition("/")[0]):
        return name
    return f"{bench}:{name}"


def unqualified(value: Any, bench: str, devices: Container[str], key: str = "") -> Any:
    """Parameters without the bench. Other text that begins with its name is left as it is."""
    if isinstance(value, dict):
        if value.get("method") and "arguments" in value:
            value = value | {"arguments": _as_local(value["arguments"], bench, devices)}
        return {name: unqualified(inner, bench, devices, name) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [unqualified(inner, bench, devices, key) for inner in value]
    if isinstance(value, str) and value.startswith(f"{bench}:") and key != "idempotency_key":
        name = value.removeprefix(f"{bench}:")
        device_id, slash, _ = name.partition("/")
        if key == "device_id" or (slash and device_id in devices):
            return name
    return value


def _as_local(value: Any, bench: str, devices: Container[str]) -> Any:
    """A method's arguments, any of which may be a device."""
    if isinstance(value, dict):
        return {name: _as_local(inner, bench, devices) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_as_local(inner, bench, devices) for inner in value]
    if isinstance(value, str) and (name := value.removeprefix(f"{bench}:")) in devices:
        return name
    return value


def devices_in(given: Any, benches: Container[str], local: Container[str] = ()) -> Iterator[str]:
    """The devices that an operation's parameters name, by their ids or in an address.

    A barcode may have a colon too, so `LIMS:42/A1` is an address only if `LIMS` is in `benches`.
    Among a method's arguments, a device is any text that names one of `benches` or is `local`.
    """
    plan = getattr(given, "plan", None)
    for step in written_steps(plan.steps) if plan else ():
        texts = islice(texts_in(step.arguments), MAX_NAMES) if step.method else ()
        yield from (text for text in texts if text in local or (bench_of(text) or "") in benches)
    for device_id, container_id in _references(given):
        if isinstance(device_id, str):
            yield device_id
        if isinstance(container_id, str) and "/" in container_id:
            bench = bench_of(container_id)
            if bench and bench in benches:
                yield container_id.partition("/")[0]


def _references(given: Any) -> Iterator[tuple[object, object]]:
    """The `device_id` and `container_id` of a request, or of each of its items or steps."""
    plan = getattr(given, "plan", None)
    subjects = written_steps(plan.steps) if plan else getattr(given, "items", None)
    for subject in subjects or [getattr(given, "request", given)]:
        yield getattr(subject, "device_id", None), getattr(subject, "container_id", None)
        for part in ("assume", "normalise", "pool"):
            inner = getattr(subject, part, None)
            yield getattr(inner, "device_id", None), getattr(inner, "container_id", None)
        for part in ByHand.__struct_fields__:
            changes = getattr(subject, part, None) or []
            for change in changes if isinstance(changes, list) else [changes]:
                yield change.get("device_id"), change.get("container_id")
