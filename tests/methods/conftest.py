from contextlib import closing

import pytest

from tests.methods.demo import Demo


@pytest.fixture
def demo(tmp_path, demo_lab):
    with closing(Demo(tmp_path / "lab", like=demo_lab)) as demo:
        yield demo
