"""Which of a bundled driver's capabilities an operator's rule binds."""

from importlib.metadata import entry_points

import pytest

from benchgate.config.labfile import parse_lab
from benchgate.model.catalogue import Catalogue
from benchgate.model.schema import numbers
from benchgate.testing import Bench
from benchgate.worker.declared import Declared
from tests.drivers.pylabrobot.rig import LABWARE, SETTINGS, move, succeeds, transfer
from tests.support.labs import refused

SUPPLY = {
    "address": "TCPIP::127.0.0.1::5025::SOCKET",
    "identity": "ACME",
    "model_id": "supply",
    "risk": "R1",
    "values": {
        name: {"command": f"{query} {{value}}", "query": f"{query}?", **more}
        for name, query, more in [
            ("volts", "VOLT", {"unit": "V", "does": ["power"]}),
            ("millivolts", "MV", {"unit": "mV"}),
            ("trip", "OVP", {"unit": "V", "does": ["protect"]}),
            ("amps", "CURR", {"unit": "A", "does": ["power"]}),
            ("count", "COUN", {"does": ["power"]}),
        ]
    },
    "actions": {"beep": {"command": "BEEP", "description": "Beep.", "does": []}},
}
OT2_VOLUMES = [
    "liquid_transfer.parameters.volume_ul",
    "liquid_distribution.parameters.volume_per_destination_ul",
    "liquid_consolidation.parameters.volume_per_source_ul",
    "pipette_mixing.parameters.volume_ul",
]
PIPETTING = ["transfer", "transfer_many", "mix", "discard_liquid", "pipette.strokes"]
DEVICES = {
    "liquid-handler": ("official_simulation", SETTINGS),
    "opentrons-simulator": ("official_simulation", {}),
    "scpi": ("hardware", SUPPLY),
    "plr-incubator": ("mock", {"racks": ["cytomat_rack_23mm_21"]}),
}


def schemas(driver, **rules):
    """The lab is never asked to open the device, so no simulator has to be installed."""
    mode, settings = DEVICES.get(driver, ("mock", {}))
    (entry,) = entry_points(group="benchgate.drivers", name=driver)
    kind = entry.load().configured(mode, settings)
    declared = Declared(kind, mode, {})
    declared.bind(kind("device", mode, settings))
    table = parse_lab({"devices": {"device": {"driver": driver, "mode": mode, **rules}}})
    catalogue = Catalogue("device", declared.manifest, mode, table.devices["device"].rules, {})
    return {
        each.action.name: each.capability.input_schema for each in catalogue.capabilities.values()
    }


@pytest.mark.parametrize(
    ("driver", "bound"),
    [
        (
            "liquid-handler",
            ["transfer.volume", "transfer_many.moves.volume", "mix.volume"]
            + ["discard_liquid.volume", "pipette.strokes.volume"]
            + ["transfer_many.options.disposal_volume"]
            + [f"{action}.options.mix_volume" for action in PIPETTING],
        ),
        (
            "liquid-handler",
            ["mix.cycles", "pipette.strokes.cycles"]
            + [f"{a}.options.mix_{when}" for a in PIPETTING for when in ("before", "after")],
        ),
        (
            "liquid-handler",
            [f"{action}.options.flow_rate" for action in PIPETTING]
            + ["pipette.strokes.options.mix_flow_rate"],
        ),
        (
            "liquid-handler",
            [f"{a}.options.{end}height" for a in PIPETTING for end in ("", "source_", "target_")],
        ),
        ("plr-heater-shaker", ["set_temperature.temperature_c", "hold.temperature_c"]),
        ("plr-heater-shaker", ["shake.duration_s"]),
        ("plr-thermocycler", ["run_protocol.stages.steps.temperature_c"]),
        (
            "plr-plate-reader",
            ["read_fluorescence.focal_height_mm", "read_luminescence.focal_height_mm"],
        ),
        ("plr-plate-reader", ["read_absorbance.wavelength_nm", "read_absorbance.reference_nm"]),
        ("opentrons-simulator", OT2_VOLUMES),
        (
            "opentrons-simulator",
            [
                "incubation.parameters.temperature_c",
                "thermal_cycling.parameters.profile.temperature_c",
            ],
        ),
        ("scpi", ["set_volts.value", "set_millivolts.value"]),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_limit_on_the_first_input_binds_exactly_these(driver, bound):
    action, _, field = bound[0].partition(".")
    found = {
        ".".join((name, *path))
        for name, schema in schemas(driver, limits={action: {field: {"max": 40}}}).items()
        for path, node in numbers(schema)
        if node.get("x-limit-sources", {}).get("maximum", "").startswith("lab.toml")
    }
    assert found == set(bound)


@pytest.mark.parametrize(
    ("driver", "bound"),
    [
        ("liquid-handler", [each.partition(".")[0] for each in PIPETTING]),
        ("liquid-handler", ["move_plate", "move_lid"]),
        ("plr-heater-shaker", ["hold", "set_temperature"]),
        ("plr-centrifuge", ["spin"]),
        ("plr-thermocycler", ["run_protocol"]),
        ("plr-incubator", ["store", "fetch"]),
        ("plr-scale", ["zero", "tare"]),
        ("opentrons-simulator", [each.partition(".")[0] for each in OT2_VOLUMES]),
        ("scpi", ["set_volts", "set_millivolts", "set_amps", "set_count"]),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_an_approval_of_the_first_action_binds_exactly_these(driver, bound):
    described = schemas(driver, approval=bound[:1])
    assert {name for name in described if described[name]["x-benchgate"]["approval"]} == set(bound)


def star(**rules):
    mode = "official_simulation"
    return Bench("liquid-handler", mode=mode, settings=SETTINGS, labware=LABWARE, **rules)


def test_a_list_of_moves_is_no_way_round_the_rules_for_a_transfer():
    with star(limits={"transfer": {"volume": {"max": 10}}}, approval=["transfer"]) as bench:
        with refused("invalid_arguments", "100 uL is above the maximum of 10 uL"):
            bench.run("transfer_many", moves=[move("A1", "A1", 100)])
        with refused("approval_required"):
            bench.submit("transfer_many", moves=[move("A1", "A1", 10)])
        assert bench.trace == []


def test_a_budget_counts_every_channel_of_a_transfer():
    with star(budgets={"transfer_many": {"moves.volume": {"max": 200, "window_s": 3600}}}) as bench:
        succeeds(bench, "transfer", **transfer(volume=10))
        succeeds(bench, "transfer", **transfer(["A1", "B1"], volume=[5, 15]))
        succeeds(bench, "transfer_many", moves=[move("A1", "A1", 30)])
        assert bench.agent.inspect_device("device")["budgets"][0]["remaining"] == 70
