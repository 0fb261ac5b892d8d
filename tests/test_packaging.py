"""The built wheel. It borrows the suite's dependencies; `make soak` installs them afresh."""

import os
import sys
from zipfile import ZipFile

import pytest

from tests.support.installed import ROOT, assert_works, build_wheel, run


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("dist"))


def test_the_wheel_has_every_file_of_the_package_and_no_other(wheel):
    source = (path for path in (ROOT / "src").rglob("*") if path.is_file())
    wanted = {p.relative_to(ROOT / "src").as_posix() for p in source if p.suffix != ".pyc"}
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted


def test_the_installed_wheel_runs_the_demo_and_serves_the_console(wheel, tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    options = {"env": os.environ | {"PYTHONPATH": str(site)}}
    where = run(sys.executable, "-c", "import benchgate; print(benchgate.__file__)", **options)
    assert where.startswith(str(site))
    assert_works(site / "bin" / "benchgate", tmp_path, **options)
