"""An uploaded file as text. Run as a program, this module does the decoding.

A small workbook can unfold to more than the machine's memory. That must not end the lab's server,
so it happens in a process of its own.
"""

import asyncio
import subprocess
import sys
from typing import TYPE_CHECKING, get_args

from msgspec import msgpack

from benchgate.model.refusal import Refusal, Violation, violated
from benchgate.model.tables.decoding import HiddenRows, decoded
from benchgate.platform import code_page
from benchgate.serve.intake import MAX_BYTES

if TYPE_CHECKING:
    from benchgate.serve.console.forms import Upload

DEADLINE_S = 20


async def text_of(upload: "Upload", sheet: str, hidden_rows: str) -> str:
    """Raises `Refusal`."""
    try:
        child = await asyncio.to_thread(
            subprocess.run,
            [sys.executable, "-P", "-m", __name__],
            input=msgpack.encode(
                [
                    *upload,
                    sheet or None,
                    hidden_rows if hidden_rows in get_args(HiddenRows) else None,
                ]
            ),
            capture_output=True,
            timeout=DEADLINE_S,
            check=True,
        )
        text, fault = msgpack.decode(child.stdout, type=tuple[str, str])
    except subprocess.SubprocessError:
        text, fault = "", f"{upload.name} cannot be read: it is too large, or damaged."
    if fault:
        raise violated("invalid_arguments", [Violation(("file",), fault.removesuffix("."))])
    return text


def _decode(
    name: str, content: bytes, sheet: str | None, hidden_rows: HiddenRows | None
) -> tuple[str, str]:
    try:
        text = decoded(name, content, sheet, hidden_rows, code_page())
    except Refusal as refusal:
        return "", refusal.message
    if len(text) > MAX_BYTES:
        return "", f"{name} holds more than {MAX_BYTES // 2**20} MiB of text."
    return text, ""


if __name__ == "__main__":
    sys.stdout.buffer.write(msgpack.encode(_decode(*msgpack.decode(sys.stdin.buffer.read()))))
