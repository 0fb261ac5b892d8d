"""The settings that a protocol uses, which the lab's limits bind.

A module's time is the sum of the holds and delays from one of its targets to the next, or until it
is switched off. As in the capability `hold`, its own ramp does not count. The robot's pace is only
estimated, so any other work in between leaves that time unknown.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Self

from benchgate.drivers.opentrons.protocols import actions, modules
from benchgate.drivers.opentrons.protocols.commands import Command
from benchgate.sdk import Setting

_QUANTITIES: dict[str, tuple[str | None, str]] = {
    "volume": ("uL", "move_liquid"),
    "flow_rate": ("uL/s", "move_liquid"),
    "height": ("mm", "move_liquid"),
    "mix_cycles": (None, "move_liquid"),
    "temperature": ("degC", "heat"),
    "lid_temperature": ("degC", "heat"),
    "heating_time": ("s", "heat"),
    "thermal_cycles": (None, "heat"),
    "shaking_speed": ("rpm", "shake"),
    "shaking_time": ("s", "shake"),
    "magnet_height": ("mm", "move_labware"),
}
"""The unit of each, and what it is a part of."""
_TIMES = {"temperature": "heating_time", "speed": "shaking_time"}

# These are parts of a command's name, in lower case and without underscores.
_INSTANT = ("comment", "load", "lights", "statusbar", "latch", "deactivate", "settarget")
_RAMPS = {
    "heating_time": ("waitfortemp", "waitforblocktemp", "awaittemp", "waitforhold", "shakespeed"),
    "shaking_time": (),
}
_STAYS_ON = {"heating_time": ("lid", "deactivateshaker"), "shaking_time": ("deactivateheater",)}


class Usage:
    """It takes a protocol's commands in turn, from its analysis or from a robot's log."""

    def __init__(self) -> None:
        self._values = defaultdict[str, set[float]](set)
        self._unknown: dict[str, str] = {}
        self._on_s: dict[tuple[str | None, str], float] = {}
        """For how long each output has been on, by its module and the quantity of that time."""
        self._cycled = Counter[modules.Stage]()

    @classmethod
    def of(cls, commands: Iterable[Command], done: Sequence[actions.Action]) -> Self:
        """Of a whole protocol."""
        usage = cls()
        for command in commands:
            usage.add(command)
        for _, quantity in list(usage._on_s):
            usage._not_known(quantity, "it never switches a module off")
        usage._values["thermal_cycles"].update(usage._cycled.values())
        usage._add_actions(done)
        return usage

    def add(self, command: Command) -> None:
        if command.flow_ul_s is not None:
            self._values["flow_rate"].add(command.flow_ul_s)
        if modules.magnet_engaged(command):
            if (height_mm := command.params.get("height")) is None:
                self._not_known("magnet_height", "its apiLevel does not show the magnets' height")
            else:
                self._values["magnet_height"].add(height_mm)
        self._add_time(command)

    def settings(self, unbooked_ul: Iterable[Decimal]) -> list[Setting]:
        """One for each quantity. Of the volumes, it has only those that are not in the effects."""
        values = self._values | {"volume": set(map(float, unbooked_ul))}
        return [self._setting(each, values.get(each, set())) for each in _QUANTITIES]

    def beyond(self, foreseen: "Usage") -> Iterator[Setting]:
        """What a run has used so far, and its analysis did not."""
        for quantity in ("flow_rate", "magnet_height", *_TIMES.values()):
            expected = foreseen._values.get(quantity, set())
            running = (s for (_, each), s in self._on_s.items() if each == quantity)
            overrun = {seconds for seconds in running if seconds > max(expected, default=0)}
            values = (self._values[quantity] | overrun) - expected
            if values or quantity in self._unknown:
                yield self._setting(quantity, values)

    def _setting(self, quantity: str, values: set[float]) -> Setting:
        ends = tuple(sorted({min(values), max(values)})) if values else ()
        return Setting(quantity, *_QUANTITIES[quantity], ends, self._unknown.get(quantity))

    def _not_known(self, quantity: str, why: str) -> None:
        self._unknown.setdefault(quantity, why)

    def _add_time(self, command: Command) -> None:
        kind, module = command.legacy_kind or command.kind, modules.module_of(command)
        name, delay_s = kind.lower().replace("_", ""), modules.delay_s(command)
        stages = [each for each in modules.stages(command) if each.quantity in _TIMES]
        targeted = {(module, _TIMES[stage.quantity]) for stage in stages}
        for output in self._on_s.keys() - targeted:
            own, quantity = output[0] == module, output[1]
            if delay_s is not None:
                self._on_s[output] += delay_s
            elif own and "deactivate" in name and not _has(name, _STAYS_ON[quantity]):
                self._values[quantity].add(self._on_s.pop(output))
            elif not (_has(name, _INSTANT) or (own and _has(name, _RAMPS[quantity]))):
                why = f"a module stays on during {kind}, whose time is not known"
                self._not_known(quantity, why)
        for stage in stages:
            if (output := (module, quantity := _TIMES[stage.quantity])) in self._on_s:
                self._values[quantity].add(self._on_s[output])
            self._on_s[output] = stage.hold_s
        self._cycled.update(stages if name.startswith("thermocycler") else ())

    def _add_actions(self, done: Sequence[actions.Action]) -> None:
        strokes = [each for each in done if isinstance(each, actions.Draw | actions.Give)]
        self._values["mix_cycles"].update(_mixes(done))
        for stroke in (each for each in strokes if set(each.wells.values()) - {actions.WASTE}):
            if stroke.height_mm is None:
                self._not_known("height", f"it is to {actions.described(stroke)} at no set height")
            else:
                self._values["height"].add(round(stroke.height_mm, 3))
        for action in done:
            if isinstance(action, actions.Setpoint):
                named = "shaking_speed" if action.quantity == "speed" else action.quantity
                self._values[named].add(action.value)
            elif isinstance(action, actions.Unread) and "Stacker" not in action.command:
                for quantity in ("volume", "flow_rate", "height", "mix_cycles"):
                    self._not_known(quantity, f"its command {action.command} is not read")


def _mixes(done: Sequence[actions.Action]) -> Iterator[int]:
    """How many times in a row it gives back to the wells that it has just drawn from."""
    cycles, drawn = 0, None
    for action in (*done, actions.Pause("")):
        if isinstance(action, actions.Give) and action.volume_ul is None:
            continue
        gives = isinstance(action, actions.Give)
        wells = action.wells if isinstance(action, actions.Draw | actions.Give) else None
        if wells and wells == drawn:
            cycles += gives
            continue
        if cycles:
            yield cycles
        cycles, drawn = 0, None if gives else wells


def _has(name: str, parts: Iterable[str]) -> bool:
    return any(part in name for part in parts)
