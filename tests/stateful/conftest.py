import pytest

pytest.register_assert_rewrite(*(f"tests.stateful.{name}" for name in ("invariants", "session")))
