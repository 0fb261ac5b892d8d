"""Just past each limit, and inputs that once took time or memory out of all proportion.

No speed is asserted: at these sizes, work that is quadratic outlasts the test's timeout.
"""

import json
import struct
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from benchgate import Refusal
from benchgate.client.files import read_plan, read_text
from benchgate.config.folder import LabFolder
from benchgate.config.opentrons_labware import read_definition
from benchgate.config.protocols import ProtocolFiles, read_protocol
from benchgate.drivers.sila2.definitions import Definition
from benchgate.drivers.sila2.members import Members
from benchgate.model.expression import Expression
from benchgate.model.schema import inlined
from benchgate.model.validation import Schema
from benchgate.sdk import Limit
from tests.config.test_opentrons_labware import shaped
from tests.drivers.sila2.test_settings import PUMP, REAL, command, feature, named
from tests.lab.ledger import test_sheets as sheets
from tests.model.worklists.test_moves import HEAD, problems, read
from tests.support.labs import refused, request
from tests.support.wire import link

pytestmark = pytest.mark.usefixtures("capped")

PLATE = {"container_id": "star-sim/dest_plate"}
FILLED = PLATE | {"volume_ul": 1}
STAMP = {"source": "dye", "source_well": "A1", "target": "dest_plate", "target_well": "A1:H12"}
RANGES = request("star-sim", "liquid_handler.transfer_many", moves=[STAMP | {"volume": 1}] * 1000)


def checking(**arguments):
    return "check_execution", {"request": request("demo-heater", "demo_heater.hold", **arguments)}


def planning(*steps):
    return "check_plan", {"plan": {"name": "p", "steps": steps}}


def setting(*items):
    return "set_container", {"items": items, "note": "n"}


def samples(count):
    return [{"sample_id": str(number)} for number in range(count)]


def handing_in(code="", parameters=None, **files):
    protocol = {"file_name": "p.py", "code": code, **files}
    asked = {"device_id": "star-sim", "protocol": protocol, "parameters": parameters or {}}
    return "check_protocol", asked


def names(count):
    return dict.fromkeys(map("n{}".format, range(count)), "")


PAST_A_LIMIT = {
    "700,000 values": lambda: checking(x=[0] * 700_000),
    "100,000 keys": lambda: checking(x=dict.fromkeys(map(str, range(100_001)), 0)),
    "100,000 names": lambda: planning({"wait_s": 0, "after": ["x"] * 100_001}),
    "10000": lambda: planning(*[{"wait_s": 0}] * 10_001),
    "1,000,000 moves": lambda: planning({"repeat": {"times": 10_000, "steps": [RANGES]}}),
    "2,000 changes": lambda: planning({"manual": "m", "set": [FILLED] * 2001}),
    "items.*2000": lambda: setting(*[FILLED] * 2001),
    "samples.*2000": lambda: setting(FILLED | {"samples": samples(2001)}),
    "state 20,000 wells": lambda: setting(*[FILLED] * 209),
    "more than 20,000 wells": lambda: setting(PLATE | {"wells": {"A1:H12," * 500_000: {}}}),
    "500,000 characters": lambda: (
        "check_worklist",
        {"device_id": "star-sim", "text": "," * 10**6},
    ),
    "16,384 columns": lambda: ("check_worklist", {"device_id": "star-sim", "text": "," * 16_384}),
    "keep.*1,?000": lambda: ("check_contents", {"text": "Well", "keep": ["x" * 1001]}),
    "more than 4 MiB": lambda: handing_in("AAAA" * 1_400_000),
    "more than 1,000": lambda: handing_in(data=names(1000)),
    "parameters.*1000": lambda: handing_in(parameters=names(1001)),
    "parameters.*1,?000": lambda: (
        "check_execution",
        {"request": request("star-sim", "liquid_handler.list_protocols", parameters=names(1001))},
    ),
}


@pytest.mark.parametrize("said", PAST_A_LIMIT)
def test_a_request_past_a_limit_is_told_the_limit(lab, said):
    operation, arguments = PAST_A_LIMIT[said]()
    with pytest.raises(Refusal, match=said):
        getattr(lab.operator, operation)(**arguments)


def test_blank_lines_are_read_once():
    with refused("invalid_arguments", "empty"):
        read("\n" * 1_000_000)


