"""Sample sheets and plate maps, read into the ledger of a real server."""

from pathlib import Path
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from benchgate.client.files import read_text
from tests.support.command import in_process
from tests.support.labs import LiveLab, refused, shut_down
from tests.support.robots import TWO_ROBOTS, transfer

LAYOUT = """
[layouts.lims]
unit = "mL"
ignore = ["Patient Name"]
columns = { well = "Ort", volume = "Menge", sample = "Probe" }
"""
PLATE = "left/plate"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("sheets") / "lab", TWO_ROBOTS + LAYOUT)
    yield lab
    lab.end()


@pytest.fixture
def lab(served):
    on_left = {"device_id": "left", "replace": True}
    served.operator.load_labware(
        [
            on_left | {"name": "tips", "type": "tips"},
            on_left | {"name": "plate", "type": "plate6", "barcode": "P-1"},
            on_left | {"name": "other", "type": "plate6"},
        ]
    )
    return served


def enter(lab, text, **options):
    return lab.operator.import_contents(text=text, **{"container_id": PLATE} | options)


def held(lab, plate=PLATE):
    wells = {name: lab.agent.get_container(f"{plate}/{name}") for name in ("A1", "A2", "B1", "B2")}
    return {
        name: (well["volume_ul"], *(sample["sample_id"] for sample in well["samples"]))
        for name, well in wells.items()
        if well["volume_ul"]
    }


def sample(lab, well="A1"):
    (found,) = lab.agent.get_container(f"{PLATE}/{well}")["samples"]
    return found


def asked(lab, text, **options):
    with refused("invalid_arguments") as caught:
        enter(lab, text, **options)
    return [(each.get("parameter"), each["message"]) for each in caught.value.details["problems"]]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Well,Sample,Volume (uL),,\nA1,s1,15,,fill in the blue cells", {}),
        ("Well,Lab Sample ID,Volume (uL),Conc. (ng/uL)\nA1,s1,15,30", {}),
        ("Wells,Name,Vol µL\nA1,s1,15\nA2,,\nTotal,,15", {}),
        ("Row\tCol\tSample\nA\t1\ts1", {"volume_ul": 15}),
        ("Well ID,Well,Sample Name,Volume\nSPL1,A01,s1,15", {"unit": "uL"}),
        ("Position;Sample;Volume (mL)\n1;s1;0,015", {"well_order": "rows"}),
        ("TubeCode,RackID,LocationCell\ns1,P-1,A1", {"volume_ul": 15, "container_id": None}),
        ("Plate,Well,Sample,Vol (uL)\n7,A1,s1,15", {"map": {"7": PLATE}, "container_id": None}),
        ("[Data]\nSample_ID,Well\ns1,A1\n,\n[Contact]\nEmail,Team\na@b,x", {"volume_ul": 15}),
        ("Ort,Probe,Menge,Patient Name\nA1,s1,0.015,Ann", {"layout": "lims"}),
        ("Well,Sample,Volume,Unit\nA1,s1,0.015,mL", {"unit": "uL"}),
        ("Index Well,Row,Column,Sample,Volume (uL)\nB2,A,1,s1,15", {}),
        ("Tube ID,Row,Col,Sample Owner Name,Name,Vol (uL)\nB2,A,1,Bo,s1,15", {}),
        ("Rack,Well,Tube Code\nP-1,A1,s1\nP-1,A2,NO TUBE", {"volume_ul": 15}),
        ("Sample,Well,InitialVol (uL)\ns1,P-1:A1,15", {"container_id": None}),
        ("Sample ID,Sample Name,Well,Plate,Vol (uL)\n,s1,A1,,15", {}),
        ("A1,s1\nA2,", {"columns": {"well": "column 1", "sample": "column 2"}, "volume_ul": 15}),
        ("Well,Sample,Vol (uL),IPTG conc\nA1,s1,15,2", {"keep": ["IPTG conc"]}),
        ("Monday\n\n,1,2\nA,s1,\nB,,", {"volume_ul": 15}),
        ("Sample,1,2\nA,s1,\nB,,\n\nVolume (uL),1,2\nA,15,\nB,,", {}),
        ("Samples;;;;Volume (mL)\n;1;2;;;1;2\nA;s1;;;A;0,015;\nB;;;;B;;", {}),
        ("Donor,1,2\nA,s1,\nVolume (uL),1,2\nA,15,", {"columns": {"sample": "Donor"}}),
    ],
)
def test_each_form_gives_the_same_plate(lab, text, options):
    enter(lab, text, **options)
    assert held(lab) == {"A1": (15, "s1")}
    assert "Ann" not in str(sample(lab))
    assert enter(lab, text, **options)["changes"] == []


