"""The benchmark's heaviest requests, through every interface, must not hold up the e-stop."""

import pytest

from bench.heavy.trials import TARGET_S, trials
from benchgate.config.folder import LabFolder
from soak.scenarios import SIZE


@pytest.mark.timeout(3600)
def test_no_request_keeps_a_stop_from_the_driver(tmp_path):
    """Time is the server's own processor time, which a busy machine stretches less."""
    faults = []
    for trial in trials(tmp_path, everywhere=True, percent=SIZE):
        print(trial)
        if trial.cpu_s > TARGET_S or "internal_error" in trial.outcomes:
            faults.append(str(trial))
    assert not faults
    assert "Traceback" not in LabFolder(tmp_path / "lab").log.read_text(encoding="utf-8")
