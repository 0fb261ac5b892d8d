"""Every heavy request: those that are generated, and those that only a person would think of."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from bench.heavy.generated import BYTES, NUMBER, VALUES, Generator, repeated
from bench.heavy.stock import LONG_PATH, LONG_PLAN, PLATE, ROW, TRANSFER_MANY, Stock, move
from bench.lab import DEVICE, HEADINGS, MOVE, WELLS, submitting
from bench.star import scattered_moves, scattered_rows
from bench.tour import STAR
from benchgate.api.operations import OPERATIONS
from benchgate.serve.jsonrpc import MAX_IN_BATCH

Params = dict[str, Any]


class Case(NamedTuple):
    operation: str
    what: str
    params: Callable[[], Params]
    count: int = 1
    how: Literal["pipelined", "in a batch", "on a connection each"] = "pipelined"
    everywhere: bool = False
    """Whether it loads the interface itself, and so must go through each."""


def cases(stock: Stock) -> list[Case]:
    """In the table's order. `shutdown` is left out, since it would end the lab."""
    generator, written = Generator(stock.example), list(_written(stock))
    return [
        case
        for name, operation in OPERATIONS.items()
        if name != "shutdown"
        for case in (
            *(case for case in written if case.operation == name),
            *(Case(name, what, make) for what, make in generator.inputs(operation)),
        )
    ]


