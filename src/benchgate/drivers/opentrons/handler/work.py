"""One run's work on the robot: sending its steps' commands, and saying truthfully how they end."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from benchgate.drivers.opentrons.handler.deck import Deck
from benchgate.drivers.opentrons.handler.loading import Loader
from benchgate.drivers.opentrons.handler.strokes import Command
from benchgate.drivers.opentrons.robot.errors import Refused
from benchgate.drivers.opentrons.robot.robot import Robot
from benchgate.sdk import Cancelled, Failed, Run, Step, Unknown

_CHANGES_NOTHING = ("moveTo", "configure", "home", "heaterShaker/", "thermocycler/openLid")
"""How the commands begin that move no liquid, tip or labware."""


def _switches_on(command_type: str) -> bool:
    return command_type.partition("/")[2].startswith("set")


class Work:
    def __init__(self, run: Run, robot: Robot, loader: Loader, deck: Deck) -> None:
        self.run, self.deck, self.loader = run, deck, loader
        self._robot = robot
        self._counts: Counter[str] = Counter()

    async def step(self, step: Step | str, commands: Iterable[Command]) -> dict[str, Any]:
        """Enter a step, send its commands in turn, and give the result of the last."""
        async with self.run.step(step):
            name = step if isinstance(step, str) else step.name
            return await asyncio.to_thread(self._send, name, commands)

    async def home(self, *, plungers: bool = False) -> None:
        """Once in each of the robot's runs. Homing the plungers would empty any tips."""
        if not self.loader.homed:
            gripper = ["extensionZ"] if self.deck.slots.model == "flex" else []
            axes = {} if plungers else {"axes": ["leftZ", "rightZ", *gripper, "x", "y"]}
            await self.step("home", [("home", axes)])
            self.loader.homed = plungers

    @asynccontextmanager
    async def begun(self, *, physical: bool) -> AsyncIterator[None]:
        """Around all of it. The robot learns the deck first, and the evidence is given last."""
        finished = False
        try:
            await asyncio.to_thread(self.loader.follow, self.deck)
            yield
            finished = True
        except (Failed, Cancelled) as error:
            if isinstance(error, Refused) and any(map(_switches_on, self._counts)):
                # The server stops a device whose run is unknown, and not one whose run has failed.
                raise Unknown(
                    f"{error} This run had started a module, which may still be on. An operator "
                    "must look at it, and resolve this run.",
                    **error.error.details,
                ) from None
            self.run.release()  # The ledger knows of any tips that are left, and refuses new work.
            raise
        finally:
            if not finished:
                self.loader.forget()
            self.run.evidence(
                "robot_commands",
                verified=finished and physical,
                robot_run_id=self._robot.run.id if self._robot.run else None,
                command_counts=dict(self._counts),
            )
        self.run.release()

    def _send(self, name: str, commands: Iterable[Command]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        half_done = False
        self._robot.announce(self.run)
        for command_type, params in commands:
            try:
                result = self._robot.execute(command_type, params)
            except Refused as refusal:
                if half_done:
                    raise Unknown(
                        f"{refusal} A part of the step {name} had been done. An operator must look "
                        "at the deck, and resolve this run.",
                        **refusal.error.details,
                    ) from None
                if self.run.cancel_requested and self.loader.forgotten:
                    raise Cancelled from None
                raise
            half_done = half_done or not command_type.startswith(_CHANGES_NOTHING)
            self._counts[command_type] += 1
            self.loader.commands += 1
        return result
