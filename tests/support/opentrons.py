"""Decks and protocols for the OT-2."""

VARIABLE = "BENCHGATE_OPENTRONS_PYTHON"
DRIVER, MODE = "opentrons-simulator", "official_simulation"
LAB = f'[devices.ot2-sim]\ndriver = "{DRIVER}"\nmode = "{MODE}"\n'

FLAT = "nest_96_wellplate_200ul_flat"
PCR = "nest_96_wellplate_100ul_pcr_full_skirt"
BLOCK = "opentrons_96_aluminumblock_nest_wellplate_100ul"
DEEP = "opentrons_96_deep_well_adapter_nest_wellplate_2ml_deep"
TIPS = "opentrons_96_tiprack_300ul"


def well(address):
    return dict(zip(("labware", "well"), address.split("/"), strict=True))


def liquid(address, volume_ul, sample_id="dna"):
    return {"sample_id": sample_id, "location": well(address), "volume_ul": volume_ul}


def labware(name, load_name, location):
    return {"id": name, "load_name": load_name, "location": str(location)}


def module(kind, slot, name="module"):
    return {"id": name, "kind": kind, "slot": slot}


def deck(*more, plate=FLAT, at=2, tips=TIPS, model="p300_single_gen2", modules=()):
    return {
        "labware": [labware("tips", tips, 9), labware("plate", plate, at), *more],
        "modules": list(modules),
        "pipette": {"model": model, "tip_racks": ["tips"]},
    }


def on(kind, slot, plate):
    return deck(plate=plate, at="module", modules=[module(kind, slot)])


def call(setup=None, liquids=None, **parameters):
    liquids = (
        [liquid("plate/A1", 90), liquid("plate/B1", 60, "dye")] if liquids is None else liquids
    )
    return {"setup": setup or deck(), "liquids": liquids, "parameters": parameters}


def move(volume_ul=50, source="plate/A1", destination="plate/A2"):
    return {"source": well(source), "destination": well(destination), "volume_ul": volume_ul}


def transfer(*arguments):
    return {"action": "liquid_transfer", **move(*arguments)}


def protocol(*steps, setup=None, liquids=None, name="Trial"):
    given = call(setup, liquids)
    return {
        "name": name,
        "experiment_id": "trial",
        "setup": given["setup"],
        "liquids": given["liquids"],
        "steps": [{"id": f"s{n}", **step} for n, step in enumerate(steps or [transfer()])],
    }


EXAMPLES = {
    "liquid_transfer": call(**move()),
    "liquid_distribution": call(
        source=well("plate/A1"),
        destinations=[well("plate/A2"), well("plate/A3")],
        volume_per_destination_ul=30,
    ),
    "liquid_consolidation": call(
        sources=[well("plate/A1"), well("plate/B1")],
        destination=well("plate/H12"),
        volume_per_source_ul=25,
    ),
    "pipette_mixing": call(sample=well("plate/A1"), volume_ul=40, repetitions=3),
    "incubation": call(
        on("temperature", 3, BLOCK), labware="plate", temperature_c=37, duration_s=3600
    ),
    "orbital_shaking": call(
        on("heater_shaker", 1, DEEP), labware="plate", speed_rpm=500, duration_s=30
    ),
    "thermal_cycling": call(
        on("thermocycler", 7, PCR),
        labware="plate",
        cycles=2,
        block_max_volume_ul=90,
        profile=[{"temperature_c": 95, "duration_s": 10}, {"temperature_c": 60, "duration_s": 30}],
    ),
    "magnetic_separation": call(
        on("magnetic", 4, PCR), labware="plate", height_from_base_mm=5, duration_s=60
    ),
    "delay": call(duration_s=90),
}
