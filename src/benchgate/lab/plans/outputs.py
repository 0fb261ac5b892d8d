"""What a plan has left on, such as a heater, as the observations of its devices tell it."""

import asyncio
from collections.abc import Iterable

from msgspec.structs import replace

from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.plans.record import PlanRecord
from benchgate.lab.tasks import Background
from benchgate.model.device import Observation
from benchgate.model.plans.state import Output

OUTPUTS_ON = "outputs_on"
"""The field of an observation in which a driver lists what it has left on."""
POLL_S = 0.02
MAX_POLL_WAIT_S = 10


def observed(
    registry: DeviceRegistry, device_id: str
) -> tuple[list[str] | None, Observation | None]:
    """What a device has on, or None if it does not say, and the observation that tells."""
    device = registry.devices.get(device_id)
    seen = device.fresh_observation if device else None
    outputs = seen.values.get(OUTPUTS_ON) if seen else None
    return list(map(str, outputs)) if isinstance(outputs, list) else None, seen


class PlanOutputs:
    """It keeps `PlanState.left_on`. A driver that polls shows a change only at its next poll."""

    def __init__(
        self, record: PlanRecord, registry: DeviceRegistry, background: Background
    ) -> None:
        self._record = record
        self._registry = registry
        self._background = background
        self._rereading: dict[str, asyncio.Task[None]] = {}
        self._stopped: set[str] = set()

    def run_started(self, device_id: str) -> None:
        """What a run has on only while it runs, such as a rotor, is not left on."""
        if rereading := self._rereading.pop(device_id, None):
            rereading.cancel()

    def run_ended(self, device_id: str, *, succeeded: bool) -> None:
        if succeeded:
            self._read(device_id)
        if self._poll_wait_s(device_id):
            self._rereading[device_id] = self._background.start(self._reread(device_id, succeeded))

    def stopped(self, device_ids: Iterable[str]) -> None:
        self._stopped.update(device_ids)

    async def lost(self) -> list[Output]:
        """Those that were left on, and are not known to be on now."""
        names = {output.device_id for output in self._record.state.left_on} & self._stopped
        await asyncio.gather(*map(self._next_poll, names))
        return [
            output
            for output in self._record.state.left_on
            if output.name not in (observed(self._registry, output.device_id)[0] or ())
        ]

    def resumed(self) -> None:
        self._stopped.clear()

    async def at_end(self) -> tuple[Output, ...]:
        """What the plan ends with. Of a device that no longer says, it is the last that it said."""
        await asyncio.gather(*self._rereading.values(), *map(self._next_poll, self._stopped))
        left_on = self._record.state.left_on
        for device_id in self._record.used_devices:
            left_on = self._as_observed(left_on, device_id, may_drop=True)
        return left_on

    def _read(self, device_id: str) -> None:
        # What goes off during a pause is lost, and is for a resume to report.
        state = self._record.state
        left_on = self._as_observed(state.left_on, device_id, may_drop=not state.pause)
        if left_on != state.left_on:
            self._record.save_state(replace(state, left_on=left_on))

    def _as_observed(
        self, known: tuple[Output, ...], device_id: str, *, may_drop: bool
    ) -> tuple[Output, ...]:
        if (names := observed(self._registry, device_id)[0]) is None:
            return known
        kept = [o for o in known if o.device_id != device_id or o.name in names or not may_drop]
        old = {output.name for output in kept if output.device_id == device_id}
        step_id = self._record.used_devices[device_id]
        return (*kept, *(Output(device_id, name, step_id) for name in names if name not in old))

    async def _reread(self, device_id: str, succeeded: bool) -> None:
        await self._next_poll(device_id)
        if succeeded:
            self._read(device_id)

    async def _next_poll(self, device_id: str) -> None:
        loop, (_, before) = asyncio.get_running_loop(), observed(self._registry, device_id)
        until_s = loop.time() + self._poll_wait_s(device_id)
        while loop.time() < until_s:
            await asyncio.sleep(POLL_S)
            if observed(self._registry, device_id)[1] is not before:
                return

    def _poll_wait_s(self, device_id: str) -> float:
        if observed(self._registry, device_id)[0] is None:
            return 0
        stale_s = self._registry.devices[device_id].catalogue.manifest.state_stale_s
        return min(stale_s or 0, MAX_POLL_WAIT_S)
