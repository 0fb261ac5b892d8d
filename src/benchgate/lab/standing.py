"""Where a device stands, and what must happen before it can be used, in words.

Each obstacle has a function that gives its refusal, or None if it is not in the way.
"""

from collections.abc import Iterator

from benchgate.api.discovery import BudgetBalance, DeviceAccount, DeviceStop, InterlockReading
from benchgate.lab.device import STILL_LOADING, Device
from benchgate.lab.halt import Verdict
from benchgate.model.data import dotted
from benchgate.model.device import DeviceIdentity, DeviceState, DeviceSummary, Occupancy
from benchgate.model.refusal import Refusal
from benchgate.platform import now


def latched(device: Device) -> Refusal | None:
    if (latch := device.latch) is None:
        return None
    why = f": {latch.reason}" if latch.reason else ""
    return Refusal(
        "estop_engaged",
        f"The e-stop of {device.device_id} is engaged (by {latch.engaged_by}{why}). Only an "
        f"operator can lift it, with `benchgate reset {device.device_id}`.",
        device_id=device.device_id,
        latch=latch,
    )


def broken(device: Device) -> Refusal | None:
    name = device.device_id
    if device.load_fault == STILL_LOADING:
        message = f"The driver of {name} is still loading. Try again in a few seconds."
        return unavailable(device, "loading", message)
    if device.load_fault:
        return unavailable(
            device,
            "not_loaded",
            f"The driver of {name} is not loaded: {device.load_fault.removesuffix('.')}. An "
            "operator can put that right and run `benchgate reload`.",
        )
    if lacking := device.lacking:
        return unavailable(device, "not_installed", f"{name} cannot be used: {lacking}")
    if device.fault:
        retry = "enable" if device.config.hardware else "restart"
        return unavailable(
            device,
            "not_opened",
            f"{name} could not be opened: {device.fault}. An operator can put that right and run "
            f"`benchgate {retry} {name}`.",
        )
    return None


def disabled(device: Device) -> Refusal | None:
    if not device.config.hardware or device.enabled:
        return None
    name = device.device_id
    why = "stays closed after a restart, since opening may move it" if device.review else "is off"
    message = f"{name} is hardware, and {why} until an operator runs `benchgate enable {name}`."
    return unavailable(device, "not_enabled", message)


def not_open_yet(device: Device) -> Refusal:
    name = device.device_id
    if device.orphaned:
        return unavailable(
            device,
            "orphaned",
            f"An earlier worker still has {name}, and may be in the middle of a call. If it does "
            f"not let go, an operator can end it with `benchgate restart {name}`.",
        )
    return unavailable(device, "opening", f"{name} is still being opened. Try again shortly.")


def unavailable(device: Device, reason: str, message: str) -> Refusal:
    return Refusal("backend_unavailable", message, device_id=device.device_id, reason=reason)


def invalid_state(device: Device) -> Refusal | None:
    if not device.session or not (fault := device.session.readings.observation_fault):
        return None
    return Refusal(
        "invalid_backend_state",
        f"The driver of {device.device_id} published a state that breaks its own state_schema: "
        f"{fault}. Whoever maintains the driver must put that right.",
        device_id=device.device_id,
    )


def state_of(device: Device) -> DeviceState:
    obstacle = broken(device) or disabled(device) or latched(device) or invalid_state(device)
    if not obstacle and device.config.hardware and not device.is_open:
        obstacle = not_open_yet(device)
    state: Occupancy = "unavailable" if obstacle else "idle"
    if holder := device.holder:
        state = "needs_attention" if holder.record.final else "busy"
    return DeviceState(
        available=obstacle is None,
        availability_message=obstacle.message if obstacle else None,
        observation=device.session.readings.observation if device.session else None,
        device_id=device.device_id,
        state=state,
        active_run_id=holder.run_id if holder else None,
        reported_at=now(),
    )


