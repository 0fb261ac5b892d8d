"""Liquids with many samples, through a whole lab and its journal."""

import csv
import json
import sqlite3
from contextlib import closing

import pytest

from benchgate.journal.seal import keeping_seal
from benchgate.model.ledger import views
from benchgate.model.ledger.grid import expand
from benchgate.sdk import DiscardTip, MoveTip, Run, Step, Transfer, capability, exact
from tests.journal.stored_labs import stored_lab
from tests.labs.robot import CHANNEL, Move, Robot
from tests.support.command import cli
from tests.support.journals import opened, tables
from tests.support.labs import shut_down
from tests.support.robots import TWO_ROBOTS, robot_bench

WELLS = expand(Robot.labware_types[1], "A1:P24")
POOL = [{"sample_id": f"s{n:04}", "concentration": n, "unit": "nM"} for n in range(2000)]


class Pooler(Robot):
    def _plan_pouring(self, moves):
        pours = [Transfer(each.source, each.target, exact(each.volume)) for each in moves]
        yield Step("pour", effects=[MoveTip("tips/A1", CHANNEL), *pours, DiscardTip(CHANNEL)])

    @capability(prepare=_plan_pouring, sees_deck=True, completion="It was poured.")
    def pour(self, run: Run, moves: list[Move]) -> None:
        """Move liquid, with one tip for all of it."""
        self._perform(run)


@pytest.fixture
def pooler():
    with robot_bench(Pooler) as bench:
        yield bench


def pour(bench, triples):
    bench.operator.set_container(container_id="tips/A1", tip=True, note="A new tip.")
    moves = [{"source": a, "target": b, "volume": volume} for a, b, volume in triples]
    assert bench.run("pour", moves=moves)["status"] == "succeeded"


def load(bench, name, kind="plate384", **contents):
    bench.operator.load_labware(device_id="device", name=name, type=kind, **contents)


def stored_bytes(bench):
    with closing(sqlite3.connect(bench._folder.journal)) as journal:
        query = """
            SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size
        """
        return journal.execute(query).fetchone()[0]


def test_a_pool_is_stored_once_and_each_sample_is_found_in_every_well_that_has_it(pooler):
    load(pooler, "pool", "plate6", wells={"A1": {"volume_ul": 100, "samples": POOL}})
    own = {
        w: {"volume_ul": 3, "samples": [{"sample_id": f"{w}-{k}"} for k in range(8)]}
        for w in WELLS[:96]
    }
    load(pooler, "assay", wells=own)
    before = stored_bytes(pooler)
    pour(pooler, [("pool/A1", f"assay/{well}", 1) for well in own])
    pooler.restart_server()
    assert stored_bytes(pooler) - before < 500_000

    samples = pooler.agent.get_container("assay/P6")["samples"]
    assert len(samples) == 2008
    assert samples[0] == {"sample_id": "P6-0", "fraction": 0.75, "volume_ul": 3}
    assert samples[-1].items() > (POOL[-1] | {"fraction": 0.25, "concentration": 1999 / 4}).items()
    trace = pooler.agent.trace_sample(sample_id="s1200", limit=200)
    found = {each["address"]: each["concentration"] for each in trace["locations"]}
    assert found == {f"device/assay/{well}": 300 for well in own} | {"device/pool/A1": 1200}
    assert trace["history"][0]["samples"] == [each["sample_id"] for each in POOL]


def test_a_tip_that_draws_from_many_wells_keeps_each_in_the_lineage_and_no_other(pooler):
    load(pooler, "library", wells={w: {"volume_ul": 9, "sample": f"in-{w}"} for w in WELLS[:80]})
    load(pooler, "pools")
    for wells, target in ((WELLS[:40], "pools/A1"), (WELLS[40:80], "pools/B1")):
        pour(pooler, [*((f"library/{w}", CHANNEL, 1) for w in wells), (CHANNEL, target, 30)])
    pooler.restart_server()

    assert pooler.agent.get_container("pools/B1")["samples"] == [
        {"sample_id": name, "fraction": 0.025, "volume_ul": 0.75}
        for name in sorted(f"in-{w}" for w in WELLS[40:80])
    ]
    upstream = pooler.agent.trace_sample("pools/B1", limit=200)["upstream"]
    drawn = {
        e["source_address"]: e["data"]["volume_ul"] for e in upstream if e["kind"] == "transfer"
    }
    assert drawn == {f"device/library/{well}": 1 for well in WELLS[40:80]}
    for well in (WELLS[40], WELLS[79]):
        trace = pooler.agent.trace_sample(sample_id=f"in-{well}", limit=200)
        places = {each["address"] for each in trace["locations"]}
        assert places == {f"device/library/{well}", "device/pools/B1"}
        assert trace["history"][0]["kind"] == "discarded"


