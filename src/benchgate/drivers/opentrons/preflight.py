"""Rehearsing a protocol with the ledger's arithmetic.

Opentrons' simulator lets a well be overdrawn or overfilled, and a pipette be used below its
minimum, so nothing is simulated that has not passed here.
"""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from benchgate.drivers.opentrons.equipment import MODULE_FOR, PIPETTES, Definition
from benchgate.drivers.opentrons.layout import layout_problems
from benchgate.drivers.opentrons.protocol import (
    InitialLiquid,
    OnModule,
    PipetteMixing,
    Pipetting,
    Protocol,
    Step,
    ThermalCycling,
    WellRef,
)
from benchgate.sdk import Containers, Invalid, LabwareType, Transfer, Unmet, exact, suggestion

MAX_PROBLEMS = 100

LIMITATIONS = (
    "Volumes are predicted from the declared liquids. Nothing is measured.",
    "Dead volume, evaporation, liquid properties, calibration and collisions are not modelled.",
    "The simulator may still refuse a protocol, and passing both does not validate it on a robot.",
)


def preflight(protocol: Protocol, known: Mapping[str, Definition]) -> dict[str, Any]:
    """SCP's validation report. Raises a group of `Invalid`."""
    _refuse(layout_problems(protocol.setup, known, protocol.path("setup")))
    rehearsal = _Rehearsal(protocol, known)
    _refuse(rehearsal.unfit())
    _refuse(rehearsal.perform())
    return {
        "schema_version": "scp-lab.validation.v0.1",
        "valid": True,
        "validation_level": "static",
        "physical_execution": False,
        "step_count": len(protocol.steps),
        "required_tips": rehearsal.required_tips,
        "predicted_wells": rehearsal.predicted_wells(),
        "planned_transfers": rehearsal.transfers,
        "limitations": LIMITATIONS,
    }


def _refuse(problems: Iterator[Invalid]) -> None:
    if found := list(islice(problems, MAX_PROBLEMS)):
        raise ExceptionGroup("the protocol cannot be run", found)


