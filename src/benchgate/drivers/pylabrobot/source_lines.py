"""Reading the source that a profile cites. It is parsed, and never imported."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

_REFERENCE = re.compile(r"(?P<file>[^:\\]+):(?P<first>[0-9]{1,9})(?:-(?P<last>[0-9]{1,9}))?")
_NUMBER = re.compile(r"(?<![\w.])[0-9]+(?:\.[0-9]+)?")


class BadReference(ValueError):
    pass


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = path.read_bytes()
        # Split as bytes: text would also break at a form feed, which Python does not count.
        self.lines = [line.decode(errors="replace") for line in self._content.splitlines()]

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """All of its syntax, or none if it is not Python."""
        try:
            return list(ast.walk(ast.parse(self._content))) if self.path.suffix == ".py" else []
        except (SyntaxError, ValueError):
            return []

    def methods_of(self, class_name: str) -> set[str] | None:
        """The public methods of a class, if it is defined here and inherits none."""
        for node in self.nodes:
            if isinstance(node, ast.ClassDef) and node.name == class_name and not node.bases:
                functions = (ast.FunctionDef, ast.AsyncFunctionDef)
                return {n.name for n in node.body if isinstance(n, functions) and n.name[0] != "_"}
        return None


class SourceLines:
    """Some lines of a source, and what their code does. Comments and docstrings do nothing."""

    def __init__(self, source: Source, lines: range) -> None:
        self._source = source
        self._lines = lines
        self._text = "\n".join(source.lines[lines.start - 1 : lines.stop - 1])

    def assigns(self, name: str) -> bool:
        targets: list[ast.AST] = []
        for node in self._source.nodes:
            if isinstance(node, ast.Assign):
                targets += [inner for target in node.targets for inner in ast.walk(target)]
            elif isinstance(node, ast.AnnAssign) and node.value:
                targets.append(node.target)
        return any(
            _name(target) == name and isinstance(vars(target)["ctx"], ast.Store)
            for target in targets
            if self._has(target)
        )

    def defines(self, name: str) -> bool:
        return any(
            isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            and node.name == name
            and node.lineno in self._lines
            for node in self._source.nodes
        )

    def calls(self, name: str, *, on: str = "") -> bool:
        """Whether it calls a name; with `on`, as a method of something of that name."""
        return any(
            not on or (isinstance(call.func, ast.Attribute) and _name(call.func.value) == on)
            for call in self._calls(name)
        )

    def switches_on(self, name: str) -> bool:
        return any(
            [_value(each) for each in _arguments(call)] == [(bool, True)]
            for call in self._calls(name)
        )

    def names(self, resource: str) -> bool:
        if self._source.path.suffix == ".json":
            return bool(re.search(rf'"name"\s*:\s*"{re.escape(resource)}"', self._text))
        return any(
            self._has(argument) and _value(argument) == (str, resource)
            for call in self._source.nodes
            if isinstance(call, ast.Call)
            for argument in _arguments(call)
        )

    def has_integer(self, number: int) -> bool:
        return any(self._has(n) and _value(n) == (int, number) for n in self._source.nodes)

    def shows(self, number: float) -> bool:
        """A limit may also be cited from a manual's text, or from data."""
        if self._source.path.suffix != ".py":
            return abs(number) in map(float, _NUMBER.findall(self._text))
        written = ((int, abs(number)), (float, abs(number)))
        return any(self._has(node) and _value(node) in written for node in self._source.nodes)

    def _calls(self, name: str) -> Iterator[ast.Call]:
        for node in self._source.nodes:
            if isinstance(node, ast.Call) and _name(node.func) == name and self._has(node.func):
                yield node

    def _has(self, node: ast.AST) -> bool:
        """By its last line, which is where the name of an attribute stands."""
        return getattr(node, "end_lineno", 0) in self._lines


class Sources:
    """The files under some folders, each read once. `files` has those that have been."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self.files: dict[Path, Source] = {}

    def cite(self, reference: object, max_lines: int) -> SourceLines:
        """Raises `BadReference`."""
        if not (isinstance(reference, str) and (parts := _REFERENCE.fullmatch(reference))):
            raise BadReference("is not FILE:LINE")
        first, last = int(parts["first"]), int(parts["last"] or parts["first"])
        if parts["last"] and max_lines == 1:
            raise BadReference("is a span, and must be one line")
        if not 0 <= last - first < max_lines:
            raise BadReference(f"must run forwards, over at most {max_lines} lines")
        if (source := self.find(parts["file"])) is None:
            raise BadReference("names no file beside the driver, or on the import path")
        if first < 1 or last > len(source.lines):
            raise BadReference(f"is not among the file's {len(source.lines)} lines")
        return SourceLines(source, range(first, last + 1))

    def module(self, name: str) -> Source | None:
        stem = name.replace(".", "/")
        return self.find(f"{stem}.py") or self.find(f"{stem}/__init__.py")

    def find(self, file: str) -> Source | None:
        relative = PurePosixPath(file)
        if relative.is_absolute() or ".." in relative.parts:
            return None
        path = next((root / relative for root in self._roots if (root / relative).is_file()), None)
        if path and path not in self.files:
            self.files[path] = Source(path)
        return self.files[path] if path else None


def _name(node: ast.AST) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)


def _value(node: ast.AST) -> tuple[type, object] | None:
    """A literal with its type, since `True == 1`."""
    return (type(node.value), node.value) if isinstance(node, ast.Constant) else None


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]
