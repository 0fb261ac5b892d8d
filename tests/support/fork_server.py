"""Starting a test's server by forking a process that has already imported all that it needs.

Importing the MCP SDK is most of a short test's time. The server is a real process either way, and
one that the command line or the relay starts in a process of their own is started as a user's is.
"""

import gc
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from unittest import mock

from benchgate import platform

PRELOADED = ("cli.hosting", "serve.server", "serve.http", "serve.mcp.server", "serve.web_server")
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TZ")


@contextmanager
def forking_servers():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-m", __name__]
        parent = subprocess.Popen(command, stdin=theirs, cwd=Path(__file__).parents[2])
    at_start, start_afresh = _read_at_start(os.environ), platform.start_detached

    def start(command, folder, environment, timeout_s):
        if "serve" not in command or _read_at_start(environment) != at_start:
            return start_afresh(command, folder, environment, timeout_s)
        order = [command[command.index("serve") :], str(folder), environment]
        reading, writing = os.pipe()
        socket.send_fds(ours, [json.dumps(order).encode()], [writing])
        os.close(writing)
        with os.fdopen(reading, "rb", buffering=0) as stderr:
            return platform._first_words(mock.MagicMock(stderr=stderr), timeout_s)

    with parent, ours, mock.patch.object(platform, "start_detached", start):
        yield


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}


def _fork_on_request():
    gc.disable()
    from tests.support import forked_workers  # It needs Linux.

    del sys.path[0]  # A user's server has no folder of tests there.
    for module in PRELOADED:
        import_module(f"benchgate.{module}")
    forked_workers.fork_workers()
    assert threading.active_count() == 1, "A process with threads cannot be forked safely."
    orders = socket.socket(fileno=os.dup(0))
    while (received := socket.recv_fds(orders, 2**20, 1))[0]:
        order, (stderr,) = received[:2]
        if child := os.fork():
            os.close(stderr)
            os.waitpid(child, 0)  # It forks again, and leaves at once.
        else:
            orders.close()
            _serve(*json.loads(order), stderr)


def _serve(words, folder, environment, stderr):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for source, target in ((nowhere, 0), (nowhere, 1), (stderr, 2)):
        os.dup2(source, target)
    os.close(stderr)
    sys.modules["benchgate.lab.ids"]._random.seed()
    sys.exit(sys.modules["benchgate.cli"].main(words))


if __name__ == "__main__":
    _fork_on_request()