class _Rehearsal:
    """A protocol whose layout is sound. Each well is a container of its own, with its capacity."""

    def __init__(self, protocol: Protocol, known: Mapping[str, Definition]) -> None:
        self._protocol = protocol
        self._setup = setup = protocol.setup
        self._definitions = {each.id: known[each.load_name] for each in setup.labware}
        rack_ids = setup.pipette.tip_racks if setup.pipette else []
        self._racks = [self._definitions[rack_id] for rack_id in rack_ids]
        self._containers = Containers.imagined("ot2")
        self._wells: dict[str, str] = {}
        """The id of the container for each well that has been named, by `labware/well`."""
        self.required_tips = 0
        self.transfers: list[dict[str, Any]] = []

    def unfit(self) -> Iterator[Invalid]:
        """Lay out the liquids, and find what is wrong whatever the wells may hold."""
        for index, liquid in enumerate(self._protocol.liquids):
            yield from self._pour(liquid, "liquids", index)
        step_ids = set()
        for index, step in enumerate(self._protocol.steps):
            if step.id in step_ids:
                yield self._invalid("steps", index, "id", message=f"{step.id!r} is used twice")
            step_ids.add(step.id)
            if isinstance(step, Pipetting):
                yield from self._unfit_pipetting(step, "steps", index)
            elif isinstance(step, OnModule) and (problem := self._off_module(step)):
                yield self._invalid("steps", index, "labware", message=problem)
        tips = sum(len(rack.capacities_ul) for rack in self._racks)
        if self._racks and self.required_tips > tips:
            message = f"{self.required_tips} tips are needed, and the racks hold {tips}"
            at = ("setup", "pipette", "tip_racks")
            yield self._invalid(*at, message=message, value=self.required_tips, bound=tips)

    def perform(self) -> Iterator[Invalid]:
        """Move the liquids of a protocol in which nothing is unfit."""
        for index, step in enumerate(self._protocol.steps):
            if isinstance(step, Pipetting):
                name, volume_ul = step.volume()
                for source, destination in step.moves():
                    try:
                        self._move(step, source, destination, volume_ul)
                    except Unmet as unmet:
                        said = unmet.violation
                        facts = {"value": said.value, "bound": said.bound, "unit": said.unit}
                        yield self._invalid("steps", index, name, message=said.message, **facts)
            elif isinstance(step, ThermalCycling):
                yield from self._overfull_block(step, "steps", index, "block_max_volume_ul")

    def predicted_wells(self) -> list[dict[str, Any]]:
        wells = ((name, self._containers.well(i)) for name, i in sorted(self._wells.items()))
        return [
            {
                "location": name,
                "volume_ul": round(float(well.volume_ul), 8),
                "source_sample_ids": sorted(well.samples),
            }
            for name, well in wells
        ]

    def _pour(self, liquid: InitialLiquid, *at: str | int) -> Iterator[Invalid]:
        well, volume_ul = liquid.location, liquid.volume_ul
        if problem := self._missing(well):
            yield self._invalid(*at, "location", message=problem)
        elif str(well) in self._wells:
            yield self._invalid(*at, "location", message=f"{well} is declared twice")
        elif volume_ul > (capacity_ul := self._capacity_ul(well)):
            of = f"above the capacity of {well}"
            yield self._beyond(*at, "volume_ul", volume_ul=volume_ul, bound=capacity_ul, of=of)
        else:
            self._container(well, volume_ul, liquid.sample_id)

    def _unfit_pipetting(self, step: Pipetting, *at: str | int) -> Iterator[Invalid]:
        for path, well in step.wells():
            if problem := self._missing(well):
                yield self._invalid(*at, *path, message=problem)
        if (pipette := self._setup.pipette) is None:
            yield self._invalid(*at, message="it needs a pipette, and setup.pipette is not given")
            return
        self.required_tips += len(step.moves())
        name, volume_ul = step.volume()
        least_ul = PIPETTES[pipette.model].min_ul
        most_ul = min(rack.smallest_ul for rack in self._racks)
        if volume_ul < least_ul:
            of = f"below the minimum of {pipette.model}"
            yield self._beyond(*at, name, volume_ul=volume_ul, bound=least_ul, of=of)
        elif volume_ul > most_ul:
            of = "above the capacity of a tip"
            yield self._beyond(*at, name, volume_ul=volume_ul, bound=most_ul, of=of)

    def _off_module(self, step: OnModule) -> str | None:
        labware_id = step.labware
        (needed,) = (kind for action, kind in MODULE_FOR.items() if isinstance(step, action))
        if problem := self._missing_labware(labware_id):
            return problem
        module = self._setup.module_under(labware_id)
        if module is None or module.kind != needed:
            return f"{labware_id} must already stand on a {needed} module: no step moves labware"
        return None

    def _move(self, step: Step, source: WellRef, destination: WellRef, volume_ul: float) -> None:
        giver, taker = self._container(source), self._container(destination)
        volume = exact(volume_ul)
        if isinstance(step, PipetteMixing):
            tip = self._containers.imagine("tip", _holding(volume_ul))
            self._containers.rehearse(Transfer(giver, tip, volume))
            self._containers.rehearse(Transfer(tip, taker, volume))
            return
        samples = sorted(self._containers.well(giver).samples)
        self._containers.rehearse(Transfer(giver, taker, volume))
        self.transfers.append(
            {
                "step_id": step.id,
                "source": str(source),
                "destination": str(destination),
                "volume_ul": volume_ul,
                "source_sample_ids": samples,
                "evidence": "planned_not_measured",
            }
        )

    def _overfull_block(self, step: ThermalCycling, *at: str | int) -> Iterator[Invalid]:
        on_block = (i for name, i in self._wells.items() if name.startswith(f"{step.labware}/"))
        fullest = max((self._containers.well(i).volume_ul for i in on_block), default=0)
        if exact(step.block_max_volume_ul) < fullest:
            of = f"below the fullest well of {step.labware}"
            yield self._beyond(*at, volume_ul=step.block_max_volume_ul, bound=float(fullest), of=of)

    def _container(self, well: WellRef, volume_ul: float = 0, sample: str | None = None) -> str:
        if (name := str(well)) not in self._wells:
            kind = _holding(self._capacity_ul(well))
            self._wells[name] = self._containers.imagine(name, kind, volume_ul, sample)
        return self._wells[name]

    def _capacity_ul(self, well: WellRef) -> float:
        return self._definitions[well.labware].capacities_ul[well.well]

    def _missing_labware(self, name: str) -> str | None:
        if name in self._definitions:
            return None
        hint, choices = suggestion(name, self._definitions), ", ".join(self._definitions)
        return f"there is no labware {name!r}.{hint} The setup has: {choices}"

    def _missing(self, well: WellRef) -> str | None:
        if problem := self._missing_labware(well.labware):
            return problem
        definition = self._definitions[well.labware]
        if definition.is_tip_rack:
            return f"{well.labware} holds tips, not liquid"
        if well.well not in definition.capacities_ul:
            wells = list(definition.capacities_ul)
            first, last = wells[0], wells[-1]
            return f"{well.labware} has no well {well.well}: its first is {first}, its last {last}"
        return None

    def _invalid(self, *at: str | int, **said: Any) -> Invalid:
        return Invalid(*self._protocol.path(*at), **said)

    def _beyond(self, *at: str | int, volume_ul: float, bound: float, of: str) -> Invalid:
        message = f"{volume_ul:.12g} uL is {of}, {bound:.12g} uL"
        return self._invalid(*at, message=message, value=volume_ul, bound=bound, unit="uL")


def _holding(capacity_ul: float) -> LabwareType:
    return LabwareType(type_id="well", kind="tube", capacity_ul=capacity_ul)
