"""`serve` and `mcp`."""

import os
import stat
import sys
from argparse import Namespace
from typing import TextIO

from benchgate import platform
from benchgate.client.relay import relay
from benchgate.config.folder import LabFolder


def mcp(given: Namespace) -> int:
    return relay(LabFolder(given.lab))


def serve(given: Namespace) -> int:
    from benchgate.serve.main import AlreadyServed, run_server

    folder = LabFolder(given.lab)

    def on_ready(url: str, link: str) -> None:
        if given.detached:
            platform.announce_ready()
        else:
            print(f"Serving {folder.root} at {url}. Ctrl-C ends it.", file=sys.stderr)
            if _is_terminal_or_pipe(sys.stderr):
                invitation = f"This link signs in to the console, once: {link}"
            else:  # A file or the system's journal is a log, which other accounts may read.
                invitation = "To sign in to the console, run `benchgate console`."
            print(invitation, file=sys.stderr, flush=True)

    if given.detached:
        platform.leave_parent()
    try:
        run_server(folder, given.port, detached=given.detached, on_ready=on_ready)
    except AlreadyServed:
        if not given.detached:
            raise
    return 0


def _is_terminal_or_pipe(stream: TextIO | None) -> bool:
    """A process may have no such stream, as under `pythonw`."""
    if stream is None:
        return False
    return stream.isatty() or stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode)
