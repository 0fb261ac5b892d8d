"""How `lab.toml` names a value that it must not hold."""

from benchgate.model.data import Name, Record


class Secret(Record, frozen=True):
    """A value that is kept in the server's environment."""

    env: Name
