"""A wheel, and the last commit by its git URL, each installed in an environment of its own."""

import sys

import pytest

from soak import ROOT
from soak.scenarios import SIZE
from tests.support.installed import assert_works, build_wheel, run


@pytest.mark.timeout(1200 + 120 * SIZE)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_installation_runs_the_demo_and_serves_the_console(source, tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    wanted = build_wheel(tmp_path) if source == "wheel" else f"git+{ROOT.as_uri()}@{commit}"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"
    run(programs / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", wanted)
    for number in range(SIZE):
        (folder := tmp_path / str(number)).mkdir()
        assert_works(programs / "benchgate", folder)
