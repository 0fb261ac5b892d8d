import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgate import Refusal
from benchgate.model.ledger.labware import Labware, Position
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.worklists.moves import read_moves
from benchgate.model.worklists.worklist import Worklist


def labware(name, rows, columns, kind="plate", barcode=None):
    shape = LabwareType(type_id=name, kind=kind, rows=rows, columns=columns)
    return Labware(
        labware_id=f"id-{name}",
        type=shape,
        position=Position(name, "robot"),
        physical=False,
        loaded_at="",
        barcode=barcode,
    )


DECK = [
    labware("stock", 8, 12, barcode="007"),
    labware("assay", 16, 24, barcode="008"),
    labware("water", 1, 1, "trough"),
    labware("lanes", 1, 12, "trough"),
]
HEAD = "Source Plate,Source Well,Destination Plate,Destination Well,Volume (uL)\n"
TWO = [("stock/A2", "assay/I1", 2.5), ("stock/H12", "assay/A2", 40)]
ECHO = (
    "Source Plate Name,Source Plate Type,Source Well,Destination Plate Name,Destination Well,"
    "Transfer Volume,Sample Name,Destination Well X Offset\n"
    "stock,384PP,A02,assay,I1,2500,one,0\nstock,384PP,B1,assay,B1,0.00,two,0\n"
    "stock,384PP,H12,assay,A2,40000,three,\n"
)
OPENTRONS = (
    "ot2set,source_labware,source_slot,source_well,asp_height,dest_labware,dest_slot,dest_well,transfer_volume\n"
    "1,nest_96,4,a2,1.5,nest_384,D1,i1,2.5\n1,nest_96,4,H12,1.5,nest_384,D1,A2,40\n"
)


def read(text, **options):
    return read_moves(Worklist(device_id="robot", text=text, **options), DECK)


def moves(text, **options):
    found = read(text, **options)
    assert found.problems == []
    return [
        (f"{m.source}/{m.source_well}", f"{m.target}/{m.target_well}", m.volume_ul)
        for _, m, _ in found.found
    ]


def problems(text, **options):
    return [problem.message for problem in read(text, **options).problems]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (HEAD + "stock,A2,assay,I1,2.5\nstock,H12,assay,A2,40\n", {}),
        (
            "Picks;;\n\nSOURCE;SOURCE WELL;TARGET;TARGET WELL;VOL (µL)\n"
            "Stock;a02;ASSAY;i01;2,5\n;;\nstock;H12;assay;A2;40",
            {},
        ),
        (
            "Source Barcode\tSource Well\tDest Barcode\tDest Well\tVolume\n"
            "007\tA2\t008\tI1\t2500 nL\n007\tH12\t008\tA2\t0.04mL",
            {},
        ),
        (
            "Source Row,Source Column,Dest Well,Volume\nA,2,I1,2.5\nH,12,A2,40",
            {"unit": "uL", "map": {"source": "stock", "target": "assay"}},
        ),
        (
            HEAD + "P1,9,P2,9,2.5\nP1,96,P2,17,40",
            {"well_order": "columns", "map": {"p1": "stock", "P2": "assay"}},
        ),
        (HEAD + "stock,2,assay,193,2.5\nstock,96,assay,2,40", {"well_order": "rows"}),
        (ECHO, {"unit": "nL"}),
        (OPENTRONS, {"unit": "uL", "map": {"4": "stock", "d1": "assay"}}),
        (
            "C;two picks\r\nA;stock;;;9;;2.5\r\nD;assay;;;9;;2.5\r\nW;\r\nB;\r\n"
            "A;;007;;96;;40;;;;\r\nD;assay;;;17;;40\r\nW1;",
            {},
        ),
        (
            "A;stock;;;9;;2.5;;;1\nA;stock;;;96;;40;;;2\nD;assay;;;9;;2.5;;;1\nD;assay;;;17;;40;;;2\n",
            {},
        ),
    ],
)
def test_each_form_gives_the_same_moves(text, options):
    assert moves(text, **options) == TWO


