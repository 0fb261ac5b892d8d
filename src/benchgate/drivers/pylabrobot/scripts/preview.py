"""What a STAR's driver foresees of a script: its plan, rehearsed, with each problem by line."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from benchgate.drivers.handling.operations import instruction
from benchgate.drivers.pylabrobot import gripper
from benchgate.drivers.pylabrobot.pipetting_handler import PipettingHandler
from benchgate.drivers.pylabrobot.scripts.actions import Recording, Star
from benchgate.drivers.pylabrobot.scripts.matching import Match
from benchgate.drivers.pylabrobot.scripts.recording import record
from benchgate.drivers.pylabrobot.scripts.translation import Part, Translation
from benchgate.sdk import (
    Containers,
    Invalid,
    Parameters,
    Protocol,
    ProtocolPreview,
    ReadsProtocols,
    Step,
    Unmet,
    liquid,
)

MAX_PROBLEMS = 50


class ReadsScripts(PipettingHandler, ReadsProtocols):
    def preview_protocol(
        self, protocol: Protocol, parameters: Parameters, containers: Containers
    ) -> ProtocolPreview:
        if parameters:
            return ProtocolPreview(problems=["A PyLabRobot script takes no parameters."])
        star = Star(self.given.channels, max(self._geometry.spacings_mm), self.given.head96)
        recording = _recorded(((protocol.file_name, protocol.code), *protocol.data.items()), star)
        title = protocol.file_name
        if recording.problems:
            _recorded.cache_clear()  # A busy machine may be why it passed its time.
            return ProtocolPreview(title=title, problems=[*recording.problems])
        match = Match(recording, self.layout, containers)
        plan = Translation(recording, match)
        problems, duration_s = [*match.problems, *plan.problems], 0.0
        if not recording.items:
            problems.append(f"{title}: It has a STAR do nothing. Does it call its main function?")
        for part in plan.parts if not problems else ():
            try:
                steps = self._rehearsed(part, containers)
            except (Unmet, Invalid, liquid.Refusal) as error:
                problems += _by_line(part, error)
                break  # The rest would be rehearsed on a deck that it will not meet.
            duration_s += sum(step.duration_s for step in steps)
        return ProtocolPreview(
            title=title,
            problems=problems[:MAX_PROBLEMS] + _more(len(problems) - MAX_PROBLEMS),
            notes=[*recording.notes, *plan.notes],
            moves=plan.moves,
            tips=plan.tips,
            duration_s=duration_s,
            pauses=[part.value for part in plan.parts if part.name == "manual"],
            plan_steps=[] if problems else list(map(self._plan_step, plan.parts)),
        )

    def _rehearsed(self, part: Part, containers: Containers) -> list[Step]:
        """The server checks the plan again, but knows no lines."""
        if part.name in ("wait_s", "manual"):
            return [Step("wait", part.value if part.name == "wait_s" else 0)]
        if part.name == "pipette":
            strokes = [instruction(each, at) for at, each in enumerate(part.value["strokes"])]
            steps = self.planned(
                containers, lambda robot: liquid.Planner(containers, robot).strokes(strokes)
            )
        elif not self.given.gripper:
            raise Invalid(message="this uses the gripper, and the device's settings have none")
        elif part.name == "move_plate":
            steps = gripper.plan_plate(self, containers, to_device=None, **part.value)
        else:
            steps = gripper.plan_lid(self, containers, **({"to_site": None} | part.value))
        for step in steps:
            for effect in step.effects:
                containers.rehearse(effect)
        return steps

    def _plan_step(self, part: Part) -> dict[str, Any]:
        if part.name in ("wait_s", "manual"):
            return {part.name: part.value}
        capability_id = f"{self.model_id}.{part.name}"
        return {
            "device_id": self.device_id,
            "capability_id": capability_id,
            "arguments": part.value,
        }


@lru_cache(maxsize=4)
def _recorded(files: tuple[tuple[str, bytes], ...], star: Star) -> Recording:
    return record(dict(files), star)


def _by_line(part: Part, error: Unmet | Invalid | liquid.Refusal) -> Iterator[str]:
    found: list[tuple[Any, str]]
    if isinstance(error, liquid.Refusal):
        found = [(each["path"], each["message"]) for each in error.details.get("violations", ())]
    else:
        found = [(error.violation.path, error.violation.message)]
    found = found or [((), str(error))]
    for path, message in found:
        index = path[1] if path[1:] and path[0] == "strokes" else 0
        option = f"{path[-1]}: " if path[2:] else ""
        yield f"{part.origins[index]}: {option}{message}."


def _more(count: int) -> list[str]:
    return [f"There are {count} more."] if count > 0 else []
