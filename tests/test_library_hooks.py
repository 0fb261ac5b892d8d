"""What benchgate relies on in a library beyond its documented interface.

Each of these libraries is pinned to one series in pyproject.toml. Widen a pin once these pass.
"""

import ast
import asyncio
import inspect
import tomllib
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import pytest
from mcp.server.lowlevel import Server
from mcp.shared.dispatcher import DispatchContext
from mcp.types import PROTOCOL_VERSION_META_KEY, CallToolResult
from nats.aio.client import Client as NatsClient
from nats.aio.transport import TcpTransport
from packaging.requirements import Requirement
from packaging.version import Version
from simpleeval import SimpleEval

from benchgate.drivers.pylabrobot import machines
from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.machines.machine import Machine
from benchgate.model.data import Record
from benchgate.model.expression import Expression
from benchgate.model.shapes import ShapeError, matching, parse_as
from benchgate.serve.exchange import Exchange
from benchgate.serve.fleet.broker import Connection
from benchgate.serve.mcp.conversation import Conversation, _AnswersOnly
from tests.drivers.pylabrobot.machines import examples
from tests.support.installed import ROOT


@pytest.mark.parametrize("library", ["mcp", "nats-py", "msgspec", "simpleeval", "pylabrobot"])
def test_the_pin_allows_the_tested_series_and_not_the_next(library):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = map(Requirement, project["dependencies"] + project["optional-dependencies"]["fleet"])
    (allowed,) = (each.specifier for each in wanted if each.name == library)
    tested = Version(version(library))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed


def test_our_dispatch_context_has_all_that_the_mcp_sdk_asks_of_one():
    ours = _AnswersOnly(1)
    names = [name for name in dir(DispatchContext) if not name.startswith("_")]
    assert [name for name in names if not hasattr(ours, name)] == []
    for name in names:
        if inspect.isfunction(theirs := getattr(DispatchContext, name)):
            expected = list(inspect.signature(theirs).parameters)[1:]
            assert list(inspect.signature(getattr(ours, name)).parameters) == expected


@pytest.mark.anyio
@pytest.mark.parametrize("handshake", [True, False])
async def test_the_mcp_sdks_runner_answers_without_its_dispatcher(handshake):
    async def call_tool(context, params):
        call = context.request
        call.content = [call.secret, params.name]
        return CallToolResult(content=[], is_error=False)

    async def call_plainly(call, name):
        call.content = [call.secret, name]
        return True

    conversation = Conversation(Server("lab", on_call_tool=call_tool), "the token", call_plainly)

    async def send(method, params, **rest):
        line = msgspec.json.encode({"jsonrpc": "2.0", "method": method, "params": params, **rest})
        return msgspec.json.decode(await conversation.answer(Exchange([line])) or b"null")

    if handshake:
        client = {"capabilities": {}, "clientInfo": {"name": "host", "version": "1"}}
        await send("initialize", {"protocolVersion": "2025-11-25", **client}, id=0)
        await send("notifications/initialized", {})
        meta = {}
    else:
        capabilities = {"io.modelcontextprotocol/clientCapabilities": {}}
        meta = {"_meta": {PROTOCOL_VERSION_META_KEY: "2026-07-28", **capabilities}}
    reply = await send("tools/call", {"name": "spin", **meta}, id=1)
    assert reply["result"]["structuredContent"] == ["the token", "spin"]
    # A parameter that is not known takes a call through the SDK, which must answer the same.
    assert await send("tools/call", {"name": "spin", "later": 1, **meta}, id=1) == reply
    assert (await send("tools/call", meta, id=2))["error"]["code"] == -32602


def test_nats_closes_through_the_method_and_the_buffers_that_we_take_over():
    theirs, ours = (inspect.signature(kind._close).parameters for kind in (NatsClient, Connection))
    assert [(p.name, p.default) for p in theirs.values()] == [
        (p.name, p.default) for p in ours.values()
    ]
    assert {"_pending", "_pending_data_size", "_transport"} <= vars(NatsClient()).keys()
    assert "_io_writer" in vars(TcpTransport())


@pytest.mark.anyio
@pytest.mark.parametrize("ended_by", ["client", "broker"])
async def test_nats_calls_our_close_however_a_connection_ends(ended_by):
    connected, finished = asyncio.Event(), asyncio.Event()

    async def broker(reader, writer):
        writer.write(b'INFO {"max_payload": 1024}\r\n')
        await reader.readuntil(b"PING\r\n")
        writer.write(b"PONG\r\n")
        await (connected if ended_by == "broker" else connection.lost).wait()
        writer.close()
        finished.set()

    connection = Connection()
    async with await asyncio.start_server(broker, "127.0.0.1", 0) as server, asyncio.timeout(30):
        url = f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await connection.connect(url, allow_reconnect=False, error_cb=connection.record_fault)
        connected.set()
        if ended_by == "client":
            await connection.close()
        await connection.lost.wait()
        await finished.wait()
        await connection.close()


