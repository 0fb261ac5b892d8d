"""SCP's protocol for an OT-2: a setup, its liquids and steps. Docstrings here are published."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema

from benchgate.sdk import Limit, Quantity, Unit

FieldPath = tuple[str | int, ...]
ModuleKind = Literal["temperature", "heater_shaker", "thermocycler", "magnetic"]
PipetteModel = Literal["p20_single_gen2", "p300_single_gen2", "p1000_single_gen2"]


class _Enforced(Limit):
    """A limit that pydantic checks too, since `invoke_capability` has no schema for parameters."""

    def __get_pydantic_core_schema__(self, kind: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return handler(Annotated[kind, Field(ge=self.min, le=self.max, gt=self.above)])


def _limit(**bounds: Any) -> Limit:
    return _Enforced(source="SCP's OT-2", **bounds)


Identifier = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
Volume = Annotated[float, Unit("uL"), _limit(above=0)]
Seconds = Annotated[float, Unit("s"), _limit(above=0)]
Repeats = Annotated[int, _limit(min=1, max=100)]


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class WellRef(Closed):
    labware: Identifier
    well: Annotated[str, Field(pattern=r"^[A-P](?:[1-9]|1[0-9]|2[0-4])$")]

    def __str__(self) -> str:
        return f"{self.labware}/{self.well}"


Wells = Annotated[list[WellRef], Field(min_length=1, max_length=96)]


class Labware(Closed):
    id: Identifier
    load_name: Annotated[str, Field(max_length=128, description="An Opentrons load name.")]
    location: Annotated[str, Field(max_length=64, description='"1" to "11", or a module\'s id.')]


class Module(Closed):
    id: Identifier
    kind: ModuleKind
    slot: Annotated[int, _limit(min=1, max=11)]


class Pipette(Closed):
    model: PipetteModel
    mount: Literal["left", "right"] = "left"
    tip_racks: Annotated[list[Identifier], Field(min_length=1, max_length=11)]


class Setup(Closed):
    """The deck: {labware: [{id, load_name, location}], modules?: [{id, kind, slot}],
    pipette?: {model, mount?, tip_racks}}."""

    labware: Annotated[list[Labware], Field(min_length=1, max_length=11)]
    modules: Annotated[list[Module], Field(max_length=4)] = []
    pipette: Pipette | None = None

    def module_under(self, labware_id: str) -> Module | None:
        location = next(each.location for each in self.labware if each.id == labware_id)
        return next((module for module in self.modules if module.id == location), None)


class InitialLiquid(Closed):
    """What a well starts with: {sample_id, location: {labware, well}, volume_ul}."""

    sample_id: Identifier
    location: WellRef
    volume_ul: Annotated[Volume, Quantity("initial_volume")]


Liquids = Annotated[list[InitialLiquid], Field(max_length=1056)]


class Pipetting(Closed):
    def moves(self) -> list[tuple[WellRef, WellRef]]:
        """Where each tip draws from, and where it delivers."""
        raise NotImplementedError

    def wells(self) -> Iterator[tuple[FieldPath, WellRef]]:
        """Each well among the parameters, with its path."""
        for name, value in self:
            if isinstance(value, WellRef):
                yield (name,), value
            elif isinstance(value, list):
                yield from (((name, index), well) for index, well in enumerate(value))

    def volume(self) -> tuple[str, float]:
        """The name and the value of the parameter that says how much each tip takes."""
        return next((name, value) for name, value in self if name.startswith("volume"))


class LiquidTransfer(Pipetting):
    """Move liquid from one well to another, with a fresh tip."""

    source: WellRef
    destination: WellRef
    volume_ul: Annotated[Volume, Quantity("volume")]

    def moves(self) -> list[tuple[WellRef, WellRef]]:
        return [(self.source, self.destination)]


class LiquidDistribution(Pipetting):
    """Move the same volume from one well to each of several, with a fresh tip for each."""

    source: WellRef
    destinations: Wells
    volume_per_destination_ul: Annotated[Volume, Quantity("volume", per="destinations")]

    def moves(self) -> list[tuple[WellRef, WellRef]]:
        return [(self.source, destination) for destination in self.destinations]


class LiquidConsolidation(Pipetting):
    """Pool the same volume from each of several wells in one, with a fresh tip for each."""

    sources: Wells
    destination: WellRef
    volume_per_source_ul: Annotated[Volume, Quantity("volume", per="sources")]

    def moves(self) -> list[tuple[WellRef, WellRef]]:
        return [(source, self.destination) for source in self.sources]


class PipetteMixing(Pipetting):
    """Mix a well by drawing liquid up and returning it, with a fresh tip."""

    sample: WellRef
    volume_ul: Annotated[Volume, Quantity("volume")]
    repetitions: Repeats

    def moves(self) -> list[tuple[WellRef, WellRef]]:
        return [(self.sample, self.sample)]


class OnModule(Closed):
    labware: Identifier


class Incubation(OnModule):
    """Hold labware on the temperature module at a temperature, then switch that off."""

    temperature_c: Annotated[float, Unit("degC"), _limit(min=4, max=95), Quantity("temperature")]
    duration_s: Annotated[Seconds, Quantity("heating_time")]


class OrbitalShaking(OnModule):
    """Shake labware on the heater-shaker for a time, then stop."""

    speed_rpm: Annotated[int, Unit("rpm"), _limit(min=200, max=3000)]
    duration_s: Seconds


class Hold(Closed):
    temperature_c: Annotated[float, Unit("degC"), _limit(min=4, max=99), Quantity("temperature")]
    duration_s: Annotated[Seconds, Quantity("heating_time", per="cycles")]


class ThermalCycling(OnModule):
    """Close and heat the thermocycler's lid, repeat a PCR profile, then switch off and open."""

    cycles: Repeats
    lid_temperature_c: Annotated[
        float, Unit("degC"), _limit(min=37, max=110), Quantity("lid_temperature")
    ] = 105.0
    block_max_volume_ul: Annotated[
        float, Unit("uL"), _limit(above=0, max=100), Quantity("well_volume")
    ]
    profile: Annotated[list[Hold], Field(min_length=1, max_length=20)]