def test_a_grid_of_volumes_and_then_a_sheet_without_any(lab):
    enter(lab, "Volume (uL),1,2\nA,15,16\nB,17,18")
    enter(lab, "Well,Sample\nA1,s1")
    assert held(lab) == {"A1": (15, "s1"), "A2": (16,), "B1": (17,), "B2": (18,)}


def test_grids_that_are_titled_with_plates_go_to_those(lab):
    text = "P-1\n,1,2\nA,s1,\n\nother\n,1,2\nA,,s2\n"
    enter(lab, text, container_id=None, volume_ul=5)
    assert (held(lab), held(lab, "left/other")) == ({"A1": (5, "s1")}, {"A2": (5, "s2")})
    assert "several pieces of labware" in asked(lab, text, volume_ul=5)[0][1]


@pytest.mark.parametrize(
    ("text", "parameter", "cause"),
    [
        ("Well,Sample\nA1,s1", "volume_ul", "the labware is empty"),
        ("Ort,Volume (uL)\nA1,5", "columns", "The headings are: Ort, Volume (uL)."),
        ("Well,Sample,Volume (uL),Conc\nA1,s1,5,2", "concentration_unit", "has no unit"),
        ("Well,Volume (uL),Assay Plate\nA1,5,x\nA2,5,y", "columns", "differs between rows"),
        ("Well,Volume (uL),Plate Barcode\nA1,5,P-2", None, "is not that of left/plate"),
        ("Well,Sample,Volume (uL),Conc (nM),Unit\nA1,s,5,2,uM", None, "in uM and in nM"),
        ("Well,Sample,Volume (uL)\nA1,s1,5000", None, "row 2: left/plate/A1 takes at most"),
        ("Volume (uL),1,2\nA,12,5,7\nB,1,2", None, "'7' is under no column number"),
        ("Volume (uL),1,2\nA,1,2\n,30,40\nB,5,6", None, "row 3: it is inside a grid"),
        ("Volume (uL),1,2\nA,1,x", None, "well A2 of the grid, volume: 'x' is not a number"),
        ("Volume (uL),1,2\nA,1,2\n\nVolume (uL),1,2\nA,3,4", "columns", "could each be"),
        ("Plate,Row,Col,Volume (uL)\n1,A,1,5\n2,A,2,5", "map", "several pieces of labware"),
        ("Plate A\nSample,1,2\nA,s,\nPlate B\nVol (uL),1,2\nA,5,", "map", "several pieces"),
        ("plate\nSample,1,2\nA,s,\nothr\nVol (uL),1,2\nA,5,", "map", "several pieces"),
        ("Well,Row,Column,Volume (uL)\nA1,B,2,5", "ignore", "'A1' is not B2"),
        ("Well,Sample,Volume (uL)\nA1,s1,5\n\nB-2,s2,5", None, "'B-2' is not a well"),
        ("Well,Sample,Sample Volume (uL),Water (uL)\nA1,s1,5,25", "volume_ul", "to be the volume"),
        ("Well,Sample,Volume (uL),Conc (nM)\nA1,s1,5,#REF!", None, "is not a number"),
        ("Volume (uL),1,2,,4\nA,1,2,,3", None, "column 4 stands apart"),
        ("OD\n,1,2\nA,0.5,OVER\nB,0.1,0.2\n\nVol (uL),1,2\nA,5,5", "columns", "are: Well, OD,"),
        ("Donor,1,2\nA,d1,d2\n\nVol (uL),1,2\nA,5,5", "columns", "to be the sample"),
        ("Well,Sample,Vol (uL),IPTG conc\nA1,s1,5,2", "columns", "may be the samples' conc"),
        ("Well,broad_sample,Vol (uL)\nA1,s1,5", "columns", "to be the sample"),
        ("Well,Sample,Vol (uL),mmoles_per_liter\nA1,s,5,2", "concentration_unit", "has no unit"),
        ("sample_name,sample_id,well,Vol (uL)\na,,A1,5\nb,2,A2,5", "columns", "is empty in row 2"),
        ("Sample,Well,Rack position,Vol (uL)\ns,A1,B2,5", "columns", "could each be the well"),
        ("Well,Sample,Vol (uL),concentration1\nA1,s,5,2", "columns", "may be the samples' conc"),
        ("Well ID,Sample,Vol (uL)\nSPL1,s,5", "columns", "to be the well"),
        ("Well,Rack position,Vol (uL)\nA1,NA,5\nA2,NA,5\nB1,B2,5", "columns", "each be the well"),
        ("Well,Sample,Vol (uL)\nA1,NO READ,5", None, "Scan it again"),
        ("Sample,Volume,Conc\ns1,5,2", "columns", "has no column of wells"),
        ("Sample,Vol (uL),ng/ul\ns1,5,2", "columns", "If these are `measured`"),
    ],
)
def test_what_cannot_be_told_is_asked_and_nothing_changes(lab, text, parameter, cause):
    (named, message), *others = asked(lab, text)
    assert not others
    assert (named, cause in message, held(lab)) == (parameter, True, {}), message


