"""Judging a subclass of `PyLabRobotDriver`, which may declare things and do nothing."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

from benchgate.drivers.pylabrobot.profile import PlrProfile, is_attribute_path
from benchgate.sdk import Driver

_FACTORY = re.compile(r"\.?\w+(\.\w+)*:\w+")
_OF_AN_INSTANCE = (*Driver.__annotations__, "robot", "upstream")
_GENERATED = (
    *("parameters", "commands", "actions", "writes", "safety_bindings"),
    *("native_setup", "native_close", "labware", "labware_types", "sites", "findings", "modes"),
)


def problems_of(kind: Any, base: type) -> Iterator[str]:
    """Everything that is wrong with a class below `base`, and with its profile."""
    for owner in (each for each in kind.__mro__ if each not in base.__mro__):
        for name, member in vars(owner).items():
            is_method = inspect.isroutine(member) or isinstance(member, property)
            if is_method and name != "__annotate_func__":
                yield f"it defines the method {name}, and a profile's class may define none"
            elif name in _GENERATED:
                yield f"it sets {name}, which is generated from the profile"
    if kind.risk not in ("R0", "R1", "R2", "R3"):
        yield "risk must be R0, R1, R2 or R3"
    if getattr(kind, "mode", None) not in (None, "simulated", "hardware"):
        yield "mode says what `native` drives: simulated or hardware"
    if not _is_factory(getattr(kind, "native", None)):
        yield "native must name the lab's class or factory, as module:Name"
    backends = vars(kind).get("backends", {})
    if not isinstance(backends, Mapping) or backends.keys() - {"fake"}:
        yield "backends may have only the entry `fake`"
    elif not all(map(_is_factory, backends.values())):
        yield "the fake must be named as module:Name"
    reads = kind.reads if isinstance(kind.reads, Mapping) else {"": None}
    if not all(map(is_attribute_path, reads.values())):
        yield "reads must give, for each name, the attribute path of a getter or a value"
    if not isinstance(profile := getattr(kind, "plr_profile", None), PlrProfile):
        yield "plr_profile must be a PlrProfile"
        return
    yield from profile.problems()
    for name in (*profile.operations, *reads):
        if not isinstance(name, str) or hasattr(kind, name) or name in _OF_AN_INSTANCE:
            yield f"{name!r} cannot name an action: it has its own meaning on a driver"
    for name in sorted(profile.operations.keys() & reads.keys()):
        yield f"{name} is both an operation and a read"


def _is_factory(reference: object) -> bool:
    return isinstance(reference, str) and bool(_FACTORY.fullmatch(reference))
