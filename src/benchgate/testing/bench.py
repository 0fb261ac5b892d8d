"""A lab of one device, for tests."""

import asyncio
import tempfile
import threading
from collections.abc import Coroutine, Mapping
from typing import Any, Self, TypeVar

import msgspec

from benchgate.client.blocking import Client
from benchgate.client.calls import RpcRequest
from benchgate.config.folder import LabFolder
from benchgate.config.labfile import parse_lab
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.lab.devices.manifests import LOAD_DEADLINE_S
from benchgate.lab.lab import Lab
from benchgate.model.blockers import Blocked
from benchgate.model.data import JsonObject
from benchgate.model.manifest import Mode
from benchgate.sdk import Driver
from benchgate.serve.exchange import Exchange
from benchgate.serve.gateway import Gateway
from benchgate.serve.jsonrpc import JsonRpc
from benchgate.testing.in_process import InProcessWorker
from benchgate.testing.tap import Hold, Tap

T = TypeVar("T")


class Bench:
    """Serves a driver, given as a class or by its installed name, until the `with` block ends.

    Other keywords are keys of the device's table in `lab.toml`, such as `settings` and `labware`.
    `beside` has the tables of more devices, by id; their `driver` may be a class too.
    `lab_speed` is the `speed` of `[simulation]`.
    Hardware is enabled at once, so give it the settings of a stand-in, not of an instrument.
    """

    def __init__(
        self,
        driver: type[Driver] | str,
        *,
        mode: Mode = "mock",
        device_id: str = "device",
        labware_types: JsonObject | None = None,
        beside: Mapping[str, JsonObject] | None = None,
        lab_speed: float | None = None,
        **table: Any,
    ) -> None:
        self.device_id = device_id
        self._classes: dict[str, type[Driver]] = {}
        tables = {device_id: table | {"driver": driver}, **(beside or {})}
        devices = {name: {"mode": mode} | self._named(each) for name, each in tables.items()}
        lab = {"devices": devices, "labware_types": labware_types or {}}
        self._config = parse_lab(lab | {"simulation": {"speed": lab_speed}})
        self._tap = Tap()
        self.trace = self._tap.trace
        """Each point that the driver has come to, and `stop` for each stop that it was sent."""

    def __enter__(self) -> Self:
        self._scratch = tempfile.TemporaryDirectory(prefix="benchgate-", ignore_cleanup_errors=True)
        self._folder = LabFolder(self._scratch.name)
        self._folder.lab_file.touch()
        self._folder.make_state()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._on_loop(self._start())
            made = self._on_loop(self._lab.tokens.create("operator", "operator", "test"))
            self.operator = self.client(made.token)
            """A client with the operator's role."""
            self.agent: Client = _DirectClient(self, None)
            """A client with an agent's role."""
            for device in self._lab.registry.devices.values():
                self._on_loop(self._open(device))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for hold in self._tap.holds:
            hold.released.set()
        self._on_loop(self._lab.close())
        self._on_loop(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._scratch.cleanup()

    @property
    def driver(self) -> Any:
        """The driver's current instance."""
        return self._worker().host.devices[self.device_id].driver

    def client(self, token: str) -> Client:
        """A client for a token that the operator has made."""
        return _DirectClient(self, token)

    def request(self, action: str, /, **arguments: Any) -> JsonObject:
        """An execution request for one of the device's actions."""
        model_id = self._lab.registry.get(self.device_id).catalogue.manifest.model_id
        capability_id = f"{model_id}.{action}"
        return {"device_id": self.device_id, "capability_id": capability_id, "arguments": arguments}

    def run(self, action: str, /, **arguments: Any) -> JsonObject:
        """Run an action as an agent, and give its final record. Raises `Refusal`."""
        return dict(self.agent.run(**self.request(action, **arguments)))

    def submit(self, action: str, /, **arguments: Any) -> str:
        """Start an action as an agent, and give its run's id. Raises `Refusal`."""
        return str(self.agent.submit_execution(self.request(action, **arguments))["run_id"])

    def wait(self, run_id: str) -> JsonObject:
        """A run's final record."""
        return dict(self.agent.wait(run_id))

    def hold(self, point: str = "call", *, skip: int = 0) -> Hold:
        """Hold the driver when it comes to a point, after letting it pass `skip` times."""
        self._tap.holds.append(hold := Hold(point, skip))
        return hold

    def can_hold(self, point: str) -> bool:
        """Whether a hold at a point that has been passed would leave the driver's loop free."""
        return point not in self._tap.blocking

    def crash_worker(self) -> None:
        """Lose the worker, as a crash of its process would."""
        self._on_loop(self._lab.workers.end(self._worker()))

    def restart_server(self) -> None:
        """Lose the server with no warning, and start another on the same journal."""

        async def restart() -> None:
            await self._lab.services.background.close()  # First, so that no run gets to end.
            await self._lab.close()
            await self._start()

        self._on_loop(restart())

    def exchange(self, token: str | None, line: bytes) -> Any:
        """The reply to one JSON-RPC request or batch. With no token it is the agent's."""

        async def answer() -> bytes | None:
            async with Exchange([line]) as exchange:
                return await self._rpc.answer(token or self._lab.tokens.agent_secret, exchange)

        return msgspec.json.decode(self._on_loop(answer()) or b"{}")

    async def _start(self) -> None:
        def spawn(_: str) -> InProcessWorker:
            return InProcessWorker(self._folder, self._classes, self._tap)

        self._lab = Lab(self._folder, self._config, spawn)
        self._rpc = JsonRpc(Gateway(self._lab))
        await self._lab.start()

    def _named(self, table: JsonObject) -> JsonObject:
        if isinstance(driver := table["driver"], str):
            return table
        name = f"test:{driver.__name__}"
        while self._classes.setdefault(name, driver) is not driver:  # Another has the same name.
            name += "_"
        return table | {"driver": name}

    async def _open(self, device: Device) -> None:
        if device.config.hardware:
            await self._lab.recovery.enable(device, "operator", None)
        else:
            device.use()
            await device.wait_opened(LOAD_DEADLINE_S + device.catalogue.manifest.open_deadline_s)
        if blocker := status.broken(device):
            raise Blocked(blocker)

    def _worker(self) -> InProcessWorker:
        connection = self._lab.registry.get(self.device_id).connection
        if connection is None or not isinstance(connection.worker, InProcessWorker):
            raise RuntimeError("the device is closed")
        return connection.worker

    def _on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


class _DirectClient(Client):
    def __init__(self, bench: Bench, token: str | None) -> None:
        super().__init__(".")
        self._bench = bench
        self.token = token

    def _exchange(self, call: RpcRequest) -> JsonObject:
        return dict(self._bench.exchange(self.token, call.line))
