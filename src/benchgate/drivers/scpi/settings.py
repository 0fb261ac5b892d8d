"""An instrument's description in `lab.toml`."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from benchgate.sdk import Driver, Table

PLACEHOLDER = "{value}"
OUTPUTS_ON = "outputs_on"
_WAITS_FOR_THE_END = "*OPC?"


def _one_line(text: str) -> str:
    if not (text.strip() and text.isascii() and text.isprintable()):
        raise ValueError("it must be one line of printable ASCII")
    return text


def _asks_nothing(text: str) -> str:
    if "?" in text:
        raise ValueError("a command gets no answer, so it cannot have a query in it")
    return text


def _only_asks(text: str) -> str:
    if not all("?" in part for part in text.split(";")):
        raise ValueError("a query may change nothing, so each part of it must have a `?`")
    return text


OneLine = Annotated[str, AfterValidator(_one_line)]
Command = Annotated[OneLine, AfterValidator(_asks_nothing)]
Query = Annotated[OneLine, AfterValidator(_only_asks)]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,47}$")]
Risk = Literal["R0", "R1", "R2", "R3"]


class Check(Table):
    """A query, and the answer that means yes. Numbers are compared as numbers."""

    query: Query
    answer: OneLine
    description: str | None = None


class Output(Table):
    """Something that can be left on, and the answer that means off. Any other means on."""

    query: Query
    off: OneLine


class ReadingSettings(Table):
    query: Query
    type: Literal["number", "text"] = "number"
    unit: str | None = None
    description: str | None = None
    poll: bool = False


class Value(Table):
    """Something that can be set, and read back."""

    command: Command
    query: Query
    type: Literal["number", "integer", "switch"] = "number"
    choices: dict[str, Annotated[str, Field(pattern=r"^[A-Za-z0-9_.+-]+$")]] = Field(default={})
    unit: str | None = None
    min: int | float | None = None
    max: int | float | None = None
    source: str | None = None
    tolerance: float = Field(0, ge=0)
    risk: Risk | None = None
    does: list[Name] | None = None
    description: str | None = None

    @property
    def numeric(self) -> bool:
        return self.type != "switch" and not self.choices

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        limited = (self.min, self.max) != (None, None)
        if self.command.count(PLACEHOLDER) != 1:
            raise ValueError(f"its command must have {PLACEHOLDER} in it, once")
        if limited and not self.numeric:
            raise ValueError("only a number has a min and a max")
        if limited and not (self.source and self.min is not None and self.max is not None):
            raise ValueError("give min, max and their source together, or leave them to the site")
        if self.choices and self.type == "switch":
            raise ValueError("a switch has no choices")
        return self


class Action(Table):
    command: Command
    description: str
    done: Check = Check(query=_WAITS_FOR_THE_END, answer="1")
    duration_s: float = Field(0, ge=0, le=86_400)
    risk: Risk | None = None
    does: list[Name] | None = None


class Stop(Table):
    command: Command
    stopped: Check | None = None


class Settings(Table):
    address: OneLine
    identity: OneLine
    model_id: Name
    risk: Risk
    device_class: str = "scpi_instrument"
    description: str = "An instrument that speaks SCPI."
    physical_stop: str | None = None
    library: str = "@py"
    simulation: str | None = None
    timeout_s: float = Field(2, gt=0, le=60)
    termination: Literal["\n", "\r", "\r\n"] = "\n"
    baud_rate: int | None = None
    error_query: Query = "SYST:ERR?"
    poll_period_s: float = Field(1, ge=0.05)
    readings: dict[Name, ReadingSettings] = Field(default={})
    values: dict[Name, Value] = Field(default={})
    actions: dict[Name, Action] = Field(default={})
    interlocks: dict[Name, Check] = Field(default={})
    outputs: dict[Name, Output] = Field(default={})
    stop: Stop | None = None

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        methods = [
            *(f"read_{name}" for name in (*self.readings, *self.values)),
            *(f"set_{name}" for name in self.values),
            *self.actions,
            *self.interlocks,
        ]
        for name, count in Counter(methods).items():
            if count > 1 or hasattr(Driver, name) or name in Driver.__annotations__:
                raise ValueError(f"the name {name} is used twice, or has a meaning of its own")
        if OUTPUTS_ON in self.readings:
            raise ValueError(f"the name {OUTPUTS_ON} has a meaning of its own: use `outputs`")
        return self

    @model_validator(mode="after")
    def _answered_in_time(self) -> Self:
        for name, action in self.actions.items():
            waits = _WAITS_FOR_THE_END in action.done.query.upper()
            if waits and action.duration_s >= self.timeout_s:
                raise ValueError(
                    f"{name} outlasts timeout_s, and {_WAITS_FOR_THE_END} is answered only when it "
                    "is over. Raise timeout_s, or give its `done` a query that is answered at once"
                )
        return self
