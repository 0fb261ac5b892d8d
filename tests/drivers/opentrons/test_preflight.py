import pytest

from tests.support.labs import refused
from tests.support.opentrons import (
    BLOCK,
    EXAMPLES,
    FLAT,
    PCR,
    TIPS,
    deck,
    labware,
    liquid,
    module,
    on,
    protocol,
    transfer,
    well,
)

MIXED_RACK = "opentrons_10_tuberack_falcon_4x50ml_6x15ml_conical"
SMALL = {"tips": "opentrons_96_tiprack_20ul", "model": "p20_single_gen2"}


def step(action, **changes):
    return {"action": action, **EXAMPLES[action]["parameters"], **changes}


def racks(*names):
    return deck() | {"pipette": {"model": "p300_single_gen2", "tip_racks": names}}


MISTAKES = {
    '"mix" is not one of .*pipette_mixing': protocol({"action": "mix"}),
    "ot2/plate/A1 has 40 uL, and 50 uL is needed": protocol(transfer(), transfer()),
    "plate/C1 has 0 uL": protocol(transfer(50, "plate/C1")),
    "plate/B1 has room for 10 uL": protocol(
        transfer(50, "plate/A1", "plate/B1"),
        liquids=[liquid("plate/A1", 90), liquid("plate/B1", 190)],
    ),
    "has 90 uL, and 91 uL is needed": protocol(step("pipette_mixing", volume_ul=91)),
    "both source and target": protocol(transfer(50, "plate/A1", "plate/A1")),
    "below the minimum of p300_single_gen2, 20 uL": protocol(transfer(19.9)),
    "capacity of a tip, 200 uL": protocol(
        transfer(201), setup=deck(tips="opentrons_96_filtertiprack_200ul")
    ),
    "needs a pipette": protocol(setup=deck() | {"pipette": None}),
    "97 tips are needed, and the racks hold 96": protocol(*[step("pipette_mixing")] * 97),
    "has no well I1: its first is A1, its last H12": protocol(transfer(50, "plate/A1", "plate/I1")),
    r"destinations\[1\]: tips holds tips": protocol(
        step("liquid_distribution", destinations=[well("plate/A2"), well("tips/A1")])
    ),
    "no labware 'plat'. Did you mean 'plate'": protocol(transfer(50, "plat/A1")),
    "declared twice": protocol(liquids=[liquid("plate/A1", 60)] * 2),
    "above the capacity of plate/A1, 200 uL": protocol(liquids=[liquid("plate/A1", 1e300)]),
    "above the capacity of plate/A1, 15000 uL": protocol(
        setup=deck(plate=MIXED_RACK), liquids=[liquid("plate/A3", 50000), liquid("plate/A1", 15001)]
    ),
    "'same' is used twice": protocol(*[step("delay", id="same")] * 2),
    "'plate' is used twice": protocol(setup=deck(modules=[module("magnetic", 4, "plate")])),
    "slot 9 is needed both for tips and for plate": protocol(setup=deck(at=9)),
    "slot 10 is needed both for module": protocol(
        setup=deck(at=10, modules=[module("thermocycler", 7)])
    ),
    "module is needed both for plate and for more": protocol(
        setup=deck(
            labware("more", PCR, "module"), plate=PCR, at="module", modules=[module("magnetic", 4)]
        )
    ),
    "the empty space beside module": protocol(setup=deck(modules=[module("heater_shaker", 3)])),
    "a thermocycler stands in slot 7": protocol(setup=on("thermocycler", 1, PCR)),
    "a heater-shaker stands in one of": protocol(setup=deck(modules=[module("heater_shaker", 5)])),
    "'12' is not a slot": protocol(setup=deck(at=12)),
    f"Did you mean '{FLAT}'": protocol(setup=deck(plate=FLAT[:-1])),
    "not Opentrons labware for an OT-2": protocol(
        setup=deck(tips="opentrons_flex_96_tiprack_200ul")
    ),
    "cannot stand on 'deck', only on: temperature": protocol(setup=deck(plate=BLOCK)),
    "cannot stand on 'thermocycler'": protocol(setup=on("thermocycler", 7, FLAT)),
    "cannot stand on 'magnetic'": protocol(setup=on("magnetic", 4, TIPS)),
    "not a rack of the 10 or 20 uL tips": protocol(setup=deck(model="p20_single_gen2")),
    "plate is not a rack": protocol(setup=racks("plate")),
    "tips is listed twice": protocol(setup=racks("tips", "tips")),
    "no labware 'rack'": protocol(setup=racks("rack")),
    "must already stand on a temperature module": protocol(
        step("incubation"), setup=on("magnetic", 4, PCR)
    ),
    "must already stand on a magnetic module": protocol(step("magnetic_separation")),
    "below the fullest well of plate, 95 uL": protocol(
        transfer(35, "plate/A1", "plate/B1"),
        step("thermal_cycling"),
        setup=on("thermocycler", 7, PCR),
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_refused_before_it_is_simulated(ask, message):
    with refused("invalid_arguments", match=message):
        ask("simulate_protocol", protocol=MISTAKES[message])


def test_every_overdraw_is_listed_with_its_place_and_bound(ask):
    overdrawn = protocol(transfer(95), transfer(), transfer(70, "plate/B1"))
    with refused("invalid_arguments") as caught:
        ask("validate_protocol", protocol=overdrawn)
    listed = [
        (v["path"], v["value"], v["bound"], v["unit"]) for v in caught.value.details["violations"]
    ]
    assert listed == [
        (["protocol", "steps", 0, "volume_ul"], 95, 90, "uL"),
        (["protocol", "steps", 2, "volume_ul"], 70, 60, "uL"),
    ]


def test_the_report_follows_samples_from_well_to_well(ask):
    steps = (
        step("liquid_consolidation"),
        step("pipette_mixing"),
        transfer(20, "plate/H12", "plate/A2"),
    )
    report = ask("validate_protocol", protocol=protocol(*steps))
    assert (report["step_count"], report["required_tips"], len(report["limitations"])) == (3, 4, 3)
    assert [tuple(each.values()) for each in report["predicted_wells"]] == [
        ("plate/A1", 65, ["dna"]),
        ("plate/A2", 20, ["dna", "dye"]),
        ("plate/B1", 35, ["dye"]),
        ("plate/H12", 30, ["dna", "dye"]),
    ]
    assert [tuple(each.values())[:5] for each in report["planned_transfers"]] == [
        ("s0", "plate/A1", "plate/H12", 25, ["dna"]),
        ("s0", "plate/B1", "plate/H12", 25, ["dye"]),
        ("s2", "plate/H12", "plate/A2", 20, ["dna", "dye"]),
    ]


def test_three_draws_of_a_third_leave_exactly_nothing(ask):
    given = protocol(*[transfer(1.1)] * 3, setup=deck(**SMALL), liquids=[liquid("plate/A1", 3.3)])
    wells = ask("validate_protocol", protocol=given)["predicted_wells"]
    assert [(each["volume_ul"], each["source_sample_ids"]) for each in wells] == [
        (0, []),
        (3.3, ["dna"]),
    ]
