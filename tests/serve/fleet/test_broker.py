"""Credentials, TLS, and a connection that ends badly."""

import asyncio
import base64
import json
import subprocess
import tomllib

import nkeys
import psutil
import pytest

from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.labfile import parse_lab
from benchgate.serve.fleet.broker import Broker
from tests.serve.fleet.rig import fleet_in, joined
from tests.support.labs import require, until

TLS = 'tls { cert_file: "../broker.pem", key_file: "../broker-key.pem" %s }\n'
USERS = 'authorization { users: [{ user: prep, password: "open-sesame" }] }\n'
PASSWORD = 'user = "prep"\npassword = { env = "FLEET_SECRET" }\n'


def settings(url, more=""):
    return parse_lab(tomllib.loads(f'[fleet]\nurl = "{url}"\nbench = "a"\n{more}')).fleet


def attempt(fleet, scheme, more):
    """Connect as a server would."""

    async def connect():
        config = settings(f"{scheme}://127.0.0.1:{fleet.broker.port}", more)
        await (await Broker(config, LabFolder(fleet.folder)).connect()).hang_up()

    asyncio.run(connect())


@pytest.fixture
def certificates(tmp_path):
    for name in ("broker", "bench"):
        command = [require("openssl", "The TLS test"), "req", "-x509", "-subj", f"/CN={name}"]
        command += ["-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", f"{name}-key.pem"]
        subprocess.run(
            [*command, "-out", f"{name}.pem"], cwd=tmp_path, check=True, capture_output=True
        )


@pytest.mark.parametrize(
    ("url", "more", "said"),
    [
        ("nats://broker.example", PASSWORD, "beyond loopback needs tls://"),
        ("tls://broker.example", "", "beyond loopback needs tls://"),
        ("nats://prep:secret@127.0.0.1", "", "their own keys"),
        ("nats://127.0.0.1", 'user = "prep"', "go together"),
        ("nats://127.0.0.1", 'user = "prep"\npassword = "plain"', "fleet.password"),
        ("nats://127.0.0.1", 'tls_ca = "ca.pem"', "only with tls://"),
        ("tls://127.0.0.1", 'tls_key = "key.pem"', "needs `tls_certificate`"),
        ("tls://127.0.0.1", 'tls_ca = "absent.pem"', "cannot be loaded"),
        ("nats://127.0.0.1", 'token = { env = "NOT_SET_ANYWHERE" }', "NOT_SET_ANYWHERE"),
        ("nats://127.0.0.1", 'credentials_file = "absent.creds"', "cannot be read"),
        ("nats://127.0.0.1", 'credentials_file = "empty.creds"', "not a .creds file"),
    ],
)
def test_unsafe_or_unusable_settings_are_refused_before_connecting(tmp_path, url, more, said):
    (tmp_path / "empty.creds").touch()
    with pytest.raises(ConfigError, match=said):
        Broker(settings(url, more), LabFolder(tmp_path))


@pytest.mark.usefixtures("certificates")
def test_benches_work_together_over_tls_and_one_with_a_wrong_password_works_alone(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("FLEET_SECRET", "open-sesame")
    monkeypatch.setenv("FLEET_SECRET_TOO", "a-bad-guess")
    good = PASSWORD + 'tls_ca = "../broker.pem"'
    with fleet_in(tmp_path, TLS % "" + USERS) as fleet:
        a, b = (fleet.bench(name, settings=good, scheme="tls") for name in "ab")
        c = fleet.bench("c", settings=good.replace("SECRET", "SECRET_TOO"), scheme="tls")
        joined(a, b)
        assert a.agent.run("b:pump", "pump.dose", {"volume": 1})["status"] == "succeeded"
        until(lambda: "Authorization Violation" in c.agent.list_benches()["fault"])
        assert c.agent.run("pump", "pump.dose", {"volume": 1})["status"] == "succeeded"


@pytest.mark.usefixtures("certificates")
def test_each_side_can_require_the_others_certificate(tmp_path):
    trusting = 'tls_ca = "broker.pem"\n'
    own = 'tls_certificate = "bench.pem"\ntls_key = "bench-key.pem"\n'
    with fleet_in(tmp_path, TLS % ', ca_file: "../bench.pem", verify: true') as fleet:
        attempt(fleet, "tls", trusting + own)
        with pytest.raises(OSError, match="certificate verify failed"):
            attempt(fleet, "tls", own)
        with pytest.raises(OSError, match=r"(?i)certificate|connection|broken pipe"):
            attempt(fleet, "tls", trusting)


def test_a_token_is_taken_and_tls_is_never_given_up(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEET_SECRET", "open-sesame")
    token = 'token = { env = "FLEET_SECRET" }'
    with fleet_in(tmp_path, 'authorization { token: "open-sesame" }') as fleet:
        attempt(fleet, "nats", token)
        with pytest.raises(Exception, match="Authorization Violation"):
            attempt(fleet, "nats", "")
        with pytest.raises(Exception, match="secure connection"):
            attempt(fleet, "tls", token)


def test_a_credentials_file_is_taken(tmp_path):
    def key(kind, fill):
        return nkeys.from_seed(nkeys.encode_seed(fill * 32, kind))

    def jwt(issuer, subject, **claims):
        def text(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        head = {"typ": "JWT", "alg": "ed25519-nkey"}
        body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
        body["nats"] = claims | {"version": 2}
        signed = b".".join(text(json.dumps(part).encode()) for part in (head, body))
        return (signed + b"." + text(issuer.sign(signed))).decode()

    operator, user = key(nkeys.PREFIX_BYTE_OPERATOR, b"o"), key(nkeys.PREFIX_BYTE_USER, b"u")
    account, system = (key(nkeys.PREFIX_BYTE_ACCOUNT, fill) for fill in (b"a", b"s"))
    unlimited = {"subs": -1, "data": -1, "payload": -1}
    accounts = {
        each.public_key.decode(): jwt(
            operator, each, type="account", limits=unlimited | {"conn": -1}
        )
        for each in (account, system)
    }
    (tmp_path / "a.creds").write_text(
        f"-----BEGIN NATS USER JWT-----\n{jwt(account, user, type='user', **unlimited)}\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n"
    )
    configuration = (
        f'operator: "{jwt(operator, operator, type="operator")}"\nresolver: MEMORY\n'
        f"system_account: {system.public_key.decode()}\nresolver_preload: {json.dumps(accounts)}\n"
    )
    with fleet_in(tmp_path, configuration) as fleet:
        attempt(fleet, "nats", 'credentials_file = "a.creds"')
        with pytest.raises(Exception, match="Authorization Violation"):
            attempt(fleet, "nats", "")


@pytest.mark.anyio
async def test_a_connection_with_unsent_data_still_ends_when_the_broker_freezes(fleet):
    config = settings(f"nats://127.0.0.1:{fleet.broker.port}")
    connection = await Broker(config, LabFolder(fleet.folder)).connect()
    psutil.Process(fleet.broker.process.pid).suspend()
    for _ in range(30):  # More than the sockets' buffers hold.
        await connection.publish("anything", bytes(1_000_000))
        await asyncio.sleep(0)
    async with asyncio.timeout(30):
        await connection.hang_up()
    assert connection.lost.is_set()
