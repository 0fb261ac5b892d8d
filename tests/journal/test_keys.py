"""Keys under concurrent use, against a plain record of what has taken each."""

import asyncio
import random
import threading
from contextlib import suppress

import pytest

from benchgate import Refusal
from benchgate.api.fleet import Settle
from benchgate.api.keys import new_key
from benchgate.journal.journal import Journal
from benchgate.journal.reader import Reader
from benchgate.journal.sqlite import StorageFailed
from benchgate.lab.runs.keys import Keys
from benchgate.model.run import ExecutionRequest
from tests.journal.test_journal import BUGS, run_added, run_numbered
from tests.support.labs import refused

pytestmark = pytest.mark.anyio


class Submitter:
    def __init__(self, path):
        self.journal = Journal(path)
        self.keys = Keys(self.journal)
        self.last_number = self.journal.read_blocking(Reader.last_run_number)

    async def submit(self, device_id, key, *alongside):
        """The id of the key's run, and whether this call started it."""
        if stored := await self.keys.run_with(device_id, key):
            return stored.record.run_id, False
        self.last_number += 1
        record = run_numbered(self.last_number, ExecutionRequest(device_id, "pump.dose", {}, key))
        synced = self.journal.commit(run_added(self.last_number, record), *alongside)
        self.keys.writing(device_id, key, synced)
        await synced
        return record.run_id, True


@pytest.mark.parametrize(("seed", "deriving_s"), list(enumerate([0, 0.002, 0.05, 3600])))
async def test_a_key_has_one_outcome_whoever_asks_and_whenever(
    tmp_path, monkeypatch, seed, deriving_s
):
    monkeypatch.setattr("benchgate.journal.journal.DERIVING_S", deriving_s)
    chance, outcomes, started = random.Random(seed), {}, []

    async def ask(lab, device_id, key):
        for _ in range(chance.randrange(20)):
            await asyncio.sleep(chance.choice((0, 0, 0.001)))
        action = chance.random()
        try:
            if action < 0.15:
                settled = await lab.keys.settle(Settle(device_id, key), "test")
                outcome = settled.run.run_id if settled.run else "voided"
            elif action < 0.3:
                with suppress(StorageFailed):
                    await lab.submit(device_id, key, BUGS["wrong type"])
                return
            else:
                outcome, new = await lab.submit(device_id, key)
                started.extend([(device_id, key)] * new)
        except Refusal as refusal:
            outcome = refusal.code.removeprefix("key_")
        assert outcomes.setdefault((device_id, key), outcome) == outcome

    for _ in range(3):
        lab = Submitter(tmp_path / "journal.sqlite")
        asked = [(chance.choice("ab"), str(chance.randrange(120))) for _ in range(250)]
        await asyncio.gather(*(ask(lab, *each) for each in asked))
        await lab.journal.close()
    assert sorted(started) == sorted(each for each in outcomes if outcomes[each] != "voided")
    assert 100 < len(started) < len(outcomes)


async def test_a_key_is_taken_before_the_tables_have_it(tmp_path, monkeypatch):
    monkeypatch.setattr("benchgate.journal.journal.DERIVING_S", 3600)
    lab = Submitter(tmp_path / "journal.sqlite")
    await lab.keys.settle(Settle("pump", "void"), "test")
    keys = random.Random(1).sample([f"key {number}" for number in range(50)], 50)
    first = [await lab.submit("pump", key) for key in keys]
    assert first == [(str(number), True) for number in range(1, 51)]
    assert await lab.journal.read_derived(Reader.last_run_number) == 0
    assert [await lab.submit("pump", key) for key in keys] == [(run, False) for run, _ in first]
    with refused("key_voided"):
        await lab.submit("pump", "void")
    await lab.journal.close()


async def test_no_key_is_looked_up_on_the_loop_and_generated_ones_need_one_lookup(tmp_path):
    lab, threads = Submitter(tmp_path / "journal.sqlite"), []
    reading = lab.journal.tables.reading
    lab.journal.tables.reading = lambda **how: (
        threads.append(threading.current_thread()) or reading(**how)
    )
    for key in ("0", "zebra"):
        await lab.submit("pump", key)
    before = len(threads)
    for _ in range(50):
        key = new_key()
        assert (await lab.submit("pump", key))[1]
    assert len(threads) <= before + 1
    assert await lab.submit("pump", key) == ("52", False)
    assert await lab.keys.plan_with(key) is None
    assert before
    assert threading.current_thread() not in threads
    await lab.journal.close()