def test_ignored_columns_do_not_multiply_the_rows():
    text = HEAD.strip() + "".join(f",mix {n}" for n in range(16_000)) + "\nstock,A1,assay,A1,1" * 9
    assert len(problems(text + ",3")) == 1


def test_a_tecan_file_of_nothing_but_faults_ends_at_the_limit():
    with refused("limit_exceeded"):
        read("A;stock;;;1;;1\n" + "?\n" * 100_001)


def test_a_long_list_of_faults_is_explained_by_its_first():
    item = {"type": "object", "required": list("abcdefgh")}
    listed = {"anyOf": [{"type": "array", "items": item}, {"type": "null"}]}
    good = dict.fromkeys("abcdefgh")
    found = Schema({"properties": {"x": listed}}).violations({"x": [good] * 500 + [{}] * 3_000_000})
    assert (len(found), found[0].path) == (100, ("x", 500))


@pytest.mark.parametrize("depth", [600, 100_000])
def test_an_expression_too_deep_to_evaluate_is_refused(depth):
    with pytest.raises(ValueError, match="too long"):
        Expression("-" * depth + "1")


def test_ignoring_a_heading_with_no_letters_ignores_nothing():
    assert read(HEAD + "stock,A1,assay,A1,1", ignore=("#",)).ignored == []


def test_a_missing_key_whose_schema_is_only_true_is_explained():
    (violation,) = Schema({"properties": {"a": True}, "required": ["a"]}).violations({})
    assert violation.rule == "required"


def test_references_that_multiply_are_refused():
    levels = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(50)}
    with pytest.raises(ValueError, match="20,000 parts"):
        inlined({"$ref": "#/$defs/0", "$defs": levels | {"50": {}}})


@pytest.mark.parametrize(
    "text",
    [
        "steps: &a [*a]",
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)),
        "name: !!bool maybe",
    ],
    ids=["a list inside itself", "aliases that multiply", "a tag that does not fit"],
)
def test_a_plan_file_that_stands_for_no_plan_is_refused(tmp_path, text):
    (tmp_path / "plan.yaml").write_text(text)
    with refused("invalid_arguments", "plan.yaml cannot be read"):
        read_plan(tmp_path / "plan.yaml")


def test_changes_cannot_make_a_draft_that_no_request_could_be(lab):
    text, deep = "text" * 2**20, json.loads("[" * 55 + "]" * 55)
    with link(lab, "mcp") as mcp:
        draft_id = mcp.data("check_plan", plan={"name": "p", "steps": [{"wait_s": 0}]})["draft_id"]
        error = mcp.error("check_plan", draft_id=draft_id, changes={"1" + "/a" * 15: deep})
        assert "limit of 64 levels" in error["message"]
        error = mcp.error("check_plan", draft_id=draft_id, changes={"1/a": text})
        error = mcp.error(
            "check_plan", draft_id=error["details"]["draft_id"], changes={"1/b": text}
        )
        assert "limit of 8 MiB" in error["message"]


def test_a_protocols_blank_lines_are_read_once(tmp_path):
    (tmp_path / "steps.py").touch()
    (tmp_path / "run.py").write_text("\n" * 2**21 + "pass\nif True:\n\timport steps")
    assert list(read_protocol(tmp_path / "run.py").data) == ["steps.py"]


def test_a_protocols_files_are_read_only_up_to_the_limit(tmp_path):
    for number in range(2000):
        with (tmp_path / f"{number}.csv").open("wb") as sparse:
            sparse.truncate(3 * 2**20)
    (tmp_path / "run.py").write_text(str([f"{number}.csv" for number in range(2000)]))
    with refused("limit_exceeded", "4 MiB"):
        read_protocol(tmp_path / "run.py")


def test_a_listing_has_the_hash_or_the_fault_of_each_protocol(tmp_path):
    (own := tmp_path / "protocols").mkdir()
    (own / "ours.json").write_text(json.dumps(shaped()))
    (own / "small.py").write_text("pass")
    (own / "large.py").write_text("#" * 2**22)
    found = dict((files := ProtocolFiles(LabFolder(tmp_path))).hashes())
    assert found["small"] == files.current("small").sha256
    assert found["large"].code == "limit_exceeded"


def test_a_file_is_read_only_up_to_the_limit(tmp_path):
    with (tmp_path / "list.csv").open("wb") as sparse:
        sparse.truncate(2**26 + 1)
    with refused("invalid_arguments", "limit of 64 MiB"):
        read_text(tmp_path / "list.csv")


