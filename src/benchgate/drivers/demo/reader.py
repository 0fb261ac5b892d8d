"""A plate reader that makes its values up."""

from random import Random
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from benchgate.sdk import Backend, Driver, Limit, Run, Unit, capability

WELLS = [f"{row}{column}" for row in "ABCDEFGH" for column in range(1, 13)]

PlateId = Annotated[str, Field(min_length=1)]
Wavelength = Annotated[int, Unit("nm"), Limit(min=200, max=1000, source="SCP's example reader")]


class Absorbance(BaseModel):
    plate_id: str
    wavelength_nm: Annotated[int, Unit("nm")]
    values: Annotated[dict[str, float], Unit("AU")]
    unit: Literal["AU"]
    synthetic: Literal[True]


class LastRead(BaseModel):
    last_plate_id: str


class Reader(Driver):
    """A mock absorbance reader. Its values are made up, and say nothing about any sample.

    For readings that follow from what is in the wells, use the demo lab's `plate-reader`.
    """

    model_id = "example_reader"
    device_class = "plate_reader"
    display_name = "Mock plate reader"
    backend_id = "benchgate.mock_reader.v1"
    risk = "R0"
    modes = ("mock",)
    state = LastRead

    @classmethod
    def backends(cls) -> list[Backend]:
        return [
            Backend(
                name="mock",
                mode="mock",
                instrument="Made-up values",
                tested_against="Itself, with the conformance check",
            )
        ]

    @capability(
        does=["measure_absorbance"],
        completion="A synthetic value has been made for each of 96 wells.",
        limitations=["The values depend only on the plate's id and the wavelength."],
    )
    def read_absorbance(self, run: Run, plate_id: PlateId, wavelength_nm: Wavelength) -> Absorbance:
        """Give a made-up absorbance for each well of a 96-well plate.

        For readings that follow from what is in the wells, use the demo lab's `plate-reader`.
        """
        noise = Random(f"{plate_id}/{wavelength_nm}")
        self.observe(LastRead(last_plate_id=plate_id))
        run.evidence("mock_trace")
        return Absorbance(
            plate_id=plate_id,
            wavelength_nm=wavelength_nm,
            values={well: round(noise.uniform(0.05, 1.5), 3) for well in WELLS},
            unit="AU",
            synthetic=True,
        )
