"""The same worklist and methods on a STAR and on an Opentrons must leave the same wells."""

import pytest

from benchgate.testing import Bench
from tests.methods.demo import names
from tests.support.labs import until
from tests.support.opentrons_rig import BATH, DEEP, FLEX_TIPS, OT2_TIPS, PCR, at

STAR = {
    "backend": "star",
    "deck": "star",
    "gripper": True,
    "carriers": {
        "tips": {"type": "TIP_CAR_480_A00", "rails": 1},
        "work": {"type": "PLT_CAR_L5AC_A00", "rails": 7},
        "baths": {"type": "PLT_CAR_L5AC_A00", "rails": 13},
    },
    "magnets": {"work-5": "alpaqua_96_plateadapter_magnum_flx"},
}
FLEX = {
    "robot": "flex",
    "pipettes": {"left": "p50_single_flex", "right": "p1000_multi_flex"},
    "modules": {"C1": "magneticBlockV1"},
    "gripper": True,
}
OT2 = {
    "robot": "ot2",
    "pipettes": {"left": "p20_single_gen2", "right": "p300_multi_gen2"},
    "modules": {"9": "magneticModuleV2"},
}
ROBOTS = {"flex": FLEX, "ot2": OT2}

STAR_PLATE, STAR_BATH = "cor_96_wellplate_360uL_Fb", "nest_1_troughplate_195000uL_Vb"
STAR_TIPS = "hamilton_96_tiprack_300uL_filter"
DNA = {
    well: {"volume_ul": 100, "sample": f"dna-{well}", "concentration": 20, "unit": "ng/uL"}
    for well in names("A1:H2")
}
DECK = {
    "tips": ((STAR_TIPS, "tips-1"), (FLEX_TIPS, "B3"), (OT2_TIPS, "1")),
    "more_tips": ((STAR_TIPS, "tips-2"), (FLEX_TIPS, "A2"), (OT2_TIPS, "10")),
    "small_tips": (
        ("hamilton_96_tiprack_10uL_filter", "tips-3"),
        ("opentrons_flex_96_tiprack_50ul", "A1"),
        ("opentrons_96_tiprack_20ul", "11"),
    ),
    "library": ((STAR_PLATE, "work-1"), (DEEP, "C2"), (DEEP, "9")),
    "plate": ((STAR_PLATE, "work-2"), (PCR, "D2"), (PCR, "2")),
    "qpcr": (
        ("biorad_384_wellplate_50uL_Vb", "work-3"),
        ("biorad_384_wellplate_50ul", "D1"),
        ("biorad_384_wellplate_50ul", "3"),
    ),
    "water": ((STAR_BATH, "baths-1"), (BATH, "D3"), (BATH, "4")),
    "beads": ((STAR_BATH, "baths-2"), (BATH, "C3"), (BATH, "5")),
    "ethanol": ((STAR_BATH, "baths-3"), (BATH, "B2"), (BATH, "7")),
    "waste": ((STAR_BATH, "baths-4"), (BATH, "B1"), (BATH, "8")),
}
"""The type and the site of each on a STAR, a Flex and an OT-2."""
CONTENTS = {
    "library": {"wells": DNA},
    "water": {"volume_ul": 60_000, "sample": "water"},
    "beads": {"volume_ul": 40_000, "sample": "beads", "phase": "beads"},
    "ethanol": {"volume_ul": 60_000, "sample": "ethanol"},
}

WORKLIST = """\
Source Plate,Source Well,Destination Plate,Destination Well,Volume (uL)
water,A1,plate,A12,60
water,A1,plate,B12,45.5
library,A2,plate,A12,12.5
library,G2,plate,B12,3
plate,A12,plate,H11,30
"""
METHODS = {
    "serial_dilution": {"source": "library", "source_wells": "A2:C2", "diluent": "water"}
    | {"plate": "plate", "first_wells": "A3:C3", "points": 3, "volume_ul": 30},
    "qpcr_setup": {"source": "library", "master_mix": "ethanol", "water": "water"}
    | {"plate": "qpcr", "wells": "D2:H2"},
    "bead_cleanup": {"plate": "library", "samples": "dna-*", "sample_ul": 100, "wells": "A1:H1"}
    | {"beads": "beads", "ethanol": "ethanol", "eluent": "water", "waste": "waste"}
    | {"target": "plate"},
}


def worked(driver, settings, column):
    """By plate and well: its volume, its samples and its traces."""
    labware = {
        name: at(places[column][1], places[column][0], **CONTENTS.get(name, {}))
        for name, places in DECK.items()
    }
    table = {"device_id": "bot", "settings": settings, "labware": labware, "lab_speed": 10_000}
    with Bench(driver, mode="official_simulation", **table) as bench:
        finish(
            bench,
            bench.agent.submit_worklist(device_id="bot", text=WORKLIST, idempotency_key="list"),
        )
        steps = [{"method": n, "arguments": {"robot": "bot"} | a} for n, a in METHODS.items()]
        plan = {"name": "Methods", "steps": steps}
        finish(bench, bench.agent.submit_plan(plan=plan, idempotency_key="methods"))
        return {name: wells(bench, name) for name in ("library", "plate", "qpcr")}


def finish(bench, submitted):
    def ended():
        account = bench.agent.get_plan(plan_id=submitted["plan_id"], wait_s=20)
        return account["status"] != "running" and account

    account = until(ended, "the plan to end", timeout_s=100)
    assert account["status"] == "succeeded", account["pause"]


def wells(bench, name):
    page = bench.agent.get_container(f"bot/{name}")
    groups = page["contents"]
    while cursor := page["next_cursor"]:
        groups += (page := bench.agent.get_container(f"bot/{name}", cursor=cursor))["contents"]
    return {
        well: (
            group["volume_ul"],
            {
                (each["sample_id"], each.get("phase")): round(each.get("fraction", 0), 6)
                for each in group.get("samples", ())
            },
            sorted(group.get("traces", ())),
        )
        for group in groups
        if group["wells"] != "rest"
        for well in names(group["wells"])
        if group["volume_ul"]
    }


@pytest.fixture(scope="module")
def on_star():
    return worked("liquid-handler", STAR, 0)


@pytest.mark.parametrize("kind", ["flex", pytest.param("ot2", marks=pytest.mark.robot)])
def test_a_worklist_and_the_methods_leave_the_same_wells_as_on_a_star(opentrons, on_star, kind):
    found = worked("opentrons", ROBOTS[kind], 1 + list(ROBOTS).index(kind))

    assert found["plate"]["H1"][:2] == (40, {("dna-H1", None): 2.142857, ("water", None): 1})
    assert found["plate"] == on_star["plate"]
    assert found["qpcr"] == on_star["qpcr"]
    # A tip that serves several wells draws a surplus: 2.5 uL in a Flex's of 50 uL, and else 1 uL.
    for well, (volume_ul, *rest) in on_star["library"].items():
        surplus_ul = 1.5 if kind == "flex" and well in names("D2:H2") else 0
        assert found["library"][well] == (volume_ul - surplus_ul, *rest)
