"""`Client` and `AsyncClient`, by folder and by URL, held to the same behaviour."""

import asyncio
import inspect
import json
import pickle
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from decimal import Decimal

import pytest

from benchgate import AsyncClient, Client
from tests.support.labs import MOCK_PUMP, dose, hold, is_served, refused, stalled_run, until

HOLD = ("demo-heater", "demo_heater.hold", {"target_celsius": 37, "duration_s": 0.01})


class Awaited:
    """An `AsyncClient` on a loop of its own, behind blocking methods that threads may share."""

    def __init__(self, *arguments, **options):
        self._client = AsyncClient(*arguments, **options)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)

    def _await(self, awaitable):
        async def wait():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result()

    def __getattr__(self, name):
        method = getattr(self._client, name)

        def call(*arguments, **params):
            result = method(*arguments, **params)
            if inspect.isasyncgen(result):
                return iter(lambda: self._await(anext(result)), None)
            return self._await(result)

        return call

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._await(self._client.close())
        self._await(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@pytest.fixture(params=[Client, Awaited], ids=["blocking", "async"])
def kind(request):
    return request.param


@pytest.fixture(params=["folder", "url"])
def way(request):
    return request.param


@pytest.fixture
def client(kind, way, demo_lab):
    server = demo_lab.serving()
    where = demo_lab.root if way == "folder" else server["url"] + "/"
    with kind(where, token=server["token"] if way == "url" else None) as client:
        yield client


@contextmanager
def lossy(lab, way, losses, after_loss=lambda: None):
    """Where to find the lab behind a wire that breaks instead of carrying the first replies."""
    server = lab.serving()
    address = server["link"] if way == "folder" else server["url"]
    target = ("127.0.0.1", int(address.rpartition(":")[2]))
    remaining = list(range(losses))

    class Wire(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(target) as onward, suppress(OSError):
                threading.Thread(target=self.forward, args=[onward], daemon=True).start()
                while data := onward.recv(1 << 16):
                    if remaining and (b"jsonrpc" in data or data.startswith(b"HTTP")):
                        remaining.pop()
                        after_loss()
                        break
                    self.request.sendall(data)

        def forward(self, onward):
            with suppress(OSError):
                while data := self.request.recv(1 << 16):
                    onward.sendall(data)
                onward.shutdown(socket.SHUT_WR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Wire) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        address = f"127.0.0.1:{proxy.server_address[1]}"
        lab.folder.server_file.write_text(json.dumps(server | {"link": address}))
        try:
            yield lab.root if way == "folder" else f"http://{address}"
        finally:
            lab.folder.server_file.write_text(json.dumps(server))
            proxy.shutdown()
    assert not remaining


def newest_runs(lab, count):
    return lab.agent.list_executions(limit=count)["runs"]


def test_run_gives_the_final_record_and_every_submission_has_a_key_of_its_own(client):
    asked = hold()
    records = [client.run(*HOLD), *(client.submit_execution(asked, wait_s=25) for _ in range(2))]
    assert [record["status"] for record in records] == ["succeeded"] * 3
    assert len({record["request"]["idempotency_key"] for record in records} - {None}) == 3
    assert asked == hold()
    key = records[0]["request"]["idempotency_key"]
    assert client.run(*HOLD, idempotency_key=key) == records[0]


def test_a_refusal_is_raised_with_its_code_and_details(client):
    with refused("invalid_arguments", "above the maximum of 95") as caught:
        client.submit_execution(hold(target_celsius=96))
    assert caught.value.details["violations"][0]["bound"] == 95
    assert pickle.loads(pickle.dumps(caught.value)).details == caught.value.details


def test_what_json_cannot_carry_is_refused_and_the_client_still_works(client):
    for value, code in [
        (float("nan"), "invalid_arguments"),
        (Decimal("Infinity"), "invalid_arguments"),
        (object(), "invalid_arguments"),
        ("\ud800", "invalid_arguments"),
        ("x" * 2**23, "limit_exceeded"),
    ]:
        with refused(code):
            client.submit_execution(hold(target_celsius=value))
    assert client.list_devices()


def test_a_decimal_is_sent_as_a_number(client):
    prediction = client.check_execution(hold(target_celsius=Decimal("36.6")))
    assert prediction["effective_arguments"]["target_celsius"] == 36.6


def test_a_misspelt_operation_or_a_spare_argument_is_a_python_error(client):
    with pytest.raises(AttributeError, match="Did you mean 'list_devices'"):
        client.list_device()
    with pytest.raises(TypeError, match="too many"):
        client.get_device_state("demo-heater", "more")


def test_a_wait_does_not_hold_up_other_calls_on_the_same_client(client):
    run_id = client.submit_execution(hold(10))["run_id"]
    with ThreadPoolExecutor(3) as pool:
        waits = [pool.submit(client.wait, run_id) for _ in range(3)]
        until(lambda: all(wait.running() for wait in waits))
        client.cancel_execution(run_id)
        assert [wait.result()["status"] for wait in waits] == ["cancelled"] * 3


def test_events_follow_on_from_an_id(client):
    last_id = client.list_events(limit=1)["last_id"]
    events = client.events(last_id)
    run_id = client.run(*HOLD)["run_id"]
    assert next(events)["id"] == last_id + 1
    assert any(event["kind"] == "run.succeeded" and event["run_id"] == run_id for event in events)


def test_a_lost_reply_is_asked_for_again_and_starts_one_run(kind, way, demo_lab):
    before, token = demo_lab.agent.run(*HOLD), demo_lab.serving()["token"]
    with lossy(demo_lab, way, 1) as where, kind(where, token=token) as client:
        record = client.run(*HOLD)
    assert newest_runs(demo_lab, 2) == [record, before]


def test_two_lost_replies_give_outcome_unknown_with_the_key_that_finds_the_run(kind, way, demo_lab):
    before, token = demo_lab.agent.run(*HOLD), demo_lab.serving()["token"]
    with lossy(demo_lab, way, 2) as where, kind(where, token=token) as client:
        with refused("outcome_unknown") as caught:
            client.run(*HOLD)
        record = client.run(*HOLD, idempotency_key=caught.value.details["idempotency_key"])
    assert newest_runs(demo_lab, 2) == [record, before]


def test_an_act_with_no_key_is_never_sent_twice(kind, way, demo_lab):
    name, token = f"once-{kind.__name__}-{way}", demo_lab.serving()["cli_token"]
    with lossy(demo_lab, way, 1) as where, kind(where, token=token) as client:
        with refused("outcome_unknown"):
            client.create_token(name, "viewer")
        assert client.revoke_token(name)["name"] == name


def test_a_retry_that_is_turned_away_does_not_claim_that_nothing_ran(kind, way, demo_lab):
    server = demo_lab.serving()
    with Client(server["url"], token=server["cli_token"]) as operator:
        token = operator.create_token("brief", "agent")["token"]
        with (
            lossy(demo_lab, way, 1, lambda: operator.revoke_token("brief")) as where,
            kind(where, token=token) as client,
            refused("outcome_unknown"),
        ):
            client.run(*HOLD)


def test_a_submission_cut_off_by_a_kill_finds_its_run_on_the_next_server(kind, new_lab):
    lab = new_lab(MOCK_PUMP)
    with kind(lab.root) as client, lab.flag("stall"), ThreadPoolExecutor(1) as pool:
        running = pool.submit(client.run, "pump", "pump.dose", {"volume": 10})
        until(lambda: "dose 10" in lab.sent())
        lab.server().kill()
        assert running.result()["status"] == "unknown"
    assert lab.sent().count("dose 10") == 1


def test_following_events_does_not_bring_back_a_server_that_was_shut_down(kind, new_lab):
    lab = new_lab(MOCK_PUMP)
    with kind(lab.root) as client:
        events = client.events()
        assert next(events)["kind"] == "server.started"
        assert lab.cli("shutdown").returncode == 0
        with refused("not_running"):
            next(event for event in events if event["kind"] == "server.started")
    assert not is_served(lab)


def test_a_call_that_times_out_is_not_sent_again(kind, way, new_lab):
    lab = new_lab(MOCK_PUMP)
    server = lab.serving()
    where = lab.root if way == "folder" else server["url"]
    with kind(where, token=server["token"], timeout_s=1) as client, stalled_run(lab, "k") as run_id:
        with refused("outcome_unknown"):
            client.submit_execution(dose(key="k"), 25)
        with refused("server_unavailable", "did not answer"):
            client.get_execution(run_id, 25)


def test_a_lab_that_cannot_be_reached_is_a_refusal_that_says_why(kind, demo_lab, new_lab, tmp_path):
    url = demo_lab.serving()["url"]
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        nobody = f"http://127.0.0.1:{silent.getsockname()[1]}"
        for where, options, code, cause in [
            (tmp_path, {}, "invalid_configuration", "no lab.toml"),
            (new_lab(MOCK_PUMP).root, {"start": False}, "not_running", "not running"),
            (demo_lab.root, {"token": "wrong"}, "forbidden", "not valid"),
            (url, {}, "forbidden", "needs a token"),
            (url, {"token": "wrong"}, "forbidden", "not valid"),
            (url, {"token": "“quoted”"}, "forbidden", "not valid"),
            (f"{url}/mcp", {"token": demo_lab.serving()["token"]}, "server_unavailable", "404"),
            (nobody, {"token": "any"}, "server_unavailable", "cannot be reached"),
        ]:
            with kind(where, **options) as client, refused(code, cause):
                client.list_devices()


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("http://lab.example", "forbidden"),
        ("HTTP://lab.example", "forbidden"),
        ("http://[", "invalid_configuration"),
        ("https://localhost:port", "invalid_configuration"),
        ("ftp://localhost", "invalid_configuration"),
    ],
)
def test_a_url_that_is_unsafe_or_malformed_is_refused_before_any_connection(url, code):
    with refused(code):
        Client(url, token="any")


def test_the_environment_supplies_the_lab_and_the_token(demo_lab, monkeypatch):
    monkeypatch.setenv("BENCHGATE_LAB", str(demo_lab.root))
    monkeypatch.setenv("BENCHGATE_TOKEN", f" {demo_lab.serving()['cli_token']}\r\n")
    with Client() as client:
        assert "tokens" in client.list_tokens()
