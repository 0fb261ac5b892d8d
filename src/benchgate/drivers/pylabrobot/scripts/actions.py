"""What the recorder is asked, and what it answers."""

from typing import Any, Literal

from msgspec import Struct, field

from benchgate.sdk import LabwareType

REQUEST, OUTCOME, FILES, OUT_OF_MEMORY = "request.json", "outcome.json", "files", "out-of-memory"
MAX_ACTIONS = 20_000

Point = tuple[float, float, float]
Clock = Literal["true", "early", "late"]
Kind = Literal[
    "pick_up", "aspirate", "dispense", "return", "discard",
    "move_plate", "open_lid", "close_lid", "wait", "ask",
]  # fmt: skip


class Star(Struct, frozen=True):
    """What a script may ask of the lab's robot, and be told the truth."""

    channels: int = 8
    pitch_mm: float = 9.0
    head96: bool = False


class Request(Struct, frozen=True):
    script: str
    star: Star
    clock: Clock
    time_s: float
    memory_bytes: int


class Spot(Struct, frozen=True):
    """A place on the script's deck."""

    corner: Point
    """Of the labware there: its left, front, bottom corner on the deck's axes."""
    carrier: str | None = None
    rails: int | None = None
    position: int | None = None


class Item(Struct, frozen=True):
    """A piece of labware that the script uses, as it stands at the start."""

    type: LabwareType
    spot: Spot
    at: str
    """Where the script first uses it."""


class Share(Struct, frozen=True, omit_defaults=True):
    """One channel's part in an action. Channels count from 0."""

    channel: int
    item: str | None = None
    """None for the waste."""
    well: str | None = None
    volume_ul: float = 0
    offset_mm: tuple[float, float] | None = None
    """From the middle of the well, unless it is where PyLabRobot puts the channel by itself."""
    options: dict[str, Any] = field(default_factory=dict)
    """As the capability `pipette` names them."""


class Action(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    at: str
    """The file and the line, in words."""
    shares: tuple[Share, ...] = ()
    head96: bool = False
    item: str | None = None
    to: Spot | None = None
    seconds: float = 0
    text: str = ""


class Recording(Struct):
    """If it has `problems`, its actions may be incomplete, and must not be performed."""

    items: dict[str, Item] = field(default_factory=dict)
    actions: list[Action] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Whatever the script has that a run does differently, or not at all."""
    varying: str | None = None
    """Where it first read something that differs between runs, such as the clock."""
