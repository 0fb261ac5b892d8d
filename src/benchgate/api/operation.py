"""What the table says of one operation, and the parameters that several topics share."""

from typing import Annotated, Any, Literal, NamedTuple, get_origin

from msgspec import Meta

from benchgate.model.data import Record
from benchgate.model.roles import Role
from benchgate.model.shapes import matching
from benchgate.model.tables.layout import Layout

MAX_COUNTED = {"run": 1000, "plan": 1000, "event": 10_000}
"""A longer list of these has no total, so that a page of it costs the same as it grows."""
MAX_WAIT_S = 25
"""MCP hosts give up on a call after 30 seconds."""


Note = Annotated[str, matching(r"\S", "more than blanks", max_length=2000)]


Cursor = Annotated[str, matching(r"^[0-9]{1,18}$", "a cursor from an earlier reply")]


Query = Annotated[str, Meta(max_length=200)]


PageSize = Annotated[int, Meta(ge=1, le=1000)]


class Nothing(Record, frozen=True):
    pass


class OneDevice(Record, frozen=True):
    device_id: str


class Operation(NamedTuple):
    name: str
    params: type[Record]
    result: Any
    role: Role
    """The least role that may call it."""
    effect: Literal["reads", "repeatable", "acts"]
    """Whether it changes anything and, if so, whether it is safe to send again."""
    description: str
    """What a model reads to choose its next call."""
    tool: bool = True
    """Whether MCP may offer it. It never offers an operator's."""
    simulated: bool = False
    """Whether `simulate_operator` may do it."""

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of its parameters, in order. A file comes before how it is to be read."""
        params = get_origin(self.params) or self.params
        names: tuple[str, ...] = params.__struct_fields__
        if issubclass(params, Layout):
            return tuple(sorted(names, key=lambda name: name not in ("device_id", "text")))
        return names

    @property
    def takes_items(self) -> bool:
        """Whether it takes a list of `items`, or in place of that the keys of a single one."""
        return not isinstance(self.params, type)

    @property
    def is_tool(self) -> bool:
        return self.tool and self.role != "operator"
