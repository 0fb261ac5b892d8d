from pylabrobot.liquid_handling.backends import LiquidHandlerChatterboxBackend

from assay_robot.robot import CHANNELS, AssayRobot


class PrintingRobot(AssayRobot):
    """The same deck, on a back end that only prints what it is told."""

    async def halt(self):
        print("Halting.")

    def _backend(self):
        return LiquidHandlerChatterboxBackend(num_channels=CHANNELS)
