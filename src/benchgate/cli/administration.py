"""`reload`, `shutdown`, `benches` and `token`."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator

from msgspec import to_builtins

from benchgate.cli.output import moment, say, show, table
from benchgate.cli.terminal import Terminal
from benchgate.config.folder import LabFolder
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.platform import ProcessLock


def reload(given: Namespace) -> int:
    with Terminal(given) as lab:
        outcome = lab.reload()
    show(given, outcome, _reload_lines)
    return int(bool(outcome["not_applied"]))


def _reload_lines(outcome: JsonObject) -> Iterator[str]:
    for change in ("added", "changed", "removed"):
        if outcome[change]:
            yield f"{change.capitalize()}: {', '.join(outcome[change])}"
    yield from (f"Not applied to {name}: {why}." for name, why in outcome["not_applied"].items())
    yield from (f"Unavailable, {name}: {why}" for name, why in outcome["unavailable"].items())
    if not any(outcome.values()):
        yield "Nothing has changed."


def shutdown(given: Namespace) -> int:
    with Terminal(given, start=False) as lab:
        lock = ProcessLock(lab.folder.server_lock)
        owner = None if lab.url else lock.owner()
        try:
            outcome = lab.shutdown(given.now)
        except Refusal as refusal:
            if refusal.code != "not_running":
                raise
            show(given, {"active_run_ids": []}, lambda _: ["The server is not running."])
            return 0
    if outcome["active_run_ids"] and not given.now:
        say(f"Waiting for {', '.join(outcome['active_run_ids'])}. --now would stop it.", sys.stderr)
    while owner and lock.owner() == owner:
        time.sleep(0.02)
    show(
        given, outcome, lambda _: ["The server is ending." if lab.url else "The server has ended."]
    )
    return 0


def benches(given: Namespace) -> int:
    with Terminal(given) as lab:
        show(
            given,
            lab.forget_bench(given.forget) if given.forget else lab.list_benches(),
            _bench_lines,
        )
    return 0


def _bench_lines(fleet: JsonObject) -> Iterator[str]:
    yield (
        f"This is bench {fleet['bench']}."
        if fleet["joined"]
        else f"This lab is in no fleet now: {fleet['fault']}"
    )
    rows = [
        (
            other["bench"],
            "reachable"
            if other["reachable"]
            else "UNREACHABLE, stop not delivered"
            if other["stop_owed"]
            else "UNREACHABLE",
            moment(other["last_seen_at"]),
            other["device_count"],
        )
        for other in fleet["others"]
    ]
    yield from table(rows, "BENCH", "STATE", "LAST SEEN", "DEVICES") if rows else ()


def create_token(given: Namespace) -> int:
    with Terminal(given) as lab:
        show(given, lab.create_token(given.name, given.role), _token_lines)
    return 0


def _token_lines(made: JsonObject) -> Iterator[str]:
    say(f"The {made['role']} token of {made['name']}. It will not be shown again.", sys.stderr)
    yield made["token"]


def list_tokens(given: Namespace) -> int:
    with Terminal(given) as lab:
        listed = lab.list_tokens()
    rows = [
        (t["name"], t["role"], moment(t["created_at"]), t["created_by"]) for t in listed["tokens"]
    ]
    show(given, listed, lambda _: table(rows, "NAME", "ROLE", "CREATED", "BY"))
    return 0


def revoke_token(given: Namespace) -> int:
    with Terminal(given) as lab:
        show(given, lab.revoke_token(given.name), lambda token: [f"Revoked {token['name']}."])
    return 0


def recover_token(given: Namespace) -> int:
    import asyncio

    from benchgate.lab.access import recover_operator
    from benchgate.serve.main import AlreadyServed, own

    folder = LabFolder(given.lab)
    try:
        lock = own(folder)
    except AlreadyServed:
        owner = ProcessLock(folder.server_lock).owner()
        message = (
            f"Stop the lab's server first: with no token, end process {owner} through the "
            "operating system."
        )
        raise Refusal("forbidden", message) from None
    try:
        show(given, to_builtins(asyncio.run(recover_operator(folder, given.name))), _token_lines)
    finally:
        lock.release()
    return 0
