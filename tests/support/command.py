"""The `benchgate` command in the test's own process, which saves starting an interpreter."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest import mock

from benchgate.cli import main


def in_process(*words, token=None, merged=False, stdin=None):
    """What a process would give, with nothing on its input. `merged` is the shell's `2>&1`."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.dict(os.environ, {"BENCHGATE_TOKEN": token} if token else {}),
        mock.patch.object(sys, "stdin", stdin or io.StringIO()),
        redirect_stdout(out),
        redirect_stderr(out if merged else err),
    ):
        try:
            code = main([str(word) for word in words])
        except SystemExit as ended:
            code = ended.code
    printed = (each.buffer.getvalue().decode().replace("\r\n", "\n") for each in (out, err))
    return CompletedProcess(words, code, *printed)


def cli(lab, *words, token=None):
    return in_process(*words, "--lab", lab.root, token=token)


def agreeing_after(meanwhile, lab, *words):
    """At a terminal, where the person says yes to each question once `meanwhile` has happened."""
    terminal = mock.Mock(isatty=lambda: True, readline=lambda: (meanwhile(), "y\n")[1])
    return in_process(*words, "--lab", lab.root, stdin=terminal)


def printed(lab, *words, code=0, token=None):
    """What a command prints with --json. Its exit code is checked."""
    done = cli(lab, *words, "--json", token=token)
    assert done.returncode == code, done.stderr or done.stdout[:2000]
    return json.loads(done.stdout)
