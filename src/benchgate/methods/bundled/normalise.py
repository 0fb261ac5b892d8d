from typing import Annotated, Literal

from benchgate import methods as m

EXAMPLE = {
    "robot": "star-sim",
    "reader": "plate-reader",
    "source": "dna_plate",
    "samples": "dna-*",
    "wells": "A1:H6",
    "blanks": "A7:H7",
    "diluent": "diluent",
    "target": "normalised_plate",
    "concentration": 20,
}


def normalise(
    containers: m.Containers,
    robot: m.Device,
    reader: m.Device,
    source: Annotated[m.Labware, "A plate that lets ultraviolet through, as the target must."],
    samples: m.Samples,
    wells: m.Wells,
    blanks: Annotated[m.Wells, "Wells of the source that hold only diluent."],
    diluent: m.Labware,
    target: Annotated[m.Labware, "Each sample goes to the well that it has in the source."],
    concentration: Annotated[m.Positive, m.Unit("ng/uL")],
    volume_ul: Annotated[m.Microlitres, "What each well of the target ends with."] = 150,
    factor: Annotated[m.Positive, "ng/uL for an A260 of 1 over 1 cm: 40 for RNA."] = 50,
    too_dilute: Literal["pause", "skip", "undiluted"] = "pause",
    check: Annotated[bool, "Measure the target afterwards, against blanks of its own."] = True,
    min_ul: Annotated[m.Microlitres, "The least that the robot is to pipette."] = 1,
    unmeasured: Annotated[Literal["pause", "skip"], "For a sample with no valid value."] = "pause",
) -> m.Steps:
    """Measure DNA or RNA at 260 nm, dilute each sample to one concentration, and check it."""
    bot = m.Robot(robot, containers)
    quantify = m.quantify(samples, wells=wells, blanks=blanks, factor=factor, unit="ng/uL")

    yield from bot.read_absorbance(reader, source, wavelength_nm=260)
    yield quantify
    yield {
        "normalise": {
            "device_id": robot,
            "source": source,
            "wells": wells,
            "samples": samples,
            "target": target,
            "blanks": blanks if check else None,
            "diluent": diluent,
            "concentration": concentration,
            "unit": "ng/uL",
            "volume_ul": volume_ul,
            "too_dilute": too_dilute,
            "unmeasured": unmeasured,
            "min_ul": min_ul,
        }
    }
    if check:
        yield from bot.read_absorbance(reader, target, wavelength_nm=260)
        yield quantify
