"""Copying a live lab's journal, the files that it names, its latches and folder, and restoring."""

import os
import secrets
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from shutil import copyfileobj
from typing import NamedTuple

from msgspec import DecodeError
from msgspec.json import decode, encode
from msgspec.structs import replace

from benchgate.config.attachments import AttachmentStore
from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.latches import add_latch_files, latch_files
from benchgate.config.protocols import ProtocolFiles
from benchgate.journal import changes, lab_files
from benchgate.journal.format import check, damaged, migrate, tables_of
from benchgate.journal.kinds import Change, FactChanged
from benchgate.journal.log import BrokenChain, last_head
from benchgate.journal.offline import writing
from benchgate.journal.reader import Reader
from benchgate.journal.replaced import CarriedOver, carry_over
from benchgate.journal.sqlite import read_only, version_of
from benchgate.journal.verify import Fault, Progress, Verdict, verify
from benchgate.model.attachment import MAX_ATTACHMENT_BYTES
from benchgate.model.audit import Head
from benchgate.model.protocols import Protocol
from benchgate.platform import move_file, now, sync_folder

RESTORED = "restored"
"""The fact that tells the next server to doubt all that may have changed since the backup."""

_JOURNAL, _HEAD, _LAB_FILE, _LATCHES = "journal.sqlite", "head.json", "lab.toml", "latches/"
_ATTACHMENTS, _PROTOCOLS = "attachments/", "protocols/"


class BackedUp(NamedTuple):
    head: Head | None
    """A journal that is still in format 1 has none."""
    left_out: dict[str, str]
    """The reason for each of the lab's own files that it lacks."""


class Restored(NamedTuple):
    replaced_journal: Path | None
    """The folder to which the lab's own journal was moved."""
    carried: CarriedOver
    head: Head
    """The backup's own."""
    files: lab_files.PutBack


def back_up(folder: LabFolder, target: Path) -> BackedUp:
    """Write a checked copy as of one moment, without pausing the lab. Raises `ConfigError`."""
    folder.require_lab_file()
    if target.exists():
        raise ConfigError(f"{target} already exists, so nothing was written.")
    if not target.parent.is_dir():
        raise ConfigError(f"There is no folder {target.parent}.")
    if not folder.journal.exists():
        raise ConfigError("This lab has never been served, so it has no journal to back up.")
    # The backup leaves out hidden folders, so it cannot contain its own scratch files.
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        copy, archive = Path(scratch, _JOURNAL), Path(scratch, "backup")
        latches = latch_files(folder)
        try:
            with closing(read_only(folder.journal)) as live, closing(sqlite3.connect(copy)) as made:
                live.backup(made)
        except sqlite3.Error as error:
            raise ConfigError(f"The journal {folder.journal} cannot be copied: {error}.") from None
        latches |= latch_files(folder)  # A device may be stopped or reset during the copy.
        check(copy, shown_as=folder.journal, thorough=True)
        head = _checked_head(copy, folder.journal)
        small_files = {_LATCHES + name: content for name, content in latches.items()}
        small_files |= {_HEAD: encode(head)} if head else {}
        left_out = _pack(archive, copy, folder, small_files)
        move_file(archive, target)
    sync_folder(target.parent)
    return BackedUp(head, left_out)


def _checked_head(copy: Path, shown_as: Path) -> Head | None:
    with closing(read_only(copy)) as stored:
        if version_of(stored) == 1:
            return None
        try:
            return last_head(stored)
        except BrokenChain as broken:
            raise damaged(shown_as, broken) from None


def _pack(
    archive: Path, journal: Path, folder: LabFolder, small_files: dict[str, bytes]
) -> dict[str, str]:
    """An attachment is stored before the journal names it, so the store has all of the copy's."""
    store = AttachmentStore(folder.attachments)
    archive.touch(0o600)
    with archive.open("r+b") as file:
        with zipfile.ZipFile(
            file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as contents:
            contents.write(journal, _JOURNAL)
            contents.write(folder.lab_file, _LAB_FILE)
            for digest in store.digests():
                if not store.has(digest):
                    raise ConfigError(
                        f"The attachment {store.path(digest)} is damaged, so nothing was written. "
                        "Replace it from an earlier backup, or delete it."
                    )
                contents.write(store.path(digest), _ATTACHMENTS + digest)
            for protocol in ProtocolFiles(folder).kept():
                contents.writestr(_PROTOCOLS + protocol.sha256, encode(protocol))
            for name, content in small_files.items():
                contents.writestr(name, content)
            left_out = lab_files.pack(folder, contents)
        file.flush()
        os.fsync(file.fileno())
    return left_out


def lab_file_in(backup: Path) -> bytes:
    """The content of a backup's lab.toml. Raises `ConfigError`."""
    with _opened(backup) as contents:
        return contents.read(_LAB_FILE)


def verify_backup(backup: Path, kept_hash: str | None, progress: Progress) -> Verdict:
    """Check a backup's chain, and that it ends where its head says. Raises `ConfigError`."""
    lab_file_in(backup)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, _JOURNAL)
        _, packed_head = _unpack(backup, copy)
        _unpack_attachments(backup, store := AttachmentStore(Path(scratch, _ATTACHMENTS)))
        with _opened(backup) as contents:
            lab_files.unpack(contents, Path(scratch))
        verdict = verify(copy, kept_hash, progress, shown_as=backup, store=store)
    if verdict.fault or packed_head in (None, encode(verdict.head)):
        return verdict
    message = f"The log ends at entry {verdict.head.entry}, which is not the head in {_HEAD}."
    return replace(verdict, fault=Fault("log", None, message))


