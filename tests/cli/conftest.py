import json

import pytest


@pytest.fixture
def printed():
    """Runs a command with --json, checks its exit code, and gives what it printed."""

    def run(lab, *words, code=0, **options):
        done = lab.cli(*words, "--json", **options)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout)

    return run
