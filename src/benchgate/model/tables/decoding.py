"""A file's bytes as text, whatever saved it."""

from io import BytesIO

from benchgate.model.refusal import Refusal, not_found
from benchgate.model.tables.writing import csv_lines

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def decoded(file_name: str, content: bytes, sheet: str | None = None) -> str:
    """A workbook gives one sheet, as CSV. Raises `Refusal`."""
    if content.startswith(_WORKBOOKS):
        return _sheet_as_csv(file_name, content, sheet)
    import chardet

    if (encoding := chardet.detect(content, max_bytes=len(content) + 1)["encoding"]) is None:
        raise unreadable(file_name, "it is neither text nor a workbook")
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        raise unreadable(file_name, f"it is damaged at byte {error.start}") from None


def unreadable(file: object, cause: str | None) -> Refusal:
    return Refusal("invalid_arguments", f"{file} cannot be read: {cause}.")


def _sheet_as_csv(file_name: str, content: bytes, name: str | None) -> str:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_filelike(BytesIO(content)) as book:
            sheets = {
                each.name: book.get_sheet_by_name(each.name, load_merged_cells=False)
                for each in book.sheets_metadata
                if each.visible == SheetVisibleEnum.Visible
            }
    except CalamineError as error:
        raise unreadable(file_name, str(error)) from None
    if name is not None and name not in sheets:
        raise not_found("invalid_arguments", "sheet", name, sheets)
    filled = [name] if name else [each for each, sheet in sheets.items() if sheet.height]
    if filled[1:]:
        raise unreadable(file_name, f"say which of its sheets is meant: {', '.join(filled)}")
    rows = sheets[filled[0]].to_python(skip_empty_area=False) if filled else []
    return "".join(csv_lines(map(_as_shown, row) for row in rows))


def _as_shown(cell: object) -> object:
    """A spreadsheet shows 15 digits, and so hides that its 0.1 + 0.2 is not quite 0.3."""
    return float(f"{cell:.15g}") if isinstance(cell, float) else cell
