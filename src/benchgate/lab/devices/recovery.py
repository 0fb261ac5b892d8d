"""What only an operator may do to a device: enable, disable, reset and restart."""

import os
from typing import Literal

from benchgate import platform
from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.lab.devices.estop import EmergencyStop
from benchgate.lab.devices.manifests import LOAD_DEADLINE_S
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.devices.review import review_hash
from benchgate.lab.devices.workers import Workers
from benchgate.lab.ledger.ledger import Ledger
from benchgate.model.audit import Review
from benchgate.model.blockers import Blocked, Remedy
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.staging import reach_into
from benchgate.model.refusal import Error, Refusal

REOPEN_TIMEOUT_S = 5
"""How long to wait for a worker that is on its way back, and might confirm the stop itself."""


class Recovery:
    """Each action may raise `Refusal` or `StorageFailed`.

    One that lets a device do more is synced before it takes effect. One that lets it do less takes
    effect at once, and so on a full disk too.
    """

    def __init__(
        self,
        journal: Journal,
        ledger: Ledger,
        workers: Workers,
        registry: DeviceRegistry,
        estop: EmergencyStop,
    ) -> None:
        self._journal = journal
        self._ledger = ledger
        self._workers = workers
        self._registry = registry
        self._estop = estop

    async def enable(self, device: Device, actor: str, note: str | None) -> None:
        """Record a review of the driver as it is on disk now, and open the device."""
        name, stops = device.device_id, device.stops
        _require_hardware(device)
        async with device.operator_turn:
            if device.is_open:
                return
            if device.link != "opening":
                await self._registry.refresh(device)
            if blocker := status.broken(device):
                raise Blocked(blocker)
            if obstacle := device.twin_in_the_way():
                message = f"{name} cannot be enabled: {obstacle}."
                raise Blocked(status.unavailable(device, "same_instrument", message))
            if (doubt := self._reason_to_look(device)) and not note:
                motion = status.opening_motion(device) or "The instrument will be connected."
                raise Refusal(
                    "attestation_required",
                    f"{name} {doubt}. {motion} Check that this is safe, and say so in a note.",
                    device_id=name,
                )
            reviewed = review_hash(device.config, device.catalogue.manifest)
            review = Review(reviewed, actor, platform.now(), note)
            await self._journal.commit(
                changes.review_changed(name, review),
                changes.event("device.enabled", actor, name, review_hash=reviewed, note=note),
            )
            if device.stops != stops and (blocker := status.latched(device)):
                raise Blocked(blocker)
            await _open(device, review)

    async def disable(self, device: Device, actor: str, note: str | None) -> None:
        _require_hardware(device)
        async with device.operator_turn:
            refuse_while_working(device, "device_busy")
            _refuse_if_reached_into(device)
            device.disable(actor, note)
            await device.wait_closed()
            if (verdict := device.native_stop.verdict) and not verdict.confirmed:
                device.may_have_moved()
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
            stop = await assured_stop(device, note, "reset_refused")
            await _refuse_open_interlocks(device)
            await self._estop.take_up(self._registry.devices)
            refuse_if_stopped_again()
            await self._journal.commit(
                changes.event("estop.reset", actor, device.device_id, stop=stop, note=note)
            )
            refuse_if_stopped_again()
            await self._estop.erase(device)
            refuse_if_stopped_again()
            device.reset()

    async def restart(self, device: Device, actor: str, note: str | None) -> None:
        """It does not wait for `operator_turn`, since it must be able to end a hung `enable`."""
        self._refuse_if_others_work(device)
        event = changes.event("device.restarted", actor, device.device_id, note=note)
        self._journal.write_soon(event)
        if device.working:
            why = Error("execution_interrupted", f"{actor} restarted the worker.")
            device.interrupt(actor, why)
            await device.native_stop.answer()
        if device.connection:
            await device.connection.stop_opening()
        self._refuse_if_others_work(device)
        runs = list(device.runs.values())
        if device.connection:
            await self._workers.end(device.connection.worker)
        device.close()
        await device.wait_closed()
        if device.orphaned and (pid := device.lock.owner()) and pid != os.getpid():
            platform.kill(pid)
        for run in runs:
            await run.ended.wait()
        await self._registry.refresh(device)
        if device.config.hardware:
            await device.wait_opened(REOPEN_TIMEOUT_S)

    def heads_with_tips(self, device: Device) -> list[str]:
        """The addresses of those that have tips, or may have."""
        ledger = Draft(self._ledger)
        heads = (each for each in ledger.deck(device.device_id) if each.type.kind == "head")
        return [head.address for head in heads if ledger.has_tips(head)]

    def _reason_to_look(self, device: Device) -> str | None:
        """Why an operator must look at a device before it may move."""
        if device.latch or device.holder:
            return "is latched" if device.latch else "is held"
        if self._ledger.reserved.get(reach_into(device.device_id)):
            return "may have another device's arm in it"
        return "may have tips on its head" if self.heads_with_tips(device) else None

    def _refuse_if_others_work(self, device: Device) -> None:
        _refuse_if_reached_into(device)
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


