from tests.conftest import _own_environment, new_lab

__all__ = ["_own_environment", "new_lab"]
