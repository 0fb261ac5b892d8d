"""A ledger that is all in memory."""

import pytest
from msgspec import convert

from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware_type import Deck, LabwareType
from benchgate.model.ledger.phases import Assumption, assume
from benchgate.model.ledger.snapshot import Snapshot, SnapshotReader
from benchgate.model.ledger.statements import Load
from benchgate.model.ranges import single_moves
from benchgate.sdk import DiscardLiquid, Transfer, exact

TYPES = {
    "plate": LabwareType(type_id="plate", kind="plate", rows=8, columns=12, capacity_ul=360),
    "tube": LabwareType(type_id="tube", kind="tube", capacity_ul=100),
    "trough": LabwareType(type_id="trough", kind="trough", capacity_ul=100_000),
    "tips": LabwareType(type_id="tips", kind="tip_rack", rows=8, columns=12, capacity_ul=200),
}


def booked(sample_id, concentration, unit="ng/uL", volume_ul=150):
    stated = {"sample": sample_id, "concentration": concentration, "unit": unit}
    return {"volume_ul": volume_ul} | stated


def liquid(sample_id, volume_ul=150):
    return {"volume_ul": volume_ul, "sample": sample_id}


class Books:
    def __init__(self):
        self.draft = Draft(SnapshotReader(Snapshot(decks={"bot": Deck(False)})), "bot")

    def load(self, name, wells=None, kind="plate", **contents):
        stated = {"device_id": "bot", "name": name, "type": kind, "wells": wells or {}, **contents}
        labware_id = f"lw-{len(self.draft.changed):012x}"
        return edits.load(self.draft, convert(stated, Load), TYPES, labware_id, "").labware_id

    def move(self, source, source_well, target, target_well, volume):
        for one, other, each in single_moves(source_well, target_well, volume):
            Transfer(f"{source}/{one}", f"{target}/{other}", exact(each)).apply(self.draft)

    def empty(self, name):
        for well_name, well in self.draft.wells(self.draft.find(name).labware).items():
            if well.volume_ul:
                DiscardLiquid(f"{name}/{well_name}", well.volume_ul).apply(self.draft)

    def assume(self, **written):
        assume(self.draft, convert(written, Assumption))


@pytest.fixture
def books():
    return Books()