@pytest.mark.parametrize("heading", ["CONCuM", "A260 Concentration (uM)", "Nucleic Acid(uM)", "µM"])
def test_a_concentration_is_known_by_its_word_or_by_its_unit(lab, heading):
    enter(lab, f"Well,Sample,Volume (uL),{heading}\nA1,s1,5,7")
    assert sample(lab)["concentration"] == 7


def test_one_refusal_asks_for_the_well_the_sample_and_the_volume(lab):
    said = [message.partition(".")[0] for _, message in asked(lab, "A1,s1\nB1,s2")]
    assert said == [f"No column is known to be the {r}" for r in ("well", "sample", "volume")]
    first_row = {"well": "A1", "sample": "s1"}
    assert "column 1, column 2" in asked(lab, "A1,s1\nB1,s2", columns=first_row)[0][1]


def test_figures_that_would_only_be_text_beside_new_names_are_asked_about(lab):
    enter(lab, "Well,Sample,Volume (uL)\nA1,s1,30")
    text = "Well,Content,Linear fit\nA1,Sample X1,75.8"
    assert "'Linear fit' may be the samples' concentration" in asked(lab, text)[0][1]
    assert held(lab) == {"A1": (30, "s1")}


def test_a_well_column_that_a_person_names_goes_before_row_and_column(lab):
    enter(lab, "Row,Col,To,Vol (uL)\nA,1,B2,5", columns={"well": "To"})
    assert held(lab) == {"B2": (5,)}


def test_a_volume_that_is_one_of_several_is_not_taken_for_the_wells(lab):
    enter(lab, "Well,Sample,Volume (uL)\nA1,s1,30")
    done = enter(lab, "Well,Sample Volume (uL),Diluent Volume (uL)\nA1,5,25")
    assert (held(lab), len(done["kept_columns"])) == ({"A1": (30, "s1")}, 2)


