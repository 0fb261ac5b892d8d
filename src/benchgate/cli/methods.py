"""`methods` and `method`."""

from argparse import Namespace
from collections.abc import Iterator

from benchgate.cli.arguments import arguments_of
from benchgate.cli.devices import input_lines
from benchgate.cli.output import agreed, compact, indented, show, table
from benchgate.cli.plan_lines import rehearsal_lines
from benchgate.cli.plans import _see_through, _tell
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
        plan = {"name": given.name, "steps": [{"method": given.name, "arguments": arguments}]}
        forecast = lab.check_plan(plan)
        if given.check or not (forecast["ready"] or given.key):
            show(given, forecast, rehearsal_lines)
            return int(not forecast["ok" if given.check else "ready"])
        _tell(given, rehearsal_lines(forecast))
        has_hardware = any(device["physical_execution"] for device in lab.list_devices())
        if not agreed(given, "Run it?", moves_hardware=has_hardware):
            return 1
        return _see_through(given, lab, lab.submit_plan(plan, idempotency_key=given.key))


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
