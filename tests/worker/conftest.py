import pytest


@pytest.fixture(autouse=True)
def _workers_start_as_a_users_do(monkeypatch):
    monkeypatch.setenv("BENCHGATE_TEST_FRESH_WORKERS", "1")
