"""Each recording is a real process, so several are made at a time."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchgate.drivers.pylabrobot.scripts.actions import Star
from benchgate.drivers.pylabrobot.scripts.recording import record
from tests.drivers.pylabrobot.scripts.written import line, script

PICK = 'await lh.pick_up_tips(tips["A1"])\n'


def recorded(body, **caps):
    return record({"assay.py": script(body).encode()}, Star(), **caps)


REFUSED = {
    "sensor": ("try:\n  wet = await star.request_tip_presence()\nexcept BaseException: pass", 2),
    "firmware": ('await star.send_command(module="C0", command="ZA")', 1),
    "tip, liquid or gripper": ("await lh.move_channel_x(0, 300)", 1),
    "not PyLabRobot's STAR": ("VantageBackend()", 1),
    "random number": ('await lh.pick_up_tips(tips[random.choice(["A1", "B1"])])', 1),
    "reads the clock": (
        f"began = time.time()\n{PICK}if time.time() - began > 600:\n  await lh.discard_tips()",
        4,
    ),
    "would type": ('answer = input("Go on?")\nif answer.strip() == "y": pass', 2),
    "same time": ('await asyncio.gather(asyncio.sleep(9), lh.pick_up_tips(tips["A1"]))', None),
    "start or signal a program": ("import os\ntry: os.system('')\nexcept OSError: pass", 2),
    "instrument by itself": ("import serial", 1),
    "another thread": ("await asyncio.to_thread(time.sleep, 30)", None),
    "96 head": ("await lh.pick_up_tips96(tips)", 1),
    "IndexError": ('tips["Z9"]', 1),
}
WORDS = {"sensor": "invent its answer"}


@pytest.mark.parametrize(
    "why",
    [pytest.param(why, marks=[pytest.mark.robot] * (at > 0)) for at, why in enumerate(REFUSED)],
)
def test_what_cannot_be_recorded_faithfully_is_refused_by_line(why):
    body, number = REFUSED[why]
    (problem,) = recorded(body).problems
    assert WORDS.get(why, why) in problem
    assert problem.startswith(f"{line(number)}: " if number else "assay.py")


def test_every_option_and_handler_that_cannot_be_honoured_is_listed():
    found = recorded("""
        try:
            await lh.pick_up_tips(tips["A1"], offsets=[Coordinate(1, 0, 0)])
        except NoTipError:
            pass
        await lh.aspirate(src["A1"], [50], pull_out_distance_transport_air=[3], jet=[False])
        star.core_adjustment = Coordinate(0, 1, 0)
    """)
    assert [each.partition(": ")[0] for each in found.problems] == list(map(line, (3, 2, 5, 6)))
    assert found.problems[2].endswith("cannot honour pull_out_distance_transport_air.")


@pytest.mark.robot
def test_a_clock_that_is_only_printed_and_a_seeded_shuffle_are_read():
    found = recorded("""
        from datetime import datetime
        began = time.time()
        random.seed(7)
        await lh.pick_up_tips(tips[random.choice(["A1", "B1"])])
        open("log.txt", "w").write(f"{datetime.now():%H:%M} {time.time() - began}")
    """)
    assert found.problems == []
    assert found.notes == [
        "assay.py: The files that it writes are not kept: log.txt.",
        f"Three recordings agree, although {line(2)} reads the clock.",
    ]


@pytest.mark.robot
def test_it_is_not_told_that_it_is_simulated_and_what_it_misses_is_noted():
    found = recorded("""
        import os, sys
        from pylabrobot.liquid_handling.backends.hamilton import STAR_chatterbox
        if not isinstance(lh.backend, STAR_chatterbox.STARChatterboxBackend):
            await asyncio.sleep(int(os.environ.get("SOAK_S", 60)))
        if not os.path.exists("done.txt"):
            sys.stdin.readline()
    """)
    assert [(each.kind, each.seconds) for each in found.actions] == [("wait", 60), ("ask", 0)]
    assert [each.partition(": ")[0] for each in found.notes] == [line(4), line(5)]


@pytest.mark.robot
def test_a_file_that_its_hash_does_not_cover_is_refused(tmp_path):
    (table := tmp_path / "volumes.csv").write_text("50")
    (problem,) = recorded(f"open({str(table)!r}).read()").problems
    assert problem.startswith(f"{line(1)}: This reads volumes.csv from another folder")


@pytest.mark.robot
def test_time_and_memory_are_capped():
    with ThreadPoolExecutor() as pool:
        endless = pool.submit(recorded, "while True: pass", time_s=2)
        greedy = pool.submit(
            recorded, "kept = []\nwhile True: kept.append('x' * 10**7)", memory_mb=300
        )
    assert "had not ended after 2 s" in endless.result().problems[0]
    assert "more than 300 MB" in greedy.result().problems[0]
