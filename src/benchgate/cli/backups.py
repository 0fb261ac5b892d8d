"""`backup` and `restore`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import asdict

from benchgate.cli.output import show
from benchgate.config.folder import LabFolder
from benchgate.journal import backups
from benchgate.journal.replaced import CarriedOver
from benchgate.platform import now
from benchgate.serve.main import own

MAX_LISTED = 20

_SOURCES = {
    "complete": "All of the work that the replaced journal knew of could be read.",
    "damaged": "The replaced journal is damaged, and was read as far as it could be.",
    "older": "The replaced journal ends before the backup does, so the lab has run elsewhere.",
    "unreadable": "The replaced journal could not be read.",
    "another_lab": "The replaced journal was another lab's, so nothing was taken from it.",
    "missing": "There was no journal here to tell what was done since the backup.",
}


def backup(given: Namespace) -> int:
    folder = LabFolder(given.lab)
    stamp = now()[:19].replace(":", "")
    target = Path(given.file or ".").resolve()
    if target.is_dir():
        target /= f"{folder.root.name}-{stamp}.zip"
    head, left_out = backups.back_up(folder, target)
    lines = [f"Wrote {target}: the journal, the lab's files, and any attachments and latches."]
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        lines.append(f"Left out, because {reason}: {_listed(names)}")
    if head:
        lines.append(f"Its head is entry {head.entry}, with the hash {head.hash}")
    written = {"file": str(target), "head": head and asdict(head), "left_out": left_out}
    show(given, written, lambda _: lines)
    return 0


def restore(given: Namespace) -> int:
    folder, source = LabFolder(given.lab), Path(given.file)
    lab_file = backups.lab_file_in(source)
    if not folder.lab_file.exists():
        folder.root.mkdir(parents=True, exist_ok=True)
        folder.lab_file.write_bytes(lab_file)
    lock = own(folder)
    try:
        aside, carried, head, (added, differing) = backups.restore(folder, source)
    finally:
        lock.release()
    lines = [
        "Restored. The backup does not know what happened after it was made, so:",
        "  hardware is disabled, its containers are uncertain, and unfinished plans are paused;",
        "  whatever was latched then is latched again, even if it has been reset since;",
        "  every token is revoked: `benchgate token recover NAME` makes an operator's.",
        *_about_later_work(carried),
    ]
    if aside:
        lines.append(f"The journal that it replaced is in {aside}.")
    if folder.lab_file.read_bytes() != lab_file:
        differing.insert(0, folder.lab_file.name)
    if added:
        lines.append(f"Put back, because the lab's folder lacked them: {_listed(added)}")
    if differing:
        lines.append(f"Left as they are, although the backup's differ: {_listed(differing)}")
    restored = {"replaced_journal": aside and str(aside), **asdict(carried), "head": asdict(head)}
    show(given, restored | {"added_files": added, "differing_files": differing}, lambda _: lines)
    return 0


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_LISTED:,} more" if names[MAX_LISTED:] else ""
    return ", ".join(names[:MAX_LISTED]) + more


def _about_later_work(carried: CarriedOver) -> Iterator[str]:
    yield _SOURCES[carried.source]
    if carried.source in ("complete", "damaged", "older"):
        yield (
            f"Kept from it: later runs ({carried.run_count}) and plans ({carried.plan_count}) with "
            "their keys, voided keys, and spent budgets."
        )
    if carried.run_count:
        yield (
            "The containers do not show what those runs did. Labware that was loaded after the "
            "backup is gone: load it again with the barcode or the name that it had."
        )
    if carried.key_prefix:
        since = "an earlier restore" if carried.source == "complete" else "this restore"
        yield f"Work that was done before {since} may be missing from the record, so:"
        yield "  budgets do not count it, and a worklist that ran then can run a second time;"
        yield "  a device that it left in doubt is not held: inspect each before you enable it."
        yield (
            "A key that this journal does not have may have been used, so it is refused. For new "
            f"work, give no key, or one that begins with {carried.key_prefix}"
        )