def test_a_list_of_samples_that_is_cut_short_says_so_and_leads_to_the_rest(pooler, monkeypatch):
    monkeypatch.setattr(views, "SAMPLES_PER_PAGE", 900)
    other = [*POOL[:-1], {"sample_id": "z"}]
    wells = {"A1:B1": {"volume_ul": 5, "samples": POOL}, "A2": {"volume_ul": 5, "samples": other}}
    load(pooler, "pools", "plate6", wells=wells)
    for shown in (
        pooler.agent.get_container("pools"),
        pooler.agent.list_containers()["labware"][-1],
    ):
        cut = {g["wells"]: len(g["samples"]) for g in shown["contents"] if g.get("more_samples")}
        assert cut == {"A1:B1": 20, "A2": 20}
    listed, cursor = [], None
    for _ in range(3):
        page = pooler.agent.get_container("pools/A2", cursor=cursor)
        listed, cursor = listed + page["samples"], page["next_cursor"]
    assert ([s["sample_id"] for s in listed], cursor) == ([s["sample_id"] for s in other], None)


def test_a_well_whose_mixture_the_journal_lacks_is_still_read_and_says_so(new_lab):
    lab = new_lab(TWO_ROBOTS)
    lab.operator.load_labware(device_id="right", name="p", type="plate6", volume_ul=5, samples=POOL)
    shut_down(lab)
    with opened(tables(lab)) as connection, keeping_seal(connection):  # As damage would.
        connection.execute("DELETE FROM mixtures")
    (sample,) = lab.client().get_container("p/A1")["samples"]
    assert sample["sample_id"] == "(samples not on record)"


def test_an_export_has_every_sample_and_importing_it_changes_nothing(new_lab, tmp_path):
    lab, file = new_lab(TWO_ROBOTS), tmp_path / "pools.csv"
    lab.operator.load_labware(device_id="right", name="p", type="plate6", volume_ul=5, samples=POOL)
    lab.operator.set_container(
        container_id="p",
        note="Split.",
        wells={
            f"{row}{column}": {"samples": POOL[column : 1990 + (row == "A")]}
            for row in "AB"
            for column in (1, 2, 3)
        },
    )
    assert cli(lab, "containers", "right/p", "--export", file).returncode == 0
    with file.open(encoding="utf-8-sig") as rows:
        in_b3 = [row["sample"] for row in csv.DictReader(rows) if row["well"] == "B3"]
    assert in_b3 == [each["sample_id"] for each in POOL[3:1990]]
    assert "would change: 0" in cli(lab, "containers", "--import", file, "--check").stdout


def test_a_pool_that_format_1_stored_is_read_poured_and_traced(new_lab):
    lab = stored_lab(new_lab, "1")
    # Format 1 lists every sample in the well itself.
    shares = {each["sample_id"]: {"fraction": "0.0005"} for each in POOL}
    well = json.dumps({"volume_ul": "40", "samples": shares})
    with closing(sqlite3.connect(lab.folder.journal)) as journal, journal:
        query = "INSERT INTO wells SELECT labware_id, 'B3', ? FROM labware WHERE barcode = '0042'"
        journal.execute(query, (well,))

    move = {"source": "spare/B3", "target": "spare/A3", "volume": 12.5}
    assert lab.agent.run("right", "robot.transfer", {"moves": [move]})["status"] == "succeeded"
    lab.kill_server()
    agent = lab.client()
    fractions = [each["fraction"] for each in agent.get_container("spare/A3")["samples"]]
    assert fractions == [0.5] + [0.00025] * 2000
    places = agent.trace_sample(sample_id="s1999")["locations"]
    assert {each["address"] for each in places} == {"right/spare/A3", "right/spare/B3"}
