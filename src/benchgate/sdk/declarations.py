"""The decorators that publish a driver's methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from benchgate.model.manifest import AccessLevel, DefaultsPolicy, Kind, Risk

Method = TypeVar("Method", bound=Callable[..., Any])

DECLARATION = "__benchgate__"
"""The attribute in which a decorator leaves its declaration on a method."""


@dataclass(frozen=True, kw_only=True)
class CapabilityDeclaration:
    """The options of `@capability`."""

    kind: Kind = "invoke"
    """`read` changes nothing and never occupies the device."""
    risk: Risk | None = None
    """The default is the driver's, or R0 for a read."""
    deadline_s: float | None = None
    """When the run counts as lost. Twice the duration of its prepared steps is added."""
    prepare: Callable[..., Any] | None = None
    """A pure method, given the same arguments, that raises `Invalid` or returns the steps."""
    needs_link: bool = True
    """False lets a read go ahead while another run is using the instrument."""
    version: str = "0.1.0"
    access_level: AccessLevel | None = "L3"
    defaults: DefaultsPolicy = "backend_resolved"
    completion: str | None = None
    limitations: Sequence[str] = ()


class InterlockDeclaration:
    """Marks a method as an interlock."""


@overload
def capability(method: Method, /) -> Method: ...
@overload
def capability(
    *,
    kind: Kind = ...,
    risk: Risk | None = ...,
    deadline_s: float | None = ...,
    prepare: Callable[..., Any] | None = ...,
    needs_link: bool = ...,
    version: str = ...,
    access_level: AccessLevel | None = ...,
    defaults: DefaultsPolicy = ...,
    completion: str | None = ...,
    limitations: Sequence[str] = ...,
) -> Callable[[Method], Method]: ...
def capability(method: Any = None, /, **options: Any) -> Any:
    """Publish `method(self, run, ...)`, sync or async, under its own name.

    Its docstring is the description, its parameters are the input schema, and the model that it
    returns is the result schema. `CapabilityDeclaration` explains the options.
    """
    declaration = CapabilityDeclaration(**options)

    def publish(method: Method) -> Method:
        setattr(method, DECLARATION, declaration)
        return method

    return publish if method is None else publish(method)


def interlock(method: Method) -> Method:
    """Publish a method that reads a safety condition from the instrument.

    It must return `True` when it is safe to act. Anything else, an exception or no answer counts
    as open. It is called while capabilities run, so it must not wait for a lock that they hold.
    """
    setattr(method, DECLARATION, InterlockDeclaration())
    return method
