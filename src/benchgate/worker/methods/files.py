"""Where methods are. Each is a file, so their names are known without importing any."""

from pathlib import Path

from benchgate.worker.methods.messages import Source
from benchgate.worker.sources import PACKAGE

FOLDER = "methods"


def methods_in(lab_root: Path) -> dict[str, Source]:
    """A lab's own method replaces a bundled one of the same name."""
    sources: tuple[Source, ...] = ("bundled", "lab")
    found = {
        file.stem: source
        for source in sources
        for file in folder_of(source, lab_root).glob("*.py")
        if not file.name.startswith(("_", "."))
    }
    return dict(sorted(found.items()))


def folder_of(source: Source, lab_root: Path) -> Path:
    return lab_root / FOLDER if source == "lab" else PACKAGE / FOLDER / "bundled"


def file_of(name: str, source: Source, lab_root: Path) -> Path:
    return folder_of(source, lab_root) / f"{name}.py"


def root_of(source: Source, lab_root: Path) -> Path:
    """The folder on Python's import path that a method is imported from."""
    return lab_root if source == "lab" else PACKAGE.parent
