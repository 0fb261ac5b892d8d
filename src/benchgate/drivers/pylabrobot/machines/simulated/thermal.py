"""Simulated instruments that heat."""

import math
from typing import Any

from benchgate.drivers.pylabrobot.machines.clock import Clock
from benchgate.drivers.pylabrobot.machines.simulated.instrument import Instrument

ROOM_C = 22.0
DRIFT_S = 600
"""The time constant with which a body follows the room."""


class Body:
    """It ramps to its target at a fixed rate, as far as it can go. With none, it drifts."""

    def __init__(
        self, clock: Clock, c_per_s: float, hottest_c: float, coolest_c: float | None = None
    ) -> None:
        self.target_c: float | None = None
        self._clock = clock
        self._c_per_s = c_per_s
        self._hottest_c = hottest_c
        self._coolest_c = coolest_c
        self._from_c, self._since = ROOM_C, clock.now()

    def aim(self, target_c: float | None, when: float | None = None) -> None:
        when = self._clock.now() if when is None else when
        self._from_c, self._since, self.target_c = self._at(when), when, target_c

    def reading(self) -> float:
        return round(self._at(self._clock.now()), 1)

    def ramp_s(self, from_c: float, to_c: float) -> float:
        return abs(to_c - from_c) / self._c_per_s

    def reaches(self, temperature_c: float) -> bool:
        return (self._coolest_c or ROOM_C) <= temperature_c <= self._hottest_c

    def _at(self, when: float) -> float:
        elapsed_s = when - self._since
        drifted = ROOM_C + (self._from_c - ROOM_C) * math.exp(-elapsed_s / DRIFT_S)
        if self.target_c is None:
            return drifted
        if self.target_c >= self._from_c:
            return min(self._from_c + self._c_per_s * elapsed_s, self.target_c, self._hottest_c)
        if self._coolest_c is None:
            return max(drifted, self.target_c)
        return max(self._from_c - self._c_per_s * elapsed_s, self.target_c, self._coolest_c)


class BlockBackend(Instrument):
    def __init__(self, clock: Clock, coolest_c: float | None = None) -> None:
        super().__init__(clock)
        self.block = Body(clock, c_per_s=0.2, hottest_c=105, coolest_c=coolest_c)

    async def set_temperature(self, temperature: float) -> None:
        self.require()
        self.block.aim(temperature)

    async def get_current_temperature(self) -> float:
        self.require()
        return self.block.reading()

    async def deactivate(self) -> None:
        self.require()
        self.block.aim(None)

    def is_off(self) -> bool:
        self.require()
        return self.block.target_c is None


class ShakerBackend(BlockBackend):
    supports_locking = True
    shaking = locked = False

    async def start_shaking(self, speed: float) -> None:
        self.require(self.locked, "the plate is not locked")
        self.require(speed <= 3000, "no such speed")
        self.shaking = True

    async def stop_shaking(self) -> None:
        self.require()
        self.shaking = False

    async def lock_plate(self) -> None:
        self.require()
        await self.clock.spend(1)
        self.locked = True

    async def unlock_plate(self) -> None:
        self.require(not self.shaking, "it is shaking")
        await self.clock.spend(1)
        self.locked = False


class CyclerBackend(Instrument):
    """It runs a protocol by itself, as a thermocycler does, and then stays at the last step."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.block = Body(clock, c_per_s=3, hottest_c=100, coolest_c=4)
        self.lid = Body(clock, c_per_s=1, hottest_c=110)
        self.lid_open = True
        self._ahead: list[tuple[float, float]] = []
        """When each step that has not begun will, and its temperature. The next is last."""
        self._end = clock.now()

    async def open_lid(self) -> None:
        self.require(not self.running(), "a protocol is running")
        await self.clock.spend(0 if self.lid_open else 10)
        self.lid_open = True

    async def close_lid(self) -> None:
        self.require()
        await self.clock.spend(10 if self.lid_open else 0)
        self.lid_open = False

    async def run_protocol(self, protocol: Any, block_max_volume: float, cover_temp: float) -> None:
        steps = [step for stage in protocol.stages for step in stage.steps * stage.repeats]
        self.require(not self.lid_open and not self.running(), "it is not ready")
        self.require(all(self.block.reaches(s.temperature[0]) for s in steps), "out of range")
        self.require(self.lid.reaches(cover_temp), "out of range")
        when = self.clock.now() + self.lid.ramp_s(self.lid.reading(), cover_temp)
        self.lid.aim(cover_temp)
        at_c = self.block.reading()
        for step in steps:
            self._ahead.append((when, step.temperature[0]))
            when += self.block.ramp_s(at_c, step.temperature[0]) + step.hold_seconds
            at_c = step.temperature[0]
        self._ahead.reverse()
        self._end = when

    async def deactivate_block(self) -> None:
        self._catch_up()
        self._ahead, self._end = [], self.clock.now()
        self.block.aim(None)

    async def deactivate_lid(self) -> None:
        self.require()
        self.lid.aim(None)

    async def get_block_current_temperature(self) -> list[float]:
        self._catch_up()
        return [self.block.reading()]

    async def get_lid_current_temperature(self) -> list[float]:
        self.require()
        return [self.lid.reading()]

    def running(self) -> bool:
        self.require()
        return self.clock.now() < self._end

    def _catch_up(self) -> None:
        self.require()
        while self._ahead and self._ahead[-1][0] <= self.clock.now():
            when, target_c = self._ahead.pop()
            self.block.aim(target_c, when)


class SealerBackend(Instrument):
    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.plate = Body(clock, c_per_s=1, hottest_c=200)
        self.heater_on = self.sealing = False

    async def set_heater(self, on: bool) -> None:
        self.require()
        self.heater_on = on
        if not on:
            self.plate.aim(None)

    async def set_temperature(self, temperature: float) -> None:
        self.require(self.heater_on and self.plate.reaches(temperature), "it cannot heat to that")
        self.plate.aim(temperature)
        while abs(self.plate.reading() - temperature) > 0.5:
            self.require(self.heater_on, "the heater was switched off")
            await self.clock.spend(1)

    async def get_temperature(self) -> float:
        self.require()
        return self.plate.reading()

    async def seal(self, temperature: int, duration: int) -> None:
        await self.set_temperature(temperature)
        self.sealing = True
        await self.clock.spend(duration + 8)
        self.sealing = False
