"""A robot with no hardware. It runs in Opentrons' environment, which has nothing of benchgate's.

    python -I engine_program.py HOME FITTED

It answers those requests of the robot's HTTP API that `Robot` sends, from Opentrons' own protocol
engine. A request is a line of JSON, and so is its reply, which may overtake earlier ones. It ends
when its input does.
"""

import asyncio
import base64
import gc
import json
import logging
import os
import re
import shutil
import sys
import threading
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn
from uuid import uuid4

KEPT_RUNS = 3
ROOM_C = 23

READINGS: dict[str, dict[str, Any]] = {
    "temperatureModule/setTargetTemperature": {"Temperature": "celsius"},
    "temperatureModule/deactivate": {"Temperature": None},
    "heaterShaker/setTargetTemperature": {"Temperature": "celsius"},
    "heaterShaker/deactivateHeater": {"Temperature": None},
    "heaterShaker/setAndWaitForShakeSpeed": {"Speed": "rpm"},
    "heaterShaker/setShakeSpeed": {"Speed": "rpm"},
    "heaterShaker/deactivateShaker": {"Speed": None},
    "thermocycler/setTargetBlockTemperature": {"Temperature": "celsius"},
    "thermocycler/deactivateBlock": {"Temperature": None},
    "thermocycler/setTargetLidTemperature": {"lid": "celsius"},
    "thermocycler/deactivateLid": {"lid": None},
}
"""The parameter that each command makes a module's target. A target is reached at once."""
FIELDS = {
    "Temperature": ("targetTemperature", "currentTemperature", ROOM_C),
    "Speed": ("targetSpeed", "currentSpeed", 0),
    "lid": ("lidTargetTemperature", "lidTemperature", ROOM_C),
}
POSITIONS: dict[str, dict[str, Any]] = {
    "heaterShaker/openLabwareLatch": {"labwareLatchStatus": "idle_open"},
    "heaterShaker/closeLabwareLatch": {"labwareLatchStatus": "idle_closed"},
    "thermocycler/openLid": {"lidStatus": "open"},
    "thermocycler/closeLid": {"lidStatus": "closed"},
    "magneticModule/engage": {"engaged": True},
    "magneticModule/disengage": {"engaged": False},
}


class Rejected(Exception):
    """With the status, the error's name and what is wrong."""


def ot(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f"opentrons.{module}"), attribute)


@cache
def command_model(command_type: str) -> Any:
    """Building the union of all commands takes seconds, so each is looked up alone."""
    for model in ot("protocol_engine.commands.CommandCreate").__origin__.__args__:
        if model.model_fields["commandType"].default == command_type:
            return model
    raise Rejected(422, "InvalidRequest", f"There is no command {command_type}.")


def plain(model: Any, **options: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True, **options)


class Run:
    def __init__(self, engine: Any, orchestrator: Any, protocol_id: str | None) -> None:
        self.engine, self.orchestrator, self.protocol_id = engine, orchestrator, protocol_id
        self.commands = engine.state_view.commands
        self.playing: asyncio.Task[Any] | None = None
        self.actions: list[dict[str, str]] = []
        self.seen = 0
        """How many of its commands the modules' readings reflect."""


