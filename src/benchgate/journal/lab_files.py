"""A lab's own files in a backup: its drivers, methods and protocols, and whatever they read.

Nobody can tell which files a driver reads, so a backup takes the whole folder, but for hidden
files, Python's environments and caches, and other backups. It names anything else that it omits.
"""

import os
import re
from codecs import BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

from benchgate.config.folder import LabFolder
from benchgate.model.redaction import tokens_in
from benchgate.platform import move_file

MAX_BYTES = 256 << 20

_FOLDER = "lab"
_FIRST = ("methods", "protocols", "definitions")
_SECRET_SUFFIXES = (".env", ".nk", ".p12", ".pfx", ".ppk")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*(PRIVATE KEY|SEED)[A-Z ]*-----[\r\n\\]")
_SECRET_VARIABLE = re.compile(r"""env\s*=\s*["'](\w+)["']""")
"""It is found in the text of `lab.toml`, since a backup must not need that to be valid."""


class PutBack(NamedTuple):
    added: list[str]
    differing: list[str]
    """The lab keeps these as it has them: in another version, deleted, or out of our reach."""


def pack(folder: LabFolder, backup: ZipFile) -> dict[str, str]:
    """Add the files to a backup. Gives the reason for each one that is left out."""
    left_out: dict[str, str] = {}
    files = [each for each in _files(folder.root, left_out) if each != folder.lab_file]
    room = MAX_BYTES
    variables = set(_SECRET_VARIABLE.findall(_text(folder.lab_file.read_bytes())))
    for file in sorted(files, key=lambda file: _precedence(file, folder.root)):
        name = _name(file, folder.root)
        try:
            if _is_backup(file, folder):
                continue
            member = ZipInfo.from_file(file, f"{_FOLDER}/{name}", strict_timestamps=False)
            content = file.read_bytes() if member.file_size <= room else None
        except OSError as error:
            left_out[name] = f"it cannot be read: {error.strerror}"
            continue
        if content is None or len(content) > room:
            left_out[name] = f"the lab's files take more than {MAX_BYTES >> 20} MiB"
        elif file.suffix.lower() in _SECRET_SUFFIXES or _has_secret(_text(content), variables):
            left_out[name] = "it holds a key, a token or another secret"
        else:
            backup.writestr(member, content, backup.compression, backup.compresslevel)
            room -= len(content)
    return dict(sorted(left_out.items()))


def unpack(backup: ZipFile, scratch: Path) -> Path:
    """Gives a folder in `scratch` that has a backup's files. Raises `BadZipFile`."""
    members = [each for each in backup.infolist() if each.filename.startswith(f"{_FOLDER}/")]
    if sum(member.file_size for member in members) > MAX_BYTES:
        raise BadZipFile
    (unpacked := scratch / _FOLDER).mkdir()
    for member in members:
        path = Path(backup.extract(member, scratch))
        path.chmod(path.stat().st_mode & 0o600 | member.external_attr >> 16 & 0o755)
    return unpacked


def put_back(unpacked: Path, folder: LabFolder, *, intact: bool) -> PutBack:
    """Add the files that the lab lacks, unless it is intact, and so has removed them itself."""
    done = PutBack([], [])
    for file in sorted(_files(unpacked, {})):
        target = folder.root / (name := _name(file, unpacked))
        try:
            if not (intact or os.path.lexists(target)):
                target.parent.mkdir(parents=True, exist_ok=True)
                move_file(file, target)
                done.added.append(name)
            elif not _is_same(target, file):
                done.differing.append(name)
        except OSError:  # The journal matters more than any one file.
            done.differing.append(name)
    return done


def _is_same(one: Path, other: Path) -> bool:
    return one.stat().st_size == other.stat().st_size and one.read_bytes() == other.read_bytes()


def _text(content: bytes) -> str:
    """Windows PowerShell writes its files in UTF-16."""
    return content.decode("utf-16" if content.startswith(BOM_UTF16_LE) else "latin-1", "replace")


def _has_secret(text: str, variables: set[str]) -> bool:
    """Whether it has a private key or a token, or gives one of the variables a value."""
    assigned = (re.search(rf"""{each}["']?[ \t]*[=:][ \t]*[^=\s]""", text) for each in variables)
    return bool(_PRIVATE_KEY.search(text) or any(tokens_in(text)) or any(assigned))


def _files(root: Path, left_out: dict[str, str]) -> Iterator[Path]:
    folders = [root]
    while folders:
        try:
            paths = list((folder := folders.pop()).iterdir())
        except OSError as error:
            left_out[_name(folder, root)] = f"it cannot be read: {error.strerror}"
            continue
        if folder != root and any(path.name in ("pyvenv.cfg", "conda-meta") for path in paths):
            continue
        for path in paths:
            if path.name.startswith(".") or path.name == "__pycache__":
                continue
            if path.name != _name(path, folder):
                left_out[_name(path, root)] = "its name is not Unicode"
            elif os.path.isfile(path):  # noqa: PTH113 - Path's raises.
                yield path
            elif os.path.islink(path):  # noqa: PTH114
                left_out[_name(path, root)] = "it is a link, and not to a file"
            elif os.path.isdir(path):  # noqa: PTH112
                folders.append(path)
            elif not os.path.exists(path):  # noqa: PTH110
                left_out[_name(path, root)] = "it cannot be read"


def _name(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix().encode(errors="replace").decode()


def _precedence(file: Path, root: Path) -> tuple[bool, int]:
    """If there is no room for everything, it is the largest data that stays behind."""
    is_data = file.suffix != ".py" and file.relative_to(root).parts[0] not in _FIRST
    with suppress(OSError):
        return is_data, file.stat().st_size
    return is_data, 0


def _is_backup(file: Path, folder: LabFolder) -> bool:
    with suppress(BadZipFile, NotImplementedError, ValueError), ZipFile(file) as contents:
        return {folder.journal.name, folder.lab_file.name} <= {*contents.namelist()}
    return False
