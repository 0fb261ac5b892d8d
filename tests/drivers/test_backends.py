"""Every bundled driver says what it runs on, in terms that work."""

import pytest

from docs.generate import bundled_drivers

BACKENDS = [
    pytest.param(driver, backend, id=f"{name}-{backend.name}")
    for name, driver in bundled_drivers().items()
    for backend in driver.backends()
    if backend.mode == "hardware"
]


def test_every_bundled_driver_has_a_row_in_the_table():
    silent = [name for name, driver in bundled_drivers().items() if not driver.backends()]
    assert not silent, "Give each a `backends()`, and run `python docs/generate.py`."


@pytest.mark.parametrize(("driver", "backend"), BACKENDS)
def test_each_hardware_back_end_is_constructed_from_its_documented_settings(driver, backend):
    served = driver.configured("hardware", backend.settings)

    assert "hardware" in served("device", "hardware", backend.settings).modes
