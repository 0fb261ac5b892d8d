"""What every simulated back end has."""

from benchgate.drivers.pylabrobot.machines.clock import Clock


class InstrumentError(RuntimeError):
    """The instrument's answer to a command that it cannot carry out."""


class Instrument:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.connected = False

    async def setup(self) -> None:
        self.connected = True

    async def stop(self) -> None:
        """Disconnect, which is what PyLabRobot means by it."""
        self.connected = False

    def require(self, condition: bool = True, otherwise: str = "") -> None:
        """Every command begins here."""
        if not self.connected:
            raise ConnectionError("the instrument does not answer")
        if not condition:
            raise InstrumentError(otherwise)
