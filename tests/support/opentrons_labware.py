"""A made-up plate, in the form that Opentrons' Labware Creator writes."""


def definition(rows=8, **every_well):
    ordering = [[f"{row}{column}" for row in "ABCDEFGH"[:rows]] for column in range(1, 13)]
    well = {"depth": 14, "totalLiquidVolume": 250, "shape": "circular", "diameter": 6, "z": 2}
    return {
        "schemaVersion": 2,
        "ordering": ordering,
        "metadata": {"displayName": "Our plate", "displayCategory": "wellPlate"},
        "parameters": {"loadName": "our_96_wellplate_250ul", "isTiprack": False},
        "dimensions": {"xDimension": 128, "yDimension": 85, "zDimension": 16},
        "cornerOffsetFromSlot": {"x": 0, "y": 0, "z": 0},
        "wells": {
            name: well | {"x": 14 + 9 * across, "y": 74 - 9 * down} | every_well
            for across, column in enumerate(ordering)
            for down, name in enumerate(column)
        },
    }
