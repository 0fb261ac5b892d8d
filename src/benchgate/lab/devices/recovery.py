"""What only an operator may do to a device: enable, disable, reset, resolve and restart."""

import asyncio
import os
from collections.abc import Sequence
from typing import Literal

from benchgate import platform
from benchgate.journal import changes
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.lab.devices.estop import EmergencyStop
from benchgate.lab.devices.manifests import LOAD_DEADLINE_S
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.devices.workers import Workers
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.registry import Runs
from benchgate.lab.services import Services
from benchgate.model.audit import Review
from benchgate.model.blockers import Blocked
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.statements import Correction
from benchgate.model.refusal import Error, Refusal
from benchgate.model.run import ExecutionRecord, Resolution, Resolved

REOPEN_PATIENCE_S = 5
"""How long to wait for a worker that is on its way back, and might confirm the stop itself."""


class Recovery:
    """Each action may raise `Refusal` or `StorageFailed`.

    One that lets a device do more is synced before it takes effect. One that lets it do less takes
    effect at once, and so on a full disk too.
    """

    def __init__(
        self,
        services: Services,
        ledger: Ledger,
        workers: Workers,
        registry: DeviceRegistry,
        runs: Runs,
        estop: EmergencyStop,
    ) -> None:
        self._ledger = ledger
        self._workers = workers
        self._journal = services.journal
        self._registry = registry
        self._runs = runs
        self._estop = estop

    async def enable(self, device: Device, actor: str, note: str | None) -> None:
        """Record a review of the driver as it is on disk now, and open the device."""
        name, stops = device.device_id, device.stops
        _require_hardware(device)
        async with device.operator_turn:
            if device.is_open:
                return
            if not device.opening:
                await self._registry.refresh(device)
            if blocker := status.broken(device):
                raise Blocked(blocker)
            if (doubt := self._reason_to_look(device)) and not note:
                motion = status.opening_motion(device) or "The instrument will be connected."
                raise Refusal(
                    "attestation_required",
                    f"{name} {doubt}. {motion} Check that this is safe, and say so in a note.",
                    device_id=name,
                )
            reviewed = device.review_hash
            review = Review(reviewed, actor, platform.now(), note)
            await self._journal.commit(
                changes.review_changed(name, review),
                changes.event("device.enabled", actor, name, review_hash=reviewed, note=note),
            )
            device.review = review
            if device.stops != stops and (blocker := status.latched(device)):
                raise Blocked(blocker)
            await _open(device)

    async def disable(self, device: Device, actor: str, note: str | None) -> None:
        _require_hardware(device)
        async with device.operator_turn:
            _refuse_while_in_flight(device, "device_busy")
            device.enabled, device.review, device.fault = False, None, None
            closing = device.close()
            self._journal.write_soon(
                changes.review_changed(device.device_id, None),
                changes.event("device.disabled", actor, device.device_id, note=note),
            )
            if closing:
                await asyncio.wait([closing])
            if device.native_stop.verdict and not device.native_stop.verdict.confirmed:
                device.native_stop.renew()
            await self._journal.commit()

    async def reset(self, device: Device, actor: str, note: str | None) -> None:
        """Lift the latch. A stop that comes while this waits, at any point, wins."""
        stops = device.stops

        def refuse_if_stopped_again() -> None:
            if device.stops != stops:
                message = "The e-stop was engaged again meanwhile."
                raise Refusal("reset_refused", message, reason="stopped_again")

        async with device.operator_turn:
            if device.latch is None:
                return
            stop = await self._assured_stop(device, note, "reset_refused")
            await self._refuse_open_interlocks(device)
            refuse_if_stopped_again()
            await self._journal.commit(
                changes.event("estop.reset", actor, device.device_id, stop=stop, note=note)
            )
            refuse_if_stopped_again()
            await self._estop.erase(device)
            refuse_if_stopped_again()
            device.latch = None
            device.stand_down_if_clear()

    async def resolve(
        self,
        run_id: str,
        outcome: Resolved,
        note: str,
        actor: str,
        corrections: Sequence[Correction],
    ) -> ExecutionRecord:
        run = self._runs.find(run_id)
        device = self._registry.devices.get(run.device_id)
        async with device.operator_turn if device else asyncio.Lock():
            if not run.record.final:
                message = f"Run {run_id} is still {run.record.status}. Wait for it, or stop it."
                raise Refusal("resolve_refused", message, reason="not_final")
            if run.record.device_released:
                message = f"Run {run_id} does not hold its device, so there is nothing to resolve."
                raise Refusal("resolve_refused", message, reason="not_held")
            stop: Literal["confirmed", "attested", "not_needed"] = "not_needed"
            if run.record.physical_execution:
                stop = "attested"
                if device and device.config.hardware:
                    stop = await self._assured_stop(device, note, "resolve_refused")
            if device:
                _refuse_while_in_flight(device, "resolve_refused", reads_too=False)
            await run.resolve(Resolution(outcome, note, actor, platform.now(), stop), corrections)
            if device:
                device.release(run)
            self._runs.forget(run)
            return run.record

    async def restart(self, device: Device, actor: str, note: str | None) -> None:
        """Takes no turn: it must be able to end a hung `enable`."""
        name = device.device_id
        self._refuse_if_others_work(device)
        self._journal.write_soon(changes.event("device.restarted", actor, name, note=note))
        if device.working:
            why = Error("execution_interrupted", f"{actor} restarted the worker.")
            device.interrupt(actor, why)
            await device.native_stop.answer()
        if device.connection:
            await device.connection.stop_opening()
        self._refuse_if_others_work(device)
        connection, activities = device.connection, list(device.activities.values())
        if connection:
            await self._workers.end(connection.worker)
        if closing := device.close():
            await asyncio.wait([closing])
        if device.orphaned and (pid := device.lock.owner()) and pid != os.getpid():
            platform.kill(pid)
        for activity in activities:
            await activity.run.ended.wait()
        await self._registry.refresh(device)
        if device.enabled:
            await asyncio.wait([device.open()], timeout=REOPEN_PATIENCE_S)

    def _reason_to_look(self, device: Device) -> str | None:
        """Why an operator must look at a device before it may move."""
        if device.latch or device.holder:
            return "is latched" if device.latch else "is held"
        books = Draft(self._ledger)
        heads = (each for each in books.deck(device.device_id) if each.type.kind == "head")
        return "may have tips on its head" if any(map(books.has_tips, heads)) else None

    def _refuse_if_others_work(self, device: Device) -> None:
        for other in device.connection.worker.listeners if device.connection else ():
            sibling = self._registry.devices.get(other)
            holder = sibling.holder if sibling and sibling is not device else None
            if holder and not holder.record.final:
                raise Refusal(
                    "device_busy",
                    f"{device.device_id} shares its worker with {other}, which is busy. "
                    "Wait for that, or stop it.",
                    active_run_id=holder.run_id,
                )

    async def _assured_stop(
        self, device: Device, note: str | None, code: str
    ) -> Literal["confirmed", "attested"]:
        """How we know that the device has stopped. Raises `Refusal` if we do not."""
        _refuse_while_in_flight(device, code, reads_too=False)
        if device.opening:
            await asyncio.wait([device.open()], timeout=REOPEN_PATIENCE_S)
        if device.orphaned or device.opening:
            raise Refusal(code, status.not_open_yet(device).message, reason="work_in_flight")
        if not (device.native_stop.verdict and device.native_stop.verdict.confirmed):
            device.native_stop.demand()
        verdict = await device.native_stop.answer()
        if verdict.confirmed:
            return "confirmed"
        if verdict.attestable and note:
            return "attested"
        if verdict.attestable:
            advice = "Check that it has stopped, and say so in a note."
        else:
            restart = f"`benchgate restart {device.device_id}`"
            advice = f"Make it safe and try again. If its driver is at fault: {restart}."
        message = f"The stop of {device.device_id} is not confirmed. {verdict.reason} {advice}"
        raise Refusal(code, message, reason="stop_unconfirmed", attestable=verdict.attestable)

    async def _refuse_open_interlocks(self, device: Device) -> None:
        """A closed instrument's interlocks cannot be read; admission reads them before it acts."""
        if not device.catalogue.manifest.interlocks:
            return
        if not device.config.hardware and not status.broken(device):
            await asyncio.wait([device.open()], timeout=REOPEN_PATIENCE_S)
            await device.native_stop.answer()
        if device.connection and device.is_open:
            await device.connection.read_interlocks()
            if refusal := status.interlock_open(device):
                raise Refusal(
                    "reset_refused", refusal.message, reason="interlock_open", **refusal.details
                )


async def _open(device: Device) -> None:
    manifest = device.catalogue.manifest
    if device.orphaned and manifest.opening_may_move:
        raise status.not_open_yet(device)  # It must not move later, with nobody watching.
    device.enabled = True
    longest_s = LOAD_DEADLINE_S + manifest.open_deadline_s
    patience_s = REOPEN_PATIENCE_S if device.orphaned else longest_s
    await asyncio.wait([device.open()], timeout=patience_s)
    if not device.is_open:
        raise Blocked(
            status.broken(device) or status.disabled(device) or status.not_open_yet(device)
        )


def _require_hardware(device: Device) -> None:
    if not device.config.hardware:
        message = f"{device.device_id} is not hardware, so it is always enabled."
        raise Refusal("invalid_arguments", message, path=["device_id"])


def _refuse_while_in_flight(device: Device, code: str, *, reads_too: bool = True) -> None:
    for activity in device.activities.values():
        if reads_too or activity.run.metadata.occupies:
            raise Refusal(
                code,
                f"The driver's call for run {activity.run.run_id} is still running. "
                f"Wait for it, or end it with `benchgate restart {device.device_id}`.",
                reason="work_in_flight",
                active_run_id=activity.run.run_id,
            )
