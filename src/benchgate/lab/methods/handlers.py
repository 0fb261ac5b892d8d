"""The operations on methods."""

from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.services import Services
from benchgate.model.data import JsonObject
from benchgate.model.methods import MethodSteps
from benchgate.model.refusal import not_found


class Methods:
    def __init__(self, services: Services, ledger: Ledger, registry: DeviceRegistry) -> None:
        self._services = services
        self._ledger = ledger
        self._registry = registry

    async def steps_of(self, name: str, arguments: JsonObject) -> MethodSteps:
        """Raises `Refusal`. The paths of its violations start inside `arguments`."""
        raise not_found("unknown_method", "method", name, [])

    async def close(self) -> None:
        pass