def test_one_sample_in_two_spellings_and_units_keeps_its_concentration(lab):
    enter(lab, "Well,Sample,Volume (µL),Concentration (ng/µL)\nA1,dna,10,40")
    second = {"volume_ul": 10, "sample": " dna ", "concentration": 0.02, "unit": "MG/ML"}
    lab.operator.set_container(container_id=f"{PLATE}/A2", **second, note="Filled.")
    lab.agent.run(**transfer("left", ("A2", "A1", 10)))
    assert (sample(lab)["concentration"], sample(lab)["unit"]) == (30, "ng/µL")
    assert enter(lab, "Well,Sample,Conc (ug/ml)\nA1,dna,30")["changes"] == []
    assert enter(lab, "Well,Sample\nA1,dna")["changes"] == []


def test_further_columns_go_with_the_liquid_and_into_an_export(lab, tmp_path):
    sheet = "Well,Sample,Volume (uL),Lot,Patient\nA1,s1,20,007,=P1\nA2,s1,20,008,=P1"
    enter(lab, sheet, keep=["Patient"])
    lab.agent.run(**transfer("left", ("A1", "B1", 5), ("A2", "B1", 5), ("A1", "B2", 5)))
    enter(lab, "Well,Lot,Note\nA1,009,thawed")
    assert sample(lab)["attributes"] == {"Lot": "009", "Patient": "=P1", "Note": "thawed"}
    assert sample(lab, "B2")["attributes"] == {"Lot": "007", "Patient": "=P1"}
    assert sample(lab, "B1")["attributes"]["Lot"] == "007; 008"
    assert "Patient" not in str(lab.agent.list_containers("left"))

    def containers(*arguments):
        return in_process("containers", *arguments, "--lab", str(lab.root)).stdout

    containers(PLATE, "--export", str(exported := tmp_path / "out.csv"))
    assert "left/plate,B2,5,s1,,,,009" not in (text := exported.read_text())
    assert "left/plate,B2,5,s1,,,,007,'=P1," in text
    assert containers("--import", str(exported)).startswith("Wells that changed: 0.")


@pytest.mark.parametrize(
    "heading", ["Patient Name", "DateOfBirth", "last_name", "MRN", "E-mail", "Donor", "Name"]
)
def test_a_column_of_personal_data_is_not_kept_unasked(lab, heading):
    sheet = f"Well,Sample,Volume (uL),Lot,{heading}\nA1,s1,20,L1,Ann"
    assert enter(lab, sheet)["ignored_columns"] == [heading]
    assert sample(lab)["attributes"] == {"Lot": "L1"}
    enter(lab, sheet, keep=[heading])
    assert sample(lab)["attributes"] == {"Lot": "L1", heading: "Ann"}


@pytest.mark.parametrize("heading", ["Patient Name", "Name"])
def test_personal_data_that_is_added_to_an_export_is_not_kept_unasked(lab, heading):
    sheet = f"labware,well,volume_ul,sample,concentration,unit,remark,Lot,{heading}\n"
    enter(lab, sheet + f"{PLATE},A1,20,,,,,L1,Ann")
    assert "Ann" not in str(lab.agent.get_container(f"{PLATE}/A1"))
    sheet += f"{PLATE},A1,20,s1,,,,L1,Ann"
    assert enter(lab, sheet)["ignored_columns"] == [heading]
    assert sample(lab)["attributes"] == {"Lot": "L1"}
    enter(lab, sheet, keep=[heading])
    assert sample(lab)["attributes"] == {"Lot": "L1", heading: "Ann"}


