"""What a step does to containers. Each is named as `Draft.find` takes it."""

from decimal import Decimal

from msgspec import Struct

from benchgate.model.ledger.labware import Lid


class _Effect(Struct, frozen=True, tag=True, tag_field="effect", omit_defaults=True):
    pass


class Transfer(_Effect, frozen=True):
    """Liquid goes from one well or channel to another.

    In a run with a list of `moves`, each transfer that reaches a move's target gives its index.
    """

    source: str
    target: str
    volume_ul: Decimal
    move: int | None = None


class MoveTip(_Effect, frozen=True):
    """A tip goes from a spot to a channel, or back."""

    source: str
    target: str


class DiscardTip(_Effect, frozen=True):
    """A channel's tip, and any liquid in it, goes to waste."""

    source: str


class SetLid(_Effect, frozen=True):
    """A lid changes state. One that is taken off may be put down on a device's site, `at`."""

    target: str
    lid: Lid
    at: tuple[str, str] | None = None


class MoveLabware(_Effect, frozen=True):
    """Labware goes to a device: to the site named, or else to the first free one that takes it."""

    target: str
    device_id: str
    site: str | None = None
    name: str | None = None


Effect = Transfer | MoveTip | DiscardTip | SetLid | MoveLabware
