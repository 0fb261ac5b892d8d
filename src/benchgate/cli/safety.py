"""`estop`, and the operator's commands for recovery and approval."""

import sys
from argparse import Namespace
from collections.abc import Iterator

from benchgate import platform
from benchgate.cli.devices import account_lines
from benchgate.cli.output import ask, compact, say, show
from benchgate.cli.plates import forecast_lines
from benchgate.cli.runs import record_lines
from benchgate.cli.terminal import Terminal
from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.latches import EVERY_DEVICE, Latch, write_latches
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal, not_found

STOP_PATIENCE_S = 1.5
_NO_ANSWER = ("not_running", "server_unavailable", "outcome_unknown")


def estop(given: Namespace) -> int:
    """It never starts a server: with none to answer, it leaves the latch on disk."""
    # Bytes that a shell passed and that are not text must not get the stop refused.
    given.reason = given.reason and given.reason.encode(errors="replace").decode()
    with Terminal(given, start=False, timeout_s=STOP_PATIENCE_S) as lab:
        stopped = _ask_server(lab, given)
        if stopped is None and lab.url:
            raise Refusal("server_unavailable", "The lab did not answer. Use the physical stop.")
        if stopped is None:
            try:
                latched = _latch_on_disk(lab.folder, given)
            except OSError as error:
                message = (
                    f"No server answered, and no latch could be left: {error.strerror}. Use the "
                    "physical stop."
                )
                raise Refusal("storage_failed", message) from None
            # A server that was starting may have looked for latches just before ours was there.
            lab.timeout_s = 0.3
            stopped = _ask_server(lab, given) or latched
    show(given, stopped, _stop_lines)
    return 0


def _ask_server(lab: Terminal, given: Namespace) -> JsonObject | None:
    try:
        return dict(lab.emergency_stop(given.device, given.reason))
    except Refusal as refusal:
        if refusal.code == "forbidden" and lab.token and not lab.url:
            lab.close()  # A stale BENCHGATE_TOKEN must not stand between a person and the stop.
            lab.token = None
            return _ask_server(lab, given)
        if refusal.code not in (*_NO_ANSWER, "invalid_configuration"):
            raise
        return None


def _latch_on_disk(folder: LabFolder, given: Namespace) -> JsonObject:
    from benchgate.config.labfile import read_lab

    folder.make_state()
    try:
        known = list(read_lab(folder).devices)
    except ConfigError:
        known = [given.device or EVERY_DEVICE]
    if given.device and given.device not in known:
        raise not_found("unknown_device", "device_id", given.device, known)
    names = [given.device] if given.device else known
    write_latches(folder, names, Latch("local-cli", platform.now(), given.reason))
    platform.sync_folder(folder.latches)
    reason = "No server answered, so nothing may have stopped. Use the physical stop."
    return {
        "devices": [
            {"device_id": name, "latched": True, "confirmed": False, "reason": reason}
            for name in names
        ]
    }


def _stop_lines(stopped: JsonObject) -> Iterator[str]:
    for device in sorted(stopped["devices"], key=lambda device: device["confirmed"]):
        verdict = "stopped" if device["confirmed"] else "NOT CONFIRMED"
        latch = "latched" if device["latched"] else "NOT LATCHED"
        yield f"{device['device_id']}: {latch}, {verdict}. {device['reason']}"
    if benches := stopped.get("unanswered_benches"):
        yield f"NO ANSWER from bench {', '.join(benches)}."


def _recover(given: Namespace, operation: str) -> int:
    with Terminal(given) as lab:
        show(given, lab.call(operation, given.device, given.note), account_lines)
    return 0


def reset(given: Namespace) -> int:
    return _recover(given, "reset_device")


def disable(given: Namespace) -> int:
    return _recover(given, "disable_device")


def restart(given: Namespace) -> int:
    return _recover(given, "restart_worker")


def enable(given: Namespace) -> int:
    with Terminal(given) as lab:
        account = lab.inspect_device(given.device)
    if account["opening_motion"] and not account["enabled"]:
        say(f"Enabling opens {given.device}. {account['opening_motion']}", sys.stderr)
        if not (given.yes or ask("Is it clear to move?")):
            return 1
    return _recover(given, "enable_device")


def resolve(given: Namespace) -> int:
    from benchgate.cli.labware import correction  # `estop` must not wait for this import.

    corrections = [correction(given, container, pairs) for container, *pairs in given.correct or ()]
    with Terminal(given) as lab:
        record = lab.resolve_execution(given.run, given.outcome, given.note, corrections)
    show(given, record, record_lines)
    return 0


def approve(given: Namespace) -> int:
    if given.deny and not given.id:
        given.usage_error("--deny needs the ID of a request")
    with Terminal(given) as lab:
        if given.id:
            decided = lab.call("deny" if given.deny else "approve", given.id, given.note)
            show(given, decided, _approval_lines)
        else:
            show(given, lab.list_approvals(), _waiting_lines)
    return 0


def _waiting_lines(listed: JsonObject) -> Iterator[str]:
    for approval in listed["approvals"]:
        yield from _approval_lines(approval)
    if not listed["approvals"]:
        yield "No request is waiting."


def _approval_lines(approval: JsonObject) -> Iterator[str]:
    mode = "HARDWARE" if approval["physical_execution"] else "simulated"
    yield (
        f"{approval['approval_id']} {approval['status']}: asked by {approval['requested_by']}, "
        f"expires in {approval['expires_in_s']:.0f} s"
    )
    yield (
        f"  {approval['capability_id']} on {approval['device_id']} ({mode}, risk "
        f"{approval['risk']})"
    )
    yield f"  {compact(approval['effective_arguments'])}"
    if approval["effects"]:
        yield "  Afterwards, as things stood when it was asked:"
        yield from (f"  {line}" for line in forecast_lines(approval["effects"]))
