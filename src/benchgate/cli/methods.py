"""`methods` and `method`."""

from argparse import Namespace
from collections.abc import Iterator

from benchgate.cli.arguments import arguments_of
from benchgate.cli.devices import input_lines
from benchgate.cli.output import compact, indented, show, table
from benchgate.cli.plans import rehearse_and_run
from benchgate.cli.terminal import Terminal
from benchgate.model.data import JsonObject


def methods(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        listed = lab.list_methods(given.name, in_full=given.json)
    absent = {"input_schema": None, "example": None}
    listed = {"methods": [each | absent | each for each in listed["methods"]]}
    show(given, listed, _account_lines if given.name else _list_lines)
    return 0


def method(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        (account,) = lab.list_methods(given.name)["methods"]
    if given.example and "example" not in account:
        given.usage_error(f"{given.name} has no example")
    example = account["example"] if given.example else {}
    arguments = example | arguments_of(given, account["input_schema"])
    steps = [{"method": given.name, "arguments": arguments}]
    return rehearse_and_run(given, {"name": given.name, "steps": steps})


def _list_lines(listed: JsonObject) -> Iterator[str]:
    rows = (
        (m["name"], m["source"], f"BROKEN: {m['fault']}" if "fault" in m else m["description"])
        for m in listed["methods"]
    )
    yield from table(rows, "METHOD", "FROM", "DOES")


def _account_lines(listed: JsonObject) -> Iterator[str]:
    (account,) = listed["methods"]
    yield f"{account['name']} ({account['source']}, sha256 {account['sha256']})"
    yield from indented(account["description"].splitlines())
    yield from indented(indented(input_lines(account["input_schema"], described=True)))
    if account["example"] is not None:
        yield f"  Example: {compact(account['example'])}"
