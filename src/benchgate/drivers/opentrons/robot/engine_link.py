"""The way to a simulated robot: `engine_program`, in a process of Opentrons' environment."""

import base64
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchgate.drivers.opentrons.process import START_DEADLINE_S
from benchgate.drivers.opentrons.robot.errors import ReplyLost, Unreachable
from benchgate.drivers.opentrons.robot.link import Link, Request

PROGRAM = Path(__file__).with_name("engine_program.py")
_ENDED = "Opentrons' engine has ended. The server's log says why."


class EngineLink(Link):
    """`fitted` tells the program which robot to be. Requests wait until it has started."""

    def __init__(self, python: Path, fitted: Mapping[str, Any]) -> None:
        self._home = tempfile.mkdtemp(prefix="benchgate-opentrons-")
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[tuple[int, Any]]] = {}
        self._writing = threading.Lock()
        self._ended = False
        # Opentrons takes its folders and feature flags from variables that begin with OT_.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OT_")}
        environment |= dict.fromkeys(("OT_API_CONFIG_DIR", "TMPDIR", "TEMP"), self._home)
        environment["OPENBLAS_NUM_THREADS"] = "1"
        try:
            self._child = subprocess.Popen(
                [python, "-I", PROGRAM, self._home, json.dumps(fitted)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            shutil.rmtree(self._home, ignore_errors=True)
            raise Unreachable(f"Opentrons' Python cannot be started ({error.strerror}).") from None
        threading.Thread(target=self._listen, daemon=True).start()

    def exchange(self, request: Request) -> tuple[int, Any]:
        number = next(self._numbers)
        files = [(name, base64.b64encode(content).decode()) for _, name, content in request.files]
        line = json.dumps(request._asdict() | {"number": number, "files": files}) + "\n"
        reply: Future[tuple[int, Any]] = Future()
        self._waiting[number] = reply
        try:
            self._write(line.encode())
            return reply.result(request.timeout_s + START_DEADLINE_S)
        except TimeoutError:
            raise ReplyLost("Opentrons' engine did not answer in time.") from None
        finally:
            del self._waiting[number]

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        with suppress(OSError):
            self._child.stdin.close()  # type: ignore[union-attr]
        shutil.rmtree(self._home, ignore_errors=True)

    def _write(self, line: bytes) -> None:
        with self._writing, suppress(OSError, ValueError):
            if not self._ended:
                self._child.stdin.write(line)  # type: ignore[union-attr]
                self._child.stdin.flush()  # type: ignore[union-attr]
                return
        raise Unreachable(_ENDED)

    def _listen(self) -> None:
        with self._child.stdout as lines, suppress(ValueError):  # type: ignore[union-attr]
            for line in lines:
                number, status, body = json.loads(line)
                if reply := self._waiting.get(number):
                    reply.set_result((status, body))
        self._ended = True
        for reply in list(self._waiting.values()):
            if not reply.done():
                reply.set_exception(ReplyLost(_ENDED))
