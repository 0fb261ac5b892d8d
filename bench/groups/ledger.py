"""A lab with many devices, and a ledger with many wells."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from pathlib import Path
from time import perf_counter

import msgspec

from bench.http_client import HttpClient
from bench.lab import Lab, require_success, simulated_lab
from bench.report import Comparison, Cost, kilobytes
from bench.timing import medians, timed
from benchgate import Client
from benchgate.cli.setup import write_lab

TITLE = "Many devices, and many wells"

DEVICES = 1000
PLATES = 2605
"""With 384 wells each, just over a million."""
BYTES_ALLOWED = 6000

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
