"""The ledger after a restore: real labware may have been used since the backup."""

from collections.abc import Iterator

from msgspec.structs import replace

from benchgate.journal.writer import Change
from benchgate.lab.ledger.ledger import Ledger
from benchgate.model.ledger.draft import Draft, Entry
from benchgate.model.ledger.labware import Labware, Well, WellDoubt


def doubt_labware(ledger: Ledger, draft: Draft) -> Iterator[Change]:
    """Mark all real labware as uncertain in the draft, and give what must commit with that."""
    for labware in ledger.placed():
        if labware.physical:
            _doubt_labware(draft, labware)
    yield from ()


def _doubt_labware(draft: Draft, labware: Labware) -> None:
    def doubted(well: Well) -> Well:
        doubt = WellDoubt("", "the restoring of a backup", replace(well, doubt=None))
        return replace(well, doubt=doubt)

    labware = draft.put(replace(labware, untouched=doubted(labware.untouched)))
    for name, well in list(draft.recorded_wells(labware.labware_id).items()):
        draft.put_well(labware, name, doubted(well))
    draft.entries.append(Entry("restored", labware.labware_id))