class MagneticSeparation(OnModule):
    """Raise the magnetic module's magnets under labware for a time, then lower them."""

    height_from_base_mm: Annotated[float, Unit("mm"), _limit(min=0, max=20)]
    duration_s: Seconds


class Delay(Closed):
    """Wait for a time."""

    duration_s: Seconds


class _Identified(Closed):
    id: Identifier


class _TransferStep(LiquidTransfer, _Identified):
    action: Literal["liquid_transfer"]


class _DistributionStep(LiquidDistribution, _Identified):
    action: Literal["liquid_distribution"]


class _ConsolidationStep(LiquidConsolidation, _Identified):
    action: Literal["liquid_consolidation"]


class _MixingStep(PipetteMixing, _Identified):
    action: Literal["pipette_mixing"]


class _IncubationStep(Incubation, _Identified):
    action: Literal["incubation"]


class _ShakingStep(OrbitalShaking, _Identified):
    action: Literal["orbital_shaking"]


class _CyclingStep(ThermalCycling, _Identified):
    action: Literal["thermal_cycling"]


class _SeparationStep(MagneticSeparation, _Identified):
    action: Literal["magnetic_separation"]


class _DelayStep(Delay, _Identified):
    action: Literal["delay"]


Step = (
    _TransferStep
    | _DistributionStep
    | _ConsolidationStep
    | _MixingStep
    | _IncubationStep
    | _ShakingStep
    | _CyclingStep
    | _SeparationStep
    | _DelayStep
)

ACTIONS: dict[str, type[Closed]] = {
    get_args(step.model_fields["action"].annotation)[0]: step.__base__ for step in get_args(Step)
}
"""Each action's parameters."""

_AnyStep = Annotated[
    Step,
    Field(
        discriminator="action",
        description="{id, action, ...its parameters}. The tool `capabilities` lists those; an "
        "action is a capability_id without `ot2.`.",
        # Implied by the union, but with this a mistyped action is told the choices.
        json_schema_extra={
            "type": "object",
            "properties": {"action": {"type": "string", "enum": [*ACTIONS]}},
            "additionalProperties": True,
        },
    ),
]


class Protocol(Closed):
    """An OT-2 protocol. The resource scp-lab://schemas/protocol is its whole schema."""

    schema_version: Literal["scp-lab.protocol.v0.1"] = "scp-lab.protocol.v0.1"
    name: Annotated[str, Field(min_length=1, max_length=200)]
    experiment_id: Identifier
    device_id: Literal["ot2"] = "ot2"
    api_level: Literal["2.20"] = "2.20"
    setup: Setup
    liquids: Liquids = []
    steps: Annotated[list[_AnyStep], Field(min_length=1, max_length=500)]

    def path(self, *parts: str | int) -> FieldPath:
        """Where a part of the protocol is among the arguments that the caller sent."""
        return "protocol", *parts


class SingleStep(Protocol):
    """The protocol of one step that a call of a capability stands for."""

    @classmethod
    def of(cls, action: str, setup: Setup, liquids: Liquids, parameters: Closed) -> Protocol:
        step = {"id": "call", "action": action, **dict(parameters)}
        identity = {"name": f"ot2.{action}", "experiment_id": "single-capability"}
        return cls.model_validate(identity | {"setup": setup, "liquids": liquids, "steps": [step]})

    def path(self, *parts: str | int) -> FieldPath:
        return ("parameters", *parts[2:]) if parts[0] == "steps" else parts
