"""Reading a driver's declarations into a manifest, and refusing what cannot be served."""

import inspect
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, get_args

from msgspec import to_builtins

from benchgate.model.data import JsonObject, digest
from benchgate.model.manifest import Interlock, Manifest, Mode, Risk
from benchgate.model.refusal import Refusal
from benchgate.model.shapes import ShapeError, parse_as
from benchgate.model.shared_rules import inputs_of
from benchgate.sdk import Driver
from benchgate.sdk.declarations import (
    DECLARATION,
    CapabilityDeclaration,
    InterlockDeclaration,
    ToolDeclaration,
)
from benchgate.worker.hosted_capability import HostedCapability
from benchgate.worker.signature import schema_of
from benchgate.worker.sources import names_mode
from benchgate.worker.tool import ToolMethod

STALE_AFTER_POLLS = 3
_DECLARATIONS = (CapabilityDeclaration, InterlockDeclaration, ToolDeclaration)
_WRAPPED = ("__func__", "fget", "func")


class Declared:
    """What a driver class declares. Raises `Refusal`, with every problem that it can see.

    The class is judged before it is constructed, and `bind` completes the manifest afterwards.
    """

    def __init__(self, kind: type[Driver], mode: Mode, sources: dict[str, str]) -> None:
        self._kind = kind
        self._code_hash = digest(sorted((Path(p).name, content) for p, content in sources.items()))
        self._ignores_mode = "hardware" in kind.modes and not names_mode(sources)
        self._members = dict(_decorated(kind))
        self._mode = mode
        _refuse(list(self._class_problems(mode)))

    def bind(self, driver: Driver) -> None:
        self.actions: dict[str, HostedCapability] = {}
        self.interlocks: dict[str, Callable[[], Any]] = {}
        self.tools: dict[str, ToolMethod] = {}
        problems = list(self._risk_problems(driver))  # Its constructor may have raised the risk.
        for name, declaration in self._members.items():
            if isinstance(declaration, InterlockDeclaration):
                self.interlocks[name] = getattr(driver, name)
                continue
            try:
                if isinstance(declaration, ToolDeclaration):
                    self.tools[name] = ToolMethod(name, getattr(driver, name), declaration)
                else:
                    self.actions[name] = HostedCapability(
                        driver, name, getattr(driver, name), declaration
                    )
            except (TypeError, ValueError, NameError) as error:
                problems.append(f"{name}: {str(error).splitlines()[0]}")
        _refuse(problems or [*self._unknown_names(), *self._unlike_units()])
        self.actions = {n: each for n, each in self.actions.items() if n not in self._kind.withheld}
        try:
            self.manifest = parse_as(to_builtins(self._manifest(driver)), Manifest)
        except ShapeError as error:
            _refuse([f"{error.violation.path[-1]}: {error}"])

    def _unknown_names(self) -> Iterator[str]:
        """Names that match nothing. A misspelt limit would otherwise go unenforced."""
        limited = {name for method in self.actions.values() for name in method.limited}
        for name in sorted(self._kind.limits.keys() - limited):
            yield f"`limits` names {name!r}, which is not a numeric input"
        for table in ("withheld", "notes"):
            for name in sorted(set(getattr(self._kind, table)) - self.actions.keys()):
                yield f"`{table}` names {name!r}, which is not one of: {', '.join(self.actions)}"

    def _unlike_units(self) -> Iterator[str]:
        """A limit on one input of a quantity must have a meaning for all the others."""
        units: dict[str, dict[str | None, str]] = {}
        for action in (each.action for each in self.actions.values() if each.action.quantities):
            for each in inputs_of(action):
                if each.quantity:
                    base = each.measure.base if each.measure else None
                    units.setdefault(each.quantity, {}).setdefault(base, each.key)
        for quantity, keys in units.items():
            if len(keys) > 1:
                yield f"{' and '.join(keys.values())} are each a {quantity}, in unlike units"

    def _class_problems(self, mode: Mode) -> Iterator[str]:
        kind = self._kind
        for attribute in ("model_id", "device_class"):
            if not getattr(kind, attribute, None):
                yield f"the class must set `{attribute}`"
        if mode != "schema_validation" and mode not in kind.modes:
            yield f"it cannot be served in mode {mode!r}, only in: {', '.join(kind.modes)}"
        if not any(isinstance(d, CapabilityDeclaration) for d in self._members.values()):
            yield "it has no method marked @capability"
        if hidden := sorted(self._members.keys() & vars(Driver).keys()):
            yield f"`{hidden[0]}` has its own meaning on a Driver; give the method another name"
        for name in self._members:
            if not callable(getattr(kind, name)):
                yield f"`{name}` is declared, so it must be a method"
        yield from self._risk_problems(kind)

    def _risk_problems(self, driver: type[Driver] | Driver) -> Iterator[str]:
        offered = (d for name, d in self._members.items() if name not in self._kind.withheld)
        capabilities = [d for d in offered if isinstance(d, CapabilityDeclaration)]
        risks = {getattr(driver, "risk", None), *(d.risk for d in capabilities if d.risk)}
        if not risks <= set(get_args(Risk)):
            yield "`risk` must be set, to R0, R1, R2 or R3"
        elif self._mode == "hardware" and (risk := max(map(str, risks))) >= "R2":
            if not _overrides(self._kind, "stop"):
                yield f"hardware at {risk} needs a native stop: write `stop()`"
            if not driver.physical_stop:
                yield f"hardware at {risk} must say where its physical stop is: set `physical_stop`"

    def _manifest(self, driver: Driver) -> Manifest:
        kind = self._kind
        actions = tuple(method.action for method in self.actions.values())
        named = (t for action in actions for each in action.containers for t in each.types)
        state_schema = _state_schema(driver.state) if driver.state else None
        stale_s = STALE_AFTER_POLLS * driver.poll_period_s if self.polls else None
        if state_schema and stale_s:
            timing = {"x-period-s": driver.poll_period_s, "x-stale-after-s": stale_s}
            state_schema = state_schema | timing
        return Manifest(
            model_id=driver.model_id,
            device_class=driver.device_class,
            display_name=driver.display_name or kind.__name__,
            description=inspect.cleandoc(kind.__doc__ or ""),
            backend_id=driver.backend_id or f"{kind.__module__}:{kind.__name__}",
            provider=driver.provider,
            configuration_version=driver.configuration_version,
            actions=actions,
            risk=max(driver.risk, *(action.risk for action in actions)),
            cancellable=driver.cancellable,
            has_stop=_overrides(kind, "stop"),
            physical_stop=driver.physical_stop,
            opening_motion=driver.opening_motion,
            open_deadline_s=driver.open_deadline_s,
            interlocks=tuple(
                Interlock(
                    name, inspect.getdoc(self.interlocks[name]) or name, each.operator_may_open
                )
                for name, each in self._members.items()
                if isinstance(each, InterlockDeclaration)
            ),
            interlock_stale_s=driver.interlock_stale_s,
            state_schema=state_schema,
            state_stale_s=stale_s,
            labware_types=tuple(
                {each.type_id: each for each in (*named, *driver.labware_types)}.values()
            ),
            sites=tuple(driver.sites),
            reaches=None if driver.reaches is None else tuple(driver.reaches),
            labware=dict(driver.labware),
            prerequisites=tuple(driver.prerequisites),
            tools=tuple(method.tool for method in self.tools.values()),
            resources=tuple(driver.resources),
            surveys=_overrides(kind, "survey"),
            findings=tuple(driver.findings),
            capability_bytes=driver.capability_bytes,
            address_hashes=tuple(
                digest(each) for each in driver.instrument_addresses if self._mode == "hardware"
            ),
            not_offered=dict(kind.not_offered),
            ignores_mode=self._ignores_mode,
            code_hash=self._code_hash,
        )

    @property
    def polls(self) -> bool:
        return _overrides(self._kind, "poll")


@cache
def _state_schema(model: type) -> JsonObject:
    return schema_of(model, "serialization")


def _decorated(kind: type[Driver]) -> Iterator[tuple[str, Any]]:
    """Each declaration by name, in the order written. An override keeps its parent's."""
    for owner in reversed(kind.__mro__):
        for name, member in vars(owner).items():
            # An interlock under `@property` or `@staticmethod` must not go unnoticed.
            for layer in (member, *(getattr(member, inner, None) for inner in _WRAPPED)):
                declaration = getattr(layer, DECLARATION, None)
                if isinstance(declaration, _DECLARATIONS):
                    yield name, declaration


def _overrides(kind: type[Driver], method: str) -> bool:
    return getattr(kind, method) is not getattr(Driver, method)


def _refuse(problems: list[str]) -> None:
    if problems:
        raise Refusal("backend_unavailable", "; ".join(problems))
