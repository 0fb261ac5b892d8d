"""The console's pages over a long history, and what open consoles cost the lab's work.

A load is from navigation until the document is complete and painted, in Chromium; serving is one
GET. The 100,000 runs are copies of a real one, written straight to the journal. The ten consoles
are a program that follows the stream and fetches pages at the console's pace, since ten browsers on
the same two cores would measure the browsers. A stalled one asks for both and reads neither, though
in 20 s it may not fill the socket's buffer.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from time import perf_counter
from uuid import uuid4

import httpx2
import msgspec
import psutil
from playwright.sync_api import Page, sync_playwright

from bench import PROGRAMS
from bench.child import Caller
from bench.lab import DEVICE, MOVE, Lab, require_success, running_lab
from bench.report import Comparison, Cost, megabytes, per_second
from bench.timing import medians, timed
from benchgate import Client
from benchgate.journal import changes
from benchgate.journal.offline import writing
from benchgate.model.ledger.grid import row_name
from benchgate.model.run import ExecutionRecord, RunMetadata

TITLE = "The console"

RUNS = 100_000
FULL_PAGE = 25
PLAN_STEPS = 1000
DEVICES = [DEVICE, *(f"stage-{number}" for number in range(7))]
PAGES = {
    "the overview": "/",
    "a device": f"/devices/{DEVICE}",
    "the runs": "/runs",
    "a search that every run matches": "/runs?query=move",
    "a search that none does": "/runs?query=move+nothing",
}
WATCHED = ["/"] * 5 + [f"/devices/{DEVICE}"] * 2 + ["/runs"] * 2 + ["/deck"]
ROUND_S = 1.5
CHROMIUM = shutil.which("chromium")
SHOWN_MS = """() => {
    const [painted] = performance.getEntriesByName("first-contentful-paint");
    const [loaded] = performance.getEntriesByType("navigation");
    return painted && Math.max(painted.startTime, loaded.domComplete);
}"""


def measure(scratch: Path) -> Iterator[Comparison]:
    with ExitStack() as stack:
        empty, short, long = (stack.enter_context(_lab(scratch, n)) for n in (0, FULL_PAGE, RUNS))
        yield from _served(long, short)
        if CHROMIUM:
            yield from _in_a_browser(long, empty)
            yield from _long_plan(short)
            yield from _large_plate(scratch)
        else:
            yield Comparison("Chromium is not installed", None, "an empty lab", None, Cost(1.5))
        yield from _while_watched(empty)


@contextmanager
def _lab(scratch: Path, runs: int) -> Iterator[Lab]:
    (scratch / str(runs)).mkdir()
    with running_lab(scratch / str(runs), DEVICES) as lab:
        if runs:
            with lab.client() as client:
                record = msgspec.convert(client.run(DEVICE, "stage.move", MOVE), ExecutionRecord)
                lab.shut_down()
                _copy(lab, record, runs)
                require_success(client.list_executions(limit=1)["runs"][0])
        yield lab


def _copy(lab: Lab, first: ExecutionRecord, runs: int) -> None:
    """Write the runs and their events as the server would have, in one commit."""
    terms, replace = RunMetadata(submitted_by="local-agent", deadline_s=60), msgspec.structs.replace
    with writing(lab.folder.journal) as journal:
        for first_number in range(2, runs + 1, 1000):
            batch = []
            for number in range(first_number, min(first_number + 1000, runs + 1)):
                arguments = {"position": number / 1000}
                request = replace(first.request, idempotency_key=str(number), arguments=arguments)
                record = replace(
                    first, run_id=str(uuid4()), request=request, effective_arguments=arguments
                )
                batch.append(changes.run_added(number, record, terms, changes.as_json(arguments)))
                for kind in ("run.accepted", "run.running", "run.succeeded"):
                    batch.append(changes.event(kind, "local-agent", DEVICE, record.run_id))
            journal.write(*batch)


def _link(lab: Lab) -> str:
    with lab.client() as client:
        return lab.server()["url"] + client.create_sign_in_link()["path"]


@contextmanager
def _signed_in(lab: Lab) -> Iterator[httpx2.Client]:
    url = lab.server()["url"]
    with httpx2.Client(base_url=url, headers={"Origin": url}, trust_env=False) as web:
        web.post("/sign-in", data={"secret": _link(lab).partition("#")[2]}).raise_for_status()
        yield web


@contextmanager
def _browser(*labs: Lab) -> Iterator[tuple[Page, list[str]]]:
    """A tab that is signed in to each lab, and the URL under which it is."""
    quiet = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet).new_page()
        urls = []
        for lab in labs:
            tab.goto(_link(lab))
            tab.wait_for_selector("#nav")
            urls.append(tab.url.removesuffix("/"))
        yield tab, urls


def _load(tab: Page, url: str, selector: str = "#nav", count: int = 1) -> list[float]:
    """The time that it takes to show a page, which must have so many of some element."""
    if not tab.goto(url).ok or tab.locator(selector).count() < count:
        raise RuntimeError(f"{url} was not shown whole.")
    return [tab.wait_for_function(SHOWN_MS).json_value() / 1000]


def _in_a_browser(long: Lab, empty: Lab) -> Iterator[Comparison]:
    with _browser(long, empty) as (tab, roots):
        urls = dict(zip(("long", "empty"), roots, strict=True))
        for name, path in PAGES.items():
            times = medians({n: partial(_load, tab, url + path) for n, url in urls.items()}, 15)
            what = f"Chromium loads {name}, {RUNS:,} runs"
            yield Comparison(what, times["long"], "an empty lab", times["empty"], Cost(1.5))


def _large_plate(scratch: Path) -> Iterator[Comparison]:
    """Each of its wells has a sample of its own."""
    chip = '[labware_types.chip]\nkind = "plate"\nrows = 32\ncolumns = 48\ncapacity_ul = 10\n'
    names = (f"{row_name(row)}{column + 1}" for row in range(32) for column in range(48))
    wells = {name: {"volume_ul": 5, "sample": f"sample-{name}"} for name in names}
    with (
        running_lab(scratch / "plate", [DEVICE], more_toml=chip) as lab,
        _browser(lab) as (tab, (root,)),
    ):
        with lab.client(lab.operator_token) as client:
            done = client.load_labware(device_id=DEVICE, name="chip", type="chip", wells=wells)
        url = f"{root}/labware/{done['labware'][0]['container_id']}"
        shown_s = medians({"plate": partial(_load, tab, url, ".well", len(wells))}, 15)["plate"]
    yield Comparison("Chromium shows a 1536-well plate", shown_s, "the limit", 0.3, Cost(1))


def _served(long: Lab, short: Lab) -> Iterator[Comparison]:
    """The server's part alone. Both pages have as many rows, so only the history differs."""
    with _signed_in(long) as to_long, _signed_in(short) as to_short:
        for name, path in PAGES.items():
            webs = {"long": to_long, "short": to_short}
            times = medians({n: timed(partial(_get, web, path), 5) for n, web in webs.items()}, 20)
            what = f"Serving {name}, {RUNS:,} runs"
            yield Comparison(what, times["long"], f"{FULL_PAGE} runs", times["short"], Cost(1.5))


