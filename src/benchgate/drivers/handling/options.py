"""The `options` of the pipetting capabilities, within one robot's limits."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from benchgate.drivers.handling.inputs import without_nulls
from benchgate.sdk import Limit, Quantity, Unit

_Height = Annotated[
    float, Unit("mm"), Field(ge=0), Limit(max=90, source="benchgate"), Quantity("height")
]


def options_within(
    *, flow_rate: Limit, volume: Limit, cycles: Limit, level_detection: Any, liquid_class: Any
) -> tuple[type[BaseModel], type[BaseModel]]:
    """The options of any stroke, and those of a list of moves.

    The last two are types, or None for a robot that has no such option.
    """
    microlitres = Annotated[float, Unit("uL"), volume, Quantity("volume")]
    repeats = Annotated[int, Field(ge=1), cycles, Quantity("mix_cycles")]
    kinds: dict[str, Any] = {
        "level_detection": level_detection,
        "flow_rate": Annotated[float, Unit("uL/s"), flow_rate, Quantity("flow_rate")],
        **dict.fromkeys(("height", "source_height", "target_height"), _Height),
        **dict.fromkeys(("jet", "blow_out"), bool),
        **dict.fromkeys(("mix_before", "mix_after"), repeats),
        "mix_volume": Annotated[microlitres, Field(ge=1)],
        "liquid_class": liquid_class,
    }
    notes = {"height": "Above the well's bottom", "jet": "Dispense from above the liquid"}
    fields: dict[str, Any] = {
        name: (kind | None, Field(default=None, description=notes.get(name)))
        for name, kind in kinds.items()
        if kind is not None
    }
    config = ConfigDict(json_schema_extra=without_nulls)
    options = create_model("Options", __config__=config, **fields)
    of_moves = create_model(
        "MoveOptions",
        __base__=options,
        multi_dispense=(bool | None, None),
        disposal_volume=(Annotated[microlitres, Field(ge=0)] | None, None),
    )
    return options, of_moves