def test_another_instruments_concentrations_enter_as_measured_from_their_file(lab):
    enter(lab, "Well,Sample,Volume (uL),Conc (ng/uL)\nA1,s1,20,50\nA2,s2,20,\nB1,s3,20,\nB2,,10,")
    sheet = "Sample Name,Original sample conc.,Units\ns1,42,ng/µL\ns2,<0.5,ng/µL\ns3,Too low,"
    done = enter(lab, sheet, measured=True, name="qubit.csv")
    measured = {"concentration": 42, "unit": "ng/µL", "run_id": None, "source": "qubit.csv"}
    assert (sample(lab)["concentration"], sample(lab)["measured"]) == (50, measured)
    assert sample(lab, "A2")["measured"]["less_than"] == 0.5
    assert [each["message"] for each in done["skipped"]] == ["row 4: it has no concentration"]
    lab.agent.run(**transfer("left", ("A1", "B2", 10)))
    assert sample(lab, "B2")["measured"] == measured | {"concentration": 21}
    traced = in_process("trace", f"{PLATE}/A1", "--lab", str(lab.root)).stdout
    assert "measured left/plate/A1 (s1) 42 ng/µL from qubit.csv" in traced

    junk = "Well,Sample,Conc (nM)\nA1,SPL1,-0.2"
    assert asked(lab, junk, measured=True)[0][0] == "ignore"
    enter(lab, junk, measured=True, ignore=["sample"])
    assert sample(lab)["measured"]["flag"] == "below_range"


def test_the_volume_that_an_instrument_took_is_not_booked_as_the_wells(lab):
    enter(lab, "Well,Sample,Volume (uL)\nA1,s1,20")
    enter(lab, "Well,Conc (ng/uL),Sample Volume (uL)\nA1,\u22640.5,2", measured=True)
    assert (held(lab), sample(lab)["measured"]["less_than"]) == ({"A1": (20, "s1")}, 0.5)
    plain = "Well,Conc (ng/uL),Volume (uL)\nA1,7,2"
    assert "is not the 20" in asked(lab, plain, measured=True)[0][1]
    enter(lab, plain, measured=True, columns={"volume": "Volume (uL)"})
    assert held(lab) == {"A1": (2, "s1")}


@pytest.mark.parametrize(
    ("heading", "unit"),
    [("Conc %", "%"), ("Concentration U/mL", "U/mL"), ("Conc (10^3 ng/mL)", "10^3 ng/mL")],
)
def test_a_heading_gives_its_whole_unit(lab, heading, unit):
    enter(lab, f"Well,Sample,Volume (uL),{heading}\nA1,s1,20,4")
    assert (sample(lab)["concentration"], sample(lab)["unit"]) == (4, unit)


def test_an_exports_attributes_stay_attributes_whatever_their_names(lab, tmp_path):
    texts = {"Conc (nM)": "3", "Row": "B", "Column": "2", "phase": "II", "unit": "ICU"}
    first = {"sample_id": "s1", "concentration": 4, "unit": "ng/uL", "attributes": texts}
    lab.operator.set_container(container_id=f"{PLATE}/A1", volume_ul=9, samples=[first], note="In.")
    exported = tmp_path / "out.csv"
    in_process("containers", PLATE, "--export", str(exported), "--lab", str(lab.root))
    assert enter(lab, read_text(exported))["changes"] == []
    enter(lab, read_text(exported), container_id="left/other")
    assert lab.agent.get_container("left/other/A1")["samples"] == [sample(lab)]


@pytest.mark.parametrize(
    "text",
    ["Sample,1,2\nA,s,\n" * 300, "x,1,2,," * 4000 + "\n" + "A,s,t,," * 4000],
    ids=["below", "beside"],
)
def test_a_file_of_too_many_grids_is_refused(lab, text):
    with refused("limit_exceeded", "grids"):
        enter(lab, text)


