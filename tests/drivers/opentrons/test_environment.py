"""`make test` builds an environment with the real command; these are its other paths."""

import json
import sys

import pytest

from benchgate.cli import main
from benchgate.drivers.opentrons import environment
from benchgate.testing import Bench
from tests.support.labs import refused
from tests.support.opentrons import DRIVER, LAB, MODE, VARIABLE

posix = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")


def script(folder, body, name="python"):
    (file := folder / name).write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


def test_setup_tries_an_existing_environment_and_builds_nothing(opentrons, capsys):
    assert main(["setup", "opentrons", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"python": str(opentrons), "built": False}


@pytest.mark.parametrize(
    ("python", "cause"), [(sys.executable, "cannot import Opentrons"), ("absent", "does not exist")]
)
def test_setup_says_why_a_named_environment_will_not_do(monkeypatch, capsys, python, cause):
    monkeypatch.setenv(VARIABLE, python)
    assert main(["setup", "opentrons"]) == 1
    assert cause in capsys.readouterr().err


def test_doctor_names_a_missing_simulator(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "absent"))
    (tmp_path / "lab.toml").write_text(LAB)
    assert main(["doctor", "--lab", str(tmp_path)]) == 1
    assert "benchgate setup opentrons" in capsys.readouterr().out


def test_setup_never_replaces_a_folder_that_is_not_its_own(tmp_path, capsys):
    (tmp_path / "thesis.txt").write_text("mine")
    assert main(["setup", "opentrons", "--into", str(tmp_path)]) == 1
    assert "not benchgate's to replace" in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.txt"]


@posix
def test_a_failed_build_says_why_and_leaves_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "executable", str(script(tmp_path, "echo no ensurepip; exit 1")))
    monkeypatch.setenv("PATH", "")
    assert main(["setup", "opentrons", "--into", str(tmp_path / "data" / "new")]) == 1
    assert "no ensurepip" in capsys.readouterr().err
    assert list((tmp_path / "data").iterdir()) == []


@posix
def test_setup_passes_over_an_older_python_that_does_not_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(environment, "_NEWEST_PYTHON", (3, 0))
    script(tmp_path, "echo not selected; exit 127", "python3.12")
    script(tmp_path, '[ "$1" = --version ] || { echo 3.11 was used; exit 1; }', "python3.11")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["setup", "opentrons", "--into", str(tmp_path / "new")]) == 1
    assert "3.11 was used" in capsys.readouterr().err


@posix
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (None, f"{VARIABLE} does not lead to"),
        ("exit 0", "gave no proper answer"),
        ("echo hello", "gave no proper answer"),
        (f'exec "{sys.executable}" "$@"', "cannot import Opentrons"),
        ("""echo '{"version": "9.1.0"}'""", "has Opentrons 9.1.0, not 9.0.0"),
    ],
)
def test_a_missing_or_wrong_simulator_leaves_the_device_unavailable(
    tmp_path, monkeypatch, body, cause
):
    monkeypatch.setenv(VARIABLE, str(script(tmp_path, body) if body else tmp_path / "absent"))
    with refused("backend_unavailable", match=cause) as caught, Bench(DRIVER, mode=MODE):
        pass
    assert "benchgate setup opentrons" in caught.value.message
    assert str(tmp_path) not in caught.value.message
