"""`backup` and `restore`."""

from argparse import Namespace
from pathlib import Path

from benchgate.cli.output import show
from benchgate.config.folder import LabFolder
from benchgate.journal import backups
from benchgate.platform import now
from benchgate.serve.main import own


def backup(given: Namespace) -> int:
    folder = LabFolder(given.lab)
    stamp = now()[:19].replace(":", "")
    target = Path(given.file or ".").resolve()
    if target.is_dir():
        target /= f"{folder.root.name}-{stamp}.zip"
    backups.back_up(folder, target)
    wrote = f"Wrote {target}: the journal and lab.toml, with any e-stop latches."
    show(given, {"file": str(target)}, lambda _: [wrote])
    return 0


def restore(given: Namespace) -> int:
    folder, source = LabFolder(given.lab), Path(given.file)
    lab_file = backups.lab_file_in(source)
    if not folder.lab_file.exists():
        folder.root.mkdir(parents=True, exist_ok=True)
        folder.lab_file.write_bytes(lab_file)
    lock = own(folder)
    try:
        aside = backups.restore(folder, source)
    finally:
        lock.release()
    lines = [
        "Restored. The backup does not know what happened after it was made, so:",
        "  hardware is disabled, its containers are uncertain, and unfinished plans are paused;",
        "  whatever was latched then is latched again, even if it has been reset since;",
        "  every token is revoked: `benchgate token recover NAME` makes an operator's.",
    ]
    if aside:
        lines.append(f"The journal that it replaced is in {aside}.")
    if folder.lab_file.read_bytes() != lab_file:
        lines.append("lab.toml was left as it is, and differs from the one in the backup.")
    show(given, {"replaced_journal": aside and str(aside)}, lambda _: lines)
    return 0
