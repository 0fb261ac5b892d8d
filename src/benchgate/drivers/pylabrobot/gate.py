"""The source gate: whether the lines that a profile cites show what it claims."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from benchgate.drivers.pylabrobot.profile import PlrOperation, PlrProfile, last_name
from benchgate.drivers.pylabrobot.source_lines import BadReference, SourceLines, Sources
from benchgate.sdk import Limit

MAX_OPERATION = 40
"""In lines. A wide enough span would show anything."""

_TRIP = ("pick_up_tips", "aspirate", "dispense", "discard_tips")
_METHODS = {"tracked_volumes": ("get_used_volume",), "clear_head": ("discard_tips",)}


class _Claim(NamedTuple):
    field: str
    reference: str | None
    what: str
    holds: Callable[[SourceLines], bool]
    max_lines: int = 1
    codes: tuple[str, str] = ("G7.PLR_REF", "G7.PLR_SOURCE")


def findings(profile: PlrProfile, sources: Sources) -> list[str]:
    """Each begins with its code."""
    return list(dict.fromkeys(filter(None, (_finding(c, sources) for c in _claims(profile)))))


def fake_findings(native: str, fake: str, sources: Sources) -> Iterator[str]:
    """A fake must not be kinder than the real thing by having more methods."""

    def methods(reference: str) -> set[str] | None:
        module, _, name = reference.partition(":")
        return source.methods_of(name) if (source := sources.module(module)) else None

    real, faked = methods(native), methods(fake)
    if real is not None and faked and (extra := sorted(faked - real)):
        yield f"G7.FAKE: {fake} has methods that {native} lacks: {', '.join(extra)}"


def _finding(claim: _Claim, sources: Sources) -> str | None:
    bad_reference, not_shown = claim.codes
    try:
        lines = sources.cite(claim.reference, claim.max_lines)
    except BadReference as error:
        return f"{bad_reference}: {claim.field}: {claim.reference!r} {error}"
    if claim.holds(lines):
        return None
    return f"{not_shown}: {claim.field}: {claim.reference} does not show {claim.what}"


def _claims(profile: PlrProfile) -> Iterator[_Claim]:
    handler, channels = last_name(profile.handler), profile.channels
    if handler:
        assigned = partial(SourceLines.assigns, name=handler)
        yield _Claim("handler_ref", profile.handler_ref, f"an assignment to {handler}", assigned)
    yield _method("setup_ref", profile.setup_ref, profile.setup)
    yield _method("close_ref", profile.close_ref, profile.close)
    counted = partial(SourceLines.has_integer, number=channels)
    yield _Claim("channels_ref", profile.channels_ref, f"the integer {channels}", counted)
    for tracking in ("tip_tracking", "volume_tracking"):
        if reference := getattr(profile, f"{tracking}_ref"):
            switched = partial(SourceLines.switches_on, name=f"set_{tracking}")
            yield _Claim(f"{tracking}_ref", reference, f"the call set_{tracking}(True)", switched)
    for labware in profile.labware:
        named = partial(SourceLines.names, resource=labware.name)
        yield _Claim(f"labware {labware.name}", labware.ref, "that name being given", named)
    for name, operation in profile.operations.items():
        yield from _operation(name, operation, handler)
        yield from _limit(f"the volume_limit of {name}", operation.volume_limit)
    yield from _limit("volume_limit", profile.volume_limit)
    yield from _limit("cycles_limit", profile.cycles_limit)
    if profile.stop:
        yield _method("stop", profile.stop.ref, profile.stop.native)


def _method(field: str, reference: str | None, path: str) -> _Claim:
    name = last_name(path)
    what = f"a definition or a call of {name}"
    return _Claim(field, reference, what, lambda cited: cited.defines(name) or cited.calls(name))


def _operation(name: str, operation: PlrOperation, handler: str) -> Iterator[_Claim]:
    on = "" if operation.kind == "tracked_volumes" else handler
    for method in _METHODS.get(operation.kind, _TRIP):
        what = f"a call of {method}{f' on {on}' if on else ''}"
        called = partial(SourceLines.calls, name=method, on=on)
        yield _Claim(f"operation {name}", operation.ref, what, called, MAX_OPERATION)


def _limit(field: str, limit: Limit | None) -> Iterator[_Claim]:
    if limit is None:
        return
    for bound in limit.bounds.values():
        shown = partial(SourceLines.shows, number=bound)
        yield _Claim(field, limit.ref, f"the number {bound:g}", shown, 1, ("G4", "G4"))