def _long_plan(lab: Lab) -> Iterator[Comparison]:
    """It is under way, on every device, with a wait before each move."""
    move = {"capability_id": "stage.move", "arguments": MOVE}
    moves = [move | {"device_id": DEVICES[n % len(DEVICES)]} for n in range(PLAN_STEPS // 2)]
    steps = [step for each in moves for step in ({"wait_s": 600}, each)]
    with lab.client() as client, _browser(lab) as (tab, (root,)):
        plan_id = client.submit_plan({"name": "Long", "steps": steps})["plan_id"]
        url = f"{root}/plans/{plan_id}"
        shown_s = medians({"plan": partial(_load, tab, url, ".lanes rect", len(moves))}, 15)["plan"]
        client.cancel_plan(plan_id)
    what = f"Chromium shows the timeline of {PLAN_STEPS:,} steps"
    yield Comparison(what, shown_s, "the limit", 0.3, Cost(1))


def _get(web: httpx2.Client, path: str) -> None:
    web.get(path).raise_for_status()


def _while_watched(lab: Lab) -> Iterator[Comparison]:
    with _signed_in(lab) as web:
        ((name, secret),) = web.cookies.items()
    command = [sys.executable, PROGRAMS / "consoles.py", lab.server()["url"], f"{name}={secret}"]
    resident = psutil.Process(lab.server()["pid"]).memory_info
    with Caller([*command, *WATCHED]) as consoles, lab.client() as client:

        def rate_with(order: str) -> list[float]:
            before = consoles.order(order)
            rate = _rate(client, ROUND_S)
            if consoles.order("close") == before and order == "watch":
                raise RuntimeError("The consoles fetched no page.")
            return rate

        rates = medians({each: partial(rate_with, each) for each in ("watch", "stall", "none")}, 15)
        before = resident().rss
        consoles.order("stall")
        _rate(client, 20)
        after = resident().rss

    for order, how, most in (("watch", "open", 1.1), ("stall", "stalled", 1.05)):
        what = f"Commands, {len(WATCHED)} consoles {how}"
        yield Comparison(what, rates[order], "none", rates["none"], Cost(most), per_second)
    what = "The server's memory, after 20 s of that"
    yield Comparison(what, after, "before", before, Cost(1.05), megabytes)


def _rate(client: Client, for_s: float) -> list[float]:
    """Commands a second, one after another. A median of their times would hide each pause."""
    began, count = perf_counter(), 0
    while (elapsed := perf_counter() - began) < for_s:
        require_success(client.run(DEVICE, "stage.move", MOVE))
        count += 1
    return [count / elapsed]