def _written(stock: Stock) -> Iterator[Case]:
    for operation, table in (
        ("check_execution", _DRY_RUNS),
        ("check_plan", _PLANS),
        ("set_container", _CORRECTIONS),
        ("check_worklist", _WORKLISTS),
    ):
        yield from (Case(operation, what, make) for what, make in table.items())
    yield from _pooled(stock)
    yield from _many_at_once(stock)

    def page_of_large_runs() -> Params:
        return {"limit": 1000} if stock.run_id else {}

    def with_run() -> Params:
        return {"run_id": stock.run_id}

    def with_plan() -> Params:
        return {"plan_id": stock.plan_id}

    yield Case("check_execution", "empty lists", _awkward, everywhere=True)
    yield Case("check_execution", "a long path", lambda: _follow(LONG_PATH), everywhere=True)
    yield Case("submit_execution", "a long path", lambda: submitting("follow", LONG_PATH))
    yield Case("get_execution", "a large run", with_run, everywhere=True)
    yield Case("inspect_execution", "a large run", with_run)
    yield Case("list_executions", "a page of large runs", page_of_large_runs)
    yield Case("submit_plan", "10,000 steps", lambda: {"plan": LONG_PLAN})
    yield Case("submit_worklist", "10,000 rows", lambda: _worklist(scattered_rows(10_000)))
    for operation in ("pause_plan", "cancel_plan", "confirm_step", "resume_plan"):
        yield Case(operation, "a long plan", with_plan)
    yield Case("get_container", "a long address", lambda: {"container_id": "a/" * (BYTES // 2)})
    words = " ".join(map(str, range(270)))
    yield Case("search_capabilities", "many words", lambda: {"query": words})


def _pooled(stock: Stock) -> Iterator[Case]:
    def copies() -> Params:
        plate = stock.pooled.partition("/")[2]
        arguments = {
            "moves": [move(plate, well, "b", well) for well in WELLS],
            "reuse_tips": "always",
        }
        return _request(STAR, TRANSFER_MANY, arguments)

    what = "a pooled plate"
    yield Case("check_execution", what, lambda: {"request": copies()})
    yield Case("check_plan", what, lambda: _plan([copies()] * 4))
    yield Case("get_container", what, lambda: {"container_id": stock.pooled})
    yield Case("list_containers", what, lambda: {"device_id": stock.pooled.partition("/")[0]})
    yield Case("trace_sample", what, lambda: {"container_id": stock.pooled, "limit": 1000})
    yield Case("search_labware", what, lambda: {"limit": 1000} if stock.pooled else {})
    yield Case("search_samples", what, lambda: {"limit": 1000} if stock.pooled else {})
    yield Case("locate_sample", what, lambda: {"sample_id": "A0"} if stock.pooled else {})
    yield Case("list_readings", what, lambda: {"container_id": stock.pooled, "limit": 100})
    yield Case("list_transfers", what, lambda: {"limit": 1000} if stock.pooled else {})


def _many_at_once(stock: Stock) -> Iterator[Case]:
    def transfers() -> Params:
        return _transfer([move("a", well, "b", well) for well in WELLS])

    def manual() -> Params:
        return _plan([{"manual": "m", "set": [{"container_id": PLATE, "volume_ul": 1}] * 208}])

    def step() -> Params:
        return {"request": _request(DEVICE, "stage.move", MOVE)}

    def path() -> Params:
        return _follow({"path": [1.5] * 4000})

    batch, apart = (MAX_IN_BATCH, "in a batch"), "on a connection each"
    yield Case("check_execution", "a plate's transfers", transfers, 300)
    yield Case("check_execution", "a move", step, 900, everywhere=True)
    yield Case("check_execution", "a path", path, *batch)
    yield Case("check_execution", "a path", path, 100, apart, everywhere=True)
    yield Case("check_execution", "empty lists", _awkward, 8, apart)
    yield Case("check_plan", "many corrections", manual, *batch)
    yield Case("set_container", "too many wells", lambda: _corrections(209, volume_ul=1), *batch)
    yield Case("get_execution", "a large run", lambda: {"run_id": stock.run_id}, *batch)
    yield Case("describe_device", "a liquid handler", lambda: {"device_id": STAR}, *batch)


def _request(device_id: str, capability_id: str, arguments: Params) -> Params:
    return {"device_id": device_id, "capability_id": capability_id, "arguments": arguments}


def _follow(arguments: Params) -> Params:
    return {"request": _request(DEVICE, "stage.follow", arguments)}


def _awkward() -> Params:
    return _follow({"path": [[]] * VALUES})


def _transfer(moves: list[Any]) -> Params:
    return {"request": _request(STAR, TRANSFER_MANY, {"moves": moves, "reuse_tips": "always"})}


def _plan(steps: list[Any]) -> Params:
    return {"plan": {"name": "heavy", "steps": steps}}


def _corrections(count: int = 1, **item: Any) -> Params:
    return {"items": [{"container_id": PLATE, **item}] * count, "note": "Looked."}


def _worklist(text: str) -> Params:
    return {"device_id": STAR, "text": text}


_DRY_RUNS = {
    "too many values": lambda: _follow({"path": [[]] * (BYTES // 3)}),
    "deep lists": lambda: _follow({"path": repeated([[[[[[[[[[[[0]]]]]]]]]]]])}),
    "escaped text": lambda: _follow({"path": "\n" * (BYTES // 2)}),
    "wrong moves": lambda: _transfer([{}] * VALUES),
    "many moves": lambda: _transfer(scattered_moves(75_000)),
}
_SET = {"container_id": PLATE, "volume_ul": 1}
_PLANS = {
    "10,000 steps": lambda: {"plan": LONG_PLAN},
    "manual steps": lambda: _plan([{"manual": "m", "set": _SET}] * 10_000),
    "one manual step": lambda: _plan([{"manual": "m", "set": repeated(_SET)}]),
    "unknown steps": lambda: _plan([{"wait_s": 0, "after": ["x"] * 100_000}]),
    "unknown devices": lambda: _plan(repeated(_request(f"d{NUMBER}", "a.b", {}), 10_000)),
    "a dense order": lambda: _plan(
        [{"wait_s": 0, "after": [str(k) for k in range(1, n)]} for n in range(447)]
    ),
}
_CORRECTIONS = {
    "the most wells": lambda: _corrections(208, volume_ul=1),
    "one long range": lambda: _corrections(
        wells={",".join(["A1:H12"] * (BYTES // 7)): {"volume_ul": 1}}
    ),
    "many ranges": lambda: _corrections(
        wells={
            f"A1:H12{' ' * (n % 99)},{' ' * (n // 99)}A1": {"volume_ul": 1} for n in range(20_000)
        }
    ),
}
_WORKLISTS = {
    "100,000 rows": lambda: _worklist(scattered_rows(100_000)) | {"limit": 100_000},
    "blank lines": lambda: _worklist("\n" * (BYTES // 2)),
    "blank rows": lambda: _worklist(HEADINGS + "\n" * (BYTES // 2)),
    "columns": lambda: _worklist(HEADINGS + ",x" * (BYTES // 2) + ROW),
    "one heading many times": lambda: _worklist(HEADINGS + ",x" * 8000 + ",Source Row" * 8000),
    "columns to ignore": lambda: _worklist(HEADINGS + ",mix" * 16_000 + ROW * 100_000),
    "quotes": lambda: _worklist((',"a' * 330 + "\n") * 50),
    "long cells": lambda: _worklist(HEADINGS + (ROW + "1" * 100_000 + "xyz") * 80),
    "unknown plates": lambda: _worklist(
        HEADINGS + "".join(f"\np{n},A1,b,A1,1" for n in range(100_000))
    ),
    "Tecan tips": lambda: _worklist("".join(f"A;p;;;1;;1;;;{n}\n" for n in range(BYTES // 24))),
    "Tecan exclusions": lambda: _worklist("R;p;;;1;1;q;;;1;9;1;;1;1;0" + ";1" * (BYTES // 2)),
}
