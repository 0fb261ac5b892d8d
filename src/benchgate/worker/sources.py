"""Which files are a driver's code. An operator's review, and a cached manifest, cover these."""

import ast
import hashlib
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
_FIRST_IMPORT_PATH = tuple(map(Path, sys.path))
_parsing = threading.Lock()
"""Python 3.11 fails to build a syntax tree if another thread builds one meanwhile."""


def sources_of(kind: type, named_in: str, lab_root: Path) -> dict[str, str]:
    """The hash of each file that defines the class or its bases, and each they import or list.

    `named_in` is the module that the class was taken from, which may only pass it on.
    Imports are followed within the driver's own package or the lab folder, including those that
    are made inside functions, and no further: a vendor's library is not the driver's code.
    """
    modules = {named_in, *(owner.__module__ for owner in kind.__mro__)}
    code = {file for module in modules for file in _code_of(module, lab_root)}
    listed = {lab_root / file for file in getattr(kind, "files", ())}
    for file in listed:
        with suppress(SyntaxError):  # Such a file imports nothing, and is still hashed.
            _follow(file, lab_root, lab_root, code)
    added = [root for root in map(Path, sys.path) if is_labs_own(root, lab_root)]
    _follow_into([root for root in added if root.absolute() != lab_root], code)
    return fingerprints(map(str, code | listed))


def files_of(file: Path, root: Path, scope: Path) -> list[Path]:
    """A file, and then those within `scope` that it imports. `root` is on the import path."""
    found: set[Path] = set()
    _follow(file, root, scope, found)
    return [file, *sorted(found - {file})]


def is_labs_own(path: Path, lab_root: Path) -> bool:
    """Whether a path is in the lab folder, and not in a library that is installed there."""
    path = path.absolute()
    libraries = (each for each in (PACKAGE, *_FIRST_IMPORT_PATH) if lab_root in each.parents)
    return (
        path.is_relative_to(lab_root)
        and "site-packages" not in path.relative_to(lab_root).parts
        and not any(map(path.is_relative_to, libraries))
    )


def _code_of(module_name: str, lab_root: Path) -> set[Path]:
    """A module's file and those that it imports. Like the import, this is done only once."""
    module = sys.modules.get(module_name)
    if module and module.__spec__ and module.__spec__.has_location and module.__spec__.origin:
        file = Path(module.__spec__.origin)
        root = file.parents[module_name.count(".") + (file.name == "__init__.py")]
        if file.is_relative_to(PACKAGE):
            scope = PACKAGE / "drivers"
        else:
            scope = root if root == lab_root else root / file.relative_to(root).parts[0]
        return _followed_once(file, root, scope)
    return set()


@cache
def _followed_once(file: Path, root: Path, scope: Path) -> set[Path]:
    found: set[Path] = set()
    _follow(file, root, scope, found)
    return found


def names_mode(paths: Iterable[str]) -> bool:
    """Whether any of a driver's own Python files has the word `mode`, or cannot be read."""
    own = (file for file in map(Path, paths) if not file.is_relative_to(PACKAGE / "sdk"))
    try:
        return any(re.search(rb"\bmode\b", f.read_bytes()) for f in own if f.suffix == ".py")
    except OSError:
        return True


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
    if file in found or not file.is_file() or not file.is_relative_to(scope):
        return
    found.add(file)
    if file.suffix == ".py":
        for imported in _candidates(file.read_bytes(), file, root) - found:
            _follow(imported, root, scope, found)


def _follow_into(roots: list[Path], found: set[Path]) -> None:
    """Follow imports into the folders of the lab that a driver has added to `sys.path`."""
    followed: set[Path] = set()
    while roots and (waiting := {file for file in found if file.suffix == ".py"} - followed):
        followed |= waiting
        for file, root in product(waiting, map(Path.absolute, roots)):
            with suppress(SyntaxError):
                for imported in _candidates(file.read_bytes(), file, root):
                    _follow(imported, root, root, found)


@cache  # The drivers of one family have most of their files in common.
def _candidates(code: bytes, file: Path, root: Path) -> set[Path]:
    """Each file under `root` that would be run by importing this one, if it existed."""
    package = file.parent.relative_to(root).parts if file.is_relative_to(root) else ()
    with _parsing:
        tree = ast.parse(code, file.name)
    names = (package, *_imports(tree, package))
    paths = {parts[:end] for parts in names for end in range(1, len(parts) + 1)}
    modules = [root.joinpath(*parts) for parts in paths]
    return {each for m in modules for each in (m / "__init__.py", m.with_name(f"{m.name}.py"))}


def _imports(tree: ast.Module, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = (*base, *(node.module.split(".") if node.module else ()))
            yield from ((*module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Call) and (name := _imported_by_call(node)):
            level = len(name) - len(name.lstrip("."))
            base = package[: len(package) - level + 1] if level else ()
            yield (*base, *name[level:].split("."))


def _imported_by_call(call: ast.Call) -> str | None:
    """The name in `import_module("name")` or `__import__("name")`, if it is written out."""
    match call:
        case ast.Call(
            func=ast.Name(id=function) | ast.Attribute(attr=function),
            args=[ast.Constant(value=str(name)), *_],
        ) if function in ("import_module", "__import__"):
            return name if all(map(str.isidentifier, name.lstrip(".").split("."))) else None
    return None
