"""Plate readers: absorbance, fluorescence and luminescence."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, Field

from benchgate.drivers.pylabrobot.machines.machine import (
    ON_A_DOUBLE,
    Machine,
    checked_in,
    finite,
    holder,
    simulation,
)
from benchgate.drivers.pylabrobot.machines.plates import plate_for, well_area_mm2
from benchgate.drivers.pylabrobot.machines.quantities import Reachable
from benchgate.drivers.pylabrobot.machines.simulated.optics import Optics, ReaderBackend
from benchgate.sdk import (
    Backend,
    Container,
    Containers,
    Failed,
    Limit,
    Quantity,
    Run,
    Site,
    Step,
    Unit,
    Unmet,
    capability,
    wells_of,
)

Method = TypeVar("Method", bound=Callable[..., Any])

Wavelength = Annotated[int, Unit("nm"), Field(ge=1)]
Absorbed = Annotated[Wavelength, Quantity("absorbance_wavelength")]
Exciting = Annotated[Wavelength, Quantity("excitation_wavelength")]
Emitted = Annotated[Wavelength, Quantity("emission_wavelength")]
Height = Annotated[
    float,
    Unit("mm"),
    Quantity("focal_height"),
    Field(ge=0, description="The focus, above the tray"),
]


class Measurement(BaseModel):
    container_id: str = Field(description="The plate that was read")
    values: dict[str, float | None] = Field(
        description="By well. Null where the reader gave no value, as when out of range"
    )
    simulated: bool = Field(description="True if the values were computed, not measured")
    well_area_mm2: Annotated[float, Unit("mm2")]
    temperature_c: Annotated[float | None, Unit("degC")]


class Absorbance(Measurement):
    unit: Literal["AU"] = "AU"
    wavelength_nm: Wavelength


class Fluorescence(Measurement):
    unit: Literal["RFU"] = "RFU"
    excitation_nm: Wavelength
    emission_nm: Wavelength


class Luminescence(Measurement):
    unit: Literal["RLU"] = "RLU"


class Tray(BaseModel):
    tray: Literal["out", "in", "fixed", "unknown"]
    reachable_sites: Reachable = []


def _plan(reader: "PlateReader", containers: Containers, **_: Any) -> list[Step]:
    reader.check(plate_for(containers["plate"].labware))
    names = ("close tray", "read", "open tray") if reader.motorised else ("read",)
    return [Step(name, 30 if name == "read" else 5) for name in names]


def _measuring(signal: str) -> Callable[[Method], Method]:
    return capability(
        title=f"Read {signal}",
        does=[f"measure_{signal}"],
        containers=[Container("plate", site="tray", kinds=("plate",), lid=("open",))],
        prepare=_plan,
        deadline_s=1800,
        completion="The reader has returned values for the plate, and its tray is out again.",
    )


class PlateReader(Machine):
    """A microplate reader. It reads the whole of the plate that is on its site `tray`."""

    model_id = "plate_reader"
    device_class = "plate_reader"
    display_name = "Plate reader"
    risk = "R1"
    opening_motion = "The reader initialises, and its tray comes out."
    sites = (Site("tray", accepts=("plate",)),)
    state = Tray
    limits = dict.fromkeys(
        ("wavelength_nm", "excitation_nm", "emission_nm", "focal_height_mm"),
        Limit.operator_required("the back end does not give the reader's range"),
    )
    motorised: ClassVar[bool] = True

    def make_front_end(self) -> Any:
        return holder("plate_reading:PlateReader", self)

    async def open(self) -> None:
        await super().open()
        if self.motorised:
            await self._eject()
        else:
            self.declare(Tray(tray="fixed", reachable_sites=["tray"]))

    def check(self, plate: Any) -> None:
        """Raise `Unmet` for a plate that this reader cannot take."""

    @_measuring("absorbance")
    async def read_absorbance(self, run: Run, wavelength_nm: Absorbed) -> Absorbance:
        """Measure the absorbance (optical density) of each well of the plate on the tray.

        Nothing is subtracted: take off the value of a well that holds only diluent. The light
        passes down through the liquid, so path_cm = volume_ul / well_area_mm2 / 10, and the
        result gives the area. For double-stranded DNA, ng/uL = 50 x A260 / path_cm.
        """
        reading = await self.read(run, self.front.read_absorbance, wavelength=wavelength_nm)
        return Absorbance(wavelength_nm=wavelength_nm, **reading)

    @_measuring("fluorescence")
    async def read_fluorescence(
        self, run: Run, excitation_nm: Exciting, emission_nm: Emitted, focal_height_mm: Height
    ) -> Fluorescence:
        """Measure the fluorescence of each well of the plate on the tray.

        The unit is relative: compare with standards of the same volume on the same plate.
        """
        reading = await self.read(
            run,
            self.front.read_fluorescence,
            excitation_wavelength=excitation_nm,
            emission_wavelength=emission_nm,
            focal_height=focal_height_mm,
        )
        return Fluorescence(excitation_nm=excitation_nm, emission_nm=emission_nm, **reading)

    @_measuring("luminescence")
    async def read_luminescence(self, run: Run, focal_height_mm: Height) -> Luminescence:
        """Measure the light that each well of the plate on the tray gives off, at all wavelengths.

        The unit is relative: compare wells of the same volume.
        """
        reading = await self.read(run, self.front.read_luminescence, focal_height=focal_height_mm)
        return Luminescence(**reading)

    @capability(does=(), deadline_s=300, completion="The back end's command has returned.")
    async def open_tray(self, run: Run) -> None:
        """Bring the tray out after a reading was cut short. A finished reading leaves it out."""
        async with self.line, run.step("open tray"):
            await self._eject()
        self.finish(run)

    async def read(self, run: Run, measure: Any, **arguments: Any) -> dict[str, Any]:
        """Perform the planned steps, and give the fields of a `Measurement`."""
        labware, steps = run.containers["plate"].labware, iter(run.steps)
        if self.front.resource:
            self.front.resource.unassign()
        self.front.assign_child_resource(plate := plate_for(labware))
        if self.motorised:
            async with self.line, run.step(next(steps)):
                self.declare(Tray(tray="unknown"))
                await self.front.close()
                self.declare(Tray(tray="in"))
        async with self.line, run.step(next(steps)):
            (measured,) = await measure(use_new_return_type=True, **arguments)
        if self.motorised:
            async with self.line, run.step(next(steps)):
                await self._eject()

        grid = wells_of(labware.type).items()
        values = {name: finite(measured["data"][row][column]) for name, (row, column) in grid}
        if not (count := sum(value is not None for value in values.values())):
            raise Failed("The reader gave no value for any well.", code="no_reading")
        self.finish(run, wells_read=count)
        return {
            "container_id": labware.labware_id,
            "values": values,
            "simulated": self.mode != "hardware",
            "well_area_mm2": round(well_area_mm2(plate), 2),
            "temperature_c": finite(measured.get("temperature")),
        }

    async def _eject(self) -> None:
        self.declare(Tray(tray="unknown"))
        await self.front.open()
        self.declare(Tray(tray="out", reachable_sites=["tray"]))


class Simulated(PlateReader):
    backend = simulation("Computes each well's signal from the ledger, with noise")
    settings_type = Optics

    def make_backend(self) -> ReaderBackend:
        return ReaderBackend(self.clock, self.options)

    async def read(self, run: Run, measure: Any, **arguments: Any) -> dict[str, Any]:
        self.instrument.wells = run.containers.wells(run.containers["plate"].labware)
        return await super().read(run, measure, **arguments)


def _ftdi(name: str, instrument: str) -> Backend:
    return Backend(
        name=name,
        instrument=instrument,
        tested_against=ON_A_DOUBLE,
        settings={"connection": {"device_id": "FTDI-SERIAL"}},
        requires="pylabrobot[ftdi]",
    )


class Clariostar(PlateReader):
    backend = _ftdi("clariostar", "BMG CLARIOstar")
    backend_class = "plate_reading:CLARIOstarBackend"
    withheld = ("read_fluorescence",)
    limits = PlateReader.limits | {
        "focal_height_mm": checked_in("CLARIOstarBackend._run_luminescence", min=0, max=25)
    }


class Cytation(PlateReader):
    backend = _ftdi("cytation", "Agilent BioTek Cytation")
    backend_class = "plate_reading:CytationBackend"
    limits = PlateReader.limits | {
        "wavelength_nm": checked_in(
            "BioTekPlateReaderBackend.abs_wavelength_range", min=230, max=999
        ),
        "excitation_nm": checked_in("BioTekPlateReaderBackend.excitation_range", min=250, max=700),
        "emission_nm": checked_in("BioTekPlateReaderBackend.emission_range", min=250, max=700),
        "focal_height_mm": checked_in("CytationBackend.focal_height_range", min=4.5, max=13.88),
    }


class SynergyH1(Cytation):
    backend = _ftdi("synergy-h1", "Agilent BioTek Synergy H1")
    backend_class = "plate_reading:SynergyH1Backend"
    limits = Cytation.limits | {
        "focal_height_mm": checked_in("SynergyH1Backend.focal_height_range", min=4.5, max=10.68)
    }


class Infinite(PlateReader):
    backend = Backend(
        name="infinite-200-pro",
        instrument="Tecan Infinite 200 PRO",
        tested_against=ON_A_DOUBLE,
        requires="pylabrobot[usb]",
        remarks="PyLabRobot calls this back end experimental.",
    )
    _name = "ExperimentalTecanInfinite200ProBackend"
    backend_class = f"plate_reading:{_name}"
    limits = PlateReader.limits | {
        "wavelength_nm": checked_in(f"{_name}.read_absorbance", min=230, max=1000),
        "excitation_nm": checked_in(f"{_name}.read_fluorescence", min=230, max=850),
        "emission_nm": checked_in(f"{_name}.read_fluorescence", min=230, max=850),
    }


class ByonoyLuminescence(PlateReader):
    backend = Backend(
        name="byonoy-luminescence",
        instrument="Byonoy Luminescence 96 Automate",
        tested_against=ON_A_DOUBLE,
        requires="pylabrobot[hid]",
        remarks="96 wells only. It ignores the focal height. Something else must put its top on.",
    )
    backend_class = "plate_reading:ByonoyLuminescence96AutomateBackend"
    withheld = ("read_absorbance", "read_fluorescence", "open_tray")
    motorised = False
    opening_motion = "Nothing moves."

    def check(self, plate: Any) -> None:
        if plate.num_items != 96:
            raise Unmet("container_type", "this reader takes only 96-well plates")