def test_attributes_and_measurements_outlast_binding_pooling_and_a_restart(new_lab):
    lab = new_lab(TWO_ROBOTS)
    head = "Well,Sample,Volume (uL),Conc (nM),Phase,Bound uL,Lot\n"
    enter(lab, head + "A1,s1,20,4,,,L1\nA2,s2,20,8,,,L2\nB1,,0,,,,\nB2,s3,5,2,surface,10,L3")
    enter(lab, "Well,Conc (nM)\nA1,6\nA2,10", measured=True, name="qubit.csv")
    lab.agent.run(**transfer("left", ("A1", "B1", 10), ("A2", "B1", 10)))
    exported = lab.root / "out.csv"
    in_process("containers", PLATE, "--export", str(exported), "--lab", str(lab.root))
    assert enter(lab, read_text(exported))["changes"] == []
    shut_down(lab)
    assert lab.cli("verify").returncode == 0
    agent = lab.client()
    pool = agent.get_container(f"{PLATE}/B1")["samples"]
    assert [
        (s["concentration"], s["measured"]["concentration"], s["attributes"]) for s in pool
    ] == [
        (2, 3, {"Lot": "L1"}),
        (4, 5, {"Lot": "L2"}),
    ]
    (bound,) = agent.get_container(f"{PLATE}/B2")["samples"]
    assert (bound["phase"], bound["attributes"]) == ("surface", {"Lot": "L3"})


def test_an_import_is_bound_to_its_preview(lab):
    text = "Well,Volume (uL)\nA1,5"
    preview_id = lab.agent.check_contents(text=text, container_id=PLATE)["preview_id"]
    with refused("forbidden"):
        lab.agent.import_contents(text=text, container_id=PLATE)
    with refused("revision_conflict"):
        enter(lab, text + "0", preview_id=preview_id)
    assert held(lab) == {}
    assert enter(lab, text, preview_id=preview_id)["applied"]


def workbook(path, hide=None, **sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if hide:
        sheet.row_dimensions[hide].hidden = True
    book.save(path)
    return path


def test_a_workbook_gives_the_sheet_with_wells_or_all_its_grids(lab, tmp_path):
    notes = [["Fill in the blue cells."]]
    rows = [["Well", "Sample", "Volume (uL)"], ["A1", "s1", 15]]
    enter(lab, read_text(workbook(tmp_path / "one.xlsx", Notes=notes, Samples=rows)))
    grids = {"Content": [[None, 1, 2], ["A", None, "s2"]], "Vol uL": [[None, 1, 2], ["A", None, 9]]}
    enter(lab, read_text(workbook(tmp_path / "grids.xlsx", Notes=notes, **grids)))
    assert held(lab) == {"A1": (15, "s1"), "A2": (9, "s2")}
    with refused("invalid_arguments", "which of its sheets is meant: Monday, Tuesday"):
        read_text(workbook(tmp_path / "two.xlsx", Notes=notes, Monday=rows, Tuesday=rows))


def open_document(path, rows, before="", after=""):
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{n}="{urn}:{n}:1.0"' for n in ("office", "table", "text", "manifest"))
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    cell = before + cell + after
    body = "".join(f"<table:table-row {how}>{cell.format(t)}</table:table-row>" for t, how in rows)
    with ZipFile(path, "w") as parts:
        parts.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        parts.writestr("META-INF/manifest.xml", f"<manifest:manifest {spaces}/>")
        parts.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Picks">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


@pytest.mark.parametrize("name", ["a.xlsx", "a.ods", "a.xls"])
def test_hidden_rows_are_named_and_read_only_as_a_person_says(tmp_path, name):
    if (path := tmp_path / name).suffix == ".xlsx":
        workbook(path, 4, Picks=[["Well"], ["A1"], ["A1"], ["B1"], ["C1"]])
    elif path.suffix == ".xls":
        path = Path(__file__).with_name("hidden_row.xls")
    else:
        twice, hidden = 'table:number-rows-repeated="2"', 'table:visibility="filter"'
        open_document(path, [("Well", ""), ("A1", twice), ("B1", hidden), ("C1", "")])
    with refused("invalid_arguments", "these rows of Picks are hidden: 4."):
        read_text(path)
    assert read_text(path, hidden_rows="include").split() == ["Well", "A1", "A1", "B1", "C1"]
    assert read_text(path, hidden_rows="skip").splitlines() == ["Well", "A1", "A1", "", "C1"]
