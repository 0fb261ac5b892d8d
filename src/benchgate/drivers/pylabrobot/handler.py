"""What the two ways of declaring a liquid handler have in common."""

from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, ClassVar

from benchgate.drivers.handling.handler import Handler
from benchgate.drivers.pylabrobot.deck_sync import LayoutDeckSync
from benchgate.drivers.pylabrobot.fence import Fence
from benchgate.drivers.pylabrobot.layout import Layout
from benchgate.drivers.pylabrobot.robot import Robot
from benchgate.sdk import Containers, Run, liquid


class PlrHandler(Handler):
    robot: Robot
    """Set by `open`."""

    @abstractmethod
    def keywords(self, name: str, stroke: liquid.Stroke, tip: Any) -> dict[str, Any]:
        """The back end's own arguments for a stroke that moves liquid."""

    async def perform_strokes(self, run: Run) -> None:
        await self.robot.pipette(run, self.keywords)

    @asynccontextmanager
    async def closed_if_unfit(self) -> AsyncIterator[None]:
        """Around the rest of `open`, once connected: an error disconnects, and stays the cause."""
        try:
            yield
        except Exception:
            with suppress(Exception):  # What has made the robot unfit may break its teardown too.
                await self.close()
            raise

    @abstractmethod
    async def close(self) -> None: ...

    def at_rest(self, fence: Fence | None) -> bool | None:
        """What a stop that was accepted can say. Only firmware that has answered is a read-back."""
        return True if self.mode != "hardware" or (fence and fence.all_answered) else None


class LayoutHandler(PlrHandler):
    """A handler whose deck is laid out here, so that labware can come, go and be moved."""

    layout: ClassVar[Layout]
    deck: LayoutDeckSync
    """Set by `open`."""

    def check_labware(self, containers: Containers, labware_ids: set[str]) -> None:
        for labware_id in sorted(labware_ids):
            self.layout.origin(containers.find(labware_id).labware)
