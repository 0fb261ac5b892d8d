"""Reading and changing the ledger off the loop, while runs go on."""

import asyncio
import threading
from decimal import Decimal

import pytest

from benchgate import Refusal
from benchgate.config.labfile import parse_lab
from benchgate.journal.tables import Tables
from benchgate.lab.computing import off_loop
from benchgate.lab.ledger import ledger as ledger_module
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.ledger.setup import LabwareSetup
from benchgate.model.ledger import edits
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.statements import Contents, Correction, Load
from benchgate.model.steps import StepRecord
from benchgate.sdk import LabwareType, Transfer
from tests.support.robots import moves

pytestmark = pytest.mark.anyio

DEVICES = parse_lab({"devices": {"bot": {"driver": "demo-heater", "mode": "mock"}}}).devices


def setup(capacity_ul=100):
    plate = LabwareType(type_id="plate", kind="plate", rows=2, capacity_ul=capacity_ul)
    return LabwareSetup([(DEVICES["bot"], None)], {"plate": plate})


@pytest.fixture
async def ledger(journal, monkeypatch):
    """It has a plate with 50 uL in A1, and forgets wells as soon as it may."""
    monkeypatch.setattr(ledger_module, "CACHED_WELLS", 0)
    ledger = Ledger(journal)
    await ledger.set_up(setup())

    def load(draft):
        wells = {"A1": Contents(volume_ul=50)}
        ledger.setup.load(draft, Load(device_id="bot", name="p", type="plate", wells=wells))
        return ()

    await ledger.amend(load, "olga", None)
    return ledger


def pour(ledger, journal, volume):
    step = StepRecord(1, "pour", "completed", "", "", (Transfer("p/A1", "p/B1", Decimal(volume)),))
    journal.write_soon(*ledger.record_step(step, "run", "agent"))


def levels(ledger):
    return [Draft(ledger).well(name).volume_ul for name in ("p/A1", "p/B1")]


async def test_a_view_keeps_its_moment_even_for_wells_that_it_had_not_read(ledger, journal):
    views = []
    for _ in range(3):
        views.append(ledger.view())
        pour(ledger, journal, 10)
        await journal.commit()
        ledger.run_ended("run", released=True)
    await ledger.amend(lambda draft: edits.unload(draft, "p") or (), "olga", None)
    assert [await off_loop(levels, view) for view in views] == [[50, 0], [40, 10], [30, 20]]


@pytest.mark.parametrize("run_ends", [True, False])
async def test_a_change_that_is_drafted_off_the_loop_loses_no_step(ledger, journal, run_ends):
    drafting, go_on = threading.Event(), threading.Event()

    def name_sample(draft):
        edits.correct(draft, Correction(container_id="p/A1", sample="dye"))
        drafting.set()
        go_on.wait(30)
        return ()

    ledger.reserve("run", [Draft(ledger).find("p").container_id])
    amending = asyncio.create_task(ledger.amend_off_loop(name_sample, "olga", None))
    await asyncio.to_thread(drafting.wait, 30)
    pour(ledger, journal, 10)
    if run_ends:
        ledger.run_ended("run", released=True)
    go_on.set()
    (outcome,) = await asyncio.gather(amending, return_exceptions=True)
    assert isinstance(outcome, Draft if run_ends else Refusal)
    assert levels(ledger) == [40, 10]
    assert list(Draft(ledger).well("p/A1").samples) == ["dye"] * run_ends


async def test_a_later_step_of_a_run_is_held_to_a_capacity_that_a_reload_has_lowered(ledger):
    ledger.reserve("run", [Draft(ledger).find("p").container_id])
    await ledger.set_up(setup(capacity_ul=20))
    ledger.check_step("run", "pour", [Transfer("p/A1", "p/B1", Decimal(20))])
    with pytest.raises(Refusal, match="room for 20 uL"):
        ledger.check_step("run", "pour", [Transfer("p/A1", "p/B1", Decimal(21))])


def test_a_small_run_does_not_wait_for_other_work_off_the_loop(robot):
    done = threading.Event()
    busy = threading.Thread(target=asyncio.run, args=[off_loop(done.wait, 60)])
    busy.start()
    try:
        assert robot.run("transfer", moves=moves(("A1", "B1", 5)))["status"] == "succeeded"
        assert robot.agent.get_container("plate")["volume_ul"] == 130
        assert busy.is_alive()
    finally:
        done.set()
        busy.join()


def test_no_question_change_or_run_reads_the_journal_on_the_loop(robot, monkeypatch):
    monkeypatch.setattr(ledger_module, "CACHED_WELLS", 0)
    connected, on_loop = Tables._saved, []

    def watched(self):
        on_loop.append(asyncio._get_running_loop() is not None)
        return connected(self)

    monkeypatch.setattr(Tables, "_saved", watched)
    robot.operator.set_container(container_id="plate", barcode="42", note="Scanned.")
    assert robot.run("transfer", moves=moves(("A1", "B1", 5)))["status"] == "succeeded"
    assert robot.run("look", plate="plate")["status"] == "succeeded"
    robot.agent.get_container("plate/A1")
    robot.agent.trace_sample(sample_id="dye")
    robot.operator.unload_labware(container_id="plate")
    robot.agent.list_containers(unloaded=True)
    robot.agent.get_container("42/A1")
    robot.operator.move_labware(container_id="42", device_id="device")
    assert set(on_loop) == {False}
