"""What a robot's own log says of work whose outcome we do not know. It is only read."""

from benchgate.drivers.opentrons.robot.link import Link
from benchgate.drivers.opentrons.robot.log import RobotRun
from benchgate.drivers.opentrons.robot.reports import Command, RunState
from benchgate.sdk import InstrumentLog

MAX_ENTRIES = 20


def read_log(
    link: Link, robot_run_id: str, key_prefix: str | None = None, position: int = 0
) -> InstrumentLog:
    """Of one step's commands, or with no `key_prefix` of a whole protocol. Raises `Refused`."""
    run = RobotRun(link, robot_run_id)
    if not (found := link.find(run.path)):
        return InstrumentLog(f"The robot no longer has its run {robot_run_id}.")
    # The state comes first, so that the log of a run that has ended is whole.
    state, length = RunState.model_validate(found["data"]), run.length()
    if length < position or (state.ended and not length):
        return InstrumentLog("The robot has kept no log of it, as after a power cut.")
    if key_prefix:
        commands = [each for each in run.commands(position) if each.key.startswith(key_prefix)]
        summary = _of_step(commands, state)
    else:
        commands = list(run.commands(max(0, length - MAX_ENTRIES)))
        summary = _of_protocol(length, state)
    if (length if not key_prefix else len(commands)) > MAX_ENTRIES:
        summary += f" Only the last {MAX_ENTRIES} are listed."
    names = {each["id"]: each.get("displayName") or each["loadName"] for each in state.labware}
    entries = [_described(each, names, state) for each in commands[-MAX_ENTRIES:]]
    return InstrumentLog(summary, entries, final=state.ended)


def _of_step(commands: list[Command], state: RunState) -> str:
    done = sum(each.status == "succeeded" for each in commands)
    got = f"The robot received {len(commands)} of its commands, and finished {done}."
    if state.ended:
        return f"{got} Its run has ended, so no other can begin."
    return f"{got} Its run is still open, so one that was on its way could yet arrive."


def _of_protocol(length: int, state: RunState) -> str:
    got = f"The robot's run is {state.status}, with {length} commands in its log."
    if state.ended:
        return got
    return f"{got} It has not ended, and may move. Stop it at the robot or in the Opentrons app."


def _described(command: Command, names: dict[str, str], state: RunState) -> str:
    params, words = command.params, [command.type]
    if isinstance(volume := params.get("volume"), int | float):
        words.append(f"{volume:g} uL")
    if labware := names.get(params.get("labwareId", "")):
        words.append(f"at {labware} {params.get('wellName', '')}".strip())
    if command.status == "succeeded":
        outcome = "done"
    elif not command.started_at:
        outcome = "not begun"
    elif command.error:
        outcome = f"begun, and failed ({command.error.detail or command.error.kind})"
    else:
        outcome = "begun, and cut short" if state.ended else "under way"
    return f"{' '.join(words)}: {outcome}"
