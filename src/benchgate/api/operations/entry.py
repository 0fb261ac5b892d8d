"""What the table says of one operation."""

from typing import Any, Literal, NamedTuple, get_origin

from benchgate.model.data import Record
from benchgate.model.roles import Role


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
        """The names of its parameters, in order."""
        return tuple((get_origin(self.params) or self.params).__struct_fields__)

    @property
    def takes_items(self) -> bool:
        """Whether it takes a list of `items`, or in place of that the keys of a single one."""
        return get_origin(self.params) is not None

    @property
    def is_tool(self) -> bool:
        return self.tool and self.role != "operator"
