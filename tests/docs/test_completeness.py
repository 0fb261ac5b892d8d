"""What the source can say, or be told, has a row in the manual's tables."""

import ast
from functools import cache
from inspect import signature
from typing import get_args

from benchgate.config.labfile import ServerConfig
from benchgate.model.run import Status
from benchgate.model.steps import StepStatus
from benchgate.sdk import Driver
from benchgate.sdk.declarations import CapabilityDeclaration
from tests.docs.pages import ROOT, entries

DOCS = ROOT / "docs"

CODE_AT = {"Refusal": 0, "Error": 0, "violated": 0, "not_found": 0, "unknown": 0, "NotAttached": 1}
"""The position of the code among the arguments of each thing that makes an error."""

KIND_AT = {"event": 0, "_record": 0, "add_evidence": 0, "_amend": 0, "_saving": 1, "saving": 1}
KIND_AT |= {"save_state": 1, "state_changes": 1}
"""The same, for the kind of an event."""


@cache
def nodes():
    files = (ROOT / "src" / "benchgate").rglob("*.py")
    found = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    return [node for node in found if isinstance(node, ast.Call | ast.keyword | ast.Constant)]


def texts(candidates):
    return {n.value for n in candidates if isinstance(n, ast.Constant) and isinstance(n.value, str)}


def arguments(positions):
    """The strings that calls of the named functions are given at those positions."""
    return texts(
        inner
        for node in nodes()
        if isinstance(node, ast.Call)
        and (at := positions.get(ast.unparse(node.func).rpartition(".")[2])) is not None
        for given in node.args[at : at + 1]
        for inner in ((given.body, given.orelse) if isinstance(given, ast.IfExp) else (given,))
    )


def test_every_error_code_is_documented():
    by_keyword = texts(n.value for n in nodes() if isinstance(n, ast.keyword) and n.arg == "code")
    codes = arguments(CODE_AT) | by_keyword
    assert {"device_busy", "deadline_exceeded", "not_running", "demo_heater_fault"} <= codes
    assert codes - entries(DOCS / "errors.md") == set(), "Add a row for each to docs/errors.md."


def test_every_documented_error_code_is_in_the_source():
    assert entries(DOCS / "errors.md") - texts(nodes()) == set()


def test_every_kind_of_event_is_documented():
    kinds = arguments(KIND_AT)
    assert {"refused", "device.lost", "run.resolved", "plan.paused", "container.set"} <= kinds
    kinds |= {f"run.{status}" for status in get_args(Status)}
    kinds |= {f"step.{status}" for status in get_args(StepStatus)}
    assert kinds - entries(DOCS / "events.md") == set(), "Add a row for each to docs/events.md."


def test_every_key_of_the_server_table_is_documented():
    assert set(ServerConfig.__struct_fields__) - entries(DOCS / "running-a-lab.md") == set()


def test_everything_that_a_driver_can_declare_is_documented():
    declared = {*Driver.__annotations__, *CapabilityDeclaration.__annotations__}
    declared -= signature(Driver).parameters.keys()  # An instance is given those.
    assert declared - entries(DOCS / "writing-a-driver.md") == set()
