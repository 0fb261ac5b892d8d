from pylabrobot.liquid_handling import LiquidHandler
from pylabrobot.liquid_handling.backends.hamilton.STAR_chatterbox import STARChatterboxBackend
from pylabrobot.resources import set_tip_tracking, set_volume_tracking

from assay_robot.deck import build_deck

CHANNELS = 8


class AssayRobot:
    async def start(self):
        set_tip_tracking(True)
        set_volume_tracking(True)
        self.lh = LiquidHandler(self._backend(), build_deck())
        await self.lh.setup()

    async def teardown(self):
        await self.lh.stop()

    async def halt(self):
        await self.lh.backend.halt()

    def tips_remaining(self):
        return sum(spot.has_tip() for spot in self.lh.deck.get_resource("tip_rack").get_all_items())

    def _backend(self):
        return STARChatterboxBackend(num_channels=CHANNELS)
