"""Clients that stall or flood, with the very token that the e-stop is then sent with."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from statistics import median
from threading import Event
from urllib.parse import urlsplit

import pytest

from soak.scenarios import SIZE
from soak.watching import MAX_LOG_BYTES, NOISY, estop_s, log_bytes, memory_mib, noisy_devices
from tests.support.labs import request
from tests.support.wire import HANDSHAKE, encoded, message

CONNECTIONS = 4
STALLED_CONNECTIONS = 200


def line(value):
    return encoded(value) + b"\n"


def connect(address):
    return socket.create_connection(("127.0.0.1", urlsplit(f"//{address}").port), 30)


@contextmanager
def flooding(lab, sent, *, protocol="rpc", reading=True):
    """Connections that send one message until the block ends. Fails if the flood ends sooner."""
    server = lab.serving()
    opening = line({"token": server["token"], "protocol": protocol})
    if protocol == "mcp":
        opening += line(message("initialize", HANDSHAKE))

    def send(link):
        with suppress(OSError):
            link.sendall(opening)
            for first in range(2, 10**12, 100):
                link.sendall(b"".join(line(sent | {"id": n}) for n in range(first, first + 100)))

    def read(link):
        with suppress(OSError):
            while link.recv(1 << 20):
                pass

    with ExitStack() as stack, ThreadPoolExecutor(2 * CONNECTIONS) as pool:
        links = [stack.enter_context(connect(server["link"])) for _ in range(CONNECTIONS)]
        for link in links:
            link.settimeout(None)
        works = (send, read) if reading else (send,)
        flood = [pool.submit(work, link) for link in links for work in works]
        try:
            yield
            assert not any(each.done() for each in flood), "the flood did not last"
        finally:
            for link in links:
                with suppress(OSError):
                    link.shutdown(socket.SHUT_RDWR)


@contextmanager
def stalling(lab):
    """Connections that stop in the greeting, in the headers and in the body, or never read."""
    server = lab.serving()
    address = urlsplit(server["url"]).netloc
    headers = f"HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {server['token']}\r\n"
    body = "Content-Type: application/json\r\nContent-Length: 1000\r\n\r\n{"
    starts = [
        (server["link"], '{"token": '),
        (address, f"POST /rpc {headers}"),
        (address, f"POST /rpc {headers}{body}"),
        (address, f"GET /events {headers}\r\n"),
    ]
    with ExitStack() as stack:
        for where, start in starts * (STALLED_CONNECTIONS // len(starts)):
            stack.enter_context(connect(where)).sendall(start.encode())
        yield


@contextmanager
def rehearsing(lab):
    """A client that checks one long plan of quick steps after another."""
    client, enough = lab.client(), Event()
    plan = {"name": "long", "steps": [request("quiet", "noisy.rest")] * 10_000}

    def rehearse():
        while not enough.is_set():
            assert client.check_plan(plan)["ok"]

    with ThreadPoolExecutor(1) as pool:
        rehearsals = pool.submit(rehearse)
        try:
            yield
        finally:
            enough.set()
    rehearsals.result()


LISTING = message("tools/call", {"name": "list_devices", "arguments": {}})
ABUSES = {
    "stalling": stalling,
    "rehearsing": rehearsing,
    "queries": lambda lab: flooding(lab, message("list_devices")),
    "refusals": lambda lab: flooding(lab, message("get_execution", {"run_id": "none"})),
    "waits": lambda lab: flooding(lab, message("list_events", {"after": 10**9, "wait_s": 25})),
    "never reading": lambda lab: flooding(lab, message("list_events", {"after": 0}), reading=False),
    "MCP": lambda lab: flooding(lab, LISTING, protocol="mcp"),
    "MCP, never reading": lambda lab: flooding(lab, LISTING, protocol="mcp", reading=False),
}


@pytest.mark.timeout(120 + 2 * SIZE)
@pytest.mark.parametrize("name", ABUSES)
def test_the_estop_answers_throughout_and_the_lab_stays_small(new_lab, name):
    lab = new_lab(noisy_devices("quiet"), NOISY)
    estop_s(lab, "quiet")
    before_mib, stops_s, memory = memory_mib(lab), [], []
    with ABUSES[name](lab):
        for _ in range(SIZE):
            time.sleep(0.05)
            stops_s.append(estop_s(lab, "quiet"))
            memory.append(memory_mib(lab))
    print(
        f"{name}: e-stops {median(stops_s):.3f} s, slowest {max(stops_s):.2f} s, "
        f"memory {max(memory) - before_mib:+.0f} MiB"
    )
    assert max(stops_s) < 1
    assert max(memory) - before_mib < 150
    assert log_bytes(lab) <= MAX_LOG_BYTES
    assert "Traceback" not in lab.folder.log.read_text()
