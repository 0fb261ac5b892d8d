"""The lab's promises, checked against a model of the bench through seeded random histories.

- Nothing moves after a stop until a reset, and no plan goes on until a resume.
- Nothing is done twice, and nothing begins that breaks a limit or a capacity in force.
- Each volume that the ledger calls certain is the true one.
- `succeeded` means that all was done or knowingly left out, and the plan says which.
- No request gives `internal_error`, and no error is logged.

BENCHGATE_STATEFUL_HISTORIES and BENCHGATE_STATEFUL_SEED make a longer or a different run.
"""

import os
from collections import Counter
from functools import partial

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.stateful.machine import Histories

HISTORIES = int(os.environ.get("BENCHGATE_STATEFUL_HISTORIES", "20"))
SEED = int(os.environ.get("BENCHGATE_STATEFUL_SEED", "1"))
SPARE_HISTORIES = 80
"""Run only while a situation is missing, since Hypothesis's draws can change with its version."""

# In a longer batch, Hypothesis spends most histories on near copies of a few. Shrinking one would
# take many minutes, so a failure is reported whole, with the last things that were said and poured.
BATCH = settings(
    max_examples=10,
    stateful_step_count=12,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)

STOPS = ("an e-stop", "a latch on disk", "an interlock", "a server's crash")
SITUATIONS = {
    *(f"{cause} in mid-step" for cause in (*STOPS, "a worker's crash", "a lost link")),
    *(f"resumed after {cause}" for cause in (*STOPS, "a restore", "a run that was cut short")),
    *(f"resolved as {how}" for how in ("completed", "not_performed", "partial", "undetermined")),
    *(f"resumed with {choice}" for choice in ("retry", "skip", "done", "no choice")),
    "backup during a run",
    "key kept by a restore",
    "lost key refused",
    "manual step confirmed",
    "omission accepted",
    "other work on a paused plan's well",
    "outdated preview refused",
    "partly done step retried",
    "plan succeeded",
    "plan succeeded with a caveat",
    "reload during a run",
    "resume refused: would_repeat",
    "single run succeeded",
    "swap under a partly done step",
    "two plans at once",
    "uncertain well allowed",
}


@pytest.mark.timeout(600 + 20 * HISTORIES)
def test_no_history_breaks_a_promise():
    reached = Counter()
    for done in range(0, HISTORIES + SPARE_HISTORIES, BATCH.max_examples):
        if done >= HISTORIES and all(reached[each] for each in SITUATIONS):
            break
        machine = seed(f"{SEED}/{done}")(partial(Histories, reached))
        run_state_machine_as_test(machine, settings=BATCH)
    print(f"seed {SEED}:", *(f"{n:7,} {what}" for what, n in sorted(reached.items())), sep="\n")
    assert {each for each in SITUATIONS if not reached[each]} == set()
