"""One method in its worker: what it declares, and the steps that it gives."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import Field

from benchgate.model.data import JsonObject, strict_json
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.model.plans.definition import MAX_STEPS
from benchgate.model.validation import Schema
from benchgate.sdk import Containers
from benchgate.worker.hosted_capability import description_of
from benchgate.worker.methods.files import file_of, root_of
from benchgate.worker.methods.messages import MAX_BYTES, MAX_DECLARED_BYTES, Declared, Source
from benchgate.worker.outcomes import plain, refusing
from benchgate.worker.signature import signature_of
from benchgate.worker.sources import PACKAGE, files_of, fingerprints

CONTAINERS = "containers"
"""The parameter by which a method asks to see the ledger. It is no part of its schema."""
MAX_DEPTH = 32


class Unusable(Exception):
    """What is wrong with a method, in words for its author."""


class HostedMethod:
    """Raises whatever importing the method's file does."""

    def __init__(self, name: str, source: Source, lab_root: Path) -> None:
        file, root = file_of(name, source, lab_root), root_of(source, lab_root)
        scope = root if source == "lab" else PACKAGE / "methods"
        # Hashed before the import and checked after each call, these are the files that ran.
        files = fingerprints(map(str, files_of(file, root, scope)))
        module = import_module(".".join(file.relative_to(root).with_suffix("").parts))
        function = getattr(module, name, None)
        if not inspect.isfunction(function):
            raise Unusable(f"{file.name} must define a function called {name}")
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise Unusable("it must not be async")
        self._function = function
        self._signature = signature_of(name, _as_published(function), takes_run=False)
        self.declared = Declared(
            description=description_of(function),
            input_schema=self._signature.input_schema,
            example=plain(getattr(module, "EXAMPLE", None)),
            sees_containers=CONTAINERS in inspect.signature(function).parameters,
            sha256=_one_hash(list(files.values())),
            files=files,
        )
        _check(self.declared)

    def steps(self, arguments: JsonObject, snapshot: Snapshot | None) -> bytes:
        """As JSON. Raises `Refusal`, `Unusable`, and whatever the method does."""
        typed = self._signature.typed(arguments)
        if snapshot:
            typed[CONTAINERS] = Containers(snapshot, "")
        with refusing():
            given = self._function(**typed)
            if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
                raise Unusable(f"it must give a list of steps, and gave {type(given).__name__}")
            steps = list(islice(given, MAX_STEPS + 1))
        if len(steps) > MAX_STEPS:
            raise Unusable(f"it gave more than {MAX_STEPS:,} steps, which is the limit")
        for number, step in enumerate(steps, 1):
            if not isinstance(step, dict):
                raise Unusable(f"its step {number} is a {type(step).__name__}, and not a dict")
        if len(text := strict_json(steps := plain(steps))) > MAX_BYTES:
            raise Unusable(f"its steps take more than {MAX_BYTES >> 20} MiB, which is the limit")
        if _is_deeper(steps, MAX_DEPTH):
            raise Unusable(f"its steps are nested deeper than the limit of {MAX_DEPTH} levels")
        return text


def _as_published(function: Callable[..., Any]) -> Callable[..., None]:
    """A function with the parameters that a caller gives, for its schema alone."""

    def published() -> None: ...

    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters
    given = [parameter for name, parameter in parameters.items() if name != CONTAINERS]
    vars(published)["__signature__"] = inspect.Signature(given)
    published.__annotations__ = {
        p.name: _described(hints[p.name]) for p in given if p.name in hints
    }
    return published


def _described(hint: Any) -> Any:
    """Plain text in `Annotated` is the description of the input."""
    marks = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    texts = [mark for mark in marks if isinstance(mark, str)]
    return Annotated[hint, Field(description=texts[-1])] if texts else hint


def _one_hash(hashes: list[str]) -> str:
    """A method in one file has that file's own hash, so that anyone can check it."""
    return hashlib.sha256(" ".join(hashes).encode()).hexdigest() if hashes[1:] else hashes[0]


def _check(declared: Declared) -> None:
    schema = Schema(declared.input_schema)
    if fault := schema.fault():
        raise Unusable(f"its schema is wrong: {fault}")
    if declared.example is not None and (fault := schema.first_violation(declared.example)):
        raise Unusable(f"its EXAMPLE does not fit its parameters: {fault}")
    if wrong := [each for each in schema.violations(schema.filled({})) if each.path]:
        raise Unusable(f"the default of {wrong[0].path[0]} is invalid: {wrong[0].message}")
    if len(strict_json(declared)) > MAX_DECLARED_BYTES:
        limit = f"{MAX_DECLARED_BYTES >> 10} KiB"
        raise Unusable(f"its docstring, schema and EXAMPLE take more than the limit of {limit}")


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(member, levels - 1) for member in members)
