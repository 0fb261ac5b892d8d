from contextlib import ExitStack

import pytest

from benchgate.testing import Bench
from tests.lab.rig import Rig


@pytest.fixture(autouse=True)
def _nothing_fails_unseen(caplog):
    """An exception in a callback or a background task is only ever logged."""
    yield
    assert [record.exc_text for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda driver=Rig, mode="hardware", **table: stack.enter_context(
            Bench(driver, mode=mode, **table)
        )


@pytest.fixture
def bench(serve):
    return serve()
