"""Plate readers: absorbance, fluorescence and luminescence."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel

from benchgate.drivers.pylabrobot.machines.clock import Clock
from benchgate.drivers.pylabrobot.machines.machine import Machine, finite, holder, simulation
from benchgate.drivers.pylabrobot.machines.measurements import (
    Absorbance,
    Absorbed,
    Emitted,
    Exciting,
    Fluorescence,
    Height,
    Kinetic,
    Luminescence,
    Point,
    Reference,
    less_reference,
    time_course,
    usual_and_other,
)
from benchgate.drivers.pylabrobot.machines.plates import (
    liquid_areas_mm2,
    opening_mm2,
    plate_for,
    plate_like,
)
from benchgate.drivers.pylabrobot.machines.simulated.optics import (
    TRAY_S,
    Optics,
    ReaderBackend,
    read_s,
)
from benchgate.drivers.quantities import Reachable, Wells
from benchgate.sdk import (
    Cancelled,
    Container,
    Containers,
    Failed,
    Interrupted,
    Invalid,
    Labware,
    Limit,
    Run,
    Site,
    Step,
    Unmet,
    capability,
    wells_of,
)

Method = TypeVar("Method", bound=Callable[..., Any])
Scan = Callable[..., Awaitable[Any]]
"""A front end's reading method, with its wavelengths already given."""

MAX_VALUES = 50_000


class Tray(BaseModel):
    tray: Literal["out", "in", "fixed", "unknown"]
    reachable_sites: Reachable = []


def _plan(
    signal: str,
    reader: "PlateReader",
    containers: Containers,
    wells: str | None,
    kinetic: Kinetic | None,
    **optics: Any,
) -> list[Step]:
    labware = containers["plate"].labware
    reader.check(plate_like(labware, with_lid=reader.has_lid(labware)))
    names = containers.chosen(labware, wells)
    count, reads = len(names), kinetic.reads if kinetic else 1
    if count * reads > MAX_VALUES:
        message = f"that is {count * reads:,} values, and one reading has at most {MAX_VALUES:,}"
        raise Invalid("kinetic", "reads", message=message)
    if (reference_nm := optics.get("reference_nm")) and reference_nm == optics["wavelength_nm"]:
        raise Invalid("reference_nm", message="it must differ from wavelength_nm")
    scanned = count if reader.skips_wells else len(wells_of(labware.type))
    once_s = reader.scan_s(signal, scanned) * (2 if reference_nm else 1)
    steps = [Step("read", once_s, unsimulated=reader.unsimulated(signal, containers, names))]
    if kinetic:
        steps += [Step(f"read {n + 1}", max(once_s, kinetic.interval_s)) for n in range(1, reads)]
    if not reader.motorised:
        return steps
    return [Step("close tray", TRAY_S), *steps, Step("open tray", TRAY_S, cancellable=False)]


def absorbing(limit: Limit) -> dict[str, Limit]:
    return {"wavelength_nm": limit, "reference_nm": limit}


def _measuring(signal: str) -> Callable[[Method], Method]:
    return capability(
        title=f"Read {signal}",
        does=[f"measure_{signal}"],
        containers=[Container("plate", site="tray", kinds=("plate",), lid=("open", "closed"))],
        prepare=partial(_plan, signal),
        deadline_s=1800,
        completion="The reader has returned values for the plate, and its tray is out again.",
    )