def summary_of(device: Device) -> DeviceSummary:
    descriptor = device.catalogue.descriptor
    identity = {name: getattr(descriptor, name) for name in DeviceIdentity.__struct_fields__}
    count = len(descriptor.capabilities)
    return DeviceSummary(**identity, state=state_of(device), capability_count=count)


def stop_of(device: Device, verdict: Verdict, *, stored: bool = True) -> DeviceStop:
    reason = verdict.reason
    if not verdict.confirmed and device.config.hardware:
        where = device.catalogue.manifest.physical_stop
        reason += f" Use the physical stop{f' ({where})' if where else ''} if there is any danger."
    if not stored:
        reason += " The latch is not on disk yet, so a restart now would lose it."
    return DeviceStop(device.device_id, device.latch is not None, verdict.confirmed, reason)


def open_interlocks(device: Device) -> dict[str, str]:
    if device.session and device.session.is_open:
        return device.session.readings.open_interlocks
    return {i.name: "not read (the device is closed)" for i in device.catalogue.manifest.interlocks}


def interlock_open(device: Device) -> Refusal | None:
    if not (opened := open_interlocks(device)):
        return None
    listed = "; ".join(f"{name} is {cause}" for name, cause in opened.items())
    return Refusal(
        "interlock_open",
        f"An interlock of {device.device_id} is not closed: {listed}. A person at the bench must "
        "close it.",
        device_id=device.device_id,
        interlocks=opened,
    )


def account_of(device: Device, budgets: list[BudgetBalance], state_revision: int) -> DeviceAccount:
    manifest, opened = device.catalogue.manifest, open_interlocks(device)
    return DeviceAccount(
        state=state_of(device),
        execution_mode=device.config.mode,
        risk=manifest.risk,
        enabled=disabled(device) is None,
        review=device.review,
        opening_motion=opening_motion(device),
        physical_stop=manifest.physical_stop,
        latch=device.latch,
        stop=stop_of(device, device.halt.verdict) if device.halt.verdict else None,
        interlocks=[
            InterlockReading(i.name, i.description, i.name not in opened, opened.get(i.name))
            for i in manifest.interlocks
        ],
        budgets=budgets,
        observation_stale=bool(device.session and device.session.readings.observation_stale),
        state_revision=state_revision,
        operator_must=list(_operator_must(device)),
    )


def opening_motion(device: Device) -> str | None:
    manifest = device.catalogue.manifest
    if not device.config.hardware:
        return None
    unstated = "Any moving part may move as the instrument initialises."
    return manifest.opening_motion or (unstated if manifest.opening_may_move else None)


def _operator_must(device: Device) -> Iterator[str]:
    """The way back to a usable device, in the order in which it is safe to take it."""
    name, holder, verdict = device.device_id, device.holder, device.halt.verdict
    if verdict and not verdict.confirmed and device.config.hardware:
        yield f"Look at the instrument: its stop is not confirmed. {verdict.reason}"
    if device.orphaned or any(a.run.record.final for a in device.activities.values()):
        yield f"Wait for the driver's call to return, or end it: benchgate restart {name}"
    if holder and holder.record.final:
        yield (
            f"Find out what run {holder.run_id} did, and record it: "
            f"benchgate resolve {holder.run_id} --outcome OUTCOME --note NOTE"
        )
    if fault := broken(device) or invalid_state(device):
        yield fault.message
    elif disabled(device):
        yield f"Review the driver's code and settings, then: benchgate enable {name}"
    if device.is_open:
        for interlock, cause in open_interlocks(device).items():
            yield f"Close the interlock {interlock}, which is {cause}."
    if device.latch:
        yield f"Once it is safe, lift the e-stop: benchgate reset {name}"
    for offer in device.catalogue.offers.values():
        for field in offer.unset_limits:
            key = dotted(("limits", offer.action.name, *field))
            yield f"Set {key} in lab.toml, then: benchgate reload"
