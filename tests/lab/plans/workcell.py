"""A small cell of stand-in hardware for plans: a pipette with an arm, and two ovens."""

from typing import Annotated

from pydantic import BaseModel

from benchgate.sdk import (
    Container,
    DiscardTip,
    Driver,
    Failed,
    LabwareType,
    Limit,
    MoveLabware,
    MoveTip,
    Placement,
    Run,
    Site,
    Step,
    Transfer,
    Unit,
    Unmet,
    capability,
    exact,
)
from benchgate.testing import Bench

Volume = Annotated[float, Unit("uL"), Limit(above=0, max=200, source="test")]
Seconds = Annotated[float, Unit("s"), Limit(min=0, max=7200, source="test")]
Celsius = Annotated[float, Unit("degC"), Limit(min=0, max=100, source="test")]


class Move(BaseModel):
    source: str
    source_well: str
    target: str
    target_well: str
    volume: Volume

    def ends(self):
        return f"{self.source}/{self.source_well}", f"{self.target}/{self.target_well}"


class Stopping(Driver):
    device_class = "test"
    risk = "R1"
    cancellable = True
    while_preparing = staticmethod(lambda: None)

    def stop(self):
        return True

    def _perform(self, run):
        for step in run.steps:
            with run.step(step):
                pass
        run.evidence("device_observation")
        run.release()


class Pipette(Stopping):
    """One channel, a fresh tip for each move."""

    model_id = "pipette"
    labware_types = (
        LabwareType(type_id="plate", kind="plate", rows=2, columns=3, capacity_ul=200),
        LabwareType(type_id="tips", kind="tip_rack", rows=4, columns=6, capacity_ul=200),
        LabwareType(type_id="head", kind="head"),
    )
    labware = {"head": Placement(type="head"), "tips": Placement(type="tips")}  # noqa: RUF012

    def _trips(self, containers, moves):
        tips = [n for n, w in containers.wells(containers.find("tips").labware).items() if w.tip]
        if len(tips) < len(moves):
            raise Unmet("tip_available", "there are too few tips")
        for index, (move, tip) in enumerate(zip(moves, tips, strict=False)):
            (source, target), volume = move.ends(), exact(move.volume)
            yield Step("pick", 1, effects=[MoveTip(f"tips/{tip}", "head")])
            yield Step("draw", 2, effects=[Transfer(source, "head", volume)])
            yield Step("give", 2, effects=[Transfer("head", target, volume, index)])
            yield Step("drop", 1, effects=[DiscardTip("head")])

    @capability(prepare=_trips, sees_deck=True)
    def transfer_many(self, run: Run, moves: list[Move]) -> None:
        """Make the moves."""
        self._perform(run)

    def _trip(self, containers, move):
        return self._trips(containers, [move])

    @capability(prepare=_trip, sees_deck=True)
    def transfer(self, run: Run, move: Move) -> None:
        """Make one move."""
        self._perform(run)

    def _pours(self, moves):
        for move in moves:
            yield Step("pour", effects=[Transfer(*move.ends(), exact(move.volume))])

    @capability(prepare=_pours, sees_deck=True)
    def pour(self, run: Run, moves: list[Move]) -> None:
        """Make the moves, without saying which step delivers which."""
        self._perform(run)

    def _carry(self, plate, to):
        self.while_preparing()
        return [Step("carry", 5, effects=[MoveLabware(plate, to)])]

    @capability(prepare=_carry, containers=[Container("plate", anywhere=True)])
    def carry(self, run: Run, plate: str, to: str) -> None:
        """Carry a plate to a device."""
        self._perform(run)


class OvenState(BaseModel):
    outputs_on: list[str]


class Setpoint(BaseModel):
    celsius: float


