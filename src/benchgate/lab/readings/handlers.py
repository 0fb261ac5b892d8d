"""The operations on readings."""

from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.registry import Runs
from benchgate.lab.services import Services


class Readings:
    def __init__(self, services: Services, ledger: Ledger, runs: Runs) -> None:
        self._services = services
        self._ledger = ledger
        self._runs = runs

    async def close(self) -> None:
        pass
