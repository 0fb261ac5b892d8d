"""The labware that was loaded when a lab was restored, and what it has since been loaded as.

A restore makes an operator load labware again, which gives the same plate a new id. Until a
worklist has used one, labware with the barcode or address of an earlier piece may be that piece.
"""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.json import decode
from msgspec.structs import replace

from benchgate.journal.changes import fact_changed
from benchgate.journal.kinds import Change
from benchgate.journal.reader import Reader
from benchgate.model.data import Record
from benchgate.model.ledger.labware import Labware

_FACT = "reloaded/"


class Predecessor(Record, frozen=True):
    labware_id: str
    loaded_at: str
    address: str
    barcode: str | None
    successor_id: str | None = None

    def saving(self) -> Change:
        return fact_changed(_FACT + self.labware_id, self)


def predecessors(reader: Reader) -> dict[str, Predecessor]:
    return {name: decode(fact, type=Predecessor) for name, fact in reader.facts(_FACT).items()}


def at_restore(reader: Reader) -> Iterator[Predecessor]:
    """All that a journal has loaded, and whatever earlier restores left that to stand for."""
    query = """
        SELECT labware_id, json_extract(labware, '$.loaded_at'),
            json_extract(labware, '$.position.device_id') || '/'
                || json_extract(labware, '$.position.name'),
            barcode
        FROM labware WHERE placed
    """
    placed = {
        labware_id: Predecessor(str(labware_id), str(at), str(address), barcode and str(barcode))
        for labware_id, at, address, barcode in reader.rows(query)
    }
    for earlier in predecessors(reader).values():
        if later := placed.get(earlier.successor_id or ""):
            yield replace(later, labware_id=earlier.labware_id, loaded_at=earlier.loaded_at)
        else:
            yield earlier
    yield from placed.values()


def successors(
    earlier: Mapping[str, Predecessor], deck: Iterable[Labware]
) -> dict[Predecessor, Labware]:
    """The labware of a deck that each earlier piece may be."""
    by_id = {labware.labware_id: labware for labware in deck}
    by_barcode = {labware.barcode: labware for labware in by_id.values() if labware.barcode}
    by_address = {labware.address: labware for labware in by_id.values()}
    found = {}
    for each in earlier.values():
        labware = by_id.get(each.labware_id) or by_id.get(each.successor_id or "")
        if not (labware or each.successor_id):
            labware = by_barcode.get(each.barcode or "") or by_address.get(each.address)
            if labware and each.barcode and labware.barcode not in (None, each.barcode):
                continue
        if labware:
            found[each] = labware
    return found
