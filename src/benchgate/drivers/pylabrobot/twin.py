"""A twin of a Hamilton STAR: PyLabRobot's simulator, with a robot's pace and a robot's faults."""

import asyncio
import re
from collections.abc import Callable, Sequence
from typing import Any

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.star import GRIP_S, TIP_CHANGE_S, TRAVEL_S

_FIXED_S = {"C0PP": GRIP_S, "C0PR": GRIP_S, "C0PG": 3.0, "C0EP": TIP_CHANGE_S, "C0ER": TIP_CHANGE_S}
_TIP_CHANGES = ("C0TP", "C0TR")
_FLOWS = {
    "C0AS": ("av", "as", "mv", "mc", "ms"),
    "C0DS": ("dv", "ds", "mv", "mc", "ms"),
    "C0EA": ("af", "ag", "hv", "hc", "hs"),
    "C0ED": ("df", "dg", "hv", "hc", "hs"),
}
"""The parameters for a stroke's volume and speed, and its mixing's volume, cycles and speed."""


class Twin:
    """`backend` runs all of PyLabRobot's STAR logic, and sends its firmware commands nowhere."""

    def __init__(self, spacings_mm: Sequence[float], pace: float) -> None:
        simulator = plr("liquid_handling.backends.hamilton.STAR_chatterbox").STARChatterboxBackend
        self.backend = simulator(len(spacings_mm), channels_minimum_y_spacing=spacings_mm)
        self.backend._write_and_read_command = self._receive
        self.backend.request_tip_presence = self._no_sensor
        self.robot_s = 0.0
        """How long a robot is reckoned to have taken over the commands so far."""
        self._pace = pace
        self._planted: list[tuple[str, Callable[[], object]]] = []

    def during(self, command: str, action: Callable[[], object]) -> None:
        """Call `action` in the middle of the next such command, such as `C0AS`.

        It has a thread of its own: it may block, to hold the command there, or raise.
        """
        self._planted.append((command, action))

    def fail(self, command: str, reply: str) -> None:
        """Answer the next such command with a firmware error, such as `er99/00 P306/70`."""
        self.during(command, lambda: self.backend.check_fw_string_error(f"{command}id0001{reply}"))

    async def _receive(self, id_: int | None, cmd: str, **_: Any) -> None:
        seconds = _duration_s(cmd)
        self.robot_s += seconds
        if planted := next((each for each in self._planted if cmd.startswith(each[0])), None):
            self._planted.remove(planted)
            await asyncio.to_thread(planted[1])
        if self._pace:
            await asyncio.sleep(seconds * self._pace)

    async def _no_sensor(self) -> None:
        """The simulator's own answer is the front end's belief, so a failed pick-up would pass."""
        raise NotImplementedError


def _duration_s(command: str) -> float:
    if (code := command[:4]) not in (*_FLOWS, *_TIP_CHANGES):
        return _FIXED_S.get(code, 0)
    fields = dict(re.findall(r"([a-z]{2})([0-9 ]+)", command[4:]))
    if code in _TIP_CHANGES:  # The arm visits each X position in turn.
        channels = zip(fields["tm"].split(), fields["xp"].split(), strict=False)
        return TIP_CHANGE_S * len({x for used, x in channels if used == "1"})
    per_channel = (map(int, fields[name].split()) for name in _FLOWS[code])
    flowing_s: float = max(
        volume / speed + 2 * cycles * mixed / mix_speed
        for volume, speed, mixed, cycles, mix_speed in zip(*per_channel, strict=False)
    )
    return TRAVEL_S + flowing_s
