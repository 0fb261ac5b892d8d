"""Drivers for the world's instruments. They pour what a request says, and never its effects."""

from contextlib import contextmanager
from typing import Annotated

from pydantic import BaseModel

from benchgate.sdk import (
    Container,
    Driver,
    Failed,
    Limit,
    Run,
    Step,
    Transfer,
    Transfers,
    Unit,
    Unknown,
    Unmet,
    capability,
    exact,
    interlock,
)
from tests.stateful.world import Call, Jammed, LinkLost, Stroke

Volume = Annotated[float, Unit("uL"), Limit(above=0, max=200, source="test")]
Tag = Annotated[int, Limit(min=0, max=10**6, source="test")]


class Move(BaseModel):
    source: str
    source_well: str
    target: str
    target_well: str
    volume: Volume
    tag: Tag

    def ends(self):
        return f"{self.source}/{self.source_well}", f"{self.target}/{self.target_well}"


class Instrument(Driver):
    device_class = "liquid_handler"
    cancellable = True
    world = None

    def stop(self):
        return True

    def _stroke(self, source, target, volume, tag=None):
        move = None if tag is None else self.world.moves[tag]
        return Stroke(f"{self.device_id}/{source}", f"{self.device_id}/{target}", volume, move)

    @contextmanager
    def _call(self, run, strokes):
        self.world.begin(call := Call(run.run_id, self.device_id, strokes))
        try:
            with _reporting_faults():
                yield call
        finally:
            self.world.end(call)
        run.evidence("device_observation")
        run.release()

    def _step_by_step(self, run, strokes):
        with self._call(run, strokes) as call:
            for step, stroke in zip(run.steps, strokes, strict=True):
                self.world.wait(call)
                with run.step(step), _reporting_faults():
                    self.world.stroke(call, stroke)


@contextmanager
def _reporting_faults():
    try:
        yield
    except Jammed:
        raise Failed("It jammed before the stroke.") from None
    except LinkLost:
        raise Unknown("It no longer answers.") from None


class Pipette(Instrument):
    """It has one fixed tip, and says which step delivers which move."""

    model_id = "pipette"
    risk = "R2"
    physical_stop = "The red button"
    interlock_period_s = 0.02
    interlock_stale_s = 600

    @interlock
    def door_closed(self):
        """The door is closed."""
        return self.world.door_closed

    def _trips(self, containers, moves):
        if containers.certain("head/1").volume_ul:
            raise Unmet("tip_empty", "the tip still holds liquid")
        for index, move in enumerate(moves):
            (source, target), volume = move.ends(), exact(move.volume)
            yield Step("draw", 600, effects=[Transfer(source, "head/1", volume)])
            yield Step("give", 600, effects=[Transfer("head/1", target, volume, index)])

    @capability(prepare=_trips, sees_deck=True)
    def transfer(self, run: Run, moves: list[Move]) -> None:
        """Make the moves."""
        strokes = []
        for move in moves:
            source, target = move.ends()
            strokes.append(self._stroke(source, "head/1", move.volume))
            strokes.append(self._stroke("head/1", target, move.volume, move.tag))
        self._step_by_step(run, strokes)


class Pump(Instrument):
    """It reopens by itself after a crash, and its runs do not account for their moves."""

    model_id = "pump"
    risk = "R1"

    def _pours(self, moves):
        for move in moves:
            yield Step("pour", 600, effects=[Transfer(*move.ends(), exact(move.volume))])

    @capability(prepare=_pours, sees_deck=True)
    def pour(self, run: Run, moves: list[Move]) -> None:
        """Make the moves."""
        self._step_by_step(run, [self._stroke(*m.ends(), m.volume, m.tag) for m in moves])

    @capability(
        containers=[Container("source"), Container("target")],
        effects=[Transfers("volume", source="source", target="target")],
        completion="The pump has acknowledged the stroke.",
        deadline_s=1200,
    )
    def dose(self, run: Run, source: str, target: str, volume: Volume, tag: Tag) -> None:
        """Make one move, with no steps."""
        with self._call(run, [self._stroke(source, target, volume, tag)]) as call:
            self.world.stroke(call, call.strokes[0])


def request_for(step):
    """What a run or a plan says to have one of the world's steps done."""
    if step.manual:
        name = {"swap": "plate", "refill": "stock"}[step.action]
        change = {"load": {"device_id": step.device, "name": name, "type": name, "replace": True}}
        if step.action == "refill":
            change = {"set": {"container_id": f"{step.device}/{name}", "volume_ul": 1000}}
        return {"manual": f"Please {step.action} the {name}.", **change}
    moves = []
    for move in step.moves:
        written = {"volume": move.volume, "tag": move.tag}
        for end, well in (("source", move.source), ("target", move.target)):
            _, name, position = well.split("/")
            whole = {end: f"{name}/{position}"}
            written |= whole if step.action == "dose" else {end: name, f"{end}_well": position}
        moves.append(written)
    return {
        "device_id": step.device,
        "capability_id": f"{step.device}.{step.action}",
        "arguments": moves[0] if step.action == "dose" else {"moves": moves},
    }
