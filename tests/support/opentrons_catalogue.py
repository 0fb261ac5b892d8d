"""Writing the `catalogue.json` of the driver `opentrons`, after an upgrade of Opentrons.

    python -m tests.support.opentrons_catalogue FOLDER

The folder is `opentrons_shared_data/data` in Opentrons' environment.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from benchgate.config.opentrons_labware import read_definition
from benchgate.drivers.opentrons.handler.catalogue import (
    TABLE,
    Adapter,
    Catalogue,
    Flows,
    Item,
    Pipette,
    Tips,
)
from benchgate.drivers.opentrons.robot.settings import PIPETTES

_NOT_LABWARE = ("trash", "calibration", "ev_resin", "protocol_engine")
_CHANNELS = {"single": (1, "single"), "multi": (8, "eight"), "96": (96, "ninety_six")}
_CLASSES = {"ethanol": "ethanol_80", "glycerin": "glycerol_50"}
_IN_HALF_MM = (
    *("biorad_96_wellplate_200ul_pcr", "nest_96_wellplate_100ul_pcr_full_skirt"),
    "usascientific_96_wellplate_2.4ml_deep",
)
"""Their heights for the magnets are in the unit of the first Magnetic Module."""
_LEAST_UL = 1


def catalogued(data: Path) -> Catalogue:
    files = {
        folder.name: _latest(folder)
        for folder in sorted((data / "labware/definitions/2").iterdir())
        if not any(word in folder.name for word in _NOT_LABWARE)
    }
    read = {name: _read(file) for name, file in files.items()}
    adapters = {
        name: Adapter(each["version"], each["dimensions"]["zDimension"])
        for name, each in read.items()
        if each.get("allowedRoles") == ["adapter"] and "riser" not in name
    }
    labware = {}
    for name in sorted(files.keys() - adapters.keys()):
        with suppress(ValueError):  # It is a lid, or its wells are not all alike.
            labware[name] = _item(name, files[name], read[name], adapters)
    names = [name for each in PIPETTES.values() for name in each]
    return Catalogue(labware, adapters, {name: _pipette(data, name) for name in names})


def _item(name: str, file: Path, definition: Any, adapters: dict[str, Adapter]) -> Item:
    kind, parameters = read_definition(file, name), definition["parameters"]
    if fault := kind.geometry_fault():
        raise ValueError(fault)
    on_adapters = definition.get("stackingOffsetWithLabware", {})
    overlaps = {each: on_adapters[each] for each in adapters if each in on_adapters}
    overlaps |= definition.get("stackingOffsetWithModule", {})
    grip_mm = definition.get("gripHeightFromLabwareBottom", (kind.height_mm or 0) / 2)
    magnet_mm = parameters.get("magneticModuleEngageHeight", 0) / (2 if name in _IN_HALF_MM else 1)
    return Item(
        type=kind,
        version=definition["version"],
        overlaps_mm={under: offset["z"] for under, offset in overlaps.items()},
        grip_mm=None if "gripperIncompatible" in parameters.get("quirks", ()) else grip_mm,
        magnet_mm=magnet_mm if parameters["isMagneticModuleCompatible"] else None,
    )


def _pipette(data: Path, name: str) -> Pipette:
    size, heads, *generation = name.split("_")
    channels, word = _CHANNELS[heads]
    major = 3 if channels == 96 or generation == ["flex"] else 2 if generation else 1

    def part(aspect: str, mode: str = "") -> Any:
        folder = data / "pipette/definitions/2" / aspect / f"{word}_channel" / size / mode
        return _read(file) if (file := max(folder.glob(f"{major}_*.json"), default=None)) else None

    usual, low, shape = (
        part("liquid", "default"),
        part("liquid", "lowVolumeDefault"),
        part("geometry"),
    )
    x_mm, y_mm, _ = shape["nozzleMap"]["A1" if channels == 1 else "H1"]
    box = shape["pipetteBoundingBoxOffsets"]
    (left, back, _), (right, front, _) = box["backLeftCorner"], box["frontRightCorner"]
    model = f"flex_{channels}channel_{size[1:]}" if major == 3 else ""
    return Pipette(
        channels=channels,
        min_ul=max((low or usual)["minVolume"], _LEAST_UL),
        max_ul=usual["maxVolume"],
        low_volumes_ul=(usual["minVolume"], low["maxVolume"]) if low else None,
        racks=[uri.split("/")[1] for uri in usual["defaultTipracks"]],
        tips={
            int(key[1:]): _tips(tips, dict(_class_flows(data, model, int(key[1:]))))
            for key, tips in usual["supportedTips"].items()
        },
        body_mm=(x_mm - left, right - x_mm, round(y_mm - front, 2), round(back - y_mm, 2)),
    )


def _tips(tips: Any, classes: dict[str, Flows]) -> Tips:
    def rate(action: str) -> float:
        by_level = tips[f"default{action}FlowRate"]["valuesByApiLevel"]
        return float(by_level[max(by_level, key=lambda level: int(level.split(".")[1]))])

    water = Flows(rate("Aspirate"), rate("Dispense"))
    fastest_ul_s = tips.get("uiMaxFlowRate") or max(water.aspirate_ul_s, water.dispense_ul_s)
    capped = {
        name: Flows(*(min(each, fastest_ul_s) for each in msgspec.structs.astuple(flows)))
        for name, flows in classes.items()
    }
    return Tips(
        flows={"water": water} | capped,
        blow_out_ul_s=min(rate("BlowOut"), fastest_ul_s),
        fastest_ul_s=fastest_ul_s,
    )


def _class_flows(data: Path, model: str, size_ul: int) -> Iterator[tuple[str, Flows]]:
    """A class's rates rise with the volume. We take those for a tip that is half full."""

    def at_half(rates: list[list[float]]) -> float:
        return max(rates, key=lambda each: each[0] if each[0] <= size_ul / 2 else -each[0])[1]

    for ours, theirs in _CLASSES.items():
        defined = _read(_latest(data / "liquid-class/definitions/1" / theirs))["byPipette"]
        for tips in (
            t for each in defined if each["pipetteModel"] == model for t in each["byTipType"]
        ):
            if f"_tiprack_{size_ul}ul/" in tips["tiprack"]:
                rates = (tips[each]["flowRateByVolume"] for each in ("aspirate", "singleDispense"))
                yield ours, Flows(*map(at_half, rates))


def _latest(folder: Path) -> Path:
    return max(folder.glob("[0-9]*.json"), key=lambda file: int(file.stem))


def _read(file: Path) -> Any:
    return json.loads(file.read_bytes())


def written(made: Catalogue) -> bytes:
    """JSON with a line for each entry, so that an upgrade can be reviewed."""
    encode = msgspec.json.encode
    tables = (
        b"%s:{\n%s\n}" % (encode(name), b",\n".join(encode({k: v})[1:-1] for k, v in table.items()))
        for name, table in msgspec.structs.asdict(made).items()
    )
    return b"{%s}\n" % b",\n".join(tables)


if __name__ == "__main__":
    TABLE.write_bytes(written(catalogued(Path(sys.argv[1]))))
