"""The latest that a worker has pushed about its device, and when that stops being believed."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

from benchgate.api.discovery import ObservedNumbers
from benchgate.lab.tasks import Deadline
from benchgate.model.catalogue import Catalogue
from benchgate.model.data import JsonObject
from benchgate.model.device import Observation, stale_interlocks

MAX_RECENT = 300
RECENT_PERIOD_S = 2
"""Of the observations within one such period, only the last is kept."""
MAX_NUMBERS = 12
MAX_ZONES = 6


class Sensors:
    def __init__(
        self, catalogue: Catalogue, on_interlock_open: Callable[[dict[str, str]], None]
    ) -> None:
        self.observation: Observation | None = None
        self.observation_fault: str | None = None
        self.recent: deque[ObservedNumbers] = deque(maxlen=MAX_RECENT)
        self._period_began_s = 0.0
        self._catalogue = catalogue
        self._on_interlock_open = on_interlock_open
        self._loop = asyncio.get_running_loop()
        self._observed_s = 0.0
        self._watchdog: Deadline | None = None
        self.open_interlocks = {each.name: "not read" for each in catalogue.manifest.interlocks}
        """Why each interlock that is not closed counts as open."""

    def observed(self, observation: Observation | None) -> None:
        schema = self._catalogue.state_schema
        if observation is None:
            self.observation_fault = "it is not a finite JSON object"
        elif schema is None:
            self.observation_fault = "the driver declares no `state`"
        else:
            self.observation_fault = schema.first_violation(observation.values)
        self.observation = None if self.observation_fault else observation
        self._observed_s = self._loop.time()
        if self.observation:
            self._remember(self.observation)

    @property
    def observation_stale(self) -> bool:
        stale_s = self._catalogue.manifest.state_stale_s
        age_s = self._loop.time() - self._observed_s
        return self.observation is not None and stale_s is not None and age_s > stale_s

    def interlocks_read(self, opened: dict[str, str]) -> None:
        self.close()
        stale_s = self._catalogue.manifest.interlock_stale_s
        self._watchdog = Deadline(stale_s, self.interlocks_silent)
        self._believe(opened)

    def interlocks_silent(self) -> None:
        self._believe(stale_interlocks(self._catalogue.manifest))

    def close(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()

    def _remember(self, observation: Observation) -> None:
        if not (numbers := dict(islice(_numbers(observation.values), MAX_NUMBERS))):
            return
        if self.recent and self._observed_s - self._period_began_s < RECENT_PERIOD_S:
            self.recent.pop()
        else:
            self._period_began_s = self._observed_s
        self.recent.append(ObservedNumbers(observation.observed_at, numbers))

    def _believe(self, opened: dict[str, str]) -> None:
        self.open_interlocks = opened
        if opened:
            self._on_interlock_open(opened)


def _numbers(values: JsonObject, prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}.")
        elif isinstance(value, list) and len(value) <= MAX_ZONES:
            # One for each zone of a block, say. A longer list is a result, and no quantity.
            zones = {f"{name}.{n}" if value[1:] else name: v for n, v in enumerate(value, 1)}
            yield from _numbers(zones, prefix)
        elif type(value) in (int, float):
            yield prefix + name, value
