"""A device's state, and the only ways in which it changes.

It has two parts, which change independently. `Link` says whether its driver may be used, and
whether that is open. `Stop` says whether the instrument is to be kept stopped. Each table gives
the next state for an event, and the actions to take once the device is in it. An event that a
table does not have for a state changes nothing.
"""

from typing import Generic, Literal, NamedTuple, TypeVar

Kind = Literal["software", "hardware", "moving hardware"]
"""Moving hardware may move when it is opened, so only an operator ever opens it."""

Link = Literal["not_loaded", "disabled", "closed", "opening", "open", "failed"]
LinkEvent = Literal[
    "loaded", "load_failed", "enabled", "review_found", "used", "opened", "failed", "lost", "closed"
]
Stop = Literal["none", "stopping", "latched"]
"""A device is `stopping` when a run was cut short without an e-stop, until that run releases it."""
StopEvent = Literal["estop", "stop", "moved", "reset", "reset_while_held", "released"]
Action = Literal["open", "reopen", "close", "send_stop", "repeat_stop", "end_stop"]

FIRST_REPEAT_S = 0.25
MAX_REPEAT_S = 5.0

State = TypeVar("State", Link, Stop)
Event = TypeVar("Event", LinkEvent, StopEvent)

_ANY: tuple[Kind, ...] = ("software", "hardware", "moving hardware")
_HARDWARE: tuple[Kind, ...] = ("hardware", "moving hardware")


class Row(NamedTuple, Generic[State, Event]):
    states: tuple[State, ...]
    event: Event
    then: State
    actions: tuple[Action, ...] = ()
    kinds: tuple[Kind, ...] = _ANY


_LOADED: tuple[Link, ...] = ("disabled", "closed", "opening", "open", "failed")

LINK_TABLE: tuple[Row[Link, LinkEvent], ...] = (
    Row(("not_loaded", *_LOADED), "load_failed", "not_loaded", ("close",)),
    Row(("not_loaded", *_LOADED), "loaded", "closed", ("close",), ("software",)),
    Row(("not_loaded", *_LOADED), "loaded", "disabled", ("close",), _HARDWARE),
    Row(("closed",), "used", "opening", ("open",), ("software",)),
    Row(("disabled",), "enabled", "opening", ("open",), _HARDWARE),
    Row(("disabled",), "review_found", "opening", ("open",), ("hardware",)),
    Row(("opening",), "opened", "open"),
    Row(("disabled", "closed", "opening"), "failed", "failed", ("close",)),
    Row(("open",), "lost", "closed", (), ("software",)),
    Row(("open",), "lost", "opening", ("reopen",), ("hardware",)),
    Row(("open",), "lost", "disabled", (), ("moving hardware",)),
    Row(_LOADED, "closed", "closed", ("close",), ("software",)),
    Row(_LOADED, "closed", "disabled", ("close",), _HARDWARE),
)

STOP_TABLE: tuple[Row[Stop, StopEvent], ...] = (
    Row(("none", "stopping", "latched"), "estop", "latched", ("send_stop",)),
    Row(("none", "stopping"), "stop", "stopping", ("send_stop",)),
    Row(("latched",), "stop", "latched", ("send_stop",)),
    # What the instrument said before it was opened, or before a call ended, no longer counts.
    Row(("stopping",), "moved", "stopping", ("repeat_stop",)),
    Row(("latched",), "moved", "latched", ("repeat_stop",)),
    Row(("latched",), "reset", "none", ("end_stop",)),
    Row(("latched",), "reset_while_held", "stopping"),
    Row(("stopping",), "released", "none", ("end_stop",)),
)


def transition(
    table: tuple[Row[State, Event], ...], kind: Kind, state: State, event: Event
) -> tuple[State, tuple[Action, ...]]:
    for row in table:
        if row.event == event and state in row.states and kind in row.kinds:
            return row.then, row.actions
    return state, ()


def next_repeat_s(pause_s: float) -> float:
    """The pause before an unconfirmed stop is sent again, given the pause before that."""
    return min(2 * pause_s, MAX_REPEAT_S)


def renewal_of(device_id: str) -> str:
    """The name of a latch on disk that stops a device again, though it may be latched already.

    Like the latch on every device, it lasts until a server has taken it up.
    """
    return f"{device_id}*"
