"""A worker process: `python -m benchgate.worker LAB PORT`.

Its server is on standard I/O, and sends stops over a connection to `PORT` on loopback.
"""

import gc
import io
import os
import socket
import sys
import threading
from contextlib import suppress

from benchgate import platform
from benchgate.config.folder import LabFolder
from benchgate.worker.host import DriverHost
from benchgate.worker.log_pipe import LogPipe
from benchgate.worker.outbox import PipeOutbox


def main() -> None:
    platform.leave_signals_to_the_server()
    # The link moves to descriptors that nothing else knows, so a driver can neither print into
    # it nor read from it, not even from C.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(LogPipe()),
        encoding="utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )
    folder = LabFolder(sys.argv[1])
    sys.path.append(str(folder.root))  # Last, so that a lab's `random.py` cannot shadow Python's.
    sys.dont_write_bytecode = True  # Stale bytecode could differ from the source that was hashed.
    sys.setswitchinterval(0.001)  # A busy driver yields to its stop this soon.
    gc.set_threshold(10_000)  # Or planning has a vendor library's objects visited again and again.

    def write(line: bytes) -> None:
        try:
            outgoing.write(line)
            outgoing.flush()
        except OSError:
            return  # The server has gone, which the reading of its orders finds out.

    def write_stop_answer(line: bytes) -> None:
        with suppress(OSError):
            stops.sendall(line)

    def read_stops() -> None:
        with suppress(OSError):
            for line in stops.makefile("rb"):
                host.receive(line)

    stops = socket.socket()
    stops.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    stops.connect(("127.0.0.1", int(sys.argv[2])))
    write(b"%d\n" % stops.getsockname()[1])  # By this the server knows the connection for ours.
    host = DriverHost(folder, PipeOutbox(write, write_stop_answer))
    threading.Thread(target=read_stops, name="stops", daemon=True).start()
    threading.Thread(target=host.watch_latches, name="latches", daemon=True).start()
    try:
        for line in incoming:
            host.receive(line)
    finally:
        host.abandon()
        os._exit(0)  # A driver's own threads must not keep an orphan alive.


main()
