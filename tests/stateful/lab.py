"""The in-process lab that serves the world's instruments, with reloads, backups and restores."""

import json
from typing import NamedTuple

from benchgate import Refusal
from benchgate.config.labfile import read_lab
from benchgate.config.latches import Latch, write_latches
from benchgate.journal import backups
from benchgate.journal.verify import verify
from benchgate.testing import Bench
from tests.stateful.instruments import Pipette, Pump
from tests.stateful.world import LinkLost
from tests.support.labs import until

LAB_TOML = """
[labware_types]
stock = {{ kind = "tube", capacity_ul = 5000 }}
plate = {{ kind = "plate", columns = 3, capacity_ul = {plate_capacity} }}
head = {{ kind = "head", capacity_ul = 200 }}

[devices.pipette]
driver = "test:Pipette"
mode = "hardware"
limits.transfer.moves.volume.max = {max_volume}
labware.stock = {{ type = "stock", volume_ul = 1000 }}
labware.plate.type = "plate"
labware.head = {{ type = "head", tip = true }}

[devices.pump]
driver = "test:Pump"
mode = "hardware"
limits.pour.moves.volume.max = {max_volume}
limits.dose.volume.max = {max_volume}
labware.stock = {{ type = "stock", volume_ul = 1000 }}
labware.plate.type = "plate"
"""


class Booked(NamedTuple):
    labware_id: str
    volume: float
    uncertain: bool
    if_completed: float


class WorldLab(Bench):
    def __init__(self, world):
        pipette, pump = (type(d.__name__, (d,), {"world": world}) for d in (Pipette, Pump))
        super().__init__(pipette, device_id="pipette", beside={"pump": {"driver": pump}})
        self.world = world
        self._backups = 0

    def __exit__(self, *details):
        self._on_loop(self._lab.services.background.close())
        super().__exit__(*details)
        for call in list(self.world.busy.values()):  # Only a history that has failed leaves any.
            self.world.release(call, fault=LinkLost())

    def exchange(self, token, line):
        call = json.loads(line)
        reply = super().exchange(token, line)
        if not call["method"].startswith(("get_", "inspect_", "list_")):
            answer = reply.get("error", {}).get("message", "")
            if call["method"] == "check_resume" and not answer:
                answer = {key: value for key, value in reply["result"].items() if value}
            self.world.log.append(f"{call['method']} {call['params']} {answer}")
        return reply

    def ask(self, operation, **arguments):
        """An operator's call. It gives the result, or the `Refusal`."""
        try:
            return self.operator.call(operation, **arguments)
        except Refusal as refusal:
            assert refusal.code not in ("internal_error", "backend_error")  # noqa: PT017
            return refusal

    def books(self, *, unloaded=False):
        """What the ledger has for each well, by its address or else by its id."""
        wells = {}
        for labware in self.agent.list_containers(unloaded=unloaded, limit=200)["labware"]:
            prefix = labware.get("address", labware["container_id"])
            row = "" if labware["kind"] == "head" else "A"
            for group in sorted(labware["contents"], key=lambda group: group["wells"] != "rest"):
                other = group.get("if_completed", {}).get("volume_ul", 0)
                state = group.get("volume_ul", 0), group.get("uncertain", False), other
                for column in _columns(group["wells"], labware["columns"]):
                    wells[f"{prefix}/{row}{column}"] = Booked(labware["container_id"], *state)
        return wells

    def reload(self):
        self._write_lab_file()
        return self.operator.reload()

    def leave_latch(self, device):
        """Do as the command line does when no server answers it."""
        write_latches(self._folder, [device], Latch("somebody"))

    def worker_sees_latches(self, device):
        """Do one round of the polling that a worker process does, and this one does not."""
        if connection := self._lab.registry.get(device).connection:
            names = {path.name for path in self._folder.latches.iterdir()}
            if hosted := connection.worker.host.devices.get(device):
                hosted.stopper.see_latches(names)

    def kill_worker(self, device):
        self.device_id = device
        self.crash_worker()
        self._cut_off(device)

    def kill_server(self, while_down=lambda: None):
        async def end():
            await self._lab.services.background.close()  # First, so that no run gets to end.
            await self._lab.close()

        self._on_loop(end())
        self._cut_off(*self.world.busy)
        while_down()
        self._on_loop(self._start())

    def fault_in_journal(self):
        self.agent.list_events(limit=1)  # So that the tables have all of the log.
        return verify(self._folder.journal, None, lambda *progress: None).fault

    def back_up(self):
        self._backups += 1
        backups.back_up(self._folder, file := self._folder.root / f"{self._backups}.zip")
        return file

    def restore(self, file, *, keep_journal):
        def replace_journal():
            for path in () if keep_journal else self._folder.state.glob("*.sqlite*"):
                path.unlink()
            backups.restore(self._folder, file)

        self.kill_server(replace_journal)
        made = self._on_loop(self._lab.tokens.create("operator", "operator", "test"))
        self.operator = self.client(made.token)

    async def _start(self):
        self._write_lab_file()
        self._config = read_lab(self._folder)
        await super()._start()

    async def _open(self, device):
        await self._lab.recovery.enable(device, "operator", "Its tip is fixed.")

    def _write_lab_file(self):
        self._folder.lab_file.write_text(LAB_TOML.format_map(vars(self.world)))

    def _cut_off(self, *devices):
        """A driver's thread outlives its worker here, so its instrument stops where it is."""
        for device in devices:
            if call := self.world.busy.get(device):
                self.world.release(call, fault=LinkLost())
        until(lambda: self.world.busy.keys().isdisjoint(devices), "the instruments to stop")


def _columns(ranges, count):
    """The columns that text such as `A1:A2,A4` names, in labware of one row."""
    for each in ranges.replace("rest", f"1:{count}").replace("A", "").split(","):
        first, _, last = each.partition(":")
        yield from range(int(first), int(last or first) + 1)