class SimulatedRobot:
    def __init__(self, home: Path, fitted: dict[str, Any]) -> None:
        self.home, self.fitted = home, fitted
        self.runs: dict[str, Run] = {}
        self.current = ""
        self.protocols: dict[str, Any] = {}
        self.hardware: Any = None
        self.readings: dict[str, dict[str, Any]] = {slot: {} for slot in fitted["modules"]}
        for readings in self.readings.values():
            for target, current, idle in FIELDS.values():
                readings |= {target: None, current: idle}

    async def answer(self, request: dict[str, Any]) -> Any:
        data, query = request["data"] or {}, request["query"] or {}
        match request["method"], request["path"].strip("/").split("/"):
            case "GET", ["health"]:
                release = import_module("opentrons").__version__
                kind = self.fitted["robot_type"]
                return {"name": "simulated", "robot_model": kind, "api_version": release}
            case "GET", ["modules"]:
                return {"data": self.modules()}
            case "GET", ["runs"]:
                link = {"href": f"/runs/{self.current}"} if self.current else None
                return {"data": [], "links": {"current": link}}
            case "POST", ["commands"]:
                self.note(data["params"]["moduleId"], data["commandType"], {})
                return {"data": {}}
            case "POST", ["dataFiles"]:
                return {"data": {"id": self.save(request["files"])[0].parent.name}}
            case "POST", ["protocols"]:
                return {"data": {"id": await self.read_protocol(request["files"])}}
            case "POST", ["runs"]:
                return {"data": self.state(await self.create(data))}
            case method, ["runs", run_id, *rest] if run_id in self.runs:
                return await self.answer_for(run_id, method, rest, data, query)
        raise Rejected(404, "NotFound", f"There is no {request['path']}.")

    async def answer_for(
        self, run_id: str, method: str, path: list[str], data: Any, query: Any
    ) -> Any:
        run = self.runs[run_id]
        match method, path:
            case "GET", []:
                return {"data": self.state(run_id)}
            case "GET", ["commands"]:
                every = run.commands.get_all()
                page = every[query["cursor"] : query["cursor"] + query["pageLength"]]
                listed = [plain(command, exclude={"result"}) for command in page]
                meta = {"cursor": query["cursor"], "totalLength": len(every)}
                return {"data": listed, "meta": meta}
            case "GET", ["commands", command_id]:
                return {"data": plain(run.commands.get(command_id))}
            case "POST", ["commands"]:
                command = await run.orchestrator.add_command_and_wait_for_interval(
                    command_model(data["commandType"]).model_validate_json(json.dumps(data)),
                    wait_until_complete=True,
                    timeout=query["timeout"],
                )
                return {"data": plain(run.commands.get(command.id))}
            case "POST", ["labware_definitions"]:
                models = import_module("opentrons_shared_data.labware.labware_definition")
                definition = models.labware_definition_type_adapter.validate_python(data)
                return {"data": {"definitionUri": run.engine.add_labware_definition(definition)}}
            case "POST", ["actions"]:
                at = datetime.now(UTC).isoformat()
                run.actions.append({"actionType": data["actionType"], "createdAt": at})
                if data["actionType"] == "stop":
                    await run.orchestrator.stop()
                elif run.playing:
                    run.orchestrator.play()
                else:
                    run.playing = asyncio.create_task(run.orchestrator.run(deck_configuration=[]))
                return {"data": data}
        raise Rejected(404, "NotFound", f"A run has no {'/'.join(path)}.")

    def state(self, run_id: str) -> dict[str, Any]:
        run = self.runs[run_id]
        wanted = {"status", "errors", "labware", "pipettes", "modules"}
        summary = plain(run.orchestrator.get_state_summary(), include=wanted)
        own = {"id": run_id, "current": run_id == self.current, "protocolId": run.protocol_id}
        return dict(summary | own, actions=run.actions)

    async def create(self, data: dict[str, Any]) -> str:
        if self.current:
            last = self.runs[self.current]
            if not last.orchestrator.get_is_okay_to_clear():
                raise Rejected(409, "RunAlreadyActive", "The current run is not idle or stopped.")
            if not last.orchestrator.run_has_stopped():
                await last.orchestrator.stop()
            self.catch_up()
        kind = self.fitted["robot_type"]
        source = self.protocols[data["protocolId"]] if data.get("protocolId") else None
        if self.hardware:
            await self.hardware.clean_up()
        flex = kind == "OT-3 Standard"
        api = ot("hardware_control.ot3api.OT3API" if flex else "hardware_control.API")
        self.hardware = await api.build_hardware_simulator(strict_attached_instruments=False)
        # Only then does it obey a pause, which is all that holds apiLevel 2.13 and below.
        self.hardware._em_simulate = False
        await self.hardware.home()
        decks = import_module("opentrons.protocols.api_support.deck_type")
        engine = await ot("protocol_engine.create_protocol_engine.create_protocol_engine")(
            hardware_api=self.hardware,
            config=ot("protocol_engine.Config")(
                robot_type=kind,
                deck_type=ot("protocol_engine.DeckType")(decks.for_simulation(kind)),
                use_virtual_modules=True,
                use_virtual_gripper=True,
                use_virtual_pipettes=True,
                use_simulated_deck_config=True,
            ),
            error_recovery_policy=ot("protocol_engine.error_recovery_policy.never_recover"),
            load_fixed_trash=bool(source and decks.should_load_fixed_trash(source.config)),
        )
        orchestrator = ot("protocol_runner.RunOrchestrator").build_orchestrator(
            self.hardware, engine, protocol_config=source.config if source else None
        )
        if source:
            files = data["runTimeParameterFiles"].items()
            await orchestrator.load(
                source,
                data["runTimeParameterValues"],
                {name: next((self.home / folder).iterdir()) for name, folder in files},
                ot("protocol_runner.run_orchestrator.ParseMode").NORMAL,
            )
        self.current = str(uuid4())
        self.runs = dict(list(self.runs.items())[1 - KEPT_RUNS :])
        self.runs[self.current] = Run(engine, orchestrator, data.get("protocolId"))
        return self.current

    def save(self, files: list[tuple[str, str]]) -> list[Path]:
        (folder := self.home / str(uuid4())).mkdir()
        for name, content in files:
            (folder / Path(name).name).write_bytes(base64.b64decode(content))
        return list(folder.iterdir())

    async def read_protocol(self, files: list[tuple[str, str]]) -> str:
        paths = self.save(files)
        source = await ot("protocol_reader.ProtocolReader")().read_saved(paths, directory=None)
        if source.robot_type != self.fitted["robot_type"]:
            raise Rejected(422, "ProtocolRobotTypeMismatch", "It is for another kind of robot.")
        self.protocols = {paths[0].parent.name: source}
        return paths[0].parent.name

    def modules(self) -> list[dict[str, Any]]:
        self.catch_up()
        return [
            {"id": slot, "moduleModel": model, "serialNumber": slot, "data": self.readings[slot]}
            for slot, model in self.fitted["modules"].items()
        ]

    def catch_up(self) -> None:
        """The engine's virtual modules last for one run, and a real one keeps its targets."""
        if not (run := self.runs.get(self.current)):
            return
        for command in run.commands.get_all()[run.seen :]:
            if command.completedAt is None:
                break
            run.seen += 1
            if command.error is None and command.commandType in READINGS | POSITIONS:
                slot = run.engine.state_view.modules.get_location(command.params.moduleId).slotName
                self.note(slot.id, command.commandType, plain(command.params))

    def note(self, slot: str, command_type: str, params: dict[str, Any]) -> None:
        readings = self.readings.get(slot, {})
        readings |= POSITIONS.get(command_type, {})
        for quantity, parameter in READINGS.get(command_type, {}).items():
            target, current, idle = FIELDS[quantity]
            readings |= {target: params.get(parameter), current: params.get(parameter, idle)}


