import itertools
import json
import subprocess
from contextlib import contextmanager

import pytest

from benchgate import Client
from tests.support import wire
from tests.support.labs import MOCK_PUMP, dose, hold, refused, require

LIST = wire.message("list_devices")
PATHS = [("POST", "/rpc"), ("POST", "/mcp"), ("GET", "/events")]


@pytest.fixture(scope="module")
def rpc(demo_lab):
    with wire.http(demo_lab) as interface:
        yield interface


@contextmanager
def stream(interface, path="/events", **headers):
    def events(lines):
        fields = {}
        for line in lines:
            name, _, value = line.partition(": ")
            fields[name] = value
            if not line and "data" in fields:
                event = json.loads(fields.pop("data"))
                assert fields["id"] == str(event["id"])
                yield event

    with interface.client.stream("GET", path, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield events(response.iter_lines())


@pytest.mark.parametrize(("method", "path"), PATHS)
@pytest.mark.parametrize("given", [b"", b"Bearer", b"Bearer wrong", b"Bearer \xff", b"Basic abc"])
def test_every_path_needs_a_valid_token(rpc, method, path, given):
    response = rpc.client.request(method, path, headers={"Authorization": given})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    assert response.json()["error"]["data"]["code"] == "forbidden"


@pytest.mark.parametrize(("method", "path"), PATHS)
@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Host", "elsewhere.example", 421),
        ("Host", "localhost.elsewhere.example", 421),
        ("Host", "[", 421),
        ("Origin", "https://elsewhere.example", 403),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "null", 403),
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_a_token(
    rpc, method, path, header, value, status
):
    response = rpc.client.request(method, path, headers={header: value})
    assert response.status_code == status
    assert response.json()["error"]["data"]["details"]["reason"] == header.lower()


def test_the_labs_own_names_and_origin_are_accepted(rpc, demo_lab):
    assert rpc.post(LIST, Origin=demo_lab.serving()["url"]).status_code == 200
    assert rpc.post(LIST, Host="LocalHost:9", Origin="http://localhost:9").status_code == 200


def test_mcp_opens_no_stream_on_which_nothing_would_ever_be_sent(rpc):
    with rpc.client.stream("GET", "/mcp") as response:
        assert response.status_code == 405


def test_a_new_stream_starts_from_now_and_after_0_from_the_beginning(rpc):
    with stream(rpc) as events:
        run_id = rpc.data("submit_execution", request=hold(), wait_s=25)["run_id"]
        of_runs = (event for event in events if event["kind"].startswith("run."))
        first = next(of_runs)
        assert (first["kind"], first["run_id"]) == ("run.accepted", run_id)
    with stream(rpc, "/events?after=0") as events:
        assert next(events)["id"] == 1
    with stream(rpc, "/events?after=0", **{"Last-Event-ID": "1"}) as events:
        assert next(events)["id"] == 2


def test_text_in_an_event_cannot_end_its_line(new_lab):
    reason = "one\n\nid: 0\u2028two\x85three"
    with wire.http(new_lab(MOCK_PUMP)) as interface, stream(interface) as events:
        interface.data("emergency_stop", reason=reason)
        assert next(e for e in events if e["kind"] == "estop.engaged")["data"]["reason"] == reason


@pytest.mark.parametrize("given", ["abc", "-1", "1.5", "9" * 30, "9" * 12])
def test_an_id_that_this_lab_never_gave_is_refused_rather_than_leaving_a_gap(rpc, given):
    with rpc.client.stream("GET", "/events", headers={"Last-Event-ID": given}) as response:
        assert response.status_code == 400
        assert b"Last-Event-ID" in response.read()


def test_a_stream_resumes_with_no_gap_or_repeat_across_a_kill(new_lab):
    lab, seen = new_lab(MOCK_PUMP), []

    def read(count):
        last = {"Last-Event-ID": str(seen[-1]["id"] if seen else 0)}
        with wire.http(lab) as interface, stream(interface, **last) as events:
            seen.extend(itertools.islice(events, count))

    for _ in range(40):  # More events than one page holds.
        lab.agent.submit_execution(dose(), 25)
    read(3)
    read(105)
    lab.kill_server()
    lab.agent.submit_execution(dose(), 25)
    everything = lab.agent.list_events(0, 1000)["events"]
    read(len(everything) - len(seen))
    assert seen == everything
    assert [event["id"] for event in seen] == list(range(1, len(seen) + 1))
    assert [event["kind"] for event in seen].count("server.started") == 2


def test_a_stream_ends_cleanly_when_its_token_is_revoked_or_the_server_shuts_down(new_lab):
    lab = new_lab(MOCK_PUMP)
    token = lab.operator.create_token("watcher", "viewer")["token"]
    with wire.http(lab, token=token) as interface, stream(interface) as events:
        lab.operator.revoke_token("watcher")
        assert list(events) == []
    with wire.http(lab) as interface, stream(interface) as events:
        assert lab.cli("shutdown").returncode == 0
        assert [event["kind"] for event in events] == ["server.stopping"]
    assert "ERROR" not in lab.folder.log.read_text()


def make_certificate(lab, *options):
    command = [require("openssl", "the TLS test"), "req", "-x509", "-days", "1", "-subj", "/CN=lab"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", *options]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, cwd=lab.root, check=True, capture_output=True)


TLS = '[server]\ntls_certificate = "cert.pem"\ntls_key = "key.pem"\n'


def test_with_a_certificate_the_lab_speaks_only_tls_and_clients_verify_it(new_lab, monkeypatch):
    lab = new_lab(TLS + MOCK_PUMP)
    make_certificate(lab, "-nodes")
    url, token = lab.serving()["url"], lab.serving()["token"]
    assert url.startswith("https://127.0.0.1:")
    with Client(url, token=token) as client, refused("server_unavailable", "certificate"):
        client.list_devices()
    with Client(url.replace("https", "http"), token=token) as plain, refused("server_unavailable"):
        plain.list_devices()
    monkeypatch.setenv("SSL_CERT_FILE", str(lab.root / "cert.pem"))
    with Client(url, token=token) as client:
        assert client.run("pump", "pump.dose", {"volume": 5})["status"] == "succeeded"


def test_a_certificate_that_cannot_be_used_stops_the_start_with_the_cause(new_lab):
    lab = new_lab(TLS)
    assert "server.tls_certificate" in lab.cli("serve").stderr
    make_certificate(lab, "-passout", "pass:secret")
    assert "server.tls_key: the key has a passphrase" in lab.cli("serve").stderr


def test_a_proxys_public_name_is_accepted_once_it_is_configured(new_lab):
    lab = new_lab('[server]\nbehind_tls_proxy = true\npublic_names = ["Lab.example"]')
    with wire.http(lab) as interface:
        assert (
            interface.post(LIST, Host="lab.example", Origin="https://lab.example").status_code
            == 200
        )
        assert interface.post(LIST, Host="other.example").status_code == 421
