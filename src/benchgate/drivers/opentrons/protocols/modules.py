"""What a command asks of a module. At apiLevel 2.13 and below, only its text says so."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from benchgate.drivers.opentrons.protocols.commands import Command

Quantity = Literal["temperature", "lid_temperature", "speed"]

_NUMBER = r"(-?\d+(?:\.\d+)?)"
_LEGACY_TARGETS: dict[str, Quantity] = {
    "TEMPDECK_SET_TEMP": "temperature",
    "THERMOCYCLER_SET_BLOCK_TEMP": "temperature",
    "THERMOCYCLER_SET_LID_TEMP": "lid_temperature",
    "HEATER_SHAKER_SET_TARGET_TEMPERATURE": "temperature",
    "HEATER_SHAKER_SET_AND_WAIT_FOR_SHAKE_SPEED": "speed",
}


class Stage(NamedTuple):
    quantity: Quantity
    value: float
    hold_s: float = 0


def is_profile(command: Command) -> bool:
    return command.kind.endswith("Profile") or command.legacy_kind.endswith("EXECUTE_PROFILE")


def magnet_engaged(command: Command) -> bool | None:
    """None for a command that is not the magnet's."""
    if command.kind == "magneticModule/disengage" or command.legacy_kind == "MAGDECK_DISENGAGE":
        return False
    engages = command.kind == "magneticModule/engage" or command.legacy_kind == "MAGDECK_ENGAGE"
    return True if engages else None


def stages(command: Command) -> Iterator[Stage]:
    """Each target that it sets, in order."""
    params, text = command.params, command.legacy_text
    if quantity := _LEGACY_TARGETS.get(command.legacy_kind):
        yield Stage(quantity, _number(f"(?:to|at) {_NUMBER}", text), _spoken_seconds(text))
    elif command.legacy_kind.endswith("EXECUTE_PROFILE"):
        cycle = [_legacy_stage(step) for step in re.findall(r"\{.*?\}", text)]
        for _ in range(int(_number(f"{_NUMBER} repetitions", text))):
            yield from cycle
    elif is_profile(command):
        yield from _profile(params.get("profile") or params.get("profileElements") or [])
    elif "rpm" in params:
        yield Stage("speed", params["rpm"])
    elif "/setTarget" in command.kind:
        quantity = "lid_temperature" if "Lid" in command.kind else "temperature"
        yield Stage(quantity, params["celsius"], params.get("holdTimeSeconds") or 0)


def module_of(command: Command) -> str | None:
    """Something that tells its module from the protocol's others."""
    return command.params.get("moduleId") or (command.observed.slot if command.observed else None)


def delay_s(command: Command) -> float | None:
    """None for a command that is no delay."""
    if command.legacy_kind == "DELAY":
        return _spoken_seconds(command.legacy_text)
    return command.params["seconds"] if command.kind == "waitForDuration" else None


def _spoken_seconds(text: str) -> float:
    """Of a text such as "Delaying for 2 minutes and 5.0 seconds"."""
    found = re.search(f"(?:{_NUMBER} minutes and )?{_NUMBER} seconds", text)
    return 60 * float(found[1] or 0) + float(found[2]) if found else 0


def _profile(elements: list[dict[str, Any]]) -> Iterator[Stage]:
    for element in elements:
        if "steps" in element:
            for _ in range(element["repetitions"]):
                yield from _profile(element["steps"])
        else:
            yield Stage("temperature", element["celsius"], element["holdSeconds"])


def _legacy_stage(step: str) -> Stage:
    celsius, minutes, seconds = (
        _number(f"'{key}': {_NUMBER}", step)
        for key in ("temperature", "hold_time_minutes", "hold_time_seconds")
    )
    return Stage("temperature", celsius, 60 * minutes + seconds)


def _number(pattern: str, text: str) -> float:
    return float(found[1]) if (found := re.search(pattern, text)) else 0
