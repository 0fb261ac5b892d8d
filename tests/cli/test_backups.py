"""Backing up a live lab, restoring it, and a journal that cannot be trusted."""

import shutil
import sqlite3
import zipfile
from base64 import b64encode
from contextlib import closing
from pathlib import Path

import pytest

from benchgate.config.latches import read_latches
from benchgate.journal.backups import back_up
from tests.support.command import cli, printed
from tests.support.journals import tables
from tests.support.labs import MOCK_PUMP, LiveLab, dose, refused, until, windows
from tests.support.robots import TWO_ROBOTS, transfer, volumes

pytestmark = pytest.mark.wine


SPARE = MOCK_PUMP.replace("devices.pump", "devices.spare")
REAL_AND_MOCK = TWO_ROBOTS.replace('"mock"', '"hardware"', 1) + (
    'labware.plate = { type = "plate6", site = "s1", volume_ul = 50, sample = "dye" }\n'
)


def journal_files(lab):
    """All but the index of the write-ahead log, which any reader rebuilds."""
    found = {path.name: path.read_bytes() for path in lab.folder.state.glob("journal.sqlite*")}
    return {name: content for name, content in found.items() if content and "-shm" not in name}


def test_a_restored_lab_doubts_all_that_may_have_happened_since_its_backup(new_lab, tmp_path):
    lab = new_lab(REAL_AND_MOCK)
    lab.operator.enable_device("left", note="Inspected.")
    move = transfer("left", ("A1", "B1", 5))
    kept = lab.agent.run(**move, idempotency_key="before")
    assay = {"name": "assay", "steps": [{"manual": "Look."}, move]}
    plan_id = lab.agent.submit_plan(assay)["plan_id"]
    until(lambda: lab.agent.get_plan(plan_id)["status"] == "waiting")
    assert cli(lab, "backup", tmp_path / "lab.zip").returncode == 0

    lab.agent.run(**move)
    assert cli(lab, "restore", tmp_path / "lab.zip").returncode == 1, "its server is running"
    lab.kill_server()
    replaced = journal_files(lab)
    assert replaced
    assert cli(lab, "restore", tmp_path / "lab.zip").returncode == 0
    (aside,) = lab.folder.state.glob("replaced-*")
    assert {name: (aside / name).read_bytes() for name in replaced} == replaced

    operator = lab.client(token=printed(lab, "token", "recover", "olga")["token"])
    agent = lab.client()
    with refused("forbidden"):
        lab.client(token=lab.operator_token).list_devices()
    assert agent.run(**move, idempotency_key="before") == kept
    wells = ("left/plate/A1", "left/plate/A2", "right/plate/A1")
    assert volumes(agent, *wells) == [(45, 45), (50, 50), 50]
    assert agent.get_container("left/tips/H12")["uncertain"]
    assert (
        "A1: UNCERTAIN: last recorded as 45 uL of dye"
        in cli(lab, "containers", "left/plate").stdout
    )
    plan = agent.get_plan(plan_id)
    assert (plan["status"], plan["pause"]["reason"]) == ("paused", "restore")
    assert [step["status"] for step in plan["steps"]] == ["unknown", "unknown"]
    with refused("backend_unavailable", "enable"):
        agent.run(**move)
    operator.enable_device("left", note="Inspected again.")
    with refused("precondition_unmet", "backup"):
        agent.run("left", "robot.shake")

    with refused("resume_refused", "choose skip"):
        operator.resume_plan(plan_id, choice="done", step_id="2")
    operator.set_container(container_id="left/plate/A1", volume_ul=40, note="Measured.")
    lab.kill_server()
    assert volumes(lab.client(), "left/plate/A1") == [40], "a second start doubts nothing more"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A lab that ran once, had its spare pump stopped, was backed up and was shut down."""
    lab = LiveLab(tmp_path_factory.mktemp("backed-up") / "lab", MOCK_PUMP + SPARE)
    try:
        lab.agent.run(**dose(key="kept"))
        lab.agent.emergency_stop("spare", "smoke")
        assert cli(lab, "backup", lab.root / "lab.zip").returncode == 0
        assert cli(lab, "shutdown").returncode == 0
    finally:
        lab.end()
    return lab


@pytest.fixture
def stopped(original, new_lab):
    lab = new_lab("")
    shutil.copytree(original.root, lab.root, dirs_exist_ok=True)
    return lab


def test_a_lab_restored_into_an_empty_folder_has_its_runs_and_its_stop(original, new_lab):
    lab = new_lab("")
    lab.folder.lab_file.unlink()
    assert cli(lab, "restore", original.root / "lab.zip").returncode == 0
    (lab.root / "pump.log").unlink()
    assert lab.agent.run(**dose(key="kept"))["status"] == "succeeded"
    assert "dose 10" not in lab.sent()
    with refused("estop_engaged", "by local-agent: smoke"):
        lab.agent.run(**dose(device_id="spare"))


def test_a_restore_lifts_no_latch_and_writes_none_elsewhere(stopped):
    with zipfile.ZipFile(stopped.root / "lab.zip", "a") as backup:
        backup.writestr("latches/../stray", "")
    printed(stopped, "estop", "pump", "--reason", "later", code=1)
    printed(stopped, "restore", stopped.root / "lab.zip")
    latches = read_latches(stopped.folder, ["pump", "spare"]).values()
    assert [latch.reason for latch in latches] == ["later", "smoke"]
    assert not (stopped.folder.state / "stray").exists()


def test_a_backup_overwrites_nothing_and_names_a_folder_that_is_missing(stopped):
    assert "already exists" in cli(stopped, "backup", stopped.root / "lab.zip").stderr
    assert "no folder" in cli(stopped, "backup", stopped.root / "typo" / "lab.zip").stderr


@windows
def test_a_backup_goes_to_a_network_share_and_comes_back(stopped):
    target = stopped.root / "shared.zip"
    shared = Path(rf"\\localhost\{target.drive[0]}$", *target.parts[1:])
    back_up(stopped.folder, shared)  # The command resolves it, and Wine then gives the drive.
    assert printed(stopped, "restore", shared)["source"] == "complete"


@windows
def test_a_restore_changes_nothing_while_another_program_has_the_tables_open(stopped):
    before = journal_files(stopped)
    with tables(stopped).open("rb"):
        assert tables(stopped).name in cli(stopped, "restore", stopped.root / "lab.zip").stderr
    assert journal_files(stopped) == before
    assert not list(stopped.folder.state.glob("replaced-*"))


def scribble(journal):
    with journal.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xa5" * 20_000)


def from_the_future(journal):
    with closing(sqlite3.connect(journal)) as connection:
        connection.execute("PRAGMA user_version = 999")


@pytest.mark.parametrize(
    ("harm", "advice"),
    [
        (scribble, "benchgate restore"),
        (lambda journal: journal.write_bytes(b""), "benchgate restore"),
        (lambda journal: journal.unlink(), "benchgate restore"),
        (from_the_future, "Upgrade benchgate"),
    ],
    ids=["scribbled", "emptied", "deleted", "newer"],
)
def test_a_journal_that_cannot_be_used_is_refused_and_left_as_it_is(stopped, harm, advice):
    harm(stopped.folder.journal)
    before = journal_files(stopped)
    refusal = cli(stopped, "runs")
    assert (refusal.returncode != 0, advice in refusal.stderr) == (True, True), refusal.stderr
    assert journal_files(stopped) == before

    assert cli(stopped, "restore", stopped.root / "lab.zip").returncode == 0
    stopped.client().run(**dose(key="kept"))
    assert stopped.sent().count("dose 10") == 1


def test_a_bad_backup_replaces_nothing(stopped):
    before = journal_files(stopped)
    whole = (stopped.root / "lab.zip").read_bytes()
    (stopped.root / "cut.zip").write_bytes(whole[: len(whole) // 2])
    with zipfile.ZipFile(stopped.root / "other.zip", "w") as other:
        other.writestr("lab.toml", MOCK_PUMP)
        other.writestr("journal.sqlite", "These are not the bytes of a journal. " * 200)
    for name in ("cut.zip", "other.zip"):
        refusal = cli(stopped, "restore", stopped.root / name)
        assert (refusal.returncode, f"{name} is damaged" in refusal.stderr) == (1, True)
    assert journal_files(stopped) == before


def test_a_protocol_that_was_handed_in_runs_on_a_replacement_computer(new_lab, tmp_path):
    reciter = '[devices.bot]\ndriver = "reciter:Reciter"\nmode = "mock"\n'
    lab, replacement = new_lab(reciter), new_lab(reciter)
    handed_in = {"file_name": "assay.py", "code": b64encode(b"# The only copy.\n").decode()}
    request = lab.operator.check_protocol("bot", handed_in)["request"]
    (lab.folder.state / "protocols" / "unfinished").write_text('{"file_na')
    assert cli(lab, "backup", tmp_path / "lab.zip").returncode == 0

    assert cli(replacement, "restore", tmp_path / "lab.zip").returncode == 0
    token = printed(replacement, "token", "recover", "olga")["token"]
    assert replacement.client(token=token).check_execution(request)["blockers"] == []


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def test_a_backup_has_the_labs_own_files_and_a_restore_overwrites_none(stopped, tmp_path):
    own = {
        "scale/driver.py": "# A driver.",
        "scale/étalon.csv": "1,2",
        "methods/aliquot.py": "# A method.",
        "protocols/assay/labware/plate.json": "{}",
    }
    secret = {
        "tls/key.pem": "-----BEGIN EC PRIVATE KEY-----\n",
        "bench.creds": "-----BEGIN USER NKEY SEED-----\n",
    }
    never = (".env", ".git/HEAD", "env/pyvenv.cfg", "env/lib/a.py", "scale/__pycache__/a.pyc")
    write(stopped.root, own | secret | dict.fromkeys(never, "x"))
    (stopped.root / "scale/driver.py").chmod(0o700)
    assert printed(stopped, "backup", stopped.root / "all.zip")["left_out"].keys() == secret.keys()

    new = LiveLab(tmp_path / "new", "")
    write(new.root, {"methods/aliquot.py": "# Mended since."})
    restored = printed(new, "restore", stopped.root / "all.zip")
    own["methods/aliquot.py"] = "# Mended since."
    assert {name: (new.root / name).read_text() for name in own} == own
    assert restored["differing_files"] == ["lab.toml", "methods/aliquot.py"]
    assert own.keys() - restored["added_files"] == {"methods/aliquot.py"}
    assert len({(lab.root / "scale/driver.py").stat().st_mode for lab in (stopped, new)}) == 1
    assert not any((new.root / name).exists() for name in (*secret, *never, "lab.zip", "all.zip"))

    (withdrawn := stopped.root / "methods/aliquot.py").unlink()
    restored = printed(stopped, "restore", stopped.root / "all.zip")
    assert (restored["differing_files"], withdrawn.exists()) == (["methods/aliquot.py"], False)


def test_a_backup_has_no_file_with_a_token_a_key_or_a_secret_that_the_lab_names(stopped):
    token = "bg_" + "aB3" * 14 + "x"
    with stopped.folder.lab_file.open("a") as file:
        file.write('settings.password = { env = "SCALE_PASSWORD" }\n')
    secret = {
        "mcp.json": f'{{"env": {{"BENCHGATE_TOKEN": "{token}"}}}}',
        "start.ps1": '$env:SCALE_PASSWORD = "hunter2"',
        "service.env": "ANYTHING=hunter2",
        "account.json": '{"private_key": "-----BEGIN PRIVATE KEY-----\\nMIIE"}',
        "signing.asc": "-----BEGIN PGP PRIVATE KEY BLOCK-----\n",
    }
    write(stopped.root, secret | {"scale.py": 'if os.environ["SCALE_PASSWORD"] == "": pass'})
    (stopped.root / "olga.txt").write_text(token, encoding="utf-16")  # As PowerShell's `>` does.
    left_out = back_up(stopped.folder, stopped.root / "all.zip").left_out
    assert left_out.keys() == {*secret, "olga.txt"}


def test_a_file_that_cannot_be_put_back_does_not_stop_a_restore(stopped, tmp_path, monkeypatch):
    write(stopped.root, {"open.xlsx": "x", "methods/aliquot.py": "# A method."})
    back_up(stopped.folder, stopped.root / "all.zip")
    new, real_open = LiveLab(tmp_path / "new", ""), Path.open
    write(new.root, {"open.xlsx": "y"})

    def open_unless_in_use(path, *arguments, **options):
        if path == new.root / "open.xlsx":  # Windows, while Excel has it.
            raise PermissionError(13, "Permission denied", str(path))
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_unless_in_use)
    restored = printed(new, "restore", stopped.root / "all.zip")
    assert "open.xlsx" in restored["differing_files"]
    assert "methods/aliquot.py" in restored["added_files"]


def test_a_backup_keeps_code_before_data_and_names_what_had_no_room(stopped, monkeypatch):
    monkeypatch.setattr("benchgate.journal.lab_files.MAX_BYTES", 100_000)
    write(stopped.root, {"a/image.tif": "x" * 30_000, "protocols/p.csv": "x" * 70_000})
    assert list(back_up(stopped.folder, stopped.root / "some.zip").left_out) == ["a/image.tif"]
