"""Journals that are cut short, emptied or overwritten in part."""

import random

import pytest

from soak.scenarios import SIZE
from soak.watching import NOISY, noisy_devices
from tests.support.crowd import history
from tests.support.labs import request, shut_down

PAGE = 4096


def overwritten(content, start, new):
    return content[:start] + new + content[start + len(new) :]


def any_page(chance, content):
    return chance.randrange(len(content) // PAGE) * PAGE


HARMS = {
    "emptied": lambda chance, content: b"",
    "cut short": lambda chance, content: content[: chance.randrange(1, len(content) - PAGE)],
    "its header lost": lambda chance, content: overwritten(content, 0, chance.randbytes(100)),
    "a page of zeros": lambda chance, old: overwritten(old, any_page(chance, old), bytes(PAGE)),
    "a page of noise": lambda chance, old: overwritten(
        old, any_page(chance, old), chance.randbytes(PAGE)
    ),
}


@pytest.mark.timeout(120 + 30 * SIZE)
def test_a_damaged_journal_is_refused_and_kept_and_a_backup_brings_the_runs_back(new_lab, tmp_path):
    lab, chance = new_lab(noisy_devices("quiet"), NOISY), random.Random(1)
    for _ in range(300):
        lab.agent.run(**request("quiet", "noisy.rest"))
    runs, backup = list(history(lab.agent)), tmp_path / "backup"
    assert lab.cli("backup", backup).returncode == 0
    shut_down(lab)
    sound = lab.folder.journal.read_bytes()

    for number in range(SIZE):
        name = list(HARMS)[number % len(HARMS)]
        lab.folder.journal.write_bytes(damaged := HARMS[name](chance, sound))
        started = lab.cli("serve")
        assert started.returncode, name
        assert "benchgate restore" in started.stderr, (name, started.stderr)
        assert "Traceback" not in started.stderr
        assert lab.folder.journal.read_bytes() == damaged, name

    assert lab.cli("restore", backup).returncode == 0
    assert list(history(lab.agent)) == runs
