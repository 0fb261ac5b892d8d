"""Each bundled method, killed at a random step and resumed, ends as an undisturbed run does."""

import random

import pytest

from soak.scenarios import SIZE
from tests.conftest import _quick_servers, demo_lab
from tests.methods.demo import METHODS, assert_a_kill_changes_nothing, undisturbed

__all__ = ["_quick_servers", "demo_lab"]

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module", params=METHODS)
def calm(request, tmp_path_factory, demo_lab):
    return undisturbed(request.param, tmp_path_factory.mktemp(request.param), demo_lab)


@pytest.mark.parametrize("seed", range(SIZE))
def test_a_kill_changes_no_plate(calm, tmp_path, demo_lab, seed):
    chance = random.Random(f"{calm['plan']['name']} {seed}")
    assert_a_kill_changes_nothing(calm, tmp_path, demo_lab, chance)
