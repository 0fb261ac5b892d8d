import asyncio
import time
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from benchgate import platform
from tests.lab.plans.workcell import workcell


@pytest.fixture
def cell():
    with workcell() as bench:
        yield bench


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
