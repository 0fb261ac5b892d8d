import pytest

from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.labfile import parse_lab, read_lab
from benchgate.model.limits import Range
from tests.support.labs import MOCK_PUMP


@pytest.fixture
def read(tmp_path):
    def read(content):
        raw = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "lab.toml").write_bytes(raw)
        return read_lab(LabFolder(tmp_path))

    return read


MISTAKES = {
    "syntax": ("[devices.pump\n", "line 1"),
    "a no-break space": (MOCK_PUMP.replace('= "mock', '=\xa0"mock'), "is NO-BREAK SPACE"),
    "curly quotes": (MOCK_PUMP.replace('"mock"', "\u201cmock\u201d"), "DOUBLE QUOTATION MARK"),
    "a table twice": (MOCK_PUMP * 2, "twice"),
    "UTF-16": (MOCK_PUMP.encode("utf-16"), "not UTF-8"),
    "a Windows path": (MOCK_PUMP + r'settings.file = "C:\lab\x"', "line 5"),
    "unknown table": ("[device.pump]", "unknown key 'device'. Did you mean 'devices'?"),
    "a list of devices": ("[[devices]]", "devices: Expected `object`, got `array`"),
    "unknown key": (MOCK_PUMP + "limit = {}", "devices.pump: unknown key 'limit'. Did you mean"),
    "no mode": ('[devices.p]\ndriver = "x"', "devices.p: the key 'mode' is required"),
    "bad mode": (MOCK_PUMP.replace("mock", "real"), "devices.pump.mode: Invalid enum value 'real'"),
    "bad id": (MOCK_PUMP.replace("s.pump", 's."a/b"'), "devices.a/b: a device id is"),
    "unquoted dot": (MOCK_PUMP.replace("s.pump", "s.lab.p"), 'quotes: [devices."lab.p"]'),
    "approval as text": (MOCK_PUMP + 'approval = "dose"', "devices.pump.approval: Expected"),
    "a bare limit": (MOCK_PUMP + "limits.dose.volume = 5", "devices.pump.limits.dose: name the"),
    "an empty limit": (MOCK_PUMP + "limits.dose.volume = {}", "limits.dose.volume: this table"),
    "a limit's key": (MOCK_PUMP + "limits.dose.volume.maximum = 5", "unknown key 'maximum'"),
    "a limit as text": (MOCK_PUMP + 'limits.dose.volume.max = "5"', "dose.volume.max: Expected"),
    "a limit twice": (
        MOCK_PUMP + 'limits.dose."a.b".max = 1\nlimits.dose.a.b.max = 9',
        "devices.pump.limits.dose: a.b is named twice",
    ),
    "nan": (MOCK_PUMP + "limits.dose.volume.max = nan", "volume.max: nan is not a finite number"),
    "past any float": (MOCK_PUMP + f"settings.n = {10**400}", "settings.n: the number is too"),
    "5000 digits": (MOCK_PUMP + f"settings.n = {'9' * 5000}", "digits"),
    "too deep": (MOCK_PUMP + "settings" + ".a" * 2000 + " = 1", "deeper than 64 levels"),
    "no window": (MOCK_PUMP + "budgets.dose.volume.max = 5", "the key 'window_s' is required"),
    "a model file run": (
        '[devices.m]\ndriver = "m.json"\nmode = "mock"',
        "devices.m.mode: a model",
    ),
    "no speed": ("[simulation]\nspeed = 0", "simulation.speed: Expected `float` >= 1"),
    "too fast": ("[simulation]\nspeed = 1e5", "simulation.speed: Expected `float` <= 10000"),
    "fast hardware": (
        "[simulation]\nspeed = 2\n" + MOCK_PUMP.replace("mock", "hardware"),
        "simulation.speed: a lab with hardware runs in real time, and pump is hardware",
    ),
    "port": ("[server]\nport = 70000", "server.port: Expected `int` <= 65535"),
    "every address": ('[server]\nhost = "0.0.0.0"', "server.host: serving on 0.0.0.0 would send"),
    "every IPv6 address": ('[server]\nhost = "::"', "in the clear"),
    "a name": ('[server]\nhost = "lab.example"', "in the clear"),
    "a key alone": ('[server]\ntls_key = "k.pem"', "server.tls_key: it needs `tls_certificate`"),
    "a URL as a name": ('[server]\npublic_names = ["https://lab.example"]', "public_names[0]: "),
    "a port in a name": ('[server]\npublic_names = ["lab.example:8443"]', "public_names[0]: "),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_names_the_file_the_key_and_the_cause(read, case):
    content, said = MISTAKES[case]
    with pytest.raises(ConfigError, match=r"^lab\.toml: ") as caught:
        read(content)
    assert said in str(caught.value)
    assert len(str(caught.value)) < 400


def test_a_file_saved_on_windows_reads_the_same(read):
    assert read(MOCK_PUMP.replace("\n", "\r\n").encode("utf-8-sig")) == read(MOCK_PUMP)


@pytest.mark.parametrize(
    "rule",
    [
        "limits.spin.a.b = { max = 5 }",
        'limits.spin."a.b".max = 5',
        "[devices.pump.limits.spin.a.b]\nmax = 5",
    ],
)
def test_a_nested_limit_may_be_written_in_any_of_tomls_ways(read, rule):
    assert read(MOCK_PUMP + rule).devices["pump"].rules["spin"].limits == {("a", "b"): Range(max=5)}


@pytest.mark.parametrize(
    ("host", "protection"),
    [
        ("::1", ""),
        ("localhost", ""),
        ("0.0.0.0", "behind_tls_proxy = true"),
        ("0.0.0.0", 'tls_certificate = "c.pem"\npublic_names = ["lab.example", "fd00::1"]'),
    ],
)
def test_a_host_is_accepted_on_loopback_or_with_tls(read, host, protection):
    assert read(f'[server]\nhost = "{host}"\n{protection}').server.host == host


def test_a_tilde_in_a_labs_path_is_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    assert LabFolder("~/lab").root == tmp_path.resolve() / "lab"


@pytest.mark.parametrize("port", [0, 65536, 99999])
def test_a_port_in_a_url_must_exist(port):
    with pytest.raises(ConfigError, match=r"server\.webhook: a port is from 1 to 65535"):
        parse_lab({"server": {"webhook": f"http://127.0.0.1:{port}/hook"}})
    with pytest.raises(ConfigError, match=r"fleet\.url: a port is from 1 to 65535"):
        parse_lab({"fleet": {"url": f"nats://127.0.0.1:{port}", "bench": "prep"}})
