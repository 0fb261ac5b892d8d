"""Installed drivers share a process while they load, and none may suffer from another."""

import pytest

from tests.support.labs import until

DRIVER = '''
import os, sys, time
from benchgate.sdk import Driver, Run, capability

class Sound(Driver):
    model_id = device_class = "sound"
    risk = "R0"

    @classmethod
    def configured(cls, mode, settings):
        import colorsys
        exec(settings.get("first", ""))
        return type("Sound", (cls,), {"provider": str(os.getpid())})

    @capability
    def act(self, run: Run) -> None:
        """Do nothing."""
'''


@pytest.fixture
def loaded(new_lab):
    """A lab of installed drivers, each of which runs a statement as it loads."""

    def load(**statements):
        points = "".join(f"{name} = sound:Sound\n" for name in statements)
        files = {
            "sound.py": DRIVER,
            "sound-1.dist-info/METADATA": "Name: sound\nVersion: 1\n",
            "sound-1.dist-info/entry_points.txt": f"[benchgate.drivers]\n{points}",
        }
        tables = (
            f'[devices.{name}]\ndriver = "{name}"\nmode = "mock"\nsettings.first = "{statement}"\n'
            for name, statement in statements.items()
        )
        return new_lab("".join(tables), files)

    return load


def process_of(lab, device_id):
    return until(lambda: lab.agent.describe_device(device_id)["provider"])


def test_a_driver_that_crashes_hangs_or_spoils_the_process_fails_no_other(loaded):
    lab = loaded(
        first="",
        second="",
        crasher="os._exit(1)",
        spoiler="sys.modules['colorsys'] = None",
        victim="",
        hanger="while not os.path.exists('last'): time.sleep(0.01)",
        last="open('last', 'w').close()",
    )

    process = {
        name: process_of(lab, name) for name in ("first", "second", "victim", "hanger", "last")
    }

    assert process["first"] == process["second"]
    assert process["hanger"] != process["last"]
    assert lab.agent.get_device_state("crasher")["state"] == "unavailable"