def test_what_is_skipped_ignored_and_honoured_is_listed():
    echo = read(ECHO, unit="nL")
    assert [each.row for each in echo.skipped] == [3]
    assert echo.ignored == ["Source Plate Type", "Sample Name", "Destination Well X Offset"]
    opentrons = read(OPENTRONS, unit="uL", map={"4": "stock", "D1": "assay"})
    assert [each.height_mm for each in opentrons.found] == [1.5, 1.5]
    assert opentrons.ignored == ["ot2set", "source_labware", "dest_labware"]


@pytest.mark.parametrize(
    ("heading", "volume_ul"),
    [("Volume (U L)", 2), ("volume_n_l", 0.002), ("VOLUMEML", 2000), ("Volume in L", 2e6)],
)
def test_a_unit_keeps_its_prefix_however_the_heading_is_spaced(heading, volume_ul):
    text = HEAD.replace("Volume (uL)", heading) + "stock,A1,assay,A1,2\n"
    assert moves(text) == [("stock/A1", "assay/A1", volume_ul)]


def test_slots_saved_as_floats_heights_with_units_and_old_line_ends_are_read():
    text = OPENTRONS.replace(",4,", ",4.0,").replace(",1.5,", ",1.5 mm,")
    assert moves(text, map={"4": "stock", "D1": "assay"}, unit="uL") == TWO
    assert moves("C;one\rA;stock;;;9;;2.5\rD;assay;;;9;;2.5\r") == TWO[:1]


def test_a_row_with_only_a_note_is_listed_as_skipped():
    found = read(f"{HEAD[:-1]},Note\nstock,A1,assay,A1,2,\n,,,,,checked by Ann\n")
    assert (len(found.found), [s.row for s in found.skipped], found.problems) == (1, [3], [])


def test_a_table_whose_rows_look_like_tecan_records_is_a_table():
    text = "Source Row;Source Column;Dest Row;Dest;Dest Column;Vol (uL)\nA;2;I;assay;1;2,5\n"
    assert moves(text, map={"source": "stock"}) == TWO[:1]
    assert moves("C;volumes of Monday\nA;stock;;;9;;2.5\nD;assay;;;9;;2.5") == TWO[:1]


def test_a_substrate_is_no_flow_rate():
    text = f"{HEAD[:-1]},Substrate,Flow Rate\nstock,A1,assay,A1,5,pNPP,50"
    assert [problem.column for problem in read(text).problems] == ["Flow Rate"]


def test_order_and_repeats_are_kept():
    text = HEAD + "stock,A1,assay,A1,3\n" * 2 + "stock,A1,assay,A1,1"
    assert [volume for _, _, volume in moves(text)] == [3, 3, 1]


def test_with_no_destination_column_wells_are_filled_in_order_but_only_when_asked():
    text, names = "source slot,source well,volume (ul)\nD1,A1,5\nD1,C3,6", {"D1": "stock"}
    assert [m[1] for m in moves(text, map=names | {"target": "assay"})] == ["assay/A1", "assay/B1"]
    with pytest.raises(Refusal, match="map `target`"):
        read(text, map=names)
    with pytest.raises(Refusal, match="Ziel"):
        read("source well,Ziel,volume (ul)\nA1,H1,5", map={"source": "stock", "target": "assay"})


def test_tecan_distributes_and_dispenses_several_times_from_one_draw():
    assert [m[:2] for m in moves("R;water;;;1;8;stock;;;7;10;20;;1;6;0;8")] == [
        ("water/A1", f"stock/{well}") for well in ("G1", "A2", "B2")
    ]
    assert [m[2] for m in moves("A;water;;;3;;30\nD;stock;;;1;;10\nD;stock;;;2;;20")] == [10, 20]


