from typing import Annotated

from pydantic import Field

from benchgate import methods as m

EXAMPLE = {
    "robot": "star-sim",
    "source": "dye",
    "diluent": "diluent",
    "plate": "curve_plate",
    "first_wells": "A1:C1",
}


def serial_dilution(
    containers: m.Containers,
    robot: m.Device,
    source: Annotated[m.Labware, "Holds the stock."],
    diluent: m.Labware,
    plate: m.Labware,
    first_wells: Annotated[m.Wells, "Where the series start: one in each row."],
    source_wells: Annotated[m.Wells, "One for all the series, or one for each."] = "A1",
    points: Annotated[int, Field(ge=2, le=48), "The first is the undiluted stock."] = 8,
    factor: Annotated[float, Field(gt=1, le=100), "From each point to the next."] = 2,
    volume_ul: Annotated[m.Microlitres, "What each well ends with."] = 100,
    blank: Annotated[bool, "End each series with a well of diluent alone."] = True,
) -> m.Steps:
    """Make dilution series along the rows of a plate, as for a standard curve.

    Each point is made with fresh tips, and mixed before the next is drawn from it.
    """
    bot, firsts = m.Robot(robot, containers), m.wells_in(first_wells, "first_wells")
    if len({well.row for well in firsts}) < len(firsts):
        raise m.Invalid("first_wells", message="each series needs a row of its own")
    columns = [[m.Well(row, column + n) for row, column in firsts] for n in range(points + blank)]
    carried_ul = round(volume_ul / (factor - 1), 2)

    diluted = [well for column in columns[1:] for well in column]
    yield bot.expect_empty(plate, [*firsts, *diluted])
    yield bot.fill(diluent, plate, diluted, volume_ul)
    yield bot.transfer(m.move(source, source_wells, plate, firsts, volume_ul + carried_ul))
    series = (
        m.move(plate, columns[n - 1], plate, columns[n], carried_ul) for n in range(1, points)
    )
    mix_ul = round(min(0.7 * (volume_ul + carried_ul), 200), 2)
    yield bot.transfer(*series, mix_after=5, mix_volume=mix_ul)
    yield bot.discard(plate, columns[points - 1], carried_ul)
