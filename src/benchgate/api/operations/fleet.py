"""Other benches, and requests whose outcome is in doubt."""

from benchgate.api import params, results
from benchgate.api.operations.entry import Operation

ENTRIES = (
    Operation(
        "settle",
        params.Settle,
        results.Settled,
        "agent",
        "repeatable",
        "After outcome_unknown: get the run or plan that the key started, or else void the key so "
        "that it never can. For a plan, name any of its devices.",
    ),
    Operation(
        "list_benches",
        params.Nothing,
        results.Benches,
        "viewer",
        "reads",
        "Say whether this bench is in its fleet, and list the others with when each was last seen.",
        tool=False,
    ),
    Operation(
        "forget_bench",
        params.OneBench,
        results.Benches,
        "operator",
        "acts",
        "Take a bench that has gone for good out of the fleet's directory, and free its name.",
    ),
)
