"""How each pipetting capability runs, and its result. An agent reads the docstrings."""

from typing import Annotated, Any

from msgspec import to_builtins
from pydantic import BaseModel, Field

from benchgate.drivers.handling.handler import Handler
from benchgate.drivers.handling.heads import HEAD, HEAD96
from benchgate.sdk import Containers, Run, Transfer, Unit, liquid

Microlitres = Annotated[float, Unit("uL")]


class _Pipetted(BaseModel):
    uncalibrated: list[dict[str, Any]] = Field([], exclude_if=lambda listed: not listed)


class Transferred(_Pipetted):
    transferred_volume: Microlitres | list[Microlitres]
    channels: int
    tips: list[str]


class Mixed(_Pipetted):
    mixed_volume: Microlitres | list[Microlitres]
    cycles: int
    channels: int
    tips: list[str]


class TransferredMany(_Pipetted):
    moves_completed: int
    total_volume: Microlitres
    trips: int
    tips_used: int


class Discarded(BaseModel):
    total_volume: Microlitres
    trips: int
    tips_used: int


class Pipetted(_Pipetted):
    strokes_completed: int
    trips: int
    tips_used: int


class Checked(BaseModel):
    wells_checked: int


class Volumes(BaseModel):
    volumes: list[Microlitres]


class Cleared(BaseModel):
    channels: list[int]
    head96: bool = Field(default=False, exclude_if=lambda cleared: not cleared)
    mounts: list[str] = Field([], exclude_if=lambda listed: not listed)


async def transfer(driver: Handler, run: Run, volume: Any, **_: Any) -> Transferred:
    """Pipette liquid, `volume` per channel, with fresh tips. List wells of one column, back row
    first."""
    await driver.perform_strokes(run)
    return Transferred(transferred_volume=volume, **_one_trip(run))


async def mix(driver: Handler, run: Run, volume: Any, cycles: int, **_: Any) -> Mixed:
    """Mix wells by pipetting up and down with fresh tips, one well per channel.

    The wells are in one column, back row first. `volume` is per channel.
    """
    await driver.perform_strokes(run)
    return Mixed(mixed_volume=volume, cycles=cycles, **_one_trip(run))


async def transfer_many(driver: Handler, run: Run, **_: Any) -> TransferredMany:
    """Pipette liquid between any wells in few trips, as if move by move: fill, copy, dilute."""
    await driver.perform_strokes(run)
    effects = (effect for step in run.steps for effect in step.effects)
    made = [each for each in effects if isinstance(each, Transfer) and each.move is not None]
    return TransferredMany(
        moves_completed=len({each.move for each in made}),
        total_volume=float(sum(each.volume_ul for each in made)),
        **_trips(run),
        **_uncalibrated(run),
    )


async def discard_liquid(driver: Handler, run: Run, **_: Any) -> Discarded:
    """Draw liquid from wells, `volume` from each, and empty it into the robot's waste."""
    await driver.perform_strokes(run)
    emptied: list[Any] = [e for s in run.steps if s.name == "discard_liquid" for e in s.effects]
    return Discarded(total_volume=float(sum(each.volume_ul for each in emptied)), **_trips(run))


async def pipette(driver: Handler, run: Run, strokes: list[Any]) -> Pipetted:
    """Pipette stroke by stroke, where transfer_many cannot do it. End with no tips on the head."""
    await driver.perform_strokes(run)
    return Pipetted(strokes_completed=len(strokes), **_trips(run), **_uncalibrated(run))


async def clear_head(driver: Handler, run: Run) -> Cleared:
    """Discard the tips that a stopped or failed run left on the head, with any liquid in them.

    Only an operator may, after checking that the way to the waste is clear.
    """
    await driver.perform_strokes(run)
    cleared = {stroke.head: stroke.channels for stroke in map(liquid.Stroke.of, run.steps)}
    head96 = cleared.pop(HEAD96, None) is not None
    channels = sorted({channel + 1 for each in cleared.values() for channel in each})
    return Cleared(channels=channels, head96=head96, mounts=[n for n in cleared if n != HEAD])


async def tracked_volumes(driver: Handler, run: Run, labware: str, wells: list[str]) -> Volumes:
    """Read the volumes that the ledger has for some wells. They are bookkeeping, and never a
    measured level."""
    run.evidence("ledger")
    return Volumes(volumes=list(map(float, liquid.volumes_in(run.containers, labware, wells))))


def check_readable(driver: Handler, containers: Containers, labware: str, wells: list[str]) -> None:
    driver.check_labware(containers, {containers["labware"].labware.labware_id})
    liquid.volumes_in(containers, labware, wells)


async def check_wells(driver: Handler, run: Run, wells: str, **conditions: Any) -> Checked:
    """Refuse unless the ledger has some wells as a plan expects them. Nothing is measured."""
    run.evidence("ledger")
    containers = run.containers
    return Checked(wells_checked=len(containers.chosen(containers["labware"].labware, wells)))


def check_conditions(
    driver: Handler, containers: Containers, labware: str, wells: str, **conditions: Any
) -> None:
    found = containers["labware"].labware
    liquid.check_wells(containers, found, containers.chosen(found, wells), **conditions)


def _one_trip(run: Run) -> dict[str, Any]:
    taken = [liquid.Stroke.of(step).at for step in run.steps if step.name == "pick_up_tips"]
    tips = [str(run.containers.find(spot).well) for spots in taken for spot in spots]
    return {"channels": len(taken[0]), "tips": tips, **_uncalibrated(run)}


def _trips(run: Run) -> dict[str, Any]:
    pick_ups = [step for step in run.steps if step.name == "pick_up_tips"]
    trips = sum(step.cancellable for step in pick_ups)  # Only the first pick-up of a trip is.
    return {"trips": trips, "tips_used": sum(len(step.effects) for step in pick_ups)}


def _uncalibrated(run: Run) -> dict[str, Any]:
    return {"uncalibrated": to_builtins(run.steps[0].uncalibrated)}
