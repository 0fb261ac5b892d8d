"""A file's bytes as text."""

import locale
import re
import sys
from typing import Literal

from benchgate.model.refusal import Refusal

HiddenRows = Literal["include", "skip"]

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"),
    locale.getencoding() if sys.platform == "win32" else "cp1252",
)
"""A sheet has too few words to tell code pages apart, so the only one is that which Excel uses."""
_OTHER_ALPHABET = re.compile("[À-ÿ]{4}")
"""No Western word has so many accents in a row, but Cyrillic read as Windows-1252 does."""


def decoded(
    file_name: str, content: bytes, sheet: str | None = None, hidden_rows: HiddenRows | None = None
) -> str:
    """A workbook gives CSV. Raises `Refusal`."""
    if content.startswith(_WORKBOOKS):
        from benchgate.model.tables.workbooks import BadWorkbook, as_csv

        try:
            return as_csv(content, sheet, hidden_rows)
        except BadWorkbook as error:
            raise unreadable(file_name, str(error)) from None
    import chardet

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    if (encoding := found["encoding"]) is None:
        raise unreadable(file_name, "it is neither text nor a workbook")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise unreadable(file_name, f"it is damaged at byte {error.start}") from None
    if encoding == "Windows-1252" and (garbled := _OTHER_ALPHABET.search(text)):
        cause = f'its code page is not known, and gives {garbled[0]!r}. Save it as "CSV UTF-8"'
        raise unreadable(file_name, cause)
    return text


def unreadable(file: object, cause: str | None) -> Refusal:
    return Refusal("invalid_arguments", f"{file} cannot be read: {cause}.")
