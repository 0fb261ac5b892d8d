"""Holding a hardware device's worker to the code and files that the operator reviewed.

The review is of the hashes that `sources_of` took as the driver loaded. Python reads a module when
it is first imported, which may be days later, so the worker keeps the reviewed text and imports
that. An audit hook sees the other ways in which a file can be run or read. This guards against
edits and updates, and is no sandbox for a driver that means harm.
"""

import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from threading import get_ident
from types import CodeType, ModuleType
from typing import Any

from benchgate.config.folder import LabFolder
from benchgate.model.refusal import Refusal
from benchgate.worker.loading import module_and_class
from benchgate.worker.sources import PACKAGE, is_labs_own


class CodeGuard:
    """Make it before the driver is imported, and call `enforce` before the device is opened.

    It cannot be removed from a process. So it does nothing in the test kit, where drivers run in
    the test's own process and are not imported from the lab folder.
    """

    def __init__(self, folder: LabFolder, driver: str) -> None:
        self._active = str(folder.root) in sys.path
        self._executed: dict[Path, bytes | None] = {}
        self._reviewed: dict[Path, bytes | None] | None = None
        self._checking: set[int] = set()
        if not self._active:
            return
        self._folder = folder
        self._package = _package_of(driver)
        sys.addaudithook(self._audit)

    def enforce(self, sources: Mapping[str, str]) -> None:
        """From now on, run only these files, as they were when hashed. Raises `Refusal`."""
        if not self._active or self._reviewed is not None:
            return
        reviewed = {}
        for name, expected in sources.items():
            file = Path(name).resolve()
            content = self._executed[file] if file in self._executed else _content(file)
            if ("" if content is None else hashlib.sha256(content).hexdigest()) != expected:
                raise Refusal("backend_unavailable", f"{file.name} has changed since it was loaded")
            reviewed[file] = content
        if unreviewed := self._executed.keys() - reviewed.keys():
            raise Refusal("backend_unavailable", _not_reviewed(min(unreviewed)))
        self._reviewed = reviewed
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a module as Python does, but load a reviewed one from the text that was kept."""
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            text = (self._reviewed or {}).get(Path(spec.origin).resolve())
            if text is not None:
                spec.loader = _KeptSourceLoader(name, spec.origin, text)
        return spec

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and isinstance(arguments[0], CodeType):
            self._before_running(arguments[0].co_filename)
        elif event == "open" and not isinstance(arguments[0], int):
            self._before_opening(os.fsdecode(arguments[0]), flags=arguments[2])

    def _before_running(self, name: str) -> None:
        if name.startswith("<") or not self._is_drivers(name):
            return
        file = Path(name).resolve()
        if self._reviewed is None:
            if file not in self._executed and file.is_file():
                self._executed[file] = _content(file)
        elif self._reviewed.get(file) is None and file.is_file():
            raise ImportError(_not_reviewed(file))

    def _before_opening(self, name: str, flags: int) -> None:
        if name.endswith(".pyc") and self._is_drivers(name):
            # Python then compiles the source. It would judge bytecode only by a time and a size.
            raise PermissionError(f"{Path(name).name} is bytecode, which no review covers")
        if self._reviewed is None or flags & os.O_WRONLY or get_ident() in self._checking:
            return
        if (file := Path(os.path.realpath(name))) in self._reviewed:
            self._checking.add(get_ident())  # Reading the file comes through this hook again.
            try:
                unchanged = _content(file) == self._reviewed[file]
            finally:
                self._checking.remove(get_ident())
            if not unchanged:
                raise PermissionError(f"{file.name} has changed since the operator's review")

    def _is_drivers(self, name: str) -> bool:
        """Whether a file is in the driver's package or the lab folder, and so is not a library."""
        file = Path(os.path.abspath(name))  # noqa: PTH100 - `resolve` would follow links.
        if any(map(file.is_relative_to, self._package)):
            return True
        return is_labs_own(file, self._folder.root) and not file.is_relative_to(self._folder.state)


class _KeptSourceLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self._text = text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._text, self.path, "exec", dont_inherit=True)


def _package_of(driver: str) -> list[Path]:
    """The folders of a driver's package or, if it is a single module, its file and bytecode."""
    top = module_and_class(driver)[0].partition(".")[0]
    if top == PACKAGE.name:
        return [PACKAGE / "drivers"]
    if (spec := find_spec(top)) is None:
        return []
    places = spec.submodule_search_locations or (spec.origin, spec.cached)
    return [Path(place) for place in places if place]


def _content(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except OSError:
        return None


def _not_reviewed(file: Path) -> str:
    return (
        f"{file.name} is not part of the operator's review. If the driver imports it by a "
        "computed name or path, list it in the driver's `files`"
    )