class Oven(Stopping):
    """It takes no time, whatever it is asked for."""

    model_id = "oven"
    sites = (Site("shelf"),)
    state = OvenState
    celsius = 0

    @capability
    def idle(self, run: Run, duration: Seconds = 0, fail: bool = False) -> None:
        """Do nothing."""
        run.release()
        if fail:
            raise Failed("It was told to fail.")
        self._perform(run)

    @capability(containers=[Container("plate", site="shelf")])
    def bake(self, run: Run) -> None:
        """Bake the plate on the shelf."""
        self._perform(run)

    def _inspection(self):
        self.while_preparing()
        return [Step("open"), Step("look")]

    @capability(prepare=_inspection)
    def inspect(self, run: Run) -> None:
        """Open the door and look."""
        self._perform(run)

    @capability(operator_only=True)
    def service(self, run: Run) -> None:
        """Not for agents."""
        self._perform(run)

    def _setpoint(self):
        return Setpoint(celsius=self.celsius)

    @capability(kind="write", read_back=_setpoint)
    def heat(self, run: Run, celsius: Celsius) -> None:
        """Turn the heater on."""
        self.celsius = celsius
        self.observe(OvenState(outputs_on=["heater"]))


class Heater(Oven):
    """An oven whose stop switches the heat off, and which tells its state only when polled."""

    poll_period_s = 0.1

    def poll(self):
        self.observe(OvenState(outputs_on=["heater"] if self.celsius else []))

    def stop(self):
        self.celsius = 0
        return True

    @capability(kind="write", read_back=Oven._setpoint)
    def heat(self, run: Run, celsius: Celsius) -> None:
        """Turn the heater on, or off with 0."""
        self.celsius = celsius


class Kiln(Oven):
    """An oven whose work cannot be undone."""

    risk = "R2"
    physical_stop = "The plug"


def workcell(mode="hardware", oven=None):
    plates = {"a": {"type": "plate", "volume_ul": 100, "sample": "dye"}, "b": {"type": "plate"}}
    ovens = {"oven": {"driver": Oven, **(oven or {})}, "oven-2": {"driver": Oven}}
    return Bench(Pipette, mode=mode, device_id="pipette", labware=plates, beside=ovens)


def on(device_id, action, id=None, after=None, **arguments):
    step = {"device_id": device_id, "capability_id": f"{device_id.split('-')[0]}.{action}"}
    order = {key: value for key, value in (("id", id), ("after", after)) if value is not None}
    return step | {"arguments": arguments} | order


def move(source, target, volume):
    (source, source_well), (target, target_well) = source.split("/"), target.split("/")
    wells = {"source_well": source_well, "target_well": target_well}
    return {"source": source, "target": target, "volume": volume} | wells


def pipetting(*moves, **order):
    return on("pipette", "transfer_many", moves=[move(*each) for each in moves], **order)


def plan(*steps):
    return {"name": "test", "steps": list(steps)}


def statuses(account):
    return [step["status"] for step in account["steps"]]


def volume(bench, address):
    return bench.agent.get_container(address)["volume_ul"]


def crashed_at(cell, point, skip, *steps):
    """The paused plan, after its server was lost at a point of its first run."""
    with cell.hold(point, skip=skip) as hold:
        plan_id = cell.agent.submit_plan(plan(*steps))["plan_id"]
        hold.wait()
        cell.restart_server()
    return cell.agent.get_plan(plan_id, wait_s=25)


def resolve(cell, account, outcome):
    cell.operator.resolve_execution(account["steps"][0]["run_id"], outcome, "I looked.")
    cell.operator.set_container(container_id="pipette/head", tip=False, note="I cleared it.")


def latest(cell, account):
    return cell.agent.get_plan(account["plan_id"])


def resume(cell, account, choice=None, **more):
    return cell.operator.resume_plan(account["plan_id"], choice, wait_s=25, **more)


def accepting(cell, account, choice=None, **more):
    """Resume as an operator who reads the preview and agrees to it."""
    preview = cell.agent.check_resume(account["plan_id"], choice, **more)
    return resume(cell, account, choice, accept=preview["preview_id"], **more)