class Well(Record, frozen=True):
    name: Annotated[str, matching(r"^[A-H][0-9]\Z", "a row and a column")]
    lid: Literal["open", "closed"] = "open"


class Deck(Record, frozen=True):
    plates: dict[str, list[Well]]


@pytest.mark.parametrize(
    ("well", "key", "message"),
    [
        ({}, (), "the key 'name' is required"),
        ({"lids": 1}, (), "unknown key 'lids'. Did you mean 'lid'? The keys are: name, lid"),
        ({"name": "Z"}, ("name",), "it must be a row and a column"),
        ({"lid": "ajar"}, ("lid",), "Invalid enum value 'ajar'; the choices are closed, open"),
        ({"name": 1}, ("name",), "Expected `str`, got `int`"),
    ],
)
def test_msgspec_words_its_errors_as_we_read_them(well, key, message):
    with pytest.raises(ShapeError) as caught:
        parse_as({"plates": {"p": [{"name": "A1"}, well]}}, Deck)
    assert (caught.value.violation.path, str(caught.value)) == (("plates", "*", 1, *key), message)


def test_simpleeval_sends_every_name_and_constant_through_its_table_of_nodes():
    assert {ast.Constant, ast.Name, ast.Attribute} <= SimpleEval().nodes.keys()
    # Each is false in floats, so a number that bypassed our handlers would show or raise.
    values = {"tenth": 0.1, "well.volume": 0.3}
    for text in ("3 * 0.1 == 0.3", "tenth * 3 == well.volume", "max(0.1, -tenth) * 3 <= 0.3"):
        assert Expression(text).value(values) is True


PRIVATE_IN_PYLABROBOT = {
    "a4s": "_read_message",
    "atc": "_build_scpi_msg _read_response _scpi_authenticate",
    "bioshake": "_send_command",
    "clariostar": "_wait_for_ready_and_return",
    "cytation": "_read_until",
    "cytomat": "_assemble_command",
    "hamilton": "_id _stop_shaking _wait_for_stop",
    "heraeus-cytomat": "_send_command",
    "infinite-200-pro": "_await_scan_terminal _cleanup_protocol _end_run _frame_command "
    "_pending_bin_events _recover_transport _send_command",
    "inheco-cpac": "_crc8 _generate_packets _read_until_end",
    "liconic": "_send_command",
    "mettler-toledo-wxs205sdu": "_parse_basic_errors",
    "opentrons-usb": "_serial",
    "xpeel": "_send_command",
}
"""By back end: the names that we use of PyLabRobot's object for it, or for its control box."""

VENDORS = {
    variant.backend.name: variant
    for example in vars(examples).values()
    if isinstance(example, examples.Example)
    for variant in example.driver.variants()
    if variant.backend.mode == "hardware"
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", VENDORS)
def test_pylabrobot_has_each_name_that_a_machine_uses_or_replaces(name, monkeypatch):
    """Replacing a method that has been renamed would raise nothing, and undo a repair."""
    monkeypatch.setattr(plr("io.hid"), "USE_HID", True)
    machine = VENDORS[name]("device", "hardware", VENDORS[name].documented().settings)
    ours = [machine.instrument, machine.box]
    theirs = [Machine.make_backend(machine), machine.box]

    for changed, plain in zip(ours, theirs, strict=True):
        assert set(dir(changed)) == set(dir(plain))
        assert set(dir(getattr(changed, "io", None))) == set(dir(getattr(plain, "io", None)))
    assert set(PRIVATE_IN_PYLABROBOT.get(name, "").split()) <= {*dir(theirs[0]), *dir(theirs[1])}


def test_the_machines_use_no_other_private_names_of_pylabrobot():
    used = {
        node.attr
        for file in Path(machines.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[1] != "_"
        if ast.unparse(node.value) not in ("self", "super()")
    }
    assert PRIVATE_IN_PYLABROBOT.keys() <= VENDORS.keys(), "its names would go unchecked"
    assert used == {*" ".join(PRIVATE_IN_PYLABROBOT.values()).split(), "_StreamParser"}
    assert hasattr(plr("plate_reading.tecan.infinite_backend")._StreamParser, "has_pending_bin")
