"""A journal of each format must open, whole, in every later release.

Each folder of `formats` has a lab that was killed in the middle of a transfer, and what its server
answered afterwards. Add one with each migration, with `write_stored_lab.py`,
and never change an old one.
"""

import json
import zipfile

import pytest

from benchgate.journal.format import MIGRATIONS
from tests.journal.stored_labs import FORMATS, stored_lab
from tests.support.command import printed
from tests.support.labs import dose, refused, request
from tests.support.robots import transfer, volumes

COMMAND = ": benchgate "


def within(later, earlier):
    """The later answer without any fields that it has gained, or new wording around a command."""
    if isinstance(later, dict) and isinstance(earlier, dict):
        return {key: within(later[key], earlier[key]) for key in later.keys() & earlier.keys()}
    if isinstance(later, list) and isinstance(earlier, list) and len(later) == len(earlier):
        return list(map(within, later, earlier))
    if isinstance(later, str) and isinstance(earlier, str) and COMMAND in earlier:
        same_command = later.rpartition(COMMAND)[2] == earlier.rpartition(COMMAND)[2]
        return earlier if same_command else later
    return later


def opened_whole(new_lab, name):
    """A stored lab, which has given all of its stored answers again."""
    lab = stored_lab(new_lab, name)
    for asked in map(json.loads, (FORMATS / name / "answers.jsonl").read_text().splitlines()):
        answer = lab.agent.call(asked["operation"], **asked["params"])
        assert within(answer, asked["result"]) == asked["result"]
    return lab


@pytest.mark.parametrize("version", ["1-killed", *range(1, len(MIGRATIONS) + 1)])
def test_a_stored_lab_opens_whole_and_goes_on(new_lab, version):
    lab = opened_whole(new_lab, str(version))
    assert lab.agent.run(**dose(key="first dose"))["status"] == "succeeded"
    assert "dose 10" not in lab.sent()
    assert lab.agent.inspect_device("pump")["budgets"][0]["remaining"] == 85
    assert volumes(lab.agent, "007/A2", "0042/A1") == [(50, 40), 12.5]
    with refused("device_busy", "resolve"):
        lab.agent.run(**transfer("left", ("A1", "B1", 5)))
    assert lab.agent.run("right", "robot.clear")["status"] == "succeeded"


def test_pools_of_format_1_open_whole_and_can_be_poured_on(new_lab):
    """The first release was killed as it dispensed 50 uL of a pool of 12 onto 50 uL of dye."""
    lab = opened_whole(new_lab, "1-pools")
    held = lab.agent.list_executions()["runs"][0]["run_id"]
    lab.kill_server()
    operator = lab.client(token=printed(lab, "token", "recover", "oscar")["token"])
    operator.resolve_execution(held, "completed", "I looked.")
    lab.agent.run("left", "robot.clear")
    poured = lab.agent.run(**transfer("left", ("A1", "B1", 50), ("A2", "B2", 30)))
    assert poured["status"] == "succeeded"
    lab.kill_server()

    agent = lab.client()
    for number in range(12):
        places = agent.trace_sample(sample_id=f"s{number:02}")["locations"]
        found = {each["address"]: each["concentration"] / (number + 1) for each in places}
        pool = {f"left/pool/{row}{column}": 1 for row in "AB" for column in "123"}
        plate = {"A1": 0.5, "A2": 0.5, "B1": 0.25, "B2": 0.1875}
        assert found == pool | {f"left/plate/{well}": part for well, part in plate.items()}


@pytest.mark.parametrize(
    ("journal", "backup"), [("late", None), (None, "late"), ("late", "early"), ("late", "late")]
)
def test_the_infinite_times_that_format_1_stored_as_null_can_be_read(new_lab, journal, backup):
    """The first release wrote both backups. The late one has an endless run and an endless plan."""
    stored, driver = FORMATS / "1-infinite", FORMATS.with_name("rated_pump.py")
    with zipfile.ZipFile(stored / "late.zip") as late:
        lab = new_lab(late.read("lab.toml").decode(), {driver.name: driver.read_text()})
        lab.folder.state.mkdir(mode=0o700)
        if journal:
            late.extract("journal.sqlite", lab.folder.state)
    if backup:
        source = printed(lab, "restore", stored / f"{backup}.zip")["source"]
        assert source == ("complete" if journal else "missing")

    endless = request("pump", "pump.pump", "endless", volume=1, rate=1e-308)
    run = lab.agent.submit_execution(endless)
    assert (run["status"], run["device_released"]) == ("unknown", False)
    assert lab.agent.inspect_execution(run["run_id"])["deadline_s"] == 3_153_600_000
    plan_id = lab.agent.settle("spare", "endless plan")["plan_id"]
    assert lab.agent.get_plan(plan_id)["status"] == "paused"
