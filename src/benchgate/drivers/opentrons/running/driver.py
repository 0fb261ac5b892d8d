"""The part of the driver `opentrons` that checks and runs a lab's existing protocols."""

import asyncio
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from benchgate.drivers.opentrons.handler.base import DeckDriver
from benchgate.drivers.opentrons.protocols.actions import WASTE, Pause, Place
from benchgate.drivers.opentrons.protocols.reading import Reading
from benchgate.drivers.opentrons.robot.offsets import name_of, no_offset, unmeasured
from benchgate.drivers.opentrons.robot.protocol_run import ProtocolRun
from benchgate.drivers.opentrons.running.offsets import pipetted
from benchgate.drivers.opentrons.running.performance import Performance
from benchgate.drivers.opentrons.running.readings import Readings
from benchgate.drivers.opentrons.running.rehearsal import Rehearsal
from benchgate.sdk import (
    Cancelled,
    Containers,
    Failed,
    Parameters,
    Protocol,
    ProtocolMove,
    ProtocolPreview,
    Run,
    RunsProtocols,
    Step,
    Unmet,
)


class ProtocolDriver(DeckDriver, RunsProtocols):
    @cached_property
    def _readings(self) -> Readings:
        return Readings()

    def preview_protocol(
        self, protocol: Protocol, parameters: Parameters, containers: Containers
    ) -> ProtocolPreview:
        read = self._readings.of(protocol, parameters)
        reading, rehearsal = read.reading, self._matched(read.reading, containers)
        labware = list(rehearsal.labware())
        rehearsal.book()

        def named(place: Place) -> tuple[str, str | None]:
            name = rehearsal.names.get(place.labware, place.labware)
            return "trash" if place == WASTE else name, place.well

        moves = [] if reading.analysis.errors else reading.loading.moves
        lacking = [each.violation.message for each in self._unmeasured(reading)]
        return ProtocolPreview(
            title=reading.analysis.title,
            parameters=read.parameters(),
            problems=[*rehearsal.problems, *(f"T{each[1:]}." for each in lacking)],
            notes=[*rehearsal.notes, *self.unread()],
            loading=rehearsal.loading,
            labware_types=list(rehearsal.custom_types.values()),
            labware=labware,
            moves=[ProtocolMove(*named(m.source), *named(m.target), m.volume_ul) for m in moves],
            tips=reading.loading.tips_used,
            duration_s=reading.duration_s,
            pauses=[each.message for each in reading.actions if isinstance(each, Pause)],
            settings=rehearsal.used(),
        )

    def protocol_steps(
        self, protocol: Protocol, parameters: Parameters, containers: Containers
    ) -> Sequence[Step]:
        read = self._readings.of(protocol, parameters)
        reading, rehearsal = read.reading, self._matched(read.reading, containers)
        unmet = [
            Unmet("container_exists", f"it needs a {each.type} at {each.site}, which is not loaded")
            for each in rehearsal.loading
        ]
        if not unmet:
            rehearsal.book()
        unmet += [Unmet("protocol", each.removesuffix(".")) for each in rehearsal.problems]
        unmet += self._unmeasured(reading)
        if unmet:
            raise ExceptionGroup("protocol", unmet)
        step = Step(
            "run protocol",
            reading.duration_s,
            {
                "ends": rehearsal.ends,
                "ids": rehearsal.ids,
                "doubts": rehearsal.booking.doubts if rehearsal.booking else {},
                "fingerprint": read.fingerprint,
            },
            effects=rehearsal.effects,
            unchecked=[*rehearsal.notes, *self.unread()],
            settings=rehearsal.used(),
        )
        return [step]

    async def perform_protocol(
        self, run: Run, protocol: Protocol, parameters: Parameters
    ) -> dict[str, Any]:
        return await asyncio.to_thread(self._perform, run, protocol, parameters)

    def _perform(self, run: Run, protocol: Protocol, parameters: Parameters) -> dict[str, Any]:
        run.release()  # Until the robot has been started, it is as it was.
        read = self._readings.of(protocol, parameters)
        if read.fingerprint != run.steps[0].data["fingerprint"]:
            raise Failed("The protocol does not do the same each time that it is analysed.")
        self.check_no_tips()
        self.loader.forget()
        try:
            played, finished = ProtocolRun(self.robot, read.upload), False
        except Failed:
            if run.cancel_requested:
                raise Cancelled from None
            raise
        rehearse = partial(self._matched, read.reading, run.containers)
        performance = Performance(run, self.robot, played, read.reading, rehearse)
        try:
            for uri, location in pipetted(read.reading) if self.needs_offsets else ():
                if not self.robot.apply_offset(uri, location):
                    raise no_offset(f"a {name_of(uri)} in {location.slot}")
            performance.perform()
            finished = True
        except Failed:
            played.run.stop(wait_s=0)  # Or the app would show the robot as busy.
            raise
        finally:
            verified = finished and self.mode == "hardware"
            run.evidence("robot_log", verified=verified, **performance.evidence())
        return {
            "parameters": {each["name"]: each.get("value") for each in read.parameters()},
            "moves": len(read.reading.loading.moves),
            "tips": read.reading.loading.tips_used,
            "notes": list(run.steps[0].unchecked),
        }

    def _unmeasured(self, reading: Reading) -> list[Unmet]:
        if not (offsets := self.offsets) or reading.robot != self.robot_settings.robot:
            return []
        lacking = (each for each in pipetted(reading) if not offsets.at(*each))
        return [unmeasured(name_of(uri), location) for uri, location in lacking]

    def _matched(self, reading: Reading, containers: Containers) -> Rehearsal:
        return Rehearsal(reading, self.robot_settings, self.pipettes, containers)
