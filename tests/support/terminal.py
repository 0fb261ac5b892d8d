"""A command on a real pseudo-terminal."""

import os
import select
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

_ON_TERMINAL = """
import os, signal
os.login_tty(0)
signal.signal(signal.SIGINT, signal.default_int_handler)  # Tests run with `&` inherit it ignored.
from benchgate.cli import main
raise SystemExit(main())
"""


class Screen:
    def __init__(self, keyboard, child):
        self.text = ""
        self._keyboard = keyboard
        self._child = child

    def expect(self, text):
        while text not in self.text:
            assert self._read(), f"the command ended without {text!r}: {self.text}"

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def exit_code(self):
        while self._read():
            pass
        assert "Traceback" not in self.text
        return self._child.wait(60)

    def _read(self):
        assert select.select([self._keyboard], [], [], 60)[0], f"stuck after: {self.text}"
        data = b""
        with suppress(OSError):  # Linux's way of saying that the other end has closed.
            data = os.read(self._keyboard, 1 << 16)
        self.text += data.decode(errors="replace")
        return data


@contextmanager
def on_terminal(lab, *words):
    if sys.platform == "win32":
        pytest.skip("needs a pseudo-terminal")
    keyboard, terminal = os.openpty()
    command = [sys.executable, "-c", _ON_TERMINAL, *words, "--lab", lab.root]
    environment = {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdin=terminal, env=os.environ | environment) as child:
        os.close(terminal)
        try:
            yield Screen(keyboard, child)
        finally:
            child.kill()
            os.close(keyboard)
