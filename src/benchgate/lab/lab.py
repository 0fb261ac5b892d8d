"""A running lab: its parts put together, from recovery to shutdown."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from benchgate.api.administration import Reloaded, Shutdown, ShuttingDown
from benchgate.api.operation import Nothing
from benchgate.config.attachments import AttachmentStore
from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.labfile import LabConfig, read_lab
from benchgate.journal import changes
from benchgate.journal.backups import RESTORED
from benchgate.journal.journal import Journal
from benchgate.journal.kinds import Change
from benchgate.journal.reader import Reader
from benchgate.journal.sqlite import StorageFailed
from benchgate.lab.access.approvals import Approvals
from benchgate.lab.access.handlers import AccessHandlers
from benchgate.lab.access.tokens import Tokens
from benchgate.lab.admission import Admission
from benchgate.lab.admission.budgets import Budgets
from benchgate.lab.admission.windows import Windows
from benchgate.lab.devices.estop import EmergencyStop
from benchgate.lab.devices.handlers import DeviceHandlers
from benchgate.lab.devices.manifests import LOAD_DEADLINE_S
from benchgate.lab.devices.recovery import Recovery
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.devices.tools import ToolHandlers
from benchgate.lab.devices.workers import Spawn, Workers
from benchgate.lab.dispatch import Dispatcher
from benchgate.lab.ledger.handlers import ContainerHandlers
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.ledger.restored import doubt_labware
from benchgate.lab.ledger.search import SearchHandlers
from benchgate.lab.ledger.sheets import SheetHandlers
from benchgate.lab.methods.handlers import Methods
from benchgate.lab.needs import LabNeeds
from benchgate.lab.plans.handlers import PlanHandlers
from benchgate.lab.plans.operator_actions import OperatorActions
from benchgate.lab.plans.plans import Plans
from benchgate.lab.plans.restored import doubt_plans
from benchgate.lab.protocols import ProtocolHandlers
from benchgate.lab.readings.handlers import Readings
from benchgate.lab.records.attachments import AttachmentHandlers
from benchgate.lab.records.handlers import RecordHandlers
from benchgate.lab.runs.clock import LabClock
from benchgate.lab.runs.handlers import RunHandlers
from benchgate.lab.runs.keys import Keys
from benchgate.lab.runs.live import CONFIRM_S
from benchgate.lab.runs.registry import Runs
from benchgate.lab.services import Services
from benchgate.lab.tasks import Background, wait_for_event
from benchgate.model.ledger.draft import Draft
from benchgate.model.refusal import Error, Refusal
from benchgate.model.roles import SERVER, Caller
from benchgate.worker.process import WorkerProcess

START_TIMEOUT_S = 8
"""How long one slow driver may keep the whole lab from starting."""

_GAPS = {
    RESTORED: "The journal was restored from a backup.",
    changes.INCOMPLETE: "A change could not be stored.",
}
"""The facts which say that the journal may be behind the bench."""


class Lab:
    """Its owner holds the lab's lock, and calls `close` whether or not `start` succeeded."""

    def __init__(self, folder: LabFolder, config: LabConfig, spawn: Spawn | None = None) -> None:
        self.config = config
        self.journal = Journal(folder.journal)
        self.services = services = Services(folder, self.journal, Background())
        self.ledger = Ledger(self.journal, self._warm_sites)
        self.keys = Keys(self.journal)
        self.workers = Workers(spawn or partial(WorkerProcess, folder))
        self.estop = EmergencyStop(services)
        self.runs = Runs(services, self.ledger, self.keys)
        self.registry = DeviceRegistry(
            services, self.ledger, self.workers, self.estop, self.runs.holders
        )
        self.budgets = Budgets(self.journal)
        expiry_s = config.server.approval_expiry_s
        self.approvals = Approvals(
            self.journal, expiry_s, self.registry.revision_of, self.ledger.placed_labware
        )
        windows = Windows(LabClock(config.simulation.speed))
        self.admission = Admission(
            self.journal,
            self.ledger,
            self.registry,
            self.runs,
            self.budgets,
            self.approvals,
            windows,
        )
        self.recovery = Recovery(self.journal, self.ledger, self.workers, self.registry, self.estop)
        self.readings = Readings(services, self.ledger, self.runs)
        self.methods = Methods(services, self.ledger, self.registry)
        self.layouts = dict(config.layouts)
        containers = ContainerHandlers(self.ledger)
        protocols = ProtocolHandlers(services, self.ledger, self.admission, self.runs, containers)
        self.plans = Plans(
            services,
            self.registry,
            self.runs,
            self.admission,
            self.approvals,
            self.keys,
            self.estop,
            self.ledger,
            self.readings,
            self.methods,
            protocols,
            windows,
        )
        operator_actions = OperatorActions(self.ledger, self.approvals, self.plans)
        self.needs = LabNeeds(
            self.journal, self.registry, self.recovery, self.plans, self.approvals
        )
        self.tokens = Tokens(self.journal, lambda: self.registry.has_hardware)
        self.driver_tools = ToolHandlers(self.registry, self.tokens)
        subjects = (
            self,
            self.driver_tools,
            AccessHandlers(self.tokens, self.approvals),
            containers,
            SheetHandlers(self.ledger, self.layouts),
            SearchHandlers(self.ledger),
            protocols,
            DeviceHandlers(self.registry, self.estop, self.recovery, self.budgets.balances),
            RunHandlers(self.journal, self.registry, self.runs, self.keys),
            self.admission,
            PlanHandlers(self.plans, operator_actions, self.registry, self.admission, self.layouts),
            self.needs,
            self.readings,
            self.methods,
            RecordHandlers(self.journal, self.registry),
            AttachmentHandlers(AttachmentStore(services.folder.attachments), self.runs),
        )
        self.dispatcher = Dispatcher(services, self.tokens, self.registry, self.runs, subjects)
        self.drained = asyncio.Event()
        """Set once a shutdown has been asked for and no run is active."""

    async def start(self) -> None:
        """Raises `ConfigError`."""
        until_s = asyncio.get_running_loop().time() + START_TIMEOUT_S
        await self.runs.recover()
        await self.plans.recover()
        await self.needs.recover()
        for fact, note in _GAPS.items():
            if await self.journal.read(Reader.facts, fact):
                await self.ledger.amend(partial(self._doubt, fact), SERVER, note)
        self.plans.watch_windows()
        await self.registry.apply(self.config, START_TIMEOUT_S)
        self.runs.inquire_after_recovery(self.registry.devices)
        await self.budgets.load(device.catalogue for device in self.registry.devices.values())
        self.services.background.start(self.budgets.keep_time())
        self.services.background.start(self.estop.watch(self.registry.devices))
        speed = self.config.simulation.speed
        self.journal.write_soon(changes.event("server.started", SERVER, speed=speed))
        await self._await_openings(until_s)

    async def shutdown(self, caller: Caller, given: Shutdown) -> ShuttingDown:
        self.shut_down(caller.name, now=given.now)
        return ShuttingDown(self.active_run_ids())

    async def reload(self, caller: Caller, given: Nothing) -> Reloaded:
        try:
            config = read_lab(self.services.folder)
            outcome = await self.registry.apply(config, LOAD_DEADLINE_S)
        except ConfigError as error:
            raise Refusal("invalid_configuration", f"{error} Nothing was changed.") from None
        names = sorted({*self.layouts, *config.layouts})
        outcome.layouts.extend(n for n in names if self.layouts.get(n) != config.layouts.get(n))
        self.layouts.clear()
        self.layouts |= config.layouts
        self.approvals.drop_outdated()
        await self.budgets.load(device.catalogue for device in self.registry.devices.values())
        for table in ("server", "fleet", "simulation"):
            if getattr(config, table) != getattr(self.config, table):
                why = "it takes effect when the server is next started"
                outcome.not_applied[f"[{table}]"] = why
        self.journal.write_soon(changes.event("lab.reloaded", caller.name, outcome=outcome))
        await self._await_openings(asyncio.get_running_loop().time() + START_TIMEOUT_S)
        return outcome

    def active_run_ids(self) -> list[str]:
        return [run_id for run_id, run in self.runs.live.items() if not run.record.final]

    def shut_down(self, actor: str, *, now: bool) -> None:
        """Refuse new work, and set `drained` once the active runs have ended or been stopped."""
        self.admission.close()
        self.plans.pause_all(actor)
        self.journal.write_soon(changes.event("server.stopping", actor, now=now))
        self.services.background.start(self._drain(actor, now))

    async def close(self) -> None:
        self.admission.close()
        await self.plans.close()
        devices = list(self.registry.devices.values())
        idle = [device for device in devices if not device.runs]
        for device in devices:
            device.retire()
        for device in idle:  # The workers of the others are killed with the rest.
            await device.wait_closed()
        await self.workers.close()
        await self.readings.close()
        await self.methods.close()
        await self.services.background.close()
        await self.journal.close()
        self.registry.close_index()
        await self.estop.close()

    def _doubt(self, fact: str, draft: Draft) -> Iterator[Change]:
        yield from doubt_labware(self.ledger, draft)
        yield from doubt_plans(self.plans)
        yield changes.fact_changed(fact, None)
        if fact == RESTORED:
            yield changes.event("lab.restored", SERVER)

    async def _await_openings(self, until_s: float) -> None:
        for device in list(self.registry.devices.values()):
            await device.wait_opened(until_s - asyncio.get_running_loop().time())

    async def _drain(self, actor: str, now: bool) -> None:
        runs, devices = list(self.runs.live.values()), self.registry.devices.values()
        if now:
            why = Error("execution_interrupted", f"{actor} shut the server down.")
            for device in devices:
                if device.working:
                    device.interrupt(actor, why)
            await asyncio.gather(*(wait_for_event(run.ended, CONFIRM_S) for run in runs))
            for run in runs:
                run.abandon(why)
        for run in runs:
            await run.ended.wait()
        stopping = [device for device in devices if device.stop_state != "none"]
        await asyncio.gather(*(device.native_stop.answer() for device in stopping))
        with suppress(StorageFailed):  # So that streams carry the last events before they end.
            await self.journal.commit()
        self.drained.set()

    def _warm_sites(self, device_id: str) -> list[str]:
        device = self.registry.devices.get(device_id)
        return device.warm_sites if device else []