async def skip_wait(*_: Any, **__: Any) -> None:
    """Opentrons' own switch for skipping delays would skip pauses too."""


def simulated_module(core: Any, serial_number: str, model: Any) -> Any:
    """Opentrons makes one for a protocol only where it skips pauses too."""
    return core._sync_hardware.create_simulating_module(model)


async def reply(robot: SimulatedRobot, request: dict[str, Any], replies: Any) -> None:
    try:
        status, body = 200, await robot.answer(request)
    except Exception as error:
        rejected = (422, type(error).__name__, re.sub(r"\s+", " ", str(error)))
        status, kind, detail = error.args if isinstance(error, Rejected) else rejected
        body = {"errors": [{"id": kind, "detail": detail.replace(str(robot.home), "")}]}
    replies.write(json.dumps([request["number"], status, body]) + "\n")
    replies.flush()


def end(home: Path) -> NoReturn:
    shutil.rmtree(home, ignore_errors=True)
    os._exit(0)


def main(home: Path, fitted: dict[str, Any]) -> None:
    # A protocol may print or read, and must not disturb the conversation.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.disable()  # The import makes little garbage.
    import_module("opentrons.protocol_api")
    ot("protocol_engine.execution.run_control.RunControlHandler").wait_for_duration = skip_wait
    ot("hardware_control.execution_manager.ExecutionManagerProvider").do_delay = skip_wait
    ot("protocol_api.core.engine.protocol.ProtocolCore")._resolve_module_hardware = simulated_module
    logging.disable()  # What goes wrong is in the replies.
    gc.freeze()
    gc.enable()
    robot, loop = SimulatedRobot(home, fitted), asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    for line in requests:
        asyncio.run_coroutine_threadsafe(reply(robot, json.loads(line), replies), loop)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        try:
            main(Path(sys.argv[1]), json.loads(sys.argv[2]))
        except Exception:
            traceback.print_exc()
    end(Path(sys.argv[1]))
