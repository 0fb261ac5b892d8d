from contextlib import ExitStack

import pytest

from tests.support.opentrons_rig import Rig


@pytest.fixture
def rig():
    """Makes a bench for the driver, from its mode, settings and labware."""
    with ExitStack() as stack:
        yield lambda *given, **more: stack.enter_context(Rig(*given, **more))


@pytest.fixture
def on_server(rig, robot_servers):
    """The same on hardware, which is Opentrons' robot server. The rig has it as `server`."""

    def make(kind, labware, lab=None, **settings):
        server = robot_servers(kind)
        made = rig("hardware", server.settings(**settings), labware, **(lab or {}))
        made.server = server
        return made

    return make
