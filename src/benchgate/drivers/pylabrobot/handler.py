"""What the two ways of declaring a liquid handler have in common."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from benchgate.drivers.pylabrobot.robot import Robot
from benchgate.drivers.pylabrobot.technique import Technique
from benchgate.drivers.pylabrobot.tips import HEAD
from benchgate.drivers.pylabrobot.watch import Watch
from benchgate.sdk import Containers, Driver, LabwareType, Placement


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

    def vet(self, containers: Containers, labware_ids: set[str]) -> None:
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

    def at_rest(self, watch: Watch | None) -> bool | None:
        """What a stop that was accepted can say. Only firmware that has answered is a read-back."""
        return True if self.mode != "hardware" or (watch and watch.all_answered) else None


def with_head(channels: int) -> tuple[LabwareType, dict[str, Placement]]:
    """The type of a head, and the initial labware that is one."""
    kind = LabwareType(type_id="pipetting_head", kind="head", rows=channels)
    return kind, {HEAD: Placement(type=kind.type_id)}
