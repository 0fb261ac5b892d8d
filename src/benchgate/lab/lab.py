"""A running lab: its parts put together, from recovery to shutdown."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import partial

from benchgate.api.administration import Reloaded
from benchgate.config.folder import LabFolder
from benchgate.config.labfile import LabConfig
from benchgate.journal import changes
from benchgate.journal.backups import RESTORED
from benchgate.journal.writer import StorageFailed
from benchgate.lab.access import Access
from benchgate.lab.admission import Admission
from benchgate.lab.approvals import Approvals
from benchgate.lab.background import happens
from benchgate.lab.budgets import Budgets
from benchgate.lab.device import Device
from benchgate.lab.estop import EmergencyStop
from benchgate.lab.execution import CONFIRM_S
from benchgate.lab.history import History
from benchgate.lab.manifests import LOAD_DEADLINE_S
from benchgate.lab.plans.plans import Plans
from benchgate.lab.plans.steering import Steering
from benchgate.lab.recovery import Recovery
from benchgate.lab.restoring import doubt_since_backup
from benchgate.lab.roster import Roster
from benchgate.lab.runs import Runs
from benchgate.lab.services import Services
from benchgate.lab.workers import Spawn
from benchgate.model.refusal import Error
from benchgate.model.roles import SERVER
from benchgate.worker.process import WorkerProcess

START_PATIENCE_S = 8
"""How long one slow driver may keep the whole lab from starting."""


class Lab:
    """Its owner holds the lab's lock, and calls `close` whether or not `start` succeeded."""

    def __init__(self, folder: LabFolder, config: LabConfig, spawn: Spawn | None = None) -> None:
        self.config = config
        self.services = services = Services(folder, spawn or partial(WorkerProcess, folder))
        self.journal = services.journal
        self.ledger = services.ledger
        self.estop = EmergencyStop(services)
        self.roster = Roster(services, self._remember, self.estop.interlock_opened)
        self.runs = Runs(services)
        self.history = History(self.journal, self.runs)
        self.budgets = Budgets(self.journal)
        self.approvals = Approvals(self.journal, config.server.approval_expiry_s)
        self.admission = Admission(
            self.ledger, self.roster, self.runs, self.budgets, self.approvals
        )
        self.recovery = Recovery(services, self.roster, self.runs, self.estop)
        parts = (services, self.roster, self.runs, self.admission, self.approvals)
        self.plans = Plans(*parts)
        self.steering = Steering(*parts, self.plans)
        self.estop.on_engaged = self.plans.stopped
        self.access = Access(self.journal, lambda: self.roster.has_hardware)
        self.refusals: Counter[str] = Counter()
        self.drained = asyncio.Event()
        """Set once a shutdown has been asked for and no run is active."""

    async def start(self) -> None:
        """Raises `ConfigError`."""
        until_s = asyncio.get_running_loop().time() + START_PATIENCE_S
        await self.runs.recover()
        self.plans.recover()
        if self.journal.facts(RESTORED):
            await doubt_since_backup(self.ledger, self.plans)
        await self.roster.apply(self.config, START_PATIENCE_S)
        self.services.background.start(self.budgets.keep_time())
        self.journal.keep(changes.event("server.started", SERVER))
        await self._await_openings(until_s - asyncio.get_running_loop().time())

    def take_up_latches(self) -> None:
        """Latch the devices that the command line stopped while no server answered."""
        self.estop.spread(list(self.roster.devices))
        self.estop.restore(list(self.roster.devices.values()))

    async def reload(self, config: LabConfig, actor: str) -> Reloaded:
        """Raises `ConfigError`, and then nothing has changed."""
        outcome = await self.roster.apply(config, LOAD_DEADLINE_S)
        for table in ("server", "fleet"):
            if getattr(config, table) != getattr(self.config, table):
                why = "it takes effect when the server is next started"
                outcome.not_applied[f"[{table}]"] = why
        self.journal.keep(changes.event("lab.reloaded", actor, outcome=outcome))
        await self._await_openings(START_PATIENCE_S)
        return outcome

    def active_run_ids(self) -> list[str]:
        return [name for name, each in self.runs.executions.items() if not each.run.record.final]

    def shut_down(self, actor: str, *, now: bool) -> None:
        """Refuse new work, and set `drained` once the active runs have ended or been stopped."""
        self.admission.closing = True
        self.plans.pause_all(actor)
        self.journal.keep(changes.event("server.stopping", actor, now=now))
        self.services.background.start(self._drain(actor, now))

    async def close(self) -> None:
        self.admission.closing = True
        self.plans.close()
        devices = self.roster.devices.values()
        for device in devices:
            device.halt.stand_down()
            device.enabled = False
        # A driver that is still in a call cannot be closed. Its worker is killed with the rest.
        idle = [device for device in devices if not device.activities]
        if closing := [task for device in idle if (task := device.close())]:
            await asyncio.wait(closing)
        await self.services.close()
        self.roster.close_index()
        await self.estop.close()

    async def _await_openings(self, patience_s: float) -> None:
        if opening := [device.open() for device in self.roster.devices.values() if device.opening]:
            await asyncio.wait(opening, timeout=max(0, patience_s))

    async def _drain(self, actor: str, now: bool) -> None:
        runs = [execution.run for execution in self.runs.executions.values()]
        if now:
            why = Error("execution_interrupted", f"{actor} shut the server down.")
            working = [device for device in self.roster.devices.values() if device.working]
            for device in working:
                device.interrupt(actor, why)
            await asyncio.gather(*(happens(run.ended, CONFIRM_S) for run in runs))
            for execution in list(self.runs.executions.values()):
                execution.abandon(why)
        for run in runs:
            await run.ended.wait()
        halts = [device.halt for device in self.roster.devices.values() if device.halt.verdict]
        await asyncio.gather(*(halt.answer() for halt in halts))
        with suppress(StorageFailed):  # So that streams carry the last events before they end.
            await self.journal.commit()
        self.drained.set()

    def _remember(self, devices: list[Device]) -> None:
        """Give devices that are new to this server their holds, reviews and latches."""
        holders, reviews = self.runs.holders(), self.journal.reviews()
        for device in devices:
            device.review = reviews.get(device.device_id)
            device.holder = holders.get(device.device_id)
            if device.holder and device.holder.record.status == "unknown":
                device.halt.demand()
        self.estop.spread([*self.roster.devices, *(device.device_id for device in devices)])
        self.estop.restore(devices)
