"""`verify`: whether the journal is still as it was written."""

import re
from argparse import Namespace
from collections.abc import Iterator

from msgspec import to_builtins

from benchgate.cli.output import show
from benchgate.cli.progress import progress_bar
from benchgate.config.folder import LabFolder
from benchgate.journal.format import tables_of
from benchgate.journal.verify import Verdict, verify
from benchgate.model.refusal import Refusal


def check(given: Namespace) -> int:
    folder = LabFolder(given.lab)
    folder.require_lab_file()
    kept = None if given.head is None else given.head.strip().lower()
    if kept is not None and not re.fullmatch("[0-9a-f]{64}", kept):
        message = "--head takes a whole hash, of 64 hexadecimal digits, as `verify` prints it."
        raise Refusal("invalid_arguments", message)
    with progress_bar() as update:
        verdict = verify(folder.journal, kept, lambda what, done: update(f"Checking {what}", done))
    show(
        given, {"ok": not verdict.fault, **to_builtins(verdict)}, lambda _: _lines(verdict, folder)
    )
    return 1 if verdict.fault else 0


def _lines(verdict: Verdict, folder: LabFolder) -> Iterator[str]:
    head, fault = verdict.head, verdict.fault
    if fault:
        yield f"FAILED. {fault.message}"
        if fault.place == "tables":
            yield (
                "The log's chain is whole, but queries and exports read the tables. Shut the "
                f"server down and delete {tables_of(folder.journal)}. The next start remakes it."
            )
        elif fault.place == "log":
            yield "Keep the .benchgate folder as it is. `benchgate restore` puts a backup in place."
        return
    if verdict.tables_checked:
        yield "The log's chain is whole, and the tables agree with it."
    else:
        yield "The log's chain is whole. The tables were not checked: they are missing or outdated."
    yield f"Its head is entry {head.entry}, with the hash {head.hash}"
    if verdict.kept_entry:
        yield f"That hash is entry {verdict.kept_entry}'s, so nothing up to it has changed."
    else:
        yield (
            "Someone who can write this folder could have made a whole new chain. To show that, "
            "keep the hash elsewhere, and give it to a later check with --head."
        )
