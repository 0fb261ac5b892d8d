import subprocess
import sys

import pytest

from bench import ROOT
from bench.report import Comparison, Cost, Speed, all_met, per_second, summary


def test_a_group_runs_alone_and_gives_each_target_a_verdict():
    printed = subprocess.check_output(
        [sys.executable, "-m", "bench", "memory"], cwd=ROOT, text=True
    )
    verdicts = [line.split("|")[-2].strip() for line in printed.splitlines() if " MB " in line]
    server, worker, whole = verdicts
    assert {server, worker} <= {"met", "MISSED"}
    assert not whole
    assert "One synced commit" in printed


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        (Comparison("time", 1, "rival", 2, Speed(2)), "met"),
        (Comparison("time", 2, "rival", 1, Speed(2)), "MISSED"),
        (Comparison("time", 1, "rival", 1.6, Speed(2, floor=1.5)), "MISSED, above the floor"),
        (Comparison("rate", 2, "rival", 1, Speed(2), per_second), "met"),
        (Comparison("rate", 1, "rival", 2, Speed(2), per_second), "MISSED"),
        (Comparison("size", 3, "rival", 2, Cost(1.5)), "met"),
        (Comparison("size", 4, "rival", 2, Cost(1.5)), "MISSED"),
        (Comparison("time", 1, "absent rival", None, Speed(2)), "NOT MEASURED"),
        (Comparison("absent tool", None, "rival", None, Cost(2)), "NOT MEASURED"),
    ],
)
def test_only_a_ratio_that_was_measured_and_reaches_its_target_passes(row, verdict):
    assert row.cells()["Verdict"] == verdict
    assert all_met([row]) is (verdict == "met")


def test_a_row_with_no_target_shows_its_ratio_and_is_not_counted():
    row = Comparison("time", 3, "rival", 2, None)
    assert row.cells()["Ratio"] == "1.50x the cost"
    assert summary([row]) == summary([])
