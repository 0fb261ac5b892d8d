"""What a protocol physically does. Two runs of it agree if their actions are equal.

Labware goes by the name that `deck` gives it, a pipette by its mount, and a channel by its number,
which counts from 1 down each column, as the wells of a head do in the ledger.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec import Struct


class Place(NamedTuple):
    """Where one tip is. With no `well` it is somewhere in the labware, and cannot be booked."""

    labware: str
    well: str | None = None

    def __str__(self) -> str:
        return f"{self.labware}/{self.well}" if self.well else self.labware


WASTE = Place("the trash")
OUTSIDE = Place("a place outside all labware")
UNFOLLOWED = Place("labware that is not followed")
"""It came by a command that is not read, as from a stacker, or the protocol never loads it."""


class Load(Struct, frozen=True):
    """The protocol expects labware, a module or a pipette."""

    what: Literal["labware", "module", "pipette"]
    model: str
    site: str | None
    """A slot or a mount. Labware that starts off the deck has none."""


class PickUp(Struct, frozen=True):
    mount: str
    spots: Mapping[str, Place]
    refilled: bool = False
    """Whether the protocol has used these tips before, and so expects a new rack."""


class Drop(Struct, frozen=True):
    mount: str
    spots: Mapping[str, Place]
    """Where each tip goes: into a rack, or to `WASTE`."""


class Draw(Struct, frozen=True):
    """Each channel draws the volume. One with no place in `wells` draws air."""

    mount: str
    wells: Mapping[str, Place]
    volume_ul: Decimal
    height_mm: float | None = None
    """Above the well's bottom. It is None for a tip that follows the surface."""


class Give(Struct, frozen=True):
    """Each channel gives the volume, air included. A blow-out has none, and gives all."""

    mount: str
    wells: Mapping[str, Place]
    volume_ul: Decimal | None
    height_mm: float | None = None


class Relocate(Struct, frozen=True):
    labware: str
    site: str | None
    """None is off the deck, or down the waste chute."""
    by_hand: bool


class Magnet(Struct, frozen=True):
    site: str
    engaged: bool


class Setpoint(Struct, frozen=True):
    """A module is sent to a temperature in Celsius, or a speed in rpm."""

    site: str
    quantity: Literal["temperature", "lid_temperature", "speed"]
    value: float


class Cycle(Struct, frozen=True):
    """The thermocycler runs a profile on some labware."""

    labware: str


class Pause(Struct, frozen=True):
    """The robot waits until it is told to go on."""

    message: str


class Unread(Struct, frozen=True):
    """A command that may change any of this labware in a way that we cannot follow."""

    command: str
    labware: tuple[str, ...]


Action = Load | PickUp | Drop | Draw | Give | Relocate | Magnet | Setpoint | Cycle | Pause | Unread


def described(action: Action) -> str:
    """As an imperative phrase."""
    match action:
        case PickUp(spots=spots):
            return f"pick up {_tips(spots)} at {_span(spots)}"
        case Drop(spots=spots):
            return f"drop {_tips(spots)} in {_span(spots)}"
        case Draw(wells=wells, volume_ul=volume):
            return f"aspirate {float(volume):g} uL {f'from {_span(wells)}' if wells else 'of air'}"
        case Give(wells=wells, volume_ul=volume):
            what = "blow out" if volume is None else f"dispense {float(volume):g} uL"
            return f"{what} into {_span(wells)}"
        case Relocate(labware=labware, site=site):
            return f"move {labware} {f'to slot {site}' if site else 'off the deck'}"
        case Magnet(site=site, engaged=engaged):
            return f"{'engage' if engaged else 'disengage'} the magnet in slot {site}"
        case Setpoint(site=site, quantity=quantity, value=value):
            return f"set the {quantity.replace('_', ' ')} in slot {site} to {value:g}"
        case Load(model=model, site=site):
            return f"load {model} {f'at {site}' if site else 'off the deck'}"
        case Cycle(labware=labware):
            return f"cycle {labware}"
        case Pause():
            return "pause"
        case Unread(command=command):
            return f"do {command}"


def _tips(spots: Mapping[str, Place]) -> str:
    return "a tip" if len(spots) == 1 else f"{len(spots)} tips"


def _span(places: Mapping[str, Place]) -> str:
    first, *rest = dict.fromkeys(places.values()) or (OUTSIDE,)
    return f"{first} to {rest[-1].well or rest[-1]}" if rest else str(first)
