"""The pipetting capabilities, generated for one handler's labware, channels and limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model

from benchgate.drivers.pylabrobot.handler import Handler
from benchgate.drivers.pylabrobot.inputs import generated, omissible
from benchgate.drivers.pylabrobot.packing import Reuse
from benchgate.drivers.pylabrobot.pipetting import MAX_MOVES, Pipetting
from benchgate.drivers.pylabrobot.places import Places
from benchgate.sdk import (
    Container,
    Containers,
    LabwareKind,
    Limit,
    Quantity,
    Run,
    Step,
    Unit,
    exact,
)

Capability = Callable[..., Any]
Microlitres = Annotated[float, Unit("uL")]

LIQUID_KINDS: tuple[LabwareKind, ...] = ("plate", "trough", "tube")
MAX_WELLS_READ = 1536
MAX_MOVE_UL = 100_000

_COMPLETION = "The back end has finished every step. Volumes are bookkeeping, not measurements."


class Transferred(BaseModel):
    transferred_volume: Microlitres | list[Microlitres]
    channels: int
    tips: list[str]


class Mixed(BaseModel):
    mixed_volume: Microlitres | list[Microlitres]
    cycles: int
    channels: int
    tips: list[str]


class TransferredMany(BaseModel):
    moves_completed: int
    total_volume: Microlitres
    trips: int
    tips_used: int


class Volumes(BaseModel):
    volumes: list[Microlitres]


class Cleared(BaseModel):
    channels: list[int]


@dataclass(frozen=True, kw_only=True)
class Operations:
    """Each method gives the capability of its name. `labware`, `tip_rack` and `well` are types."""

    channels: int
    deadline_s: float
    risk: str = "R2"
    """The same in every mode, so that a simulation rehearses the rules of the real thing."""
    limitations: Sequence[str] = ()
    labware: Any = str
    tip_rack: Any = str
    well: Any = str
    options: type[BaseModel] | None = None

    def transfer(self, volume: Limit) -> Capability:
        inputs = {
            "tip_rack": self.tip_rack,
            "source": self.labware,
            "source_wells": self._wells(self.channels),
            "target": self.labware,
            "target_wells": self._wells(self.channels),
            "volume": _per_channel(volume, "source_wells"),
        }
        return self._pipetting(_transfer, Pipetting.transfer, inputs, {}, "source", "target")

    def mix(self, volume: Limit, cycles: Limit) -> Capability:
        inputs = {
            "tip_rack": self.tip_rack,
            "labware": self.labware,
            "wells": self._wells(self.channels),
            "volume": _per_channel(volume, "wells"),
            "cycles": Annotated[int, Field(gt=0), cycles, Quantity("mix_cycles")],
        }
        return self._pipetting(_mix, Pipetting.mix, inputs, {}, "labware")

    def transfer_many(self, volume: Limit) -> Capability:
        """`volume` bounds a whole move, which may be more than a tip carries."""
        move = create_model(
            "Move",
            source=self.labware,
            source_well=self.well,
            target=self.labware,
            target_well=self.well,
            volume=_volume(volume),
        )
        inputs = {
            "moves": _list_of(move, MAX_MOVES),
            "tips": omissible(str, description="A rack's name or type"),
            "reuse_tips": Reuse,
        }
        defaults = {"tips": None, "reuse_tips": "never"}
        plan = Pipetting.transfer_many
        return self._pipetting(_many, plan, inputs, defaults, "moves.source", "moves.target")

    def tracked_volumes(self) -> Capability:
        return generated(
            _tracked_volumes,
            {"labware": self.labware, "wells": self._wells(MAX_WELLS_READ)},
            kind="read",
            containers=[Container("labware", kinds=LIQUID_KINDS)],
            prepare=_check_readable,
            needs_link=False,
            fresh_for_s=0,
        )

    def clear_head(self) -> Capability:
        def prepare(driver: Handler, containers: Containers) -> list[Step]:
            return Pipetting(containers, driver.technique(None)).clear_head()

        return generated(
            _clear_head, {}, does=(), prepare=prepare, operator_only=True, **self._acting
        )

    @property
    def _acting(self) -> dict[str, Any]:
        return {
            "risk": self.risk,
            "limitations": self.limitations,
            "sees_deck": True,
            "deadline_s": self.deadline_s,
            "completion": _COMPLETION,
        }

    def _wells(self, most: int) -> Any:
        return _list_of(self.well, most)

    def _pipetting(
        self,
        perform: Capability,
        plan: Callable[..., list[Step]],
        inputs: dict[str, Any],
        defaults: dict[str, Any],
        *liquids: str,
    ) -> Capability:
        containers = [
            Container(field.rpartition(".")[2], field if "." in field else None, kinds=LIQUID_KINDS)
            for field in liquids
        ]
        if "tip_rack" in inputs:
            containers.append(Container("tip_rack", kinds=("tip_rack",)))
        if self.options:
            inputs = inputs | {"options": omissible(self.options)}
            defaults = defaults | {"options": None}

        def prepare(
            driver: Handler, containers: Containers, options: Any = None, **given: Any
        ) -> list[Step]:
            steps = plan(Pipetting(containers, driver.technique(options)), **given)
            visited = {place for step in steps for place in step.data.get("at", ())}
            driver.check_labware(containers, {place.partition("/")[0] for place in visited})
            return steps

        return generated(
            perform,
            inputs,
            defaults,
            does=["move_liquid"],
            containers=containers,
            prepare=prepare,
            **self._acting,
        )


def _list_of(item: Any, most: int) -> Any:
    return Annotated[list[item], Field(min_length=1, max_length=most)]


def _volume(limit: Limit, per: str | None = None) -> Any:
    positive = Field() if (limit.min or 0) > 0 else Field(gt=0)
    return Annotated[float, positive, Unit("uL"), Quantity("volume", per), limit]


def _per_channel(limit: Limit, wells: str) -> Any:
    volume = _volume(limit, wells)
    return volume | list[volume]  # type: ignore[valid-type]


async def _transfer(
    driver: Handler, run: Run, volume: Any, options: Any = None, **_: Any
) -> Transferred:
    """Pipette liquid, `volume` per channel, with fresh tips. List wells of one column, back row
    first."""
    await driver.robot.pipette(run, driver.technique(options))
    tips = _tips_of(run)
    return Transferred(transferred_volume=volume, channels=len(tips), tips=tips)


async def _mix(
    driver: Handler, run: Run, volume: Any, cycles: int, options: Any = None, **_: Any
) -> Mixed:
    """Mix wells by pipetting up and down with fresh tips, one well per channel.

    The wells are in one column, back row first. `volume` is per channel.
    """
    await driver.robot.pipette(run, driver.technique(options))
    tips = _tips_of(run)
    return Mixed(mixed_volume=volume, cycles=cycles, channels=len(tips), tips=tips)


async def _many(
    driver: Handler, run: Run, moves: list[Any], options: Any = None, **_: Any
) -> TransferredMany:
    """Pipette liquid between any wells in few trips, as if move by move: fill, copy, dilute."""
    await driver.robot.pipette(run, driver.technique(options))
    pick_ups = [step for step in run.steps if step.name == "pick_up_tips"]
    return TransferredMany(
        moves_completed=len(moves),
        total_volume=float(sum(exact(move.volume) for move in moves)),
        trips=len(pick_ups),
        tips_used=sum(len(step.effects) for step in pick_ups),
    )


async def _clear_head(driver: Handler, run: Run) -> Cleared:
    """Discard the tips that a stopped or failed run left on the head, with any liquid in them.

    Only an operator may, after checking that the way to the waste is clear.
    """
    await driver.robot.pipette(run, driver.technique(None))
    return Cleared(channels=[channel + 1 for channel in run.steps[0].data["channels"]])


async def _tracked_volumes(driver: Handler, run: Run, labware: str, wells: list[str]) -> Volumes:
    """Read the volumes that the ledger has for some wells. They are bookkeeping, and never a
    measured level."""
    run.evidence("ledger")
    return Volumes(volumes=_volumes(run.containers, labware, wells))


def _check_readable(
    driver: Handler, containers: Containers, labware: str, wells: list[str]
) -> None:
    driver.check_labware(containers, {containers["labware"].labware.labware_id})
    _volumes(containers, labware, wells)


def _volumes(containers: Containers, labware: str, wells: list[str]) -> list[float]:
    places = Places(containers)
    found = [places.find(labware, well, "wells", index) for index, well in enumerate(wells)]
    return [float(containers.certain(place.container_id).volume_ul) for place in found]


def _tips_of(run: Run) -> list[str]:
    return [str(run.containers.find(spot).well) for spot in run.steps[0].data["at"]]
