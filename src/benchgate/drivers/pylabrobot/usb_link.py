"""A Hamilton robot's USB link: which robot it leads to, and letting a halt through at once."""

import asyncio
from typing import Any

from benchgate.drivers.pylabrobot.library import plr
from benchgate.drivers.pylabrobot.settings import DeckSettings

WIRE = "_write_and_read_command"
"""The method through which every command of a Hamilton back end passes."""


def star_backend(given: DeckSettings) -> Any:
    """For the one robot on USB that the settings mean. Raises `LookupError`, and sends nothing."""
    star = plr("liquid_handling.backends").STARBackend
    if not plr("io.usb").USE_USB:
        raise LookupError('The USB libraries are missing: pip install "pylabrobot[usb]".')
    if not (found := star().io.get_available_devices()):
        raise LookupError(
            "No STAR is on USB. Check its power and cable, and on Windows its USB driver."
        )
    # PyLabRobot's own choice by serial number fails, since it looks before PyUSB has read that.
    meant = [
        device
        for device in found
        if given.device_address in (None, device.address)
        and (given.serial_number is None or given.serial_number == _serial_number(device))
    ]
    if len(meant) != 1 or sum(device.address == meant[0].address for device in found) > 1:
        listed = "; ".join(
            f"device_address {each.address}, serial_number {_serial_number(each) or 'unknown'}"
            for each in found
        )
        raise LookupError(f"The settings must single out one of the STARs on USB: {listed}.")
    return star(
        device_address=meant[0].address, left_side_panel_installed=given.left_side_panel_installed
    )


def write_while_reading(backend: Any) -> None:
    """Let a command leave while another awaits its reply, as a halt must.

    PyLabRobot has one thread for the link, which a read keeps until the robot answers. With two, a
    reply can come before PyLabRobot expects it, and would be dropped. So it is expected first.
    """
    send = getattr(backend, WIRE)
    hamilton = plr("liquid_handling.backends.hamilton.base").HamiltonLiquidHandler
    if getattr(send, "__func__", send) is not getattr(hamilton, WIRE, None):
        return  # It is a simulator.
    backend.io.max_workers = 2
    if threads := getattr(backend.io, "_executor", None):  # A profile's is already open.
        threads._max_workers = 2
    in_order = asyncio.Lock()  # Or a halt could overtake the command that it is meant to drop.

    async def sending(
        id_: int | None,
        cmd: str,
        write_timeout: int | None = None,
        read_timeout: int | None = None,
        wait: bool = True,
    ) -> Any:
        loop = asyncio.get_running_loop()
        reply = loop.create_future()
        # If the write fails, nobody is waiting when the reply times out.
        reply.add_done_callback(lambda done: done.cancelled() or done.exception())
        async with in_order:
            if wait:
                backend._start_reading(id_, loop, reply, cmd, read_timeout or backend.read_timeout)
            await send(id_, cmd, write_timeout=write_timeout, wait=False)
        return await reply if wait else None

    setattr(backend, WIRE, sending)


def _serial_number(device: Any) -> str | None:
    try:
        return str(device.serial_number or "") or None
    except (OSError, ValueError, NotImplementedError):  # It has none, or may not be opened.
        return None
