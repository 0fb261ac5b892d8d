"""The operations on readings, and a plan's step that quantifies one."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.api.containers import OneContainer
from benchgate.api.readings import (
    GetReadings,
    ListReadings,
    QuantifyReading,
    ReadingList,
    ReadingPage,
)
from benchgate.compute.process import ComputeProcess
from benchgate.journal import changes
from benchgate.journal.kinds import Change
from benchgate.journal.past import Past
from benchgate.journal.reader import Reader
from benchgate.journal.readings import quantification_added
from benchgate.lab.computing import off_loop
from benchgate.lab.ledger.handlers import ContainerHandlers
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.readings.entering import Entering
from benchgate.lab.readings.pages import list_of_readings, page_of_readings
from benchgate.lab.readings.stored import StoredReading
from benchgate.lab.runs.registry import Runs
from benchgate.lab.services import Services
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware import LABWARE_ID
from benchgate.model.ledger.unmet import Unmet, precondition_unmet
from benchgate.model.readings.analysis import Analysis
from benchgate.model.readings.assay import Assay
from benchgate.model.readings.curves import Fitted
from benchgate.model.readings.quantify import Quantify
from benchgate.model.readings.results import Quantification
from benchgate.model.roles import Caller
from benchgate.platform import now

Alongside = Callable[[str | None], Iterable[Change]]


class _Found(NamedTuple):
    result: Quantification
    assay: Assay
    read_at: int
    """The entry of history with which the reading began."""


class Readings:
    def __init__(self, services: Services, ledger: Ledger, runs: Runs) -> None:
        self._services = services
        self._journal = services.journal
        self._ledger = ledger
        self._containers = ContainerHandlers(ledger)
        self._runs = runs
        self._fitting = ComputeProcess("fitting", Fitted)

    async def get_readings(self, caller: Caller, given: GetReadings) -> ReadingPage:
        if given.container_id:
            found = await self._containers.get_container(caller, OneContainer(given.container_id))
            labware_id, _, well = found.container_id.partition("/")
            given = replace(given, container_id=labware_id, wells=well or given.wells)
        return await self._journal.read(page_of_readings, given)

    async def list_readings(self, caller: Caller, given: ListReadings) -> ReadingList:
        if given.container_id and not LABWARE_ID.fullmatch(given.container_id):
            found = await self._containers.get_container(caller, OneContainer(given.container_id))
            given = replace(given, container_id=found.labware_id)
        return await self._journal.read(list_of_readings, given)

    async def quantify(self, caller: Caller, given: QuantifyReading) -> Quantification:
        found = await self._analyse(given, given.run_id, caller.name, None)
        reserved, live = self._ledger.reserved.items(), self._runs.live
        busy = {claim for claim, run_id in reserved if run_id in live and isinstance(claim, str)}
        # A caller that goes away must not part the ledger from a commit that is under way.
        return await asyncio.shield(self._services.background.start(self._commit(found, busy)))

    async def quantify_step(
        self, spec: Quantify, run_id: str, actor: str, plan_id: str, alongside: Alongside
    ) -> None:
        """Later steps need every result, so this is refused while a run has any of the labware.

        `alongside` is called on the loop, just before the one commit, with a remark if any well
        was flagged. Raises `Refusal` or `StorageFailed`.
        """
        await self._commit(await self._analyse(spec, run_id, actor, plan_id), (), alongside)

    async def close(self) -> None:
        await self._fitting.close()

    async def _analyse(
        self, spec: Quantify, run_id: str, actor: str, plan_id: str | None
    ) -> _Found:
        asked = Quantify(**{name: getattr(spec, name) for name in Quantify.__struct_fields__})
        try:
            reading, analysis = await self._journal.read(_analysis_of, run_id, asked)
            if asked.factor:
                findings = await off_loop(analysis.by_factor, asked.factor)
            else:
                fitted = await self._fitting.ask(await off_loop(analysis.points))
                findings = await off_loop(analysis.by_curve, fitted.curve)
        except Unmet as unmet:
            raise precondition_unmet([unmet.violation]) from None
        result = Quantification(
            run_id=run_id,
            container_id=analysis.assay.labware.labware_id,
            simulated=not reading.record.physical_execution,
            at=now(),
            by=actor,
            plan_id=plan_id,
            asked=asked,
            assumptions=analysis.assumptions,
            unit=analysis.assay.unit,
            **findings._asdict(),
        )
        return _Found(result, analysis.assay, reading.entry_id or 0)

    async def _commit(
        self, found: _Found, busy: Collection[str], alongside: Alongside = lambda _: ()
    ) -> Quantification:
        result = found.result
        remark: str | None = None

        def enter(draft: Draft, journal: Reader) -> Quantification:
            return Entering(draft, journal, found.result, found.read_at, busy).enter(found.assay)

        def edit(draft: Draft) -> list[Change]:
            nonlocal result, remark
            result = self._journal.read_blocking(partial(enter, draft))
            remark = result.remark()
            data = {"container_id": result.container_id, "plan_id": result.plan_id}
            event = changes.event("reading.quantified", result.by, None, result.run_id, **data)
            return [quantification_added(result), event]

        await self._ledger.amend_off_loop(
            edit,
            result.by,
            None,
            plan_id=result.plan_id,
            finally_on_loop=lambda _: alongside(remark),
        )
        return result


def _analysis_of(journal: Reader, run_id: str, asked: Quantify) -> tuple[StoredReading, Analysis]:
    """Raises `Refusal` or `Unmet`."""
    reading = StoredReading.find(journal, Past(journal), run_id)
    if not reading.labware:
        message = f"run {run_id} read no plate that the ledger has, so its wells have no samples"
        raise Unmet("container_exists", message, path=("run_id",))
    if (wells := reading.wells()) is None:
        message = f"what the plate held in run {run_id} is not on record. Read it again"
        raise Unmet("on_record", message, path=("run_id",))
    read = {name: well for name, well in wells.items() if name in reading.values}
    assay = Assay(reading.labware, read, asked)
    return reading, Analysis(assay, reading.values, reading.unit, reading.depth())
