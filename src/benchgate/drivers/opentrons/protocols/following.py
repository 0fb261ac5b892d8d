"""Following the log of a robot that runs a protocol, and holding it to the protocol's analysis."""

from collections.abc import Sequence
from datetime import datetime

from benchgate.drivers.opentrons.protocols.actions import Action, Load, Pause, described
from benchgate.drivers.opentrons.protocols.commands import Command
from benchgate.drivers.opentrons.protocols.reading import Reading
from benchgate.drivers.opentrons.protocols.replay import Replay
from benchgate.drivers.opentrons.protocols.usage import Usage
from benchgate.drivers.opentrons.robot import reports
from benchgate.drivers.opentrons.robot.protocol_run import ProtocolRun

_LOADS = ("loadLabware", "loadPipette", "loadModule")
"""They are read once they have ended, since only their results say what they loaded."""


class Follower:
    """A command counts from when it starts, so that a departure is seen as early as it can be."""

    def __init__(self, reading: Reading, run: ProtocolRun) -> None:
        self.begun = 0
        """How many of the analysis's actions the robot has begun. All but the last are done."""
        self.done = 0
        """How many of them its log shows as done."""
        self.strays: list[Action] = []
        """What it has begun since it departed from the analysis."""
        self.fault: str | None = None
        """Why the run must not go on."""
        self.departed = False
        self.pauses: list[str] = []
        """The messages of the pauses that it has reached, for the caller to take."""
        self.usage = Usage()
        """Its flow rates and delays are no actions, and may differ from those of the analysis."""
        self.last_command_id: str | None = None
        self._failed = False
        self._paused_at: datetime | None = None
        """When the last pause began, unless the log shows that the robot has worked since."""
        self._expected, self._run = reading.actions, run
        self._replay = Replay(reading.robot)
        self._analysed = {c.id: c for c in reading.analysis.commands if c.observed}

    def look(self) -> reports.RunState:
        """Read what is new in the log. Raises `ReplyLost`."""
        state, ended, under_way = self._run.progress()
        for command in (*ended, *([under_way] if under_way else [])):
            early = command.type in _LOADS and command.status != "succeeded"
            if command.started_at and not early and command.id != self.last_command_id:
                self.last_command_id = command.id
                self._hold_to_analysis(command)
            if command.status == "succeeded" and not self._failed:
                if not all(isinstance(each, Pause | Load) for each in self._under_way()):
                    self._paused_at = None
                self.done = self.begun
            if command.status == "failed" and command.started_at:
                self._failed = True
                why = command.error and (command.error.detail or command.error.kind)
                self.fault = self.fault or f"The robot failed during {command.type}: {why}"
        if state.status == "succeeded" and self.begun < len(self._expected):
            self._depart(f"it ended where it was to {described(self._expected[self.begun])}")
        elif state.ended and state.status != "succeeded":
            why = state.errors[0].detail if state.errors else f"it is {state.status}"
            self.fault = self.fault or f"The robot's run has ended early: {why}"
            if self._never_resumed(state):
                self.begun = self.done
        return state

    def _under_way(self) -> Sequence[Action]:
        return self._expected[self.done : self.begun]

    def _never_resumed(self, state: reports.RunState) -> bool:
        """Up to apiLevel 2.13, the command after a pause is logged as begun while it is held."""
        plays = [each.at for each in state.actions if each.kind == "play"]
        return (
            bool(self._paused_at and plays and max(plays) < self._paused_at) and not self.departed
        )

    def _hold_to_analysis(self, logged: reports.Command) -> None:
        result = self._run.in_full(logged).result if logged.type in _LOADS else None
        # The ids of apiLevel 2.13 and below count each kind of command, so both have the same.
        twin = self._analysed.get(logged.id)
        same = twin and all(twin.params.get(key) == logged.params.get(key) for key in _PLACE)
        observed = twin.observed if twin and same else None
        command = Command(logged.id, logged.type, logged.status, logged.params, result, observed)
        if logged.params.get("legacyCommandType") == "command.RESUME":
            self._paused_at = None  # The protocol has let itself go on.
        self.usage.add(command)
        for action in self._replay.of(command):
            expected = self._expected[self.begun] if self.begun < len(self._expected) else None
            if self.departed:
                self.strays.append(action)
            elif isinstance(action, Pause):
                # Protocols often pause only when they are not simulated, and that books nothing.
                self.pauses.append(action.message)
                if logged.id.startswith("command."):
                    self._paused_at = logged.started_at
                self.begun += isinstance(expected, Pause)
            elif _agree(action, expected):
                self.begun += 1
            else:
                instead = described(expected) if expected else "end"
                self._depart(f"it began to {described(action)}, where it was to {instead}")
                self.strays.append(action)

    def _depart(self, how: str) -> None:
        if not self.departed:
            self.departed, self.fault = True, f"The run departed from its analysis: {how}."


_PLACE = ("labwareId", "wellName", "legacyCommandType")


def _agree(action: Action, expected: Action | None) -> bool:
    """A robot may stand in a later model of pipette or module for the one that was asked for."""
    if isinstance(action, Load) and isinstance(expected, Load) and action.what != "labware":
        return (action.what, action.site) == (expected.what, expected.site)
    return action == expected
