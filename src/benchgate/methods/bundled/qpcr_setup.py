from typing import Annotated

from pydantic import Field

from benchgate import methods as m

EXAMPLE = {
    "robot": "prep-sim",
    "source": "library_plate",
    "master_mix": "master_mix",
    "water": "te_buffer",
    "plate": "qpcr_plate",
}


def qpcr_setup(
    containers: m.Containers,
    robot: m.Device,
    source: Annotated[m.Labware, "A 96-well plate of templates."],
    master_mix: Annotated[m.Labware, "A trough or a tube, with the primers in it."],
    water: Annotated[m.Labware, "What the no-template controls get."],
    plate: Annotated[m.Labware, "A 384-well plate."],
    wells: m.Wells = "A1:H12",
    replicates: Annotated[int, Field(ge=1, le=3)] = 3,
    controls: Annotated[int, Field(ge=0, le=8), "How many no-template controls."] = 3,
    master_mix_ul: m.Microlitres = 8,
    template_ul: m.Microlitres = 2,
) -> m.Steps:
    """Set up a 384-well qPCR plate: master mix, no-template controls, and templates in replicate.

    Each well of the source has a square of four: the replicates of A1 are A1, B1 and A2. The
    controls are in B2, D2 and so on, and are done before any template is handled. Seal and spin the
    plate afterwards.
    """
    bot, templates = m.Robot(robot, containers), m.wells_in(wells, "wells")
    quadrants = [
        [m.Well(2 * row + down, 2 * column + across) for row, column in templates]
        for down, across in [(0, 0), (1, 0), (0, 1)][:replicates]
    ]
    blanks = [m.Well(2 * row + 1, 1) for row in range(controls)]

    mixes = (m.move(master_mix, "A1", plate, w, master_mix_ul) for w in (*quadrants, blanks) if w)
    yield bot.expect_empty(plate, [well for each in (*quadrants, blanks) for well in each])
    yield bot.transfer(*mixes, reuse_tips="same_source", multi_dispense=True)
    if blanks:
        yield bot.transfer(m.move(water, "A1", plate, blanks, template_ul))
    copies = (m.move(source, templates, plate, quadrant, template_ul) for quadrant in quadrants)
    yield bot.transfer(*copies, multi_dispense=True)
