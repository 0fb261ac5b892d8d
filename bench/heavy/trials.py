"""Sending heavy requests through the interfaces, while another client sends e-stops."""

import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bench.heavy.cases import Case, cases
from bench.heavy.stock import TOML, Stock
from bench.http_client import HttpClient
from bench.mcp_client import PROTOCOL_VERSION
from bench.watch import Stopper, watched_lab
from benchgate.api.operations import OPERATIONS

TARGET_S = 0.05
SETTLING_S = 0.05
"""How long stops are still timed after a reply, while the server frees what it used."""


class Interface(NamedTuple):
    transport: str
    protocol: str


class Trial(NamedTuple):
    what: str
    outcomes: set[str]
    """`ok`, and the codes of refusals."""
    taken_s: float
    delay_s: float
    """The longest that a stop took to reach the driver."""
    cpu_s: float
    """The most processor time that the server used while a stop was on its way."""

    def __str__(self) -> str:
        return (
            f"{self.what}: {', '.join(sorted(self.outcomes))} in {self.taken_s:.1f} s; "
            f"stop {self.delay_s * 1000:.0f} ms, CPU {self.cpu_s * 1000:.0f} ms"
        )


def trials(
    scratch: Path, operation: str | None = None, *, everywhere: bool, percent: int = 100
) -> Iterator[Trial]:
    """Unless `everywhere`, most cases go through one interface, and the interfaces take turns."""
    with (
        watched_lab(scratch, TOML) as lab,
        lab.client(lab.operator_token) as operator,
        Stopper(lab) as stopper,
    ):
        stock, server = Stock(operator), lab.server() | {"token": lab.operator_token}
        chosen = [case for case in cases(stock) if operation in (None, case.operation)]
        for number, case in enumerate(chosen[:: max(1, 100 // percent)]):
            offered = _interfaces(case)
            if not (everywhere or case.everywhere):
                offered = [offered[number % len(offered)]]
            for interface in offered:
                yield _trial(server, stopper, case, interface)
                stock.tidy(case.operation)


def _interfaces(case: Case) -> list[Interface]:
    has_tool = OPERATIONS[case.operation].is_tool and case.how != "in a batch"
    pipelined = case.how == "pipelined" and case.count > 1
    return [
        Interface(transport, protocol)
        for transport in (("link",) if pipelined else ("link", "HTTP"))
        for protocol in (("rpc", "mcp") if has_tool else ("rpc",))
    ]


def _trial(server: dict[str, Any], stopper: Stopper, case: Case, interface: Interface) -> Trial:
    method, params = case.operation, case.params()
    if interface.protocol == "mcp":
        method, params = "tools/call", {"name": method, "arguments": params}
    text = msgspec.Raw(msgspec.json.encode(params))
    requests = [_request(method, text, id=number) for number in range(case.count)]
    connections = {
        "pipelined": [requests],
        "in a batch": [[b"[%s]" % b",".join(requests)]],
        "on a connection each": [[request] for request in requests],
    }[case.how]
    exchange = _over_link if interface.transport == "link" else _over_http

    stopper.delays()
    began_s = time.perf_counter()
    with ThreadPoolExecutor(len(connections)) as pool:
        replies = list(pool.map(lambda sent: exchange(server, interface, sent), connections))
    taken_s = time.perf_counter() - began_s
    time.sleep(SETTLING_S)
    delay_s, cpu_s = map(max, zip(*stopper.delays(), strict=True))

    many = f", {case.count} {case.how}" if case.count > 1 else ""
    what = f"`{case.operation}`, {case.what}{many} ({', '.join(interface)})"
    outcomes = {code for each in replies for reply in each for code in _outcomes(reply)}
    return Trial(what, outcomes, taken_s, delay_s, cpu_s)


def _request(method: str, params: object, **more: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", **more, "method": method, "params": params})


def _over_link(server: dict[str, Any], interface: Interface, requests: list[bytes]) -> list[bytes]:
    host, _, port = server["link"].rpartition(":")
    opening = [msgspec.json.encode({"token": server["token"], "protocol": interface.protocol})]
    if interface.protocol == "mcp":
        about = {"protocolVersion": PROTOCOL_VERSION, "clientInfo": {"name": "b", "version": "1"}}
        opening.append(_request("initialize", about | {"capabilities": {}}, id="first"))
    with (
        socket.create_connection((host, int(port))) as link,
        link.makefile("rb") as replies,
        ThreadPoolExecutor(1) as sender,
    ):
        for line in opening:
            link.sendall(line + b"\n")
            replies.readline()
        sender.submit(link.sendall, b"\n".join([*requests, b""]))
        return [replies.readline() for _ in requests]


def _over_http(server: dict[str, Any], interface: Interface, requests: list[bytes]) -> list[bytes]:
    with closing(HttpClient(server)) as client:
        return [client.exchange(f"/{interface.protocol}", request) for request in requests]


def _outcomes(reply: bytes) -> Iterator[str]:
    decoded = msgspec.json.decode(reply)
    for each in decoded if isinstance(decoded, list) else [decoded]:
        match each:
            case {"error": {"data": {"code": code}}}:
                yield code
            case {"result": {"structuredContent": {"error": {"code": code}}}}:
                yield code
            case _:
                yield "ok" if "result" in each else "internal_error"
