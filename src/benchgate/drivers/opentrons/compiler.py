"""Turning a protocol that has passed the preflight into Python for Opentrons' API.

Every statement is a template written in this file. What a caller gave enters only through
`_statement`, as a literal, so that no name or id can become code.
"""

from collections.abc import Iterator
from typing import LiteralString

from benchgate.drivers.opentrons import protocol as model
from benchgate.drivers.opentrons.equipment import MODULE_NAMES
from benchgate.drivers.opentrons.protocol import Protocol, Setup, Step, WellRef


def compiled(protocol: Protocol) -> str:
    metadata = {"protocolName": protocol.name, "description": protocol.experiment_id}
    head = [
        _statement("metadata = {}", metadata),
        _statement("requirements = {}", {"robotType": "OT-2", "apiLevel": protocol.api_level}),
        "\n",
        "def run(protocol):",
    ]
    body = [*_deck(protocol.setup), *_liquids(protocol)]
    for step in protocol.steps:
        body.append(_statement("protocol.comment({})", f"{step.id}: {step.action}"))
        body += _step(step, protocol.setup)
    return "\n".join([*head, *(f"    {line}" for line in body), ""])


def _statement(template: LiteralString, *values: object) -> str:
    """The values are text and finite numbers, alone or in lists and dicts."""
    return template.format(*map(ascii, values))


def _deck(setup: Setup) -> Iterator[str]:
    yield "modules, labware = {}, {}"
    for module in setup.modules:
        name = MODULE_NAMES[module.kind]
        yield _statement("modules[{}] = protocol.load_module({}, {})", module.id, name, module.slot)
    for each in setup.labware:
        values = (each.id, each.load_name, each.location)
        if setup.module_under(each.id):
            yield _statement("labware[{0}] = modules[{2}].load_labware({1}, label={0})", *values)
        else:
            yield _statement("labware[{0}] = protocol.load_labware({1}, {2}, label={0})", *values)
    if pipette := setup.pipette:
        yield _statement("tip_racks = [labware[name] for name in {}]", pipette.tip_racks)
        yield _statement(
            "pipette = protocol.load_instrument({}, {}, tip_racks)", pipette.model, pipette.mount
        )
    for module in setup.modules:  # A pipette reaches neither past an open latch nor a closed lid.
        if module.kind == "heater_shaker":
            yield _statement("modules[{}].close_labware_latch()", module.id)
        elif module.kind == "thermocycler":
            yield _statement("modules[{}].open_lid()", module.id)


def _liquids(protocol: Protocol) -> Iterator[str]:
    """Only for a reader: `load_liquid` would slow the simulator, which checks nothing by it."""
    for liquid in protocol.liquids:
        values = (str(liquid.location), liquid.volume_ul, liquid.sample_id)
        yield _statement("# {} starts with {} uL of {}.", *values)


def _step(step: Step, setup: Setup) -> Iterator[str]:
    if isinstance(step, model.OnModule) and (module := setup.module_under(step.labware)):
        yield _statement("module = modules[{}]", module.id)
    match step:
        case model.Pipetting():
            yield from _pipetting(step)
        case model.Incubation():
            yield _statement("module.set_temperature({})", step.temperature_c)
            yield _delay(step.duration_s)
            yield "module.deactivate()"
        case model.OrbitalShaking():
            yield _statement("module.set_and_wait_for_shake_speed({})", step.speed_rpm)
            yield _delay(step.duration_s)
            yield "module.deactivate_shaker()"
        case model.ThermalCycling():
            yield from _cycling(step)
        case model.MagneticSeparation():
            yield _statement("module.engage(height_from_base={})", step.height_from_base_mm)
            yield _delay(step.duration_s)
            yield "module.disengage()"
        case model.Delay():
            yield _delay(step.duration_s)


def _pipetting(step: model.Pipetting) -> Iterator[str]:
    _, volume_ul = step.volume()
    for source, destination in step.moves():
        yield "pipette.pick_up_tip()"
        if isinstance(step, model.PipetteMixing):
            values = (step.repetitions, volume_ul, *_names(source))
            yield _statement("pipette.mix({}, {}, labware[{}][{}])", *values)
        else:
            yield _statement("pipette.aspirate({}, labware[{}][{}])", volume_ul, *_names(source))
            yield _statement(
                "pipette.dispense({}, labware[{}][{}])", volume_ul, *_names(destination)
            )
        yield "pipette.drop_tip()"


def _cycling(step: model.ThermalCycling) -> Iterator[str]:
    holds = [
        {"temperature": h.temperature_c, "hold_time_seconds": h.duration_s} for h in step.profile
    ]
    yield "module.close_lid()"
    yield _statement("module.set_lid_temperature({})", step.lid_temperature_c)
    yield _statement(
        "module.execute_profile({}, repetitions={}, block_max_volume={})",
        holds,
        step.cycles,
        step.block_max_volume_ul,
    )
    yield "module.deactivate()"
    yield "module.open_lid()"


def _delay(duration_s: float) -> str:
    return _statement("protocol.delay(seconds={})", duration_s)


def _names(well: WellRef) -> tuple[str, str]:
    return well.labware, well.well
