"""The labs in `formats`, which earlier releases wrote."""

import shutil
from pathlib import Path

from tests.lab.plans import workcell

FORMATS = Path(__file__).with_name("formats")


def lab_like(new_lab, name):
    """A lab with the devices of a stored one, and no journal."""
    driver = Path(workcell.__file__)
    return new_lab((FORMATS / name / "lab.toml").read_text(), {driver.name: driver.read_text()})


def stored_lab(new_lab, name):
    """A copy of a stored lab, whose server has not been started."""
    lab = lab_like(new_lab, name)
    lab.folder.state.mkdir(mode=0o700)
    shutil.copy(FORMATS / name / "journal.sqlite", lab.folder.journal)
    return lab
