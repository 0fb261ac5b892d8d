import pytest
from openpyxl import Workbook

from benchgate.client.files import read_plan, read_text
from tests.support.labs import refused

TEXT = "Source Plate;Source Well;Volume (µL)\r\nsource_plate;A1;12,5\r\nsource_plate;B1;20\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_is_read_in_the_encoding_that_it_was_saved_in(tmp_path, encoding):
    (tmp_path / "list.csv").write_bytes(TEXT.encode(encoding))
    assert read_text(tmp_path / "list.csv") == TEXT


@pytest.mark.parametrize("name", ["Saë Tölä-Doçbüdâ", "恋叫弓距恋叫弓距恋叫弓距", "Gito 👨‍💻 ✅"])
def test_a_few_letters_of_utf8_are_not_taken_for_a_code_page(tmp_path, name):
    text = f"Source Plate,Source Well,Volume (uL)\n{name},A1,50\n" + "source_plate,B1,12.5\n" * 3
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert read_text(tmp_path / "list.csv") == text


@pytest.mark.wine
@pytest.mark.parametrize("rows", [1, 4, 48])
@pytest.mark.parametrize("unit", ["µl", "uL"])
def test_a_few_letters_of_a_code_page_are_not_taken_for_another(tmp_path, rows, unit):
    western = ("Müller", "Hélène", "Núñez", "Søren", "São João", "Straße", "37°C", "plain")
    for name, encoding in [*((name, "cp1252") for name in western), ("血清对照", "gb18030")]:
        text = f"Well;Sample ID;Volume ({unit});Conc (ng/{unit})\r\n"
        text += "".join(f"A{row};{name}-{row};100,5;33,3\r\n" for row in range(rows))
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "list.csv") == text


def test_a_cyrillic_code_page_is_refused_and_not_garbled(tmp_path):
    (tmp_path / "list.csv").write_bytes("Well,Sample\r\nA1,Образец-1\r\n".encode("cp1251"))
    with refused("invalid_arguments", "CSV UTF-8"):
        read_text(tmp_path / "list.csv")


def test_a_workbook_gives_its_one_filled_sheet_as_it_is_shown(tmp_path):
    book = Workbook()
    sheet = book.create_sheet("Plate")
    for row in ([], ["007", 96, 0.1 + 0.2, "-80 stock"]):
        sheet.append(row)
    book.save(path := tmp_path / "list.xlsx")
    assert read_text(path) == ",,,\r\n007,96,0.3,'-80 stock\r\n"

    book["Sheet"].append(["other"])
    book.save(path)
    with refused("invalid_arguments", "which of its sheets is meant: Sheet, Plate"):
        read_text(path)
    assert read_text(path, "Sheet") == "other\r\n"
    with refused("invalid_arguments", "Did you mean 'Plate'"):
        read_text(path, "plates")


@pytest.mark.parametrize("content", [None, b"PK\x03\x04 cut short", bytes(range(256)) * 4])
def test_a_file_that_is_missing_or_damaged_is_named(tmp_path, content):
    if content:
        (tmp_path / "list.xlsx").write_bytes(content)
    with refused("invalid_arguments", "list.xlsx cannot be read"):
        read_text(tmp_path / "list.xlsx")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plan.json", '{"steps": [{"wait_s": 1}, {"arguments": {"volume": NaN}}]}'),
        ("plan.yaml", "steps:\n- wait_s: 1\n- arguments: {volume: -.inf}"),
    ],
)
def test_a_number_that_json_lacks_is_found_in_a_plan(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with refused("invalid_arguments", "is not a finite number") as caught:
        read_plan(tmp_path / name)
    assert "steps[1].arguments.volume" in caught.value.message
