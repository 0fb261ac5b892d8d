"""Booking a protocol on a ledger, to compare it with the other reading and to see what we flag."""

from collections.abc import Iterator

from benchgate.drivers.opentrons.protocols.actions import Place
from benchgate.drivers.opentrons.protocols.reading import Reading
from benchgate.sdk import Unmet
from tests.support import rehearsed_protocols as ledger

TOLERANCE_UL = 0.01
VAST_UL = 1e8


def difference(reading: Reading, reference: dict) -> str | None:
    """The simulator knows no volumes, so this changes our wells to never run dry or over."""
    if fault := reference.get("rejected") or reference["fault"]:
        return f"the other reading failed: {fault}"
    keys = _keys(reading)
    for item in reading.items.values():
        if not item.is_rack:
            wells = {name: w | {"totalLiquidVolume": VAST_UL} for name, w in item.wells.items()}
            item.definition = item.definition | {"wells": wells}
    start_ul = reading.loading.deficits_ul
    containers = ledger.loaded(reading, start_ul)
    try:
        if doubts := ledger.rehearsed(reading, containers, assumed=True).findings.uncertain:
            return f"{len(doubts)} wells are uncertain after {next(iter(doubts.values()))}"
    except Unmet as unmet:
        return f"the ledger refuses it: {unmet}"
    ours = {
        f"{key}/{well}": float(containers.well(f"{name}/{well}").volume_ul)
        - start_ul.get(Place(name, well), 0)
        for name, key in zip(reading.items, keys, strict=True)
        for well in reading.items[name].wells
    }
    theirs = reference["net"]
    pairs = ((well, ours.get(well, 0), theirs.get(well, 0)) for well in ours | theirs)
    differing = [f"{w}: {a:g} against {b:g} uL" for w, a, b in pairs if abs(a - b) > TOLERANCE_UL]
    return f"{len(differing)} wells differ, such as {differing[0]}" if differing else None


def flags(reading: Reading) -> Iterator[tuple[str, str]]:
    """Each kind with an example, when the labware is loaded as our own loading list says."""
    containers = ledger.loaded(reading, reading.start_ul())
    try:
        findings = ledger.rehearsed(reading, containers, assumed=True).findings
    except Unmet as unmet:
        yield "refused by the ledger", str(unmet)
        return
    for (rule, _), message in findings.problems.items():
        yield f"refused by {rule}", message
    for note in findings.notes():
        yield f'noted "{" ".join(note.split()[:2])} ..."', note


def _keys(reading: Reading) -> list[str]:
    """What the other reading calls each piece of our labware."""
    if int(reading.analysis.api_level.partition(".")[2]) < 14:
        return [f"slot {item.site}" for item in reading.items.values()]
    keys, number = [], 0
    for command in reading.analysis.commands:
        definition = (command.result or {}).get("definition", {})
        if command.kind == "loadLabware" and definition["wells"]:
            if any(item.definition is definition for item in reading.items.values()):
                keys.append(f"number {number}")
            number += "trash" not in command.params["loadName"]
    return keys