class PlateReader(Machine):
    """A microplate reader. It reads the plate that is on its site `tray`."""

    model_id = "plate_reader"
    device_class = "plate_reader"
    display_name = "Plate reader"
    risk = "R1"
    cancellable = True
    opening_motion = "The reader initialises, and its tray comes out."
    sites = (Site("tray", accepts=("plate",)),)
    state = Tray
    limits = dict.fromkeys(
        ("wavelength_nm", "excitation_nm", "emission_nm", "focal_height_mm"),
        Limit.operator_required("the back end does not give the reader's range"),
    )
    motorised: ClassVar[bool] = True
    skips_wells: ClassVar[bool] = False
    """Whether the back end can read any choice of wells. If not, it reads all and we pick."""
    takes_lids: ClassVar[bool] = False
    """Whether the back end tells the reader of a lid's height."""
    wells_per_scan: ClassVar[int | None] = None
    """The most that a back end which skips wells is asked for at once."""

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

    def scan_s(self, signal: str, wells: int) -> float:
        """How long one pass over some wells takes."""
        return read_s(wells)

    def unsimulated(self, signal: str, containers: Containers, names: list[str]) -> Sequence[str]:
        """`Step.unsimulated`, for some wells of the plate."""
        return ()

    async def scan(self, method: Scan, wells: list[Any] | None) -> dict[str, Any]:
        """One call of the back end. With no `wells`, it reads them all."""
        self.fence.check()
        return dict((await method(wells=wells, use_new_return_type=True))[0])

    def has_lid(self, labware: Labware) -> bool:
        """Whether it is read through its lid. Raises `Unmet`."""
        if (closed := labware.position.lid == "closed") and not self.takes_lids:
            raise Unmet("lid", f"this reader takes no lid, and {labware.address} has one on")
        return closed

    @_measuring("absorbance")
    async def read_absorbance(
        self,
        run: Run,
        wavelength_nm: Absorbed,
        reference_nm: Reference = None,
        wells: Wells = None,
        kinetic: Kinetic | None = None,
    ) -> Absorbance:
        """Measure the absorbance (optical density) of each well of the plate on the tray.

        No blank is subtracted: take off the value of a well that holds only diluent. The light
        passes down through the liquid, so path_cm = volume_ul / well_area_mm2 / 10, and the
        result gives the area. For double-stranded DNA, ng/uL = 50 x A260 / path_cm. A lid may stay
        on, if this reader takes one.
        """
        bands = filter(None, (wavelength_nm, reference_nm))
        scans = [partial(self.front.read_absorbance, wavelength=nm) for nm in bands]
        reading = await self.read(run, scans, wells, kinetic)
        return Absorbance(wavelength_nm=wavelength_nm, reference_nm=reference_nm, **reading)

    @_measuring("fluorescence")
    async def read_fluorescence(
        self,
        run: Run,
        excitation_nm: Exciting,
        emission_nm: Emitted,
        focal_height_mm: Height,
        wells: Wells = None,
        kinetic: Kinetic | None = None,
    ) -> Fluorescence:
        """Measure the fluorescence of each well of the plate on the tray.

        The unit is relative: compare with standards of the same volume on the same plate.
        """
        scan = partial(
            self.front.read_fluorescence,
            excitation_wavelength=excitation_nm,
            emission_wavelength=emission_nm,
            focal_height=focal_height_mm,
        )
        reading = await self.read(run, [scan], wells, kinetic)
        return Fluorescence(excitation_nm=excitation_nm, emission_nm=emission_nm, **reading)

    @_measuring("luminescence")
    async def read_luminescence(
        self, run: Run, focal_height_mm: Height, wells: Wells = None, kinetic: Kinetic | None = None
    ) -> Luminescence:
        """Measure the light that each well of the plate on the tray gives off, at all wavelengths.

        The unit is relative: compare wells of the same volume.
        """
        scan = partial(self.front.read_luminescence, focal_height=focal_height_mm)
        return Luminescence(**await self.read(run, [scan], wells, kinetic))

    @capability(does=(), deadline_s=300, completion="The back end's command has returned.")
    async def open_tray(self, run: Run) -> None:
        """Bring the tray out after a reading was cut short. A finished reading leaves it out."""
        async with self.line, run.step("open tray"):
            await self._eject()
        self.finish(run)

    async def read(
        self, run: Run, scans: Sequence[Scan], wells: str | None, kinetic: Kinetic | None
    ) -> dict[str, Any]:
        """Perform the planned steps, and give the fields of a `Measurement`."""
        labware = run.containers["plate"].labware
        if self.front.resource:
            self.front.resource.unassign()
        plate = plate_for(labware, with_lid=self.has_lid(labware))
        self.front.assign_child_resource(plate)
        names = run.containers.chosen(labware, wells)
        points: list[Point] = []
        try:
            with self.fence.watching(run):
                async for point in self._points(run, scans, names, kinetic):
                    points.append(point)
        except (Interrupted, Cancelled):  # Either comes only while the reader is at rest.
            self._keep(run, points)
            await self._end(run)  # After an e-stop this step is not entered.
            run.release()
            raise Cancelled from None
        except Exception:
            self._keep(run, points)
            raise
        self._keep(run, points)  # The tray may yet fail to come out.
        await self._end(run)

        times_s, series = time_course(points)
        if not (count := sum(any(v is not None for v in each) for each in series.values())):
            raise Failed("The reader gave no value for any well.", code="no_reading")
        self.finish(run, wells_read=count)
        areas = liquid_areas_mm2(run.containers, labware, names) or {"": opening_mm2(plate)}
        usual_mm2, others_mm2 = (None, {}) if labware.type.may_narrow else usual_and_other(areas)
        return {
            "container_id": labware.labware_id,
            "values": points[-1].values,
            "times_s": times_s if kinetic else [],
            "series": series if kinetic else {},
            "simulated": self.mode != "hardware",
            "well_area_mm2": usual_mm2,
            "other_areas_mm2": others_mm2,
            "through_lid": labware.position.lid == "closed",
            "temperature_c": points[-1].temperature_c,
        }

    def _keep(self, run: Run, points: list[Point]) -> None:
        """A run that does not succeed has no result, and a time course cannot be read again."""
        times_s, series = time_course(points)
        kept: dict[str, Any] = {"times_s": times_s, "series": series} if points else {}
        run.evidence("commands_sent" if self.mode == "hardware" else "mock_trace", **kept)

    async def _points(
        self, run: Run, scans: Sequence[Scan], names: list[str], kinetic: Kinetic | None
    ) -> AsyncIterator[Point]:
        steps = run.steps
        if self.motorised:
            close, *steps, _ = steps
            async with self.line, run.step(close):
                self.declare(Tray(tray="unknown"))
                await self.front.close()
                self.declare(Tray(tray="in"))
        grid = wells_of(run.containers["plate"].labware.type)
        places = {name: grid[name] for name in names}
        clock = Clock(self.lab_speed or 1)  # Samples change in the lab's time, not the reader's.
        first: Point | None = None
        for number, step in enumerate(steps):
            if kinetic and first:
                run.progress(number / len(steps), stage=step.name)
                await clock.sleep_until(run, first.at_s + number * kinetic.interval_s)
            async with self.line, run.step(step):
                point = await self._point(clock.now(), scans, places)
            first = first or point
            yield point

    async def _point(
        self, at_s: float, scans: Sequence[Scan], places: dict[str, tuple[int, int]]
    ) -> Point:
        plate = self.front.get_plate()
        names, size = sorted(places, key=places.__getitem__), self.wells_per_scan or len(places)
        values: dict[str, float | None] = dict.fromkeys(places)
        for part in (names[start : start + size] for start in range(0, len(names), size)):
            wells = [plate.get_item(places[name]) for name in part] if self.skips_wells else None
            found = [await self.scan(method, wells) for method in scans]
            for name in part:
                row, column = places[name]
                values[name] = less_reference(*(finite(f["data"][row][column]) for f in found))
        return Point(at_s, values, finite(found[-1].get("temperature")))

    async def _end(self, run: Run) -> None:
        if self.motorised:
            async with self.line, run.step(run.steps[-1]):
                await self._eject()

    async def _eject(self) -> None:
        self.declare(Tray(tray="unknown"))
        await self.front.open()
        self.declare(Tray(tray="out", reachable_sites=["tray"]))


class Simulated(PlateReader):
    backend = simulation("Computes each well's signal from the ledger, with noise")
    settings_type = Optics
    skips_wells = takes_lids = True

    def make_backend(self) -> ReaderBackend:
        return ReaderBackend(self.clock, self.options)

    def unsimulated(self, signal: str, containers: Containers, names: list[str]) -> Sequence[str]:
        optics: Optics = self.options
        wells = containers.wells(containers["plate"].labware)
        return optics.unsimulated(signal, (wells[name] for name in names))

    async def read(
        self, run: Run, scans: Sequence[Scan], wells: str | None, kinetic: Kinetic | None
    ) -> dict[str, Any]:
        ages = partial(self.ages, run.containers, run.containers["plate"].labware)
        self.instrument.load(run.containers, ages)
        return await super().read(run, scans, wells, kinetic)
