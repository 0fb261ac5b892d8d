"""The operations on methods."""

from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.services import Services


class Methods:
    def __init__(self, services: Services, ledger: Ledger, registry: DeviceRegistry) -> None:
        self._services = services
        self._ledger = ledger
        self._registry = registry

    async def close(self) -> None:
        pass
