"""The operations on other benches, and on requests whose outcome is in doubt."""

from typing import Literal

from benchgate.api.operation import Nothing, Operation
from benchgate.model.data import Name, Record
from benchgate.model.run import ExecutionRecord


class Settle(Record, frozen=True):
    device_id: str
    idempotency_key: Name


class OneBench(Record, frozen=True):
    bench: str


class Settled(Record, frozen=True):
    outcome: Literal["started", "voided"]
    run: ExecutionRecord | None = None
    plan_id: str | None = None


class OtherBench(Record, frozen=True, kw_only=True):
    bench: str
    reachable: bool
    last_seen_at: str | None
    device_count: int
    stop_owed: bool


class Benches(Record, frozen=True, kw_only=True):
    bench: str | None
    joined: bool
    fault: str | None
    others: list[OtherBench]


ENTRIES = (
    Operation(
        "settle",
        Settle,
        Settled,
        "agent",
        "repeatable",
        "After outcome_unknown: get the run or plan that the key started, or else void the key so "
        "that it never can. For a plan, name any of its devices.",
    ),
    Operation(
        "list_benches",
        Nothing,
        Benches,
        "viewer",
        "reads",
        "Say whether this bench is in its fleet, and list the others with when each was last seen.",
        tool=False,
    ),
    Operation(
        "forget_bench",
        OneBench,
        Benches,
        "operator",
        "acts",
        "Take a bench that has gone for good out of the fleet's directory, and free its name.",
    ),
)
