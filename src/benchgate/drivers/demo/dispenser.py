"""FSP's example device: a dispenser that fills vials."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from benchgate.sdk import (
    Backend,
    Container,
    Driver,
    LabwareType,
    Limit,
    Run,
    Transfers,
    Unit,
    capability,
)

LABELS: dict[Any, str] = {
    "open": "无盖",
    "closed": "有盖",
    "sealed": "密封",
    "empty": "空",
    "liquid": "液体",
}

VIAL = LabwareType(
    type_id="container.vial.example",
    name="示例进样瓶",
    kind="tube",
    shape="cylindrical",
    material="glass",
    height_mm=75,
    outer_diameter_mm=22.4,
    nominal_ul=2000,
    capacity_ul=1800,
    labels=LABELS,
)
BOTTLE = LabwareType(
    type_id="container.bottle.example",
    name="示例储液瓶",
    kind="tube",
    capacity_ul=50_000,
    labels=LABELS,
)

ContainerId = Annotated[str, Field(min_length=1, max_length=128)]


class Volume(BaseModel):
    value: Annotated[float, Limit(above=0, max=1.0, source="FSP's example device")]
    unit: Literal["mL"]


class Dispensed(BaseModel):
    dispensed_volume: Volume


class Totals(BaseModel):
    dispense_count: Annotated[int, Unit("1")]


class Dispenser(Driver):
    """A mock dispenser that moves liquid into vials, in the ledger only. 模拟加液设备。"""

    model_id = "example_dispenser"
    device_class = "reagent_dispenser"
    display_name = "示例设备"
    backend_id = "benchgate.mock_dispenser.v1"
    risk = "R1"
    modes = ("mock",)
    labware_types = (BOTTLE,)

    @classmethod
    def backends(cls) -> list[Backend]:
        return [
            Backend(
                name="mock",
                mode="mock",
                instrument="A dispenser that changes only the ledger",
                tested_against="Itself, with the conformance check",
            )
        ]

    def open(self) -> None:
        self._count = 0

    @capability(kind="read", title="读取设备状态", fresh_for_s=1, needs_link=False)
    def read_device_state(self, run: Run) -> Totals:
        """Read how many times the dispenser has dispensed since it was opened."""
        return Totals(dispense_count=self._count)

    @capability(
        title="加液",
        does=["move_liquid"],
        containers=[
            Container(
                "target",
                "target_container_id",
                types=(VIAL,),
                lid=("open",),
                description="The vial that is filled",
            ),
            Container(
                "source",
                "source_container_id",
                lid=("open",),
                holding=("liquid",),
                description="Where the liquid comes from",
            ),
        ],
        volume_unit="mL",
        constraints=["volume.value <= target.max_working_volume - target.sample_volume"],
        effects=[Transfers("volume.value", source="source", target="target")],
        completion="The mock has counted the dispense. No volume is measured.",
    )
    def dispense(
        self,
        run: Run,
        target_container_id: ContainerId,
        source_container_id: ContainerId,
        volume: Volume,
    ) -> Dispensed:
        """Add a volume of liquid to an open vial. Use it to fill or top up one vial at a time."""
        self._count += 1
        run.evidence("mock_trace")
        return Dispensed(dispensed_volume=volume)
