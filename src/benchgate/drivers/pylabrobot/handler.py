"""What the two ways of declaring a liquid handler have in common."""

from abc import ABC, abstractmethod
from typing import Any

from benchgate.drivers.pylabrobot.robot import Robot
from benchgate.drivers.pylabrobot.technique import Technique
from benchgate.drivers.pylabrobot.tips import HEAD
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


def with_head(channels: int) -> tuple[LabwareType, dict[str, Placement]]:
    """The type of a head, and the initial labware that is one."""
    kind = LabwareType(type_id=f"pipetting_head_{channels}", kind="head", rows=channels)
    return kind, {HEAD: Placement(type=kind.type_id)}
