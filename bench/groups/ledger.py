"""A lab with many devices, and a ledger with many wells."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import msgspec

from bench import PROGRAMS
from bench.http_client import HttpClient
from bench.lab import WELLS, Lab, require_success, simulated_lab
from bench.report import Comparison, Cost, kilobytes
from bench.timing import medians, timed
from benchgate import Client
from benchgate.cli.setup import write_lab
from benchgate.journal.format import tables_of

TITLE = "Many devices, and many wells"

DEVICES = 1000
PLATES = 2605
"""With 384 wells each, just over a million."""
BYTES_ALLOWED = 6000
POOLED = 10_000
POOL_BYTES_ALLOWED = 2_000_000

DISPENSER = "lab.device-01"
DROP = {
    "target_container_id": "vial-1",
    "source_container_id": "stock",
    "volume": {"value": 0.001, "unit": "mL"},
}
_DRIVERS = ("demo-heater", "demo-reader", "demo-dispenser")
_PLATE_TYPE = '\n[labware_types.plate]\nkind = "plate"\nrows = 16\ncolumns = 24\ncapacity_ul = 99\n'


def measure(scratch: Path) -> Iterator[Comparison]:
    with ExitStack() as stack:
        demo = stack.enter_context(_demo_lab(scratch / "demo"))
        crowds = {
            words: stack.enter_context(_demo_lab(scratch / f"crowd-{differing}", _crowd(differing)))
            for words, differing in (("alike", False), ("each with its own settings", True))
        }
        for first, how in ((True, "First start"), (False, "Restart")):
            rounds = {
                n: partial(_start, lab, first) for n, lab in ({"demo": demo} | crowds).items()
            }
            times = medians(rounds, 3)
            for words in crowds:
                what = f"{how}, {DEVICES:,} more devices, {words}"
                yield Comparison(what, times[words], "the demo lab", times["demo"], Cost(3))
        yield _disclosure(crowds["alike"])
        yield _not_modified(demo)
    yield _full_ledger(scratch)
    yield from _pooling(scratch)


def _demo_lab(root: Path, more: str = "") -> AbstractContextManager[Lab]:
    write_lab(root, "demo")
    return simulated_lab(root, Lab(root).folder.lab_file.read_text(encoding="utf-8") + more)


def _crowd(differing: bool) -> str:
    return "".join(
        f'\n[devices.device-{number}]\ndriver = "{_DRIVERS[number % 3]}"\nmode = "mock"\n'
        + f"settings.serial = {number}\n" * differing
        for number in range(DEVICES)
    )


def _start(lab: Lab, first: bool) -> list[float]:
    """From launch until every driver has loaded. A first start has no journal and no cache."""
    if first:
        shutil.rmtree(lab.folder.state, ignore_errors=True)
    began = perf_counter()
    with lab.client() as client:
        while not all(device["capability_count"] for device in client.list_devices()):
            if perf_counter() - began > 300:
                raise RuntimeError("Some drivers never loaded.")
    elapsed = perf_counter() - began
    lab.shut_down()
    return [elapsed]


def _disclosure(lab: Lab) -> Comparison:
    with lab.mcp() as mcp:
        mcp.greet()
        found = mcp.call("search_capabilities", {"query": "add liquid to a vial"})
        best = found["data"]["capabilities"][0]
        if best["capability_id"] != "example_dispenser.dispense":
            raise RuntimeError(f"The search found something else: {best}")
        wanted = {"device_id": best["device_ids"][0], "capability_id": best["capability_id"]}
        size = len(msgspec.json.encode([found, mcp.call("describe_capability", wanted)]))
    what = "Finding and reading one capability among them"
    return Comparison(what, size, "the allowance", BYTES_ALLOWED, Cost(1), kilobytes)


def _not_modified(lab: Lab) -> Comparison:
    with lab.client() as client:
        revision = client.describe_device(DISPENSER)["descriptor_revision"]
    device = {"device_id": DISPENSER}
    with closing(HttpClient(lab.server())) as http:
        ask = partial(http.post, "/rpc", "fsp/get_capabilities", device | {"if_revision": revision})
        if ask()["result_type"] != "not_modified":
            raise RuntimeError("The revision did not match.")
        read = partial(http.post, "/rpc", "get_device_state", device)
        times = medians({"ask": timed(ask, 5), "read": timed(read, 5)}, 2000)
    return Comparison("`not_modified`", times["ask"], "a state read", times["read"], Cost(1))


def _full_ledger(scratch: Path) -> Comparison:
    with (
        _demo_lab(scratch / "empty") as empty,
        _demo_lab(scratch / "full", _PLATE_TYPE) as full,
        empty.client() as to_empty,
        full.client() as to_full,
    ):
        for number in range(PLATES):
            # A range gives each well a record of its own, and an entry in the history.
            wells = {"A1:P24": {"volume_ul": 50, "sample": f"sample-{number}"}}
            plate = {"device_id": DISPENSER, "name": f"plate-{number}", "type": "plate"}
            to_full.simulate_operator("load_labware", plate | {"wells": wells})
        clients = {"empty": to_empty, "full": to_full}
        times = medians({n: timed(partial(_dispense, c), 20) for n, c in clients.items()}, 30)
    what = "A dispense, with a million wells on its device"
    return Comparison(what, times["full"], "the demo lab", times["empty"], Cost(1.2))


def _dispense(client: Client) -> None:
    require_success(client.run(DISPENSER, "example_dispenser.dispense", DROP))


def _pooling(scratch: Path) -> Iterator[Comparison]:
    few = POOLED // 4
    small, _ = _pool_and_dispense(scratch / "small-pool", few)
    large, added = _pool_and_dispense(scratch / "large-pool", POOLED)
    for how, time in large.items():
        what = f"Pooling {POOLED:,} samples, {how}"
        yield Comparison(what, time, f"four times {few:,}", 4 * small[how], Cost(1.3))
    what = "What dispensing that pool into 96 filled wells adds to the journal"
    yield Comparison(what, added, "the allowance", POOL_BYTES_ALLOWED, Cost(1), kilobytes)


def _pool_and_dispense(root: Path, count: int) -> tuple[dict[str, float], int]:
    """The seconds that pooling takes, and the bytes that dispensing the pool then adds."""
    root.mkdir()
    shutil.copy(PROGRAMS / "pooler.py", root)
    table = '[devices.bot]\ndriver = "pooler:Pooler"\nmode = "mock"\nlabware.pool.type = "tube"\n'
    with simulated_lab(root, table) as lab, lab.client() as client:

        def load(name: str, wells: list[str]) -> list[str]:
            contents = {well: {"volume_ul": 50, "sample": f"{name}-{well}"} for well in wells}
            plate = {"device_id": "bot", "name": name, "type": "plate", "wells": contents}
            client.simulate_operator("load_labware", plate)
            return [f"{name}/{well}" for well in wells]

        def request(sources: list[str], targets: list[str]) -> dict[str, Any]:
            moves = [{"source": a, "target": b, "volume": 1} for a in sources for b in targets]
            asked = {"device_id": "bot", "capability_id": "pooler.transfer"}
            return asked | {"arguments": {"moves": moves}}

        plates = range(0, count, len(WELLS))
        pooling = request([w for n in plates for w in load(f"p{n}", WELLS[: count - n])], ["pool"])
        (rehearsed,) = timed(partial(client.check_execution, pooling), 1)()
        (run,) = timed(lambda: require_success(client.run(**pooling)), 1)()
        dispensing = request(["pool"], load("assay", WELLS))
        before = _journal_bytes(lab)
        require_success(client.run(**dispensing))
        if len(client.get_container("assay/H12")["samples"]) < count:
            raise RuntimeError("The pool has lost samples.")
        return {"rehearsed": rehearsed, "run": run}, _journal_bytes(lab) - before


def _journal_bytes(lab: Lab) -> int:
    """Of the log and its tables together."""
    query = """
        SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size
    """
    with lab.client() as client:
        client.list_events(limit=1)  # So that the tables have caught up.
    size = 0
    for path in (lab.folder.journal, tables_of(lab.folder.journal)):
        with closing(sqlite3.connect(path)) as file:
            size += file.execute(query).fetchone()[0]
    return size
