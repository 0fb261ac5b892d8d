"""Having the robot run a protocol, and booking it from the robot's log.

The robot does not wait for our journal between its commands. So the whole protocol is one step,
whose intent is on disk before the robot is started. Its effects are entered as the log shows them
done, and all that has not been entered is in doubt after a crash. A well that cannot be booked is
entered as uncertain at once, since resolving the run lifts only the doubt of a crash.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn

from benchgate.drivers.opentrons.protocols import actions
from benchgate.drivers.opentrons.protocols.actions import Place
from benchgate.drivers.opentrons.protocols.booking import unbooked
from benchgate.drivers.opentrons.protocols.following import Follower
from benchgate.drivers.opentrons.protocols.reading import Reading
from benchgate.drivers.opentrons.protocols.sites import OFF_DECK_SITES
from benchgate.drivers.opentrons.robot.errors import Refused, ReplyLost
from benchgate.drivers.opentrons.robot.protocol_run import ProtocolRun
from benchgate.drivers.opentrons.robot.reports import RunState
from benchgate.drivers.opentrons.robot.robot import Robot
from benchgate.drivers.opentrons.running.rehearsal import Rehearsal
from benchgate.sdk import (
    Cancelled,
    DiscardTip,
    Effect,
    Failed,
    MoveLabware,
    Run,
    Setting,
    Unknown,
)

POLL_S = 0.1
STOPPING_S = 120
"""A robot that is stopped may first drop its tips and go home."""
MAX_ADVANCES = 20
"""Apart from those for pauses and doubts. Each writes the rest to the journal again."""

_DEPARTED = "a protocol's run that departed from its analysis"


class Performance:
    """`rehearse` matches the protocol to the ledger as it stood at the start."""

    def __init__(
        self,
        run: Run,
        robot: Robot,
        played: ProtocolRun,
        reading: Reading,
        rehearse: Callable[[], Rehearsal],
    ) -> None:
        self._run, self._robot, self._played = run, robot, played
        self._reading, self._rehearse = reading, rehearse
        self._follower = Follower(reading, played)
        (self._step,) = run.steps
        self._ends: list[int] = self._step.data["ends"]
        self._ids: dict[str, str] = self._step.data["ids"]
        self._entered = 0
        self._doubted: set[str] = set()
        self._reported: set[Setting] = set()

    def perform(self) -> None:
        with self._run.step(self._step):
            self._played.announce(self._run)
            self._played.play()
            try:
                state = self._follow()
                if state.status != "succeeded" or self._follower.departed:
                    state = self._stop(state)
            except ReplyLost:
                self._robot.stop()
                raise
            except Refused as refusal:  # It would say that nothing had been done.
                self._robot.stop()
                raise Unknown(f"The robot was lost during its protocol. {refusal}") from None
            if state.status != "succeeded" or self._follower.departed:
                self._break_off()

    def evidence(self) -> dict[str, Any]:
        return {
            "robot_run_id": self._played.run.id,
            "last_command_id": self._follower.last_command_id,
            "actions_done": self._follower.done,
            "actions": len(self._reading.actions),
        }

    def _follow(self) -> RunState:
        """Until the run has ended, or must be stopped."""
        follower = self._follower
        while not self._over(state := self._look()):
            # A door that opens outside a pause is left to the interlock.
            if state.status == "paused" or (state.paused and follower.pauses):
                self._enter()
                self._wait_for_operator()
            else:
                if (
                    self._ends[follower.done] - self._entered
                    > len(self._step.effects) / MAX_ADVANCES
                ):
                    self._enter()
                time.sleep(POLL_S)
        return state

    def _wait_for_operator(self) -> None:
        """Whoever is at the robot may let it go on from there, too."""
        pauses = self._follower.pauses
        message = (pauses[-1] or "The protocol has paused.") if pauses else "It was paused."
        count, command_id = len(pauses), self._follower.last_command_id
        with self._run.operator_step(message) as confirmed:
            while not confirmed():
                time.sleep(POLL_S)
                state = self._look()
                if self._over(state) or not state.paused or len(pauses) > count:
                    del pauses[:count]
                    return
        if self._over(state := self._look()):
            return
        # Another play could skip the next pause.
        if state.paused and self._follower.last_command_id == command_id:
            try:
                self._played.play()
            except Refused:
                return  # The door has been opened again, so the operator is asked again.
        del pauses[:count]

    def _over(self, state: RunState) -> bool:
        return state.ended or bool(self._follower.fault) or self._run.cancel_requested

    def _look(self) -> RunState:
        state, done, todo = self._follower.look(), self._follower.done, self._reading.actions
        if self._doubts(done).keys() - self._doubted:
            self._enter()
        for setting in set(self._follower.usage.beyond(self._reading.usage)) - self._reported:
            self._reported.add(setting)
            self._run.uses(setting)
        stage = actions.described(todo[done]) if done < len(todo) else "finish"
        self._run.progress(done / max(len(todo), 1), stage=stage)
        return state

    def _enter(self) -> None:
        done, doubts = self._ends[self._follower.done], self._doubts(self._follower.done)
        # A transfer is booked as if its wells were known, so their doubt is entered again.
        changed = (each.containers() for each in self._step.effects[self._entered : done])
        standing = self._doubted.difference(*changed)
        due = {well: cause for well, cause in doubts.items() if well not in standing}
        if due or done > self._entered:
            self._run.advance(done, unbooked(due))
            self._entered, self._doubted = done, set(doubts)

    def _doubts(self, count: int) -> dict[str, str]:
        """The cause for each well that cannot be booked, after so many actions and any strays."""
        foreseen = self._step.data["doubts"].items()
        doubts = {well: cause for well, (index, cause) in foreseen if index < count}
        return doubts | dict.fromkeys(self._strayed_wells(), _DEPARTED)

    def _stop(self, state: RunState) -> RunState:
        """The log is whole only once the run has ended."""
        self._robot.stop()
        give_up = time.monotonic() + STOPPING_S
        while not state.ended:
            if time.monotonic() > give_up:
                raise Unknown(f"The robot's run is still {state.status}, though it was stopped.")
            time.sleep(POLL_S)
            with suppress(Refused):
                self._played.run.stop(wait_s=0)
            state = self._look()
        return state

    def _break_off(self) -> NoReturn:
        follower = self._follower
        self._rehearse().book(follower.begun)  # So that `containers` has the tips that are on.
        done, begun = self._ends[follower.done], self._ends[follower.begun]
        unforeseen = [*self._strayed_labware(), *self._tips_left()]
        in_doubt = begun > done or bool(unforeseen)
        unforeseen += unbooked(self._doubts(follower.begun))
        self._run.break_off(done, begun - done, unforeseen)
        asked = self._run.cancel_requested and not follower.departed
        if asked and not in_doubt:
            self._run.release()
            raise Cancelled
        why = "The protocol was stopped." if asked else str(follower.fault).removesuffix(".") + "."
        code = "protocol_departed" if follower.departed else "execution_interrupted"
        self._run.hold()
        said = (
            f"{why} What the robot's log shows as done has been booked, and the robot is at rest."
        )
        if in_doubt:
            raise Unknown(f"{said} Look at its tips, and at what it was doing.", code=code)
        raise Failed(said, code=code)

    def _strayed_wells(self) -> Iterator[str]:
        """All that the robot has touched since its departure."""
        ids, containers, places = self._ids, self._run.containers, list[Place]()
        for action in self._follower.strays:
            places += _places(action)
            if isinstance(action, actions.PickUp | actions.Drop):
                places += [Place(action.mount, channel) for channel in action.spots]
            elif isinstance(action, actions.Draw | actions.Give):
                places += [Place(action.mount, channel) for channel in action.wells]
            elif isinstance(action, actions.Unread):
                places += map(Place, action.labware)
        for name, well in (place for place in places if place.labware in ids):
            known = containers.wells(containers.find(ids[name]).labware)
            yield from (f"{ids[name]}/{each}" for each in ([well] if well in known else known))

    def _strayed_labware(self) -> Iterator[Effect]:
        containers = self._run.containers
        for action in self._follower.strays:
            if isinstance(action, actions.Relocate) and action.labware in self._ids:
                moved = containers.find(self._ids[action.labware]).labware
                site = action.site or OFF_DECK_SITES[-1]
                yield MoveLabware(moved.labware_id, str(containers.device_id), site, moved.name)

    def _tips_left(self) -> Iterator[Effect]:
        """A robot that is stopped may or may not drop them."""
        containers = self._run.containers
        for mount in self._reading.pipettes:
            head = containers.find(self._ids[mount]).labware
            for name, channel in containers.wells(head).items():
                if channel.tip:
                    yield DiscardTip(f"{head.labware_id}/{name}")


def _places(action: actions.Action) -> list[Place]:
    if isinstance(action, actions.PickUp | actions.Drop):
        return list(action.spots.values())
    return list(action.wells.values()) if isinstance(action, actions.Draw | actions.Give) else []
