"""A wall clock that jumps, by libfaketime. The monotonic clock is left alone, as in real life."""

import itertools
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from benchgate.config.latches import Latch, write_latches
from soak.scenarios import SIZE
from tests.support.labs import PUMP, dose, frozen, refused, stalled_run, until
from tests.support.wire import foreground

DAY_S = 86_400
JUMPS_S = [400 * DAY_S, -400 * DAY_S, 3600, -3600, 0]
BUDGET = "budgets.dose.volume = {{ max = {}, window_s = 600 }}\n".format
# libfaketime shifts the monotonic deadline of Python's `time.sleep`, which then fails with EINVAL.
# Every process of the lab imports this before anything else.
SITECUSTOMIZE = """
import select, time

time.sleep = lambda seconds: select.select([], [], [], seconds)
"""


def faketime():
    named = os.environ.get("BENCHGATE_LIBFAKETIME")
    installed = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    if not (library := named or next(installed, None)):
        pytest.fail("Install libfaketime, or give its library's path in BENCHGATE_LIBFAKETIME.")
    return str(library)


@pytest.mark.timeout(120 + 5 * SIZE)
def test_a_jump_ends_no_run_or_wait_renews_no_budget_and_reorders_nothing(new_lab):
    lab = new_lab(PUMP + BUDGET(10 * SIZE), {"site/sitecustomize.py": SITECUSTOMIZE})
    offset = lab.root / "offset"

    def jump(offset_s):
        lab.write("next-offset", f"{offset_s:+}")
        (lab.root / "next-offset").replace(offset)

    jump(0)
    environment = os.environ | {
        "PYTHONPATH": str(lab.root / "site"),
        "LD_PRELOAD": faketime(),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    with foreground(lab, env=environment) as server:
        lab.operator.enable_device("pump")
        plan = lab.agent.submit_plan({"name": "wait", "steps": [{"wait_s": 3000}]})
        run_ids = []
        for offset_s in itertools.islice(itertools.cycle(JUMPS_S), SIZE):
            with stalled_run(lab) as run_id:
                jump(offset_s)
                assert lab.agent.get_execution(run_id, wait_s=0.3)["status"] == "running"
            assert lab.agent.wait(run_id)["status"] == "succeeded"
            run_ids.append(run_id)
            stamped = datetime.fromisoformat(lab.agent.get_execution(run_id)["updated_at"])
            assert abs((stamped - datetime.now(UTC)).total_seconds() - offset_s) < 60
            assert lab.agent.get_plan(plan["plan_id"])["status"] == "running"
        for offset_s in JUMPS_S:
            jump(offset_s)
            with refused("budget_exceeded"):
                lab.agent.submit_execution(dose())
        listed = lab.agent.list_executions(limit=1000)["runs"]
        assert [run["run_id"] for run in listed] == run_ids[::-1][:1000]
        with frozen(lab.server()):
            jump(min(JUMPS_S))
            assert "stop" not in lab.sent()
            write_latches(lab.folder, ["pump"], Latch("olga"))
            until(lambda: "stop" in lab.sent(), "the worker to see its latch")
        assert server.poll() is None
    assert "Traceback" not in lab.folder.log.read_text()