def test_every_bad_row_is_reported_with_its_column_and_value():
    rows = [
        "stock,A1,assay,A1,",
        "stock,A1,assay,A1,-5",
        "stock,A1,assay,A1,ten",
        "stock,J1,assay,,5",
        "stok,A1,assay,A1,5",
        "stok,A2,assay,A1,5",
        "stock,3,assay,A1,5",
    ]
    found = sorted(read(HEAD + "\n".join(rows)).problems, key=lambda problem: problem.row)
    assert [(p.row, p.column, p.value) for p in found] == [
        (2, "Volume (uL)", ""),
        (3, "Volume (uL)", "-5"),
        (4, "Volume (uL)", "ten"),
        (5, "source well", "J1"),
        (5, "target well", ""),
        (6, "source plate", "stok"),
        (8, "source well", "3"),
    ]
    assert "Did you mean 'stock'" in found[5].message


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (ECHO, {}, "has no unit"),
        (HEAD + "stock,A1,assay,A1,5", {"unit": "nL"}, "says uL, but the unit was given as nL"),
        (ECHO.replace("one,0", "one,250"), {"unit": "nL"}, "X Offset: '250' would change"),
        (
            HEAD[:-1] + ",WaterVolume\nstock,A1,assay,A1,5,15.8",
            {},
            "WaterVolume: '15.8' would change",
        ),
        (OPENTRONS, {"unit": "uL", "map": {"4": "stock"}}, "naming 'D1' in `map`"),
        ("Source Row,Source Column,Dest Well,Volume (uL)\n1,2,A1,5", {}, "from 0 or from 1"),
        (
            "Source,Source Barcode,Source Well,Dest,Dest Well,Volume (uL)\nstock,008,A1,assay,A1,5",
            {},
            "is not that of stock",
        ),
        (HEAD, {}, "no moves"),
        (HEAD + "stock,A1,assay,A1,5", {"map": {"stok": "water"}}, "Did you mean 'stock'"),
        (HEAD + "stock,A1,assay,A1,5", {"map": {"stok": "assay"}}, "Did you mean 'stock'"),
        (HEAD + "P,A1,assay,A1,5", {"map": {"P": "stock", "p": "assay"}}, "names 'p' twice"),
        (
            "A;stock;;;1;;5;Viscous\nD;assay;;;1;;5;Viscous",
            {},
            "LiquidClass: 'Viscous' would change",
        ),
        (
            "A;stock;;;1;;50\nD;assay;;;1;;5\nW;",
            {},
            "45 uL of what is aspirated here is never dispensed",
        ),
        ("A;stock;;;1;;5\nD;assay;;;1;;50", {}, "more than the 5 uL"),
        ("A;stock;;;1;;5\nD;assay;;;1;;5\nW;\nD;assay;;;2;;5", {}, "follows no A"),
        ("A;stock;;;97;;5\nD;assay;;;1;;5", {}, "'97' is not a well"),
        ("A;lanes;;;9;;5\nD;assay;;;1;;5", {}, "differs between robots"),
        ("A;stock;;;1;;5\nD;assay;;;1;;5\nX;1", {}, "not a kind of record"),
    ],
)
def test_nothing_that_matters_is_guessed(text, options, cause):
    (problem,) = problems(text, **options)
    assert cause in problem


def test_a_column_that_cannot_be_honoured_may_be_ignored_on_purpose():
    assert moves(HEAD[:-1] + ",Delay\nstock,A1,assay,A1,5,100", ignore=("delay",))
    tecan = read("A;stock;;;1;;5;Water\nD;assay;;;1;;5", ignore=("liquid class",))
    assert tecan.ignored == ["LiquidClass"]


CELLS = st.sampled_from(
    ["", "stock", "assay", "A1", "9", "0", "1e999", "-1", "²", "٣", '"', "5,5", "A", "D", "R", "W"]
)


@given(
    st.sampled_from(["", HEAD]),
    st.sampled_from(",;"),
    st.lists(st.lists(CELLS, max_size=17), max_size=4),
)
def test_any_text_gives_moves_or_problems_and_never_a_crash(head, separator, rows):
    for first in ("", "A;stock;;;1;;5\n"):
        try:
            found = read(first + head + "\n".join(separator.join(row) for row in rows))
        except Refusal:
            continue
        assert found.found or found.skipped or found.problems
        assert all(each.move.volume_ul > 0 for each in found.found)
