"""Who gets in, as whom, and for how long."""

import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack

import httpx2
import pytest

from benchgate.serve.console.app import ACTIONS
from tests.serve.console.plain import Plain
from tests.support.command import cli
from tests.support.labs import BENCHGATE, MOCK_PUMP, PUMP, LiveLab, until
from tests.support.terminal import on_terminal
from tests.support.wire import process


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("entrance") / "lab", PUMP)
    yield lab
    lab.end()


@pytest.fixture
def web(lab):
    with Plain(lab) as web:
        yield web


def reset(web, **options):
    return web.post("/do/reset_device", data={"device_id": "pump"}, **options).status_code


def follow(web, link):
    return web.sign_in(link.strip().partition("#")[2])


def test_a_link_works_once_and_fetching_it_does_not_spend_it(lab, web):
    path = lab.operator.create_sign_in_link()["path"]
    assert web.get(path).status_code == 200
    assert not web.signed_in
    cookie = follow(web, path).headers["set-cookie"].lower()
    assert web.signed_in
    assert "httponly" in cookie
    assert "samesite=strict" in cookie
    with Plain(lab) as second:
        assert follow(second, path).status_code == 401


def test_without_a_sign_in_nothing_is_shown_or_done(lab, web):
    assert web.get("/devices/pump").headers["location"] == "/sign-in?next=%2Fdevices%2Fpump"
    assert web.get("/pulse").status_code == 401
    assert {web.post(path).status_code for path in (*ACTIONS, "/stop", "/sign-out")} == {401}
    assert lab.agent.inspect_device("pump")["latch"] is None


def test_a_post_needs_the_consoles_own_origin_and_its_key(lab, web):
    web.sign_in(lab.operator_token)
    assert reset(web) == 200
    assert reset(web, headers={"Origin": "http://127.0.0.1:1"}) == 403
    assert reset(web, headers={"X-Console-Key": "another"}) == 401
    del web.headers["X-Console-Key"]
    assert reset(web) == 401
    del web.headers["Origin"]
    assert web.post("/stop").status_code == 403


def test_a_sign_in_is_no_token_and_is_not_stored(lab, web):
    key = web.sign_in(lab.operator_token).json()["key"]
    (cookie,) = web.cookies.values()
    stored = b"".join(file.read_bytes() for file in lab.folder.state.glob("*.sqlite*"))
    assert b"olga" in stored
    for secret in (cookie, key):
        assert web.post("/rpc", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
        assert web.sign_in(secret).status_code == 401
        assert secret.encode() not in stored


def test_a_viewer_is_refused_every_form_that_changes_anything(lab, web):
    web.sign_in(lab.operator.create_token("vera", "viewer")["token"])
    fields = {"devices/pump": "on", "racks/r": "on", "capability_id": "pump.dose"}
    fields["sha256"] = lab.agent.list_methods(name="pool")["methods"][0]["sha256"]
    for path in (path for path in ACTIONS if not path.endswith("/check")):
        path = path.format(id="pool" if path.startswith("/methods") else "pump")
        reply = web.post(path, data=fields, files={"file": ("a.csv", b"a,b")})
        assert (path, reply.status_code) == (path, 403)
        assert "vera is a viewer" in reply.json()["message"]


def test_signing_out_or_revoking_the_token_ends_a_sign_in_for_good(lab, web):
    web.sign_in(lab.operator_token)
    kept = dict(web.cookies)
    web.post("/sign-out")
    with Plain(lab, cookies=kept) as replayed:
        assert not replayed.signed_in

    web.sign_in(lab.operator.create_token("ada", "agent")["token"])
    with web.stream("GET", "/pulse") as pulse:
        lab.operator.revoke_token("ada")
        pulse.read()
    lab.operator.create_token("ada", "operator")
    assert not web.signed_in


def test_a_sign_in_survives_a_kill_and_never_outranks_its_holder(new_lab):
    lab = new_lab(MOCK_PUMP)
    with Plain(lab) as web:
        link = json.loads(lab.cli("console", "--json").stdout)
        assert (link["name"], link["role"]) == ("local-cli", "operator")
        follow(web, link["url"])
        lab.kill_server()
        assert link["url"].startswith(lab.serving()["url"] + "/")
        assert reset(web) == 200
        lab.write("lab.toml", PUMP)
        lab.cli("reload")
        assert (web.signed_in, reset(web)) == (True, 403)


def test_two_labs_on_one_machine_keep_their_own_sign_ins(lab, web, demo_lab):
    with Plain(demo_lab, cookies=web.cookies.jar) as other:
        web.sign_in_as(lab.agent)
        assert not other.signed_in
        other.sign_in_as(demo_lab.agent)
        assert (web.signed_in, other.signed_in) == (True, True)


def test_with_hardware_the_command_asks_for_an_operators_token(lab):
    token = lab.operator_token
    for typed, who in ((token, "olga (operator)"), ("", "local-cli (agent)")):
        with on_terminal(lab, "console", "--no-open") as screen:
            screen.expect("Operator token")
            screen.type(f"{typed}\n")
            assert screen.exit_code() == 0
            assert who in screen.text


@pytest.mark.skipif(os.name == "nt", reason="ends the command with a signal")
def test_the_demo_gives_a_link(new_lab, tmp_path):
    lab, scratch = new_lab(MOCK_PUMP), tmp_path / "scratch"
    scratch.mkdir()
    with ExitStack() as stack:
        child = subprocess.Popen(
            [*BENCHGATE, "demo", "--console", "--lab", lab.root],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"TMPDIR": str(scratch)},
        )
        stack.enter_context(child)
        stack.callback(child.send_signal, signal.SIGTERM)
        links = (re.search(r"(http\S+)/sign-in#(\S+)", line) for line in child.stdout)
        url, code = next(filter(None, links)).groups()
        with httpx2.Client(base_url=url, headers={"Origin": url}, trust_env=False) as web:
            web.post("/sign-in", data={"secret": code})
            assert "local-cli <small>operator" in web.get("/").text
        child.send_signal(signal.SIGTERM)
        child.communicate()
    assert (child.returncode, list(scratch.iterdir())) == (0, [])


def test_serve_gives_a_link_to_a_terminal_or_a_program(new_lab):
    lab = new_lab(MOCK_PUMP)
    with on_terminal(lab, "serve") as screen:
        screen.expect("/sign-in#")
        assert cli(lab, "shutdown").returncode == screen.exit_code() == 0
    with process(*BENCHGATE, "serve", "--lab", lab.root) as child:
        assert child.stderr.readline().startswith(b"Serving")
        assert b"/sign-in#" in child.stderr.readline()
        assert cli(lab, "shutdown").returncode == 0
        child.wait()


@pytest.mark.skipif(os.name == "nt", reason="redirects with a POSIX shell")
@pytest.mark.parametrize("errors", ["2>&1", "2>&-"], ids=["logged", "closed"])
def test_serve_writes_no_link_to_a_log_and_needs_no_standard_error(new_lab, tmp_path, errors):
    lab, log = new_lab(MOCK_PUMP), tmp_path / "log"
    command = ["sh", "-c", f'exec "$@" {errors}', "sh", *BENCHGATE, "serve", "--lab", lab.root]
    with log.open("wb") as output, process(*command, stdout=output) as child:
        until(lambda: b"`benchgate console`" in log.read_bytes() or child.poll() is not None)
        assert (cli(lab, "shutdown").returncode, child.wait(60)) == (0, 0)
    assert b"/sign-in#" not in log.read_bytes()
