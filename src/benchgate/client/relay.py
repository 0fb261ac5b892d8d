"""`benchgate mcp`: carries bytes between an MCP host and the lab's server, each only once."""

import os
import socket
import sys
import threading
from contextlib import suppress

from benchgate.client.attach import TOKEN_VARIABLE, attach
from benchgate.config.folder import LabFolder

_CHUNK = 1 << 16


def relay(folder: LabFolder) -> int:
    """Relay until either side closes, and give the exit code. Raises what `attach` does."""
    link = attach(folder, "mcp", os.environ.get(TOKEN_VARIABLE))
    host_left = threading.Event()

    def host_to_server() -> None:
        with suppress(OSError):
            while data := os.read(0, _CHUNK):
                link.sendall(data)
            host_left.set()
            link.shutdown(socket.SHUT_WR)

    threading.Thread(target=host_to_server, daemon=True).start()
    with link, suppress(OSError):
        while data := link.recv(_CHUNK):
            while data:
                data = data[os.write(1, data) :]
    if host_left.is_set():
        return 0
    print(
        "benchgate: the lab's server has gone. No request was sent again. Reconnect, and look at "
        "list_executions before repeating any work.",
        file=sys.stderr,
    )
    return 1
