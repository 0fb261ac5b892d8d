"""The `token` commands: create, list, revoke and recover."""

import sys
from argparse import Namespace
from collections.abc import Iterator

from msgspec import to_builtins

from benchgate.cli.output import moment, say, show, table
from benchgate.cli.terminal import Terminal
from benchgate.config.folder import LabFolder
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.platform import ProcessLock


def create(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        show(given, lab.create_token(given.name, given.role), _secret_lines)
    return 0


def list_in_use(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        show(given, lab.list_tokens(), _listed_lines)
    return 0


def revoke(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        show(given, lab.revoke_token(given.name), lambda token: [f"Revoked {token['name']}."])
    return 0


def recover(given: Namespace) -> int:
    import asyncio

    from benchgate.lab.access.tokens import recover_operator
    from benchgate.serve.main import AlreadyServed, own

    folder = LabFolder(given.lab)
    try:
        lock = own(folder)
    except AlreadyServed:
        owner = ProcessLock(folder.server_lock).owner()
        advice = f"with no token, end process {owner} through the operating system"
        raise Refusal("forbidden", f"Stop the lab's server first: {advice}.") from None
    try:
        show(given, to_builtins(asyncio.run(recover_operator(folder, given.name))), _secret_lines)
    finally:
        lock.release()
    return 0


def _secret_lines(made: JsonObject) -> Iterator[str]:
    """Only the secret goes to standard output, so that a script can take it from there."""
    say(f"The {made['role']} token of {made['name']}. It will not be shown again.", sys.stderr)
    yield made["token"]


def _listed_lines(listed: JsonObject) -> list[str]:
    rows = (
        (token["name"], token["role"], moment(token["created_at"]), token["created_by"])
        for token in listed["tokens"]
    )
    return table(rows, "NAME", "ROLE", "CREATED", "BY")
