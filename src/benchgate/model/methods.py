"""Methods: typed functions that give a plan's steps."""

from benchgate.model.data import JsonObject, Record


class MethodSteps(Record, frozen=True):
    """What a method gave. The steps are as it wrote them, and have not been checked."""

    steps: list[JsonObject]
    sha256: str
    """Of the code that ran."""
    arguments: JsonObject
    """With the defaults filled in."""