async def assured_stop(
    device: Device, note: str | None, code: str
) -> Literal["confirmed", "attested"]:
    """How we know that the device has stopped. Raises `Refusal` with `code` if we do not."""
    refuse_while_working(device, code)
    await device.wait_opened(REOPEN_TIMEOUT_S)
    if device.orphaned or device.link == "opening":
        blocker = status.not_open_yet(device)
        raise Refusal(code, blocker.message, reason="work_in_flight", remedy=blocker.remedy)
    if not (device.native_stop.verdict and device.native_stop.verdict.confirmed):
        device.stop()
    verdict = await device.native_stop.answer()
    if verdict.confirmed:
        return "confirmed"
    if verdict.attestable and note:
        return "attested"
    advice, remedy = "Check that it has stopped, and say so in a note.", None
    if not verdict.attestable:
        advice = "Make it safe and try again. If its driver is at fault, restart its worker."
        remedy = Remedy("restart_worker", device.device_id)
    raise Refusal(
        code,
        f"The stop of {device.device_id} is not confirmed. {verdict.reason} {advice}",
        reason="stop_unconfirmed",
        attestable=verdict.attestable,
        remedy=remedy,
    )


def refuse_while_working(device: Device, code: str) -> None:
    for run in device.runs.values():
        if run.metadata.occupies:
            raise Refusal(
                code,
                f"The driver's call for run {run.run_id} is still running. Wait for it, or end it.",
                reason="work_in_flight",
                active_run_id=run.run_id,
                remedy=Remedy("restart_worker", device.device_id),
            )


def _refuse_if_reached_into(device: Device) -> None:
    """Closing or opening a device may move its door or its tray against the arm."""
    for run in device.visitors.values():
        message = (
            f"Run {run.run_id} of {run.device.device_id} reaches into {device.device_id}. "
            "Wait for it, or stop it."
        )
        raise Refusal("device_busy", message, active_run_id=run.run_id)


async def _refuse_open_interlocks(device: Device) -> None:
    """A closed instrument's interlocks cannot be read; admission reads them before it acts."""
    if not device.catalogue.manifest.interlocks:
        return
    if not device.config.hardware and not status.broken(device):
        device.use()
        await device.wait_opened(REOPEN_TIMEOUT_S)
        await device.native_stop.answer()
    if device.connection and device.is_open:
        await device.connection.read_interlocks()
        if blocker := status.interlock_open(device):
            details = {"reason": "interlock_open", **blocker.details}
            raise Refusal("reset_refused", blocker.message, **details)


async def _open(device: Device, review: Review) -> None:
    if device.orphaned and device.kind == "moving hardware":
        raise Blocked(status.not_open_yet(device))  # It must not move later, with nobody watching.
    device.enable(review)
    longest_s = LOAD_DEADLINE_S + device.catalogue.manifest.open_deadline_s
    await device.wait_opened(REOPEN_TIMEOUT_S if device.orphaned else longest_s)
    if blocker := status.not_ready(device):
        raise Blocked(blocker)


def _require_hardware(device: Device) -> None:
    if not device.config.hardware:
        message = f"{device.device_id} is not hardware, so it is always enabled."
        raise Refusal("invalid_arguments", message, path=["device_id"])
