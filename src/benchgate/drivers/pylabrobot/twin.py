"""A twin of a Hamilton STAR: PyLabRobot's simulator, with a robot's pace and a robot's faults."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.star import GRIP_S, TIP_CHANGE_S, TRAVEL_S

_FIXED_S = {"C0TP": TIP_CHANGE_S, "C0TR": TIP_CHANGE_S, "C0PP": GRIP_S, "C0PR": GRIP_S, "C0PG": 3.0}
_FLOWS = {"C0AS": ("av", "as"), "C0DS": ("dv", "ds")}
"""The parameters that have the volume and the speed of a stroke."""


class Twin:
    """`backend` runs all of PyLabRobot's STAR logic, and sends its firmware commands nowhere."""

    def __init__(self, channels: int, pace: float) -> None:
        simulator = plr("liquid_handling.backends.hamilton.STAR_chatterbox").STARChatterboxBackend
        self.backend = simulator(num_channels=channels)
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
    if command[:4] not in _FLOWS:
        return _FIXED_S.get(command[:4], 0)
    fields = dict(re.findall(r"([a-z]{2})([0-9 ]+)", command[4:]))
    per_channel = (
        map(int, fields[name].split()) for name in (*_FLOWS[command[:4]], "mv", "mc", "ms")
    )
    flowing_s: float = max(
        volume / speed + 2 * cycles * mixed / mix_speed
        for volume, speed, mixed, cycles, mix_speed in zip(*per_channel, strict=False)
    )
    return TRAVEL_S + flowing_s
