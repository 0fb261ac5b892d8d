"""Bring the demo lab's 48 DNA samples to one concentration, from a script.

python examples/normalise.py my-lab
"""

import sys
from statistics import mean
from typing import Any

from benchgate import Client

SAMPLES = [f"{row}{column}" for column in range(1, 7) for row in "ABCDEFGH"]
BLANKS = [f"{row}7" for row in "ABCDEFGH"]
WELL_UL, TARGET_NG_PER_UL = 150, 20

Json = dict[str, Any]


def on(device_id: str, capability_id: str, **arguments: Any) -> Json:
    return {"device_id": device_id, "capability_id": capability_id, "arguments": arguments}


def measure(lab: Client, plate: str, *first: Json) -> dict[str, float]:
    """Run some steps, read the plate and bring it back. Give each sample's ng/uL."""
    carry = "star-sim", "liquid_handler.move_plate"
    steps = [
        *first,
        on(*carry, labware=plate, to_device="plate-reader"),
        on("plate-reader", "plate_reader.read_absorbance", wavelength_nm=260),
        on(*carry, labware=f"plate-reader/{plate}", to_device="star-sim"),
    ]
    plan = lab.submit_plan({"name": f"Measure {plate}", "steps": steps}, wait_s=25)
    while plan["status"] == "running":
        plan = lab.get_plan(plan["plan_id"], wait_s=25)
    if plan["status"] != "succeeded":
        sys.exit(f"The plan is {plan['status']}. {' '.join(plan['operator_must'])}")
    reading = lab.get_execution(plan["steps"][-2]["run_id"])["result"]
    values, path_cm = reading["values"], WELL_UL / reading["well_area_mm2"] / 10
    blank = mean(values[well] for well in BLANKS)
    return {well: 50 * (values[well] - blank) / path_cm for well in SAMPLES}


def dilution(found: dict[str, float]) -> Json:
    def move(source: str, source_well: str, well: str, volume: float) -> Json:
        target = {"target": "normalised_plate", "target_well": well, "volume": round(volume, 1)}
        return {"source": source, "source_well": source_well} | target

    dna_ul = {well: round(WELL_UL * TARGET_NG_PER_UL / found[well], 1) for well in SAMPLES}
    moves = [move("diluent", "A1", w, WELL_UL - dna_ul.get(w, 0)) for w in SAMPLES + BLANKS]
    moves += [move("dna_plate", well, well, dna_ul[well]) for well in SAMPLES]
    return on("star-sim", "liquid_handler.transfer_many", moves=moves)


def main(folder: str) -> None:
    with Client(folder) as lab:
        before = measure(lab, "dna_plate")
        after = measure(lab, "normalised_plate", dilution(before))
    for name, found in (("Before", before), ("After", after)):
        print(f"{name}: {min(found.values()):.1f} to {max(found.values()):.1f} ng/uL (simulated)")


if __name__ == "__main__":
    main(sys.argv[1])
