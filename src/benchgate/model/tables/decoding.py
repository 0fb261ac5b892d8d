"""A file's bytes as text. A sheet is too short to guess its code page from."""

import re
from typing import Literal

from benchgate.model.refusal import Refusal

HiddenRows = Literal["include", "skip"]

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = "Windows-1252"
_AMBIGUOUS = re.compile(r"[^\0-\x7f\xa0µ°±×§®™€‰…–—‘’“”äöüÄÖÜßéÉáíóúâîôç]|[^\0-\x7f]{3}")  # noqa: RUF001
"""The Latin code pages share those signs, but several in a row may be another alphabet's."""
_REMEDY = (
    'Save it as "CSV UTF-8", or name its code page in BENCHGATE_CODE_PAGE, '
    "such as cp1252 for Western Europe and the Americas"
)


def decoded(
    file_name: str,
    content: bytes,
    sheet: str | None = None,
    hidden_rows: HiddenRows | None = None,
    code_page: str | None = None,
) -> str:
    """A workbook gives CSV. `code_page` is for text that is not Unicode. Raises `Refusal`."""
    if content.startswith(_WORKBOOKS):
        from benchgate.model.tables.workbooks import BadWorkbook, as_csv

        try:
            return as_csv(content, sheet, hidden_rows)
        except BadWorkbook as error:
            raise unreadable(file_name, str(error)) from None
    import chardet

    encoding = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=(*_UNICODE, _WESTERN)
    )["encoding"]
    if encoding is None:
        raise unreadable(file_name, "it is neither text nor a workbook")
    is_unicode = encoding != _WESTERN
    try:
        text = content.decode(encoding if is_unicode else code_page or _WESTERN)
    except LookupError:
        raise unreadable(file_name, "BENCHGATE_CODE_PAGE names no known code page") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is damaged, or in another code page. {_REMEDY}"
        raise unreadable(file_name, cause) from None
    if not (is_unicode or code_page) and (found := _AMBIGUOUS.search(text)):
        line = text.count("\n", 0, found.start()) + 1
        cause = f"it is not Unicode, and line {line} depends on its code page. {_REMEDY}"
        raise unreadable(file_name, cause)
    return text


def unreadable(file: object, cause: str | None) -> Refusal:
    return Refusal("invalid_arguments", f"{file} cannot be read: {cause}.")
