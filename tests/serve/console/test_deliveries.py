"""What became of a step's moves, over all of its runs."""

import asyncio
from types import SimpleNamespace

from benchgate.serve.console.recovery import deliveries_of


def run_of(*fates):
    """The parts of a run's record that tell of its moves. Each fate is a well and an outcome."""
    ends = {"source": "a", "source_well": "A1", "target": "b", "volume": 5}
    outcomes = {each: [i for i, (_, its) in enumerate(fates) if its == each] for _, each in fates}
    return SimpleNamespace(
        effective_arguments={"moves": [ends | {"target_well": well} for well, _ in fates]},
        completion_evidence=SimpleNamespace(details={"moves": outcomes}),
    )


def test_each_move_counts_once_by_what_last_became_of_it():
    done, half, undone = "completed", "partial", "not_delivered"
    runs = (
        run_of(("A1", done), ("A1", undone), ("B1", "unknown"), ("C1", half), ("D1", half)),
        run_of(("A1", undone), ("C1", done), ("D1", undone)),
        run_of(("A1", undone), ("D1", undone)),
    )
    found = asyncio.run(deliveries_of(*runs))
    assert [(each.fate, each.moves, each.wells["b", "a"]) for each in found] == [
        ("Delivered", 2, ["A1", "C1"]),
        ("Partly delivered", 1, ["D1"]),
        ("In doubt at an earlier stop", 1, ["B1"]),
        ("Not delivered", 1, ["A1"]),
    ]