def test_a_stray_cell_cannot_make_a_workbook_fill_the_memory(tmp_path):
    book = Workbook()
    book.active["A1"], book.create_sheet("Stray")["ALL10001"] = "Well", "x"
    book.save(path := tmp_path / "list.xlsx")
    with refused("invalid_arguments", "Stray reaches row 10,001 and column 1,000.*10,000,000"):
        read_text(path)
    assert read_text(path, "Sheet") == "Well\r\n"

    with ZipFile(path, "a", ZIP_DEFLATED, compresslevel=1) as parts:
        parts.writestr("more", bytes(2**28))
    with refused("invalid_arguments", "more than 256 MiB"):
        read_text(path, "Sheet")


@pytest.mark.parametrize("name", ["a.xlsx", "a.ods", "a.xls"])
def test_a_stray_cell_is_refused_before_any_sheet_is_loaded(tmp_path, monkeypatch, name):
    """The library that reads the cells takes 32 bytes or more for each, even an empty one."""
    if (path := tmp_path / name).suffix == ".xlsx":
        book = Workbook()
        book.active.title, book.active["IV60000"] = "Picks", "x"
        book.active["XFD1000000"].number_format = "0.0"  # A format alone is no content.
        book.save(path)
    elif path.suffix == ".xls":
        content = (Path(sheets.__file__).with_name("hidden_row.xls")).read_bytes()
        last_cell = struct.pack("<4H", 0xFD, 10, 4, 0)
        path.write_bytes(content.replace(last_cell, struct.pack("<4H", 0xFD, 10, 59_999, 255)))
    else:
        gap = '<table:table-cell table:number-columns-repeated="{}"/>'
        sheets.open_document(
            path, [("x", 'table:number-rows-repeated="60000"')], *map(gap.format, (255, 9))
        )
    monkeypatch.setattr("benchgate.model.tables.workbooks.CalamineWorkbook", None)
    with refused("invalid_arguments", "Picks reaches row 60,000 and column 256, and the limit"):
        read_text(path)


def inside(**geometry):
    return {"innerLabwareGeometry": {"inside": geometry}}


LABWARE_PAST_A_LIMIT = {
    "4 MiB": lambda: {"brand": "x" * 2**22},
    "384 rows": lambda: {"ordering": [["A1"] * 385]},
    "<= 50": lambda: inside(
        sections=[{"shape": "conical", "bottomHeight": 0, "topHeight": 1}] * 51
    ),
    "<= 2000": lambda: inside(heightToVolumeMap=[{"height": 1, "volume": 1}] * 2001),
}


@pytest.mark.parametrize("said", LABWARE_PAST_A_LIMIT)
def test_opentrons_labware_past_a_limit_is_told_the_limit(tmp_path, said):
    (path := tmp_path / "ours.json").write_text(json.dumps(shaped() | LABWARE_PAST_A_LIMIT[said]()))
    with pytest.raises(ValueError, match=said):
        read_definition(path, "ours")


def of_type(name):
    return f"<DataType><DataTypeIdentifier>{name}</DataTypeIdentifier></DataType>"


def tenfold(kind):
    elements = "".join(named("Element", f"Part{number}", kind) for number in range(10))
    return f"<DataType><Structure>{elements}</Structure></DataType>"


@pytest.mark.parametrize(
    ("types", "said"),
    [
        ([of_type("T0")], "contains itself"),
        (["<DataType><List>" * 1000 + REAL + "</List></DataType>" * 1000], "64 elements deep"),
        ([*(tenfold(of_type(f"T{number + 1}")) for number in range(9)), REAL], "100,000 elements"),
    ],
    ids=["a type inside itself", "deep lists", "types that multiply"],
)
def test_a_sila_feature_with_an_endless_type_costs_only_itself(types, said):
    defined = (named("DataTypeDefinition", f"T{n}", kind) for n, kind in enumerate(types))
    endless = feature("Arm", command("Go", of_type("T0")), *defined)
    members = Members([Definition(endless), Definition(PUMP)])
    assert said in members.left_out["Arm"]
    assert set(members.commands) == {"set_flow", "prime"}


def test_a_long_sila_feature_is_refused():
    with pytest.raises(ValueError, match="2,097,152 characters"):
        Definition(PUMP + " " * 2**21)


def test_a_bound_that_no_float_can_hold_is_refused():
    with pytest.raises(ValueError, match="finite"):
        Limit(max=10**400, source="a slip")
