"""Which files are a driver's code. An operator's review, and a cached manifest, cover these."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def sources_of(kind: type, lab_root: Path) -> dict[str, str]:
    """The hash of each file that defines the class or its bases, and each they import or list.

    Imports are followed within the driver's own package or the lab folder, including those that
    are made inside functions, and no further: a vendor's library is not the driver's code.
    """
    code = {file for owner in kind.__mro__ for file in _code_of(owner.__module__, lab_root)}
    listed = {lab_root / file for file in getattr(kind, "files", ())}
    for file in listed:
        with suppress(SyntaxError):  # Such a file imports nothing, and is still hashed.
            _follow(file, lab_root, lab_root, code)
    return fingerprints(map(str, code | listed))


@cache
def _code_of(module_name: str, lab_root: Path) -> set[Path]:
    """Followed once in a process, which also imports the module only once."""
    found: set[Path] = set()
    module = sys.modules.get(module_name)
    if module and module.__spec__ and module.__spec__.has_location and module.__spec__.origin:
        file = Path(module.__spec__.origin)
        root = file.parents[module_name.count(".") + (file.name == "__init__.py")]
        if file.is_relative_to(_PACKAGE):
            scope = _PACKAGE / "drivers"
        else:
            scope = root if root == lab_root else root / file.relative_to(root).parts[0]
        _follow(file, root, scope, found)
    return found


def fingerprints(paths: Iterable[str]) -> dict[str, str]:
    """Each file's hash, or an empty string if it cannot be read."""
    hashes = {}
    for path in paths:
        try:
            hashes[path] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
        except OSError:
            hashes[path] = ""
    return hashes


def _follow(file: Path, root: Path, scope: Path, found: set[Path]) -> None:
    if file in found or not file.is_relative_to(scope) or not file.is_file():
        return
    found.add(file)
    if file.suffix != ".py":
        return
    for parts in (file.parent.relative_to(root).parts, *_imports(file, root)):
        for end in range(1, len(parts) + 1):
            module = root.joinpath(*parts[:end])
            _follow(module / "__init__.py", root, scope, found)
            _follow(module.with_name(f"{module.name}.py"), root, scope, found)


def _imports(file: Path, root: Path) -> Iterator[tuple[str, ...]]:
    package = file.parent.relative_to(root).parts
    for node in ast.walk(ast.parse(file.read_bytes(), file.name)):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = (*base, *(node.module.split(".") if node.module else ()))
            yield from ((*module, alias.name) for alias in node.names)
