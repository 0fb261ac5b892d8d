"""A person's file as text, whatever saved it."""

import json
import os
from io import BytesIO
from pathlib import Path

from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal, not_found
from benchgate.model.tables.writing import csv_lines

MOST_VALUES = 1_000_000
"""More than a request has room for."""

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(path: str | os.PathLike[str], sheet: str | None = None) -> str:
    """A file's text. A workbook gives one sheet, as CSV. Raises `Refusal`."""
    path = Path(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise _unreadable(path, error.strerror) from None
    if content.startswith(_WORKBOOKS):
        return _sheet_as_csv(path, content, sheet)
    from charset_normalizer import from_bytes

    if (text := from_bytes(content).best()) is None:
        raise _unreadable(path, "it is neither text nor a workbook")
    return str(text)


def read_plan(path: str | os.PathLike[str]) -> JsonObject:
    """A plan from JSON or YAML. It is named after its file unless it says. Raises `Refusal`."""
    from ruamel.yaml import YAML

    path = Path(path)
    text = read_text(path)
    try:
        is_json = path.suffix.lower() == ".json"
        plan = json.loads(text) if is_json else YAML(typ="safe", pure=True).load(text)
        _refuse_swelling(plan)
    except Exception as error:  # A YAML tag's constructor lets out whatever it meets.
        raise _unreadable(
            path, " ".join(str(error).replace('"<unicode string>", ', "").split())
        ) from None
    if not isinstance(plan, dict):
        raise _unreadable(path, "a plan has a `name` and a list of `steps`")
    return {"name": path.stem} | plan


def _refuse_swelling(plan: object) -> None:
    """YAML's aliases let a few lines stand for billions of values, or for a list inside itself."""
    waiting, count = [plan], 0
    while waiting:
        if isinstance(value := waiting.pop(), dict | list | tuple):
            waiting += value.values() if isinstance(value, dict) else value
            if (count := count + len(value)) > MOST_VALUES:
                raise ValueError(f"it stands for more than {MOST_VALUES:,} values")


def _sheet_as_csv(path: Path, content: bytes, name: str | None) -> str:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_filelike(BytesIO(content)) as book:
            sheets = {
                each.name: book.get_sheet_by_name(each.name, load_merged_cells=False)
                for each in book.sheets_metadata
                if each.visible == SheetVisibleEnum.Visible
            }
    except CalamineError as error:
        raise _unreadable(path, str(error)) from None
    if name is not None and name not in sheets:
        raise not_found("invalid_arguments", "sheet", name, sheets)
    filled = [name] if name else [each for each, sheet in sheets.items() if sheet.height]
    if filled[1:]:
        raise _unreadable(path, f"say which of its sheets is meant: {', '.join(filled)}")
    rows = sheets[filled[0]].to_python(skip_empty_area=False) if filled else []
    return "".join(csv_lines(map(_as_shown, row) for row in rows))


def _as_shown(cell: object) -> object:
    """A spreadsheet shows 15 digits, and so hides that its 0.1 + 0.2 is not quite 0.3."""
    return float(f"{cell:.15g}") if isinstance(cell, float) else cell


def _unreadable(path: Path, cause: str | None) -> Refusal:
    return Refusal("invalid_arguments", f"{path} cannot be read: {cause}.")
