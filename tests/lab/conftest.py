import asyncio
import time
from contextlib import ExitStack
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from benchgate import platform
from benchgate.journal.journal import Journal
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


@pytest.fixture
async def journal(tmp_path):
    journal = Journal(tmp_path / "journal.sqlite")
    yield journal
    await journal.close()


@pytest.fixture
def ahead(monkeypatch):
    """By how much the lab's monotonic clock and its time of day are each put forward."""
    ahead = SimpleNamespace(monotonic_s=0, time_of_day_s=0)

    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(seconds=ahead.time_of_day_s)

    monkeypatch.setattr(platform, "datetime", Shifted)
    monkeypatch.setattr(
        asyncio.BaseEventLoop, "time", lambda _: time.monotonic() + ahead.monotonic_s
    )
    return ahead
