from hypothesis import given
from hypothesis import strategies as st

from benchgate.model.ledger.grid import compress, expand, wells_of
from benchgate.model.ledger.labware_type import LabwareType

PLATE = LabwareType(type_id="1536", kind="plate", rows=32, columns=48)


@given(st.sets(st.sampled_from(expand(PLATE, "Y1:AB4")), min_size=1))
def test_any_set_of_wells_survives_being_written_as_ranges(names):
    assert sorted(expand(PLATE, compress(PLATE, names))) == sorted(names)


def test_a_whole_plate_is_one_range_whichever_corners_a_person_gives():
    assert compress(PLATE, wells_of(PLATE)) == "A1:AF48"
    assert expand(PLATE, "b02:a1, C1") == ["A1", "B1", "A2", "B2", "C1"]
