"""`estop`. It never starts a server: with none to answer, it leaves the latch on disk."""

from argparse import Namespace
from collections.abc import Iterator

from benchgate import platform
from benchgate.cli.output import show
from benchgate.cli.terminal import Terminal
from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.latches import EVERY_DEVICE, Latch, stop_reason, write_latches
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal, not_found
from benchgate.model.roles import LOCAL_CLI

PATIENCE_S = 1.5
SECOND_PATIENCE_S = 0.3

_NO_ANSWER = ("not_running", "server_unavailable", "outcome_unknown", "invalid_configuration")
_PHYSICAL = "Use the physical stop."


def estop(given: Namespace) -> int:
    device_id = given.device or None  # An unset shell variable must not get the stop refused.
    reason = stop_reason(given.reason)
    with Terminal(given.lab, start=False, timeout_s=PATIENCE_S) as lab:
        stopped = _ask_server(lab, device_id, reason)
        if stopped is None and lab.url:
            raise Refusal("server_unavailable", f"The lab did not answer. {_PHYSICAL}")
        if stopped is None:
            latched = _latch_on_disk(lab.folder, device_id, reason)
            # A server that was starting may have looked for latches just before ours was there.
            lab.timeout_s = SECOND_PATIENCE_S
            stopped = _ask_server(lab, device_id, reason) or latched
    show(given, stopped, _stop_lines)
    return 0


def _ask_server(lab: Terminal, device_id: str | None, reason: str | None) -> JsonObject | None:
    """The server's reply, or None if there is none."""
    try:
        return dict(lab.emergency_stop(device_id, reason))
    except Refusal as refusal:
        if refusal.code == "forbidden" and lab.token and not lab.url:
            lab.close()  # A stale BENCHGATE_TOKEN must not stand between a person and the stop.
            lab.token = None
            return _ask_server(lab, device_id, reason)
        if refusal.code not in _NO_ANSWER:
            raise
        return None


def _latch_on_disk(folder: LabFolder, device_id: str | None, reason: str | None) -> JsonObject:
    """Leave latches for the next server, and give a reply in the form of a server's."""
    try:
        folder.make_state()
        device_ids = _devices_meant(folder, device_id)
        write_latches(folder, device_ids, Latch(LOCAL_CLI, platform.now(), reason))
        platform.sync_folder(folder.latches)
    except ConfigError as error:
        message = f"Nothing was stopped. {_PHYSICAL} {error}"
        raise Refusal("invalid_configuration", message) from None
    except OSError as error:
        message = f"No server answered, and no latch could be left: {error.strerror}. {_PHYSICAL}"
        raise Refusal("storage_failed", message) from None
    why = f"No server answered, so nothing may have stopped. {_PHYSICAL}"
    stop = {"latched": True, "confirmed": False, "reason": why}
    return {"devices": [{"device_id": name} | stop for name in device_ids]}


def _devices_meant(folder: LabFolder, device_id: str | None) -> list[str]:
    from benchgate.config.labfile import read_lab

    try:
        known = list(read_lab(folder).devices)
    except ConfigError:
        return [device_id or EVERY_DEVICE]
    if device_id and device_id not in known:
        raise not_found("unknown_device", "device_id", device_id, known)
    return [device_id] if device_id else known


def _stop_lines(stopped: JsonObject) -> Iterator[str]:
    for device in sorted(stopped["devices"], key=lambda device: device["confirmed"]):
        verdict = "stopped" if device["confirmed"] else "NOT CONFIRMED"
        latch = "latched" if device["latched"] else "NOT LATCHED"
        yield f"{device['device_id']}: {latch}, {verdict}. {device['reason']}"
    if benches := stopped.get("unanswered_benches"):
        yield f"NO ANSWER from bench {', '.join(benches)}."
