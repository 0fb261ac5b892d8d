"""The task of `program` that has Opentrons analyse a protocol.

At apiLevel 2.13 and below, Opentrons' commands leave out where a tip is in a well, and which module
a step is for. This adds what the protocol asked for to each, as `observed`. It uses private parts
of Opentrons, whose version is pinned.
"""

import asyncio
import gc
import io
import json
import logging
import os
import runpy
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

REQUEST, FILES, OUT_OF_MEMORY = "request.json", "files", "out-of-memory"

CONFINEMENT = Path(__file__).parents[3] / "confinement.py"

_confinement = runpy.run_path(str(CONFINEMENT))
_WITH_RESULT = ("loadLabware", "loadPipette", "loadModule", "loadLid", "loadLidStack")
_GIVING = ("command.DISPENSE", "command.BLOW_OUT")
_TRIALS = (
    ("OT-2", "2.13", "opentrons_96_tiprack_300ul", "p300_single_gen2"),
    ("OT-2", "2.15", "opentrons_96_tiprack_300ul", "p300_multi_gen2"),
    ("Flex", "2.15", "opentrons_flex_96_tiprack_200ul", "flex_1channel_1000"),
)
_TRIAL = """\
requirements = {{"robotType": "{}", "apiLevel": "{}"}}
def run(protocol):
    tips = protocol.load_labware("{}", 1)
    plate = protocol.load_labware("nest_96_wellplate_200ul_flat", 2)
    protocol.load_instrument("{}", "left", [tips]).transfer(50, plate["A1"], plate["A2"])
"""


def warm(home: Path) -> None:
    """Do once what each fork would otherwise do again. It leaves no thread behind."""
    _confinement["leave_network"]()
    logging.disable(logging.WARNING)  # It would say of each simulated robot that it is new.
    import_module("opentrons.cli.analyze")
    for trial in _TRIALS:
        (file := home / "trial.py").write_text(_TRIAL.format(*trial))
        asyncio.run(_analysis([file], {}, {}))
    gc.collect()
    gc.freeze()


def outcome(folder: Path) -> dict[str, Any]:
    request = json.loads((folder / REQUEST).read_bytes())
    os.chdir(folder / FILES)
    _confinement["confine"](folder.parent, request["memory_bytes"], folder / OUT_OF_MEMORY)
    sys.stdin = io.StringIO()  # `input()` would wait on the pipe that tells us what to do.
    gc.set_threshold(50_000)
    gc.enable()
    observed = _observe_legacy_commands()
    files, tables = map(Path, request["files"]), request["tables"]
    try:
        found = asyncio.run(
            _analysis(list(files), request["values"], {k: Path(v) for k, v in tables.items()})
        )
    except Exception as error:
        return {"errors": [str(error) or type(error).__name__]}
    for command in found["commands"]:
        if command["id"] in observed:
            command["observed"] = observed[command["id"]]
    return found


async def _analysis(
    files: list[Path], values: dict[str, Any], tables: dict[str, Path]
) -> dict[str, Any]:
    analyze = sys.modules["opentrons.cli.analyze"]
    source = await analyze.ProtocolReader().read_saved(files=files, directory=None)
    result = await analyze._do_analyze(source, values, tables)
    return {
        "robot": source.robot_type,
        "api_level": str(getattr(source.config, "api_version", "")),
        "title": str(source.metadata.get("protocolName") or ""),
        "parameters": [each.model_dump(mode="json") for each in result.parameters],
        "errors": [error.detail for error in result.state_summary.errors],
        "commands": [_plain(command) for command in result.commands],
    }


def _plain(command: Any) -> dict[str, Any]:
    kind = command.commandType
    plain = {"id": command.id, "commandType": kind, "status": command.status.value}
    for part in ("params", "result") if kind in _WITH_RESULT else ("params",):
        if (model := getattr(command, part)) is not None:
            plain[part] = model.model_dump(mode="json", exclude_none=True, warnings=False)
    return plain


def _observe_legacy_commands() -> dict[str, dict[str, Any]]:
    """By command id. It fills as the protocol runs."""
    mapper = sys.modules["opentrons.protocol_runner.legacy_command_mapper"].LegacyCommandMapper
    map_command, observed = mapper.map_command, dict[str, dict[str, Any]]()
    gaps: list[str] = []
    last_place = _observe_last_place()

    def observing(self: Any, command: dict[str, Any]) -> Any:
        actions, begins = map_command(self, command), command["$"] == "before"
        if command["name"] == "command.AIR_GAP":
            gaps[:] = [command["id"]] if begins else []
        elif begins and actions:
            observed[actions[0].command_id] = _facts(command, last_place()) | {"air": bool(gaps)}
        return actions

    mapper.map_command = observing
    return observed


def _observe_last_place() -> Callable[[], Any]:
    """What gives the place where a robot would take the tip to be, as the protocol runs.

    A robot keeps that place when a pipette is homed. Only the simulator forgets it then.
    """
    cores = import_module("opentrons.protocol_api.core.legacy.legacy_protocol_core")
    core, last = cores.LegacyProtocolCore, None
    simulated = import_module("opentrons.protocol_api.core.legacy_simulator.legacy_instrument_core")
    set_place, homing = core.set_last_location, simulated.LegacyInstrumentCoreSimulator.home

    def observing(self: Any, location: Any, mount: Any = None) -> None:
        nonlocal last
        if sys._getframe(1).f_code is not homing.__code__:
            last = location
        set_place(self, location, mount)

    core.set_last_location = observing
    return lambda: last


def _facts(command: dict[str, Any], last: Any) -> dict[str, Any]:
    payload, facts = command["payload"], dict[str, Any]()
    if "instrument" in payload:
        facts["mount"] = payload["instrument"].mount
    if isinstance(payload.get("volume"), int | float):
        facts["volume"] = payload["volume"]
    if (location := payload.get("location")) is not None:
        point, parent = getattr(location, "point", None), getattr(location, "labware", None)
        well: Any = location if point is None else parent.object if parent else None
        if hasattr(well, "well_name"):
            facts |= {"slot": well.top().labware.first_parent(), "well": well.well_name}
            facts["offset"] = list((point or well.top().point) - well.bottom().point)
            facts |= _approach(command, well, last)
        elif point is not None:
            facts["point"] = list(point)
    elif any(name in command["name"] for name in ("MAGDECK", "THERMOCYCLER", "TEMPDECK", "HEATER")):
        frame: Any = sys._getframe()
        while frame and not hasattr(type(_receiver(frame)), "load_labware_from_definition"):
            frame = frame.f_back
        if frame:
            facts["slot"] = str(_receiver(frame).geometry.parent)
    return facts


def _approach(command: dict[str, Any], well: Any, last: Any) -> dict[str, bool]:
    """Opentrons plans a move from the place that it last sent the tip to, if it still knows it."""
    name, instrument = command["name"], command["payload"]["instrument"]
    if last is None or not (last.labware.object is well or last.labware.object == well):
        return {"from_above": True}
    # An empty tip always goes to the place where it is to draw.
    may_stay = name in _GIVING or (name == "command.ASPIRATE" and instrument.current_volume > 0)
    return {"in_place": bool(may_stay and last == command["payload"]["location"])}


def _receiver(frame: Any) -> Any:
    """The object whose method a frame runs, or is about to run for a decorator."""
    arguments = frame.f_locals.get("args")
    first = arguments[0] if isinstance(arguments, tuple) and arguments else None
    return frame.f_locals.get("self", first)
