import locale
import sys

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


def saved(folder, name, encoding, rows=4):
    text = "Well;Sample ID;Volume (uL)\r\n" + "".join(
        f"A{row};{name}-{row};100,5\r\n" for row in range(rows)
    )
    (folder / "list.csv").write_bytes(text.encode(encoding))
    return folder / "list.csv", text


@pytest.mark.wine
@pytest.mark.parametrize("rows", [1, 4, 48])
def test_letters_that_the_latin_code_pages_share_are_read(tmp_path, rows):
    for name in ("Müller", "José", "Straße", "37°C", "5 µl", "±5 %"):
        path, text = saved(tmp_path, name, "cp1252", rows)
        assert read_text(path) == text


@pytest.mark.wine
@pytest.mark.parametrize(
    ("name", "page"),
    [
        *(("Søren", "cp1252"), ("Dvořák", "cp1250"), ("Şahin", "cp1254"), ("Бульон", "cp1251")),
        *(("Δείγμα", "cp1253"), ("血清对照", "gbk"), ("試料", "cp932"), ("시료", "cp949")),
        *(("肝", "gbk"), ("Jäger", "mac-roman"), ("Kalvėnas", "cp1257")),
    ],
)
def test_other_letters_are_read_only_in_a_code_page_that_is_known(
    tmp_path, monkeypatch, name, page
):
    path, text = saved(tmp_path, name, page)
    if sys.platform != "win32":
        with refused("invalid_arguments", "line 2 .*CSV UTF-8.*BENCHGATE_CODE_PAGE"):
            read_text(path)
    elif page == locale.getencoding():
        assert read_text(path) == text

    monkeypatch.setenv("BENCHGATE_CODE_PAGE", page)
    assert read_text(path) == text
    assert read_text(saved(tmp_path, name, "utf-8")[0]) == text


def test_a_code_page_that_does_not_exist_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHGATE_CODE_PAGE", "western")
    with refused("invalid_arguments", "BENCHGATE_CODE_PAGE names no known code page"):
        read_text(saved(tmp_path, "José", "cp1252")[0])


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
