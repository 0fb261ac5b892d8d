"""What the two ways of declaring a liquid handler have in common."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, ClassVar

from benchgate.drivers.pylabrobot.deck_sync import LayoutDeckSync
from benchgate.drivers.pylabrobot.fence import Fence
from benchgate.drivers.pylabrobot.layout import Layout
from benchgate.drivers.pylabrobot.robot import Robot
from benchgate.drivers.pylabrobot.technique import Technique
from benchgate.drivers.pylabrobot.tips import HEAD
from benchgate.sdk import Containers, Driver, LabwareType, Placement, Unmet


class Handler(Driver, ABC):
    model_id = "liquid_handler"
    device_class = "liquid_handler"
    risk = "R2"
    cancellable = True

    robot: Robot
    """Set by `open`."""

    @abstractmethod
    def technique(self, options: Any) -> Technique:
        """How to pipette, given the request's `options` if it has any. Raises `Invalid`."""

    def check_labware(self, containers: Containers, labware_ids: set[str]) -> None:
        """Raises `Invalid` or `Unmet` for labware in the ledger that the handler cannot use."""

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


class LayoutHandler(Handler):
    """A handler whose deck is laid out here, so that labware can come, go and be moved."""

    layout: ClassVar[Layout]
    deck: LayoutDeckSync
    """Set by `open`."""

    def check_labware(self, containers: Containers, labware_ids: set[str]) -> None:
        for labware in (containers.find(each).labware for each in sorted(labware_ids)):
            position = labware.position
            if labware.type.type_id not in self.layout.types:
                message = f"{labware.address} is a {labware.type.type_id}, which PyLabRobot lacks"
                raise Unmet("container_type", message)
            if position.device_id == self.device_id and position.site not in self.layout.holders:
                raise Unmet(
                    "site_exists",
                    f"{labware.address} is at {position.site}, which the deck no longer has. An "
                    "operator must say where it is, with move_labware",
                )


def with_head(channels: int) -> tuple[LabwareType, dict[str, Placement]]:
    """The type of a head, and the initial labware that is one."""
    kind = LabwareType(type_id="pipetting_head", kind="head", rows=channels)
    return kind, {HEAD: Placement(type=kind.type_id)}
