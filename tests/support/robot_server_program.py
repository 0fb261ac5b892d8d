"""Opentrons' own robot server on simulated hardware. It runs on Python 3.10, without benchgate.

    python -I robot_server_program.py SOURCE STATE SOCKET

STATE holds `hardware.json`, which says what is attached. One route is added, by which a test moves
the simulated door and e-stop, and takes off tips. The server ends when its input does.
"""

import asyncio
import json
import os
import socket
import sys
import threading
from pathlib import Path

source, state, listening = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
flex = json.loads((state / "hardware.json").read_text())["machine"] == "OT-3 Standard"
sys.dont_write_bytecode = True
sys.path.insert(0, str(source / "upstream" if (source / "upstream").exists() else source))
os.environ.update(
    HOME=str(state),
    OT_API_CONFIG_DIR=str(state),
    OT_API_FF_enableOT3HardwareController=str(flex).lower(),
    OT_ROBOT_SERVER_persistence_directory=str(state / "persistence"),
    OT_ROBOT_SERVER_simulator_configuration_file_path=str(state / "hardware.json"),
    ENABLE_VIRTUAL_SMOOTHIE="true",
    DEV_ROBOT_NAME="simulated",
)


def serve():
    import uvicorn
    from fastapi import Depends
    from opentrons.hardware_control import poller
    from opentrons.hardware_control.execution_manager import ExecutionManagerProvider
    from opentrons.hardware_control.types import (
        DoorState,
        EstopState,
        EstopStateNotification,
        OT3Mount,
    )
    from robot_server.app import app
    from robot_server.hardware import get_thread_manager
    from robot_server.service.notifications.notification_client import NotificationClient

    NotificationClient.connect = lambda self: None  # A robot has an MQTT broker. We have none.
    # Simulated modules are polled 50 times a second, which would keep a core busy.
    make_poller = poller.Poller.__init__
    poller.Poller.__init__ = lambda self, reader, interval: make_poller(self, reader, 0.2)
    # Real hardware obeys a pause, which is all that holds a protocol of apiLevel 2.13 or below.
    ExecutionManagerProvider._em_simulate = property(lambda self: False, lambda self, value: None)
    ExecutionManagerProvider.do_delay = lambda self, duration_s: asyncio.sleep(0)
    threads = Depends(get_thread_manager)

    @app.post("/test/sensors")
    async def move(door: str = "", estop: str = "", bare: bool = False, manager=threads):
        hardware = manager.wrapped()

        async def change():
            if door:
                hardware._update_door_state(DoorState[door])
            if bare and flex:
                for mount in (OT3Mount.LEFT, OT3Mount.RIGHT):
                    hardware._backend._update_tip_state(mount, False)
            if estop:
                before, after = hardware.get_estop_state(), EstopState[estop]
                hardware._backend._sim_estop_state = after
                hardware._update_estop_state(
                    EstopStateNotification(old_state=before, new_state=after)
                )

        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(change(), hardware.loop))

    uvicorn.Server(uvicorn.Config(app, ws="wsproto", log_level="warning")).run(
        [socket.socket(fileno=listening)]
    )


if __name__ == "__main__":  # The server's own child processes import this file again.
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    serve()