def restore(folder: LabFolder, backup: Path) -> Restored:
    """Replace the journal, keeping the later work that it knows of, and add latches and files.

    The caller holds the lab's lock. Raises `ConfigError`, and then nothing has changed.
    """
    with tempfile.TemporaryDirectory(dir=folder.state) as scratch:
        copy = Path(scratch, _JOURNAL)
        latches, packed_head = _unpack(backup, copy)
        check(copy, shown_as=backup, thorough=True)
        migrate(copy, shown_as=backup)
        try:
            with writing(copy) as journal:
                if packed_head not in (None, encode(head := journal.head())):
                    raise BrokenChain(head.entry, f"is not the head that its {_HEAD} names")
                carried = carry_over(folder.journal, journal, Path(scratch))
                journal.write(*_withdrawal_of_trust(journal))
        except BrokenChain as broken:
            raise ConfigError(f"The journal in {backup} is damaged: {broken}.") from None
        except sqlite3.Error as error:
            raise ConfigError(f"The restored journal cannot be written: {error}.") from None
        with _opened(backup) as contents:
            own_files = lab_files.unpack(contents, Path(scratch))
        _unpack_attachments(backup, AttachmentStore(folder.attachments))
        _unpack_protocols(backup, ProtocolFiles(folder))
        files = lab_files.put_back(own_files, folder, intact=carried.source == "complete")
        # The latches first, so that no crash leaves a lab that can start without them.
        add_latch_files(folder, latches)
        sync_folder(folder.latches)
        with ExitStack() as undo:  # On Windows, a file that another program has open cannot move.
            aside = _set_journal_aside(folder, undo)
            _move(copy, folder.journal, undo)
            _move(tables_of(copy), tables_of(folder.journal), undo)
            undo.pop_all()
    sync_folder(folder.state)
    return Restored(aside, carried, head, files)


def _unpack(backup: Path, journal: Path) -> tuple[dict[str, bytes], bytes | None]:
    """Write the backup's journal to a file, and give its latches and its head."""
    with _opened(backup) as contents:
        with contents.open(_JOURNAL) as source, journal.open("wb") as file:
            copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
        names = (name for name in contents.namelist() if name.startswith(_LATCHES))
        latches = {name.removeprefix(_LATCHES): contents.read(name) for name in names}
        return latches, contents.read(_HEAD) if _HEAD in contents.namelist() else None


def _unpack_attachments(backup: Path, store: AttachmentStore) -> None:
    """They are added to those that are there, which later runs may name."""
    with _opened(backup) as contents:
        for member in contents.infolist():
            if member.filename.startswith(_ATTACHMENTS) and not member.is_dir():
                if member.file_size > MAX_ATTACHMENT_BYTES:
                    raise zipfile.BadZipFile
                store.add(contents.read(member))


def _unpack_protocols(backup: Path, files: ProtocolFiles) -> None:
    """Runs and plans name these by hash alone, and the lab has no other copy."""
    with _opened(backup) as contents:
        for member in contents.infolist():
            if member.filename.startswith(_PROTOCOLS) and not member.is_dir():
                files.keep(decode(contents.read(member), type=Protocol))


def _set_journal_aside(folder: LabFolder, undo: ExitStack) -> Path | None:
    names = (_JOURNAL, tables_of(folder.journal).name)
    if not (files := [path for name in names for path in sorted(folder.state.glob(f"{name}*"))]):
        return None
    aside = Path(tempfile.mkdtemp(prefix=f"replaced-{now()[:10]}-", dir=folder.state))
    undo.callback(aside.rmdir)
    for path in files:  # The journal first: without its log it would pass for a whole one.
        _move(path, aside / path.name, undo)
        sync_folder(aside)
        sync_folder(folder.state)
    return aside


def _move(path: Path, target: Path, undo: ExitStack) -> None:
    move_file(path, target)
    undo.callback(move_file, target, path)


def _withdrawal_of_trust(journal: Reader) -> Iterator[Change]:
    """Any review or token may have been withdrawn since the backup, and the events now differ."""
    yield from (changes.review_changed(device_id, None) for device_id in journal.reviews())
    yield from (changes.sign_in_changed(cookie, None) for cookie in journal.sign_ins())
    for secret_hash, token in journal.tokens().items():
        if token.revoked_at is None:
            yield changes.token_changed(secret_hash, replace(token, revoked_at=now()))
    yield FactChanged("identity/journal", secrets.token_hex(8))
    yield changes.fact_changed(RESTORED, now())


@contextmanager
def _opened(backup: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(backup) as contents:
            yield contents
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, DecodeError):
        raise ConfigError(f"{backup} is damaged, or is not a backup of a lab.") from None
