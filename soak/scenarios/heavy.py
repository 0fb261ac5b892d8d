"""Requests that are as large and as awkward as the limits allow must not hold up the e-stop."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchgate.serve.intake import MAX_BYTES, MAX_KEYS, MAX_VALUES
from benchgate.serve.jsonrpc import MAX_IN_BATCH
from soak.scenarios import SIZE
from tests.fuzz.conftest import lab
from tests.support.labs import hold, request
from tests.support.wire import encoded, link, outcome

__all__ = ["lab"]

MAX_HELD_S = 1
MISAIMED = {"unknown_method", "unknown_device", "unknown_capability", "forbidden"}
"""Refusals that mean the request never met the code that it was written to load."""
VALUES = MAX_VALUES - 100
HEAD = "Source,Source Well,Target,Target Well,Volume (uL)"
ROW = "\nsource_plate,A1,dest_plate,A1,1"
PLATE = "star-sim/dest_plate"
MOVE = {"source": "source_plate", "source_well": "A1", "target": "dest_plate", "target_well": "A1"}


def many(bytes_each, most=MAX_BYTES):
    """How many parts of a size make a request of `SIZE` percent of a limit."""
    return max(1, min((MAX_BYTES - 1000) // bytes_each, most) * SIZE // 100)


def worklist(text, **options):
    return "check_worklist", {"device_id": "star-sim", "text": text, **options}


def plan(steps):
    return "check_plan", {"plan": {"name": "p", "steps": steps}}


def corrections(count=1, **item):
    return "set_container", {"items": [{"container_id": PLATE, **item}] * count, "note": "n"}


def samples(count):
    return [{"sample_id": f"s{n}"} for n in range(count)]


def check(*asked, **arguments):
    return "check_execution", {"request": request(*asked, **arguments)}


HEAVY = {
    "empty lists": lambda: check("demo-heater", "demo_heater.hold", x=[[]] * many(4, VALUES)),
    "unknown keys": lambda: check(
        "demo-heater", "demo_heater.hold", **{f"k{n}": 0 for n in range(many(15, MAX_KEYS))}
    ),
    "a long name": lambda: ("get_container", {"container_id": "a/" * many(2)}),
    "a long id": lambda: ("get_execution", {"run_id": "/a" * many(2)}),
    "wrong moves": lambda: check(
        "star-sim", "liquid_handler.transfer_many", moves=[{}] * many(4, VALUES)
    ),
    "moves": lambda: check(
        "star-sim",
        "liquid_handler.transfer_many",
        moves=[MOVE | {"volume": 1}] * many(110, VALUES // 6),
    ),
    "steps": lambda: plan([hold()] * many(150, 10_000)),
    "manual steps": lambda: plan(
        [{"manual": "m", "set": {"container_id": PLATE, "volume_ul": 1}}] * many(100, 10_000)
    ),
    "one manual step": lambda: plan(
        [{"manual": "m", "set": [{"container_id": PLATE, "volume_ul": 1}] * many(60, VALUES // 3)}]
    ),
    "unknown steps": lambda: plan([{"wait_s": 0, "after": ["x"] * many(5, 100_000)}]),
    "unknown devices": lambda: plan([hold(device_id=f"d{n}") for n in range(many(150, 10_000))]),
    "a dense order": lambda: plan(
        [
            {"wait_s": 0, "after": [str(k) for k in range(1, n)]}
            for n in range(int(many(4, 200_000) ** 0.5))
        ]
    ),
    "corrections": lambda: corrections(many(100, 2000), volume_ul=1),
    "the most wells": lambda: corrections(many(100, 208), volume_ul=1),
    "too many values": lambda: check("demo-heater", "demo_heater.hold", x=[[]] * many(4)),
    "one long range": lambda: corrections(wells={",".join(["A1:H12"] * many(7)): {"volume_ul": 1}}),
    "many ranges": lambda: corrections(
        wells={
            f"A1:H12{' ' * (n % 99)},{' ' * (n // 99)}A1": {"volume_ul": 1}
            for n in range(many(400))
        }
    ),
    "samples": lambda: corrections(volume_ul=1, samples=samples(many(28, 2000))),
    "rows": lambda: worklist(HEAD + ROW * many(40, 100_000)),
    "blank lines": lambda: worklist("\n" * many(2)),
    "blank rows": lambda: worklist(HEAD + "\n" * many(2)),
    "columns": lambda: worklist(HEAD + ",x" * many(2) + ROW),
    "one heading many times": lambda: worklist(
        HEAD + ",x" * many(2, 8000) + ",Source Row" * many(11, 8000)
    ),
    "columns to ignore": lambda: worklist(
        HEAD + ",mix" * many(4, 16_000) + ROW * many(80, 100_000)
    ),
    "quotes": lambda: worklist((',"a' * 330 + "\n") * 50),
    "a long cell": lambda: worklist(HEAD + (ROW + "1" * 100_000 + "xyz") * many(101_000)),
    "unknown plates": lambda: worklist(
        HEAD + "".join(f"\np{n},A1,dest_plate,A1,1" for n in range(many(40, 100_000)))
    ),
    "Tecan tips": lambda: worklist("".join(f"A;p;;;1;;1;;;{n}\n" for n in range(many(24)))),
    "Tecan exclusions": lambda: worklist("R;p;;;1;1;q;;;1;9;1;;1;1;0" + ";1" * many(2)),
    "a search": lambda: ("search_capabilities", {"query": " ".join(map(str, range(270)))}),
}


BATCHES = {
    "a batch of plans": lambda: plan(
        [{"manual": "m", "set": [{"container_id": PLATE, "volume_ul": 1}] * 208}]
    ),
    "a batch of refused corrections": lambda: corrections(209, volume_ul=1),
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", [*HEAVY, *BATCHES])
def test_a_heavy_request_leaves_the_server_answering(lab, name):
    """Time is the server's own processor time, which a busy machine does not stretch."""
    server, held_s, began = lab.server(), 0, time.monotonic()
    with link(lab, "rpc", lab.operator_token, timeout_s=900) as face, ThreadPoolExecutor(1) as pool:
        asked = [HEAVY[name]()] if name in HEAVY else [BATCHES[name]()] * many(1, MAX_IN_BATCH)
        sent = encoded([face.request(*each) for each in asked])
        assert len(sent) < MAX_BYTES
        answer = pool.submit(face.exchange, sent)
        while not answer.done():
            before = sum(server.cpu_times()[:2])
            lab.agent.get_device_state("demo-heater")
            held_s = max(held_s, sum(server.cpu_times()[:2]) - before)
            time.sleep(0.02)
    reply = answer.result()
    outcomes = map(outcome, reply if isinstance(reply, list) else [reply])
    codes = {"answered" if each["ok"] else each["error"]["code"] for each in outcomes}
    print(
        f"{name}: {len(sent):,} bytes, {', '.join(codes)} in {time.monotonic() - began:.1f} s, "
        f"held {held_s:.2f} s, {server.memory_info().rss >> 20} MiB"
    )
    assert not codes & {"internal_error", *MISAIMED}
    assert held_s < MAX_HELD_S
