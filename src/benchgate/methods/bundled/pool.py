from typing import Annotated, Literal

from benchgate import methods as m

EXAMPLE = {
    "robot": "star-sim",
    "source": "dna_plate",
    "samples": "dna-*",
    "wells": "A1:H3",
    "target": "dest_plate",
    "amount": 300,
    "reader": "plate-reader",
    "blanks": "A7:H7",
}


def pool(
    containers: m.Containers,
    robot: m.Device,
    source: m.Labware,
    samples: m.Samples,
    wells: m.Wells,
    target: m.Labware,
    amount: Annotated[m.Positive, "Of each sample."],
    unit: Literal["ng", "fmol"] = "ng",
    length_bp: Annotated[m.Positive | None, "The fragments' mean length, for fmol."] = None,
    target_well: str = "A1",
    max_ul: Annotated[m.Microlitres, "The most to take of any sample."] = 12,
    too_dilute: Literal["pause", "skip", "most"] = "pause",
    reader: Annotated[m.Device | None, "To measure double-stranded DNA at 260 nm first."] = None,
    blanks: Annotated[m.Wells | None, "For the reader: wells that hold only buffer."] = None,
    min_ul: Annotated[m.Microlitres, "The least that the robot is to pipette."] = 1,
    unmeasured: Annotated[Literal["pause", "skip"], "For a sample with no valid value."] = "pause",
) -> m.Steps:
    """Pool DNA libraries for sequencing, with the same mass or molar amount of each.

    Without a reader, it goes by the concentrations that the ledger already has.
    """
    if (reader is None) != (blanks is None):
        raise m.Invalid("blanks", message="give both reader and blanks, or neither")
    if reader:
        yield from m.Robot(robot, containers).read_absorbance(reader, source, wavelength_nm=260)
        yield m.quantify(samples, wells=wells, blanks=blanks, factor=50, unit="ng/uL")
    yield {
        "pool": {
            "device_id": robot,
            "source": source,
            "wells": wells,
            "samples": samples,
            "target": target,
            "target_well": target_well,
            "amount": amount,
            "unit": unit,
            "length_bp": length_bp,
            "max_ul": max_ul,
            "too_dilute": too_dilute,
            "unmeasured": unmeasured,
            "min_ul": min_ul,
        }
    }
