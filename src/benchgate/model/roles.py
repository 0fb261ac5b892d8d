"""Who is asking, and how much they may do."""

from typing import Literal, get_args

from benchgate.model.data import Record

Role = Literal["viewer", "agent", "operator"]
_RANK = {role: rank for rank, role in enumerate(get_args(Role))}


class Caller(Record, frozen=True):
    """The holder of a token. The name is what the journal records."""

    name: str
    role: Role

    def ranks_as(self, least: Role) -> bool:
        return _RANK[self.role] >= _RANK[least]


LOCAL_CLI = "local-cli"
"""The name recorded for the command line in the lab's folder, when it has no token."""

SIMULATED = " (simulated operator)"
"""How the name of an agent ends when it stands in for the operator. No token's name can."""

SERVER = "benchgate"
"""The name recorded for what the server does unasked, such as a stop for an open interlock."""
