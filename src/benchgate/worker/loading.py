"""Finding a driver by its name, and keeping secrets and paths out of what it reports."""

import os
import traceback
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from benchgate.model.data import brief, without_folders
from benchgate.model.refusal import Error, Refusal, suggestion
from benchgate.sdk import Driver

ENTRY_POINTS = "benchgate.drivers"


def driver_class(name: str) -> type[Driver]:
    """The class for an entry point's name, or for `module:Class`. Raises what its import does."""
    module_name, _, class_name = (name if ":" in name else _entry_point(name)).partition(":")
    module = import_module(module_name.removesuffix(".py"))
    found = getattr(module, class_name, None)
    if found is None:
        cause = f"{module_name} has no {class_name}.{suggestion(class_name, list(vars(module)))}"
        raise Refusal("backend_unavailable", cause.removesuffix("."))
    if not (isinstance(found, type) and issubclass(found, Driver)):
        raise Refusal("backend_unavailable", f"{name} is not a subclass of benchgate.sdk.Driver")
    return found


@cache
def _entry_point(name: str) -> str:
    from importlib.metadata import entry_points

    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    if name not in installed:
        raise Refusal(
            "backend_unavailable",
            f"no driver named {name!r} is installed.{suggestion(name, installed)} A class in the "
            f"lab folder is written module:Class. Installed: {', '.join(sorted(installed))}",
        )
    return installed[name]


def resolve_secrets(setting: Any, secrets: list[str]) -> Any:
    """The settings with each `{env = NAME}` replaced by its value, which is added to `secrets`."""
    match setting:
        case {"env": str(name), **others} if not others:
            if name not in os.environ:
                cause = f"its settings name {name}, which is not set in the server's environment"
                raise Refusal("backend_unavailable", cause)
            secrets.append(os.environ[name])
            return os.environ[name]
        case dict():
            return {key: resolve_secrets(value, secrets) for key, value in setting.items()}
        case list():
            return [resolve_secrets(value, secrets) for value in setting]
    return setting


def redacted(error: Error, secrets: list[str]) -> Error:
    """An error in a driver's own words, which often quote a library's: no secret or folder."""
    return Error(error.code, _masked(error.message, secrets), _masked(error.details, secrets))


def _masked(value: Any, secrets: list[str]) -> Any:
    match value:
        case str():
            for secret in filter(None, secrets):
                value = value.replace(secret, "***").replace(repr(secret)[1:-1], "***")
            return without_folders(value)
        case dict():
            return {key: _masked(inner, secrets) for key, inner in value.items()}
        case list() | tuple():
            return [_masked(inner, secrets) for inner in value]
    return value


def cause_of(error: BaseException, secrets: list[str]) -> str:
    """An exception in one line that an agent may read: no traceback, secret or folder."""
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    cause = brief(" ".join(_masked(cause, secrets).split()), 400)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent == Path.cwd()]
    return f"{cause} ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else cause
