"""Copying a live lab's journal, and putting a copy back."""

import os
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from shutil import copyfileobj

from benchgate.config.folder import ConfigError, LabFolder
from benchgate.journal import changes
from benchgate.journal.format import check, connect, migrate, read_only
from benchgate.platform import now, sync_folder

RESTORED = "restored"
"""The fact that tells the next server to doubt all that may have changed since the backup."""

_JOURNAL, _LAB_FILE = "journal.sqlite", "lab.toml"


def back_up(folder: LabFolder, target: Path) -> None:
    """Write a checked copy as of one moment, without pausing the lab. Raises `ConfigError`."""
    folder.require_lab_file()
    if target.exists():
        raise ConfigError(f"{target} already exists, so nothing was written.")
    if not folder.journal.exists():
        raise ConfigError("This lab has never been served, so it has no journal to back up.")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        copy, archive = Path(scratch, _JOURNAL), Path(scratch, "backup")
        try:
            with closing(read_only(folder.journal)) as live, closing(sqlite3.connect(copy)) as made:
                live.backup(made)
        except sqlite3.Error as error:
            raise ConfigError(f"The journal {folder.journal} cannot be copied: {error}.") from None
        check(copy, shown_as=folder.journal, thorough=True)
        archive.touch(0o600)
        with archive.open("r+b") as file:
            with zipfile.ZipFile(
                file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
            ) as contents:
                contents.write(copy, _JOURNAL)
                contents.write(folder.lab_file, _LAB_FILE)
            file.flush()
            os.fsync(file.fileno())
        archive.rename(target)
    sync_folder(target.parent)


def lab_file_in(backup: Path) -> bytes:
    """Raises `ConfigError`."""
    with _opened(backup) as contents:
        return contents.read(_LAB_FILE)


def restore(folder: LabFolder, backup: Path) -> Path | None:
    """Replace the journal, and give the folder to which the old one has gone.

    The caller holds the lab's lock. Raises `ConfigError`, and then nothing has changed.
    """
    with tempfile.TemporaryDirectory(dir=folder.state) as scratch:
        copy = Path(scratch, _JOURNAL)
        with (
            _opened(backup) as contents,
            contents.open(_JOURNAL) as source,
            copy.open("wb") as file,
        ):
            copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
        check(copy, shown_as=backup, thorough=True)
        migrate(copy)
        _distrust(copy)
        aside = None
        if old := sorted(folder.state.glob(f"{_JOURNAL}*")):
            aside = Path(tempfile.mkdtemp(prefix=f"replaced-{now()[:10]}-", dir=folder.state))
            for path in old:  # The journal first: without its log it would pass for a whole one.
                path.rename(aside / path.name)
                sync_folder(aside)
                sync_folder(folder.state)
        copy.rename(folder.journal)
    sync_folder(folder.state)
    return aside


def _distrust(journal: Path) -> None:
    """A review or a token may have been withdrawn since, and the events will now differ."""
    with closing(connect(journal)) as connection, connection:
        connection.execute("BEGIN")
        connection.execute("DELETE FROM reviews")
        connection.execute("DELETE FROM sign_ins")
        connection.execute(
            "UPDATE tokens SET token = json_set(token, '$.revoked_at', ?) WHERE "
            "json_extract(token, '$.revoked_at') IS NULL",
            (now(),),
        )
        connection.execute(
            "UPDATE facts SET value = lower(hex(randomblob(8))) WHERE name = 'identity/journal'"
        )
        connection.execute(*changes.fact_changed(RESTORED, now()))


@contextmanager
def _opened(backup: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(backup) as contents:
            yield contents
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError):
        raise ConfigError(f"{backup} is damaged, or is not a backup of a lab.") from None
