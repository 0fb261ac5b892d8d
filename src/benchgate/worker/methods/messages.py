"""What the server and a method's worker say to each other, as lines of JSON.

An `Order` is answered by two lines: an `Answer`, and the steps or nothing.
"""

from typing import Literal

from msgspec import Raw

from benchgate.model.data import JsonObject, Record
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.model.refusal import Error

DEADLINE_S = 20
"""For one order, with the time that it takes to start a worker and to import the method."""
MAX_BYTES = 8 * 2**20
"""Of all that a method gives, as for a request."""
MAX_DECLARED_BYTES = 64 * 2**10
"""Of a method's description, schema and example."""

Source = Literal["bundled", "lab"]


class Declared(Record, frozen=True, kw_only=True):
    """What a method's file says of it."""

    description: str
    input_schema: JsonObject
    example: JsonObject | None
    sees_containers: bool
    sha256: str
    files: dict[str, str]
    """The hash of each file of its code, by its path."""


class Order(Record, frozen=True, omit_defaults=True):
    name: str
    source: Source
    arguments: Raw = Raw()
    """Without these, the method is only imported."""
    snapshot: Snapshot | None = None


class Answer(Record, frozen=True, omit_defaults=True):
    declared: Declared | None = None
    error: Error | None = None
