"""The server's end of a worker for methods."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path
from typing import cast

import msgspec

from benchgate.model.refusal import Refusal
from benchgate.worker.methods.messages import DEADLINE_S, MAX_BYTES, Answer, Declared
from benchgate.worker.output import DriverOutput

IDLE_S = 60


class MethodWorker(asyncio.SubprocessProtocol):
    """It starts with its first order, takes one at a time, and is of no use once it has `ended`."""

    def __init__(self, lab_root: Path, name: str) -> None:
        self.imported: dict[str, Declared] = {}
        """The methods that it has imported. Their code may have changed on disk since."""
        self.ended = False
        self._lab_root = lab_root
        self._output = DriverOutput(f"method.{name}")
        self._answers = asyncio.StreamReader(MAX_BYTES)
        self._process: asyncio.SubprocessTransport | None = None
        self._exited = asyncio.Event()
        self._idle: asyncio.TimerHandle | None = None

    async def ask(self, order: bytes) -> tuple[Answer, bytes]:
        """Raises `Refusal` with the cause alone, and ends the worker, if no answer comes."""
        if self._idle:
            self._idle.cancel()
        try:
            async with asyncio.timeout(DEADLINE_S):
                answer, steps = await self._exchange(order)
        except TimeoutError:
            cause = f"it was still running after the limit of {DEADLINE_S} s"
        except OSError as error:
            cause = f"its worker could not be started ({error.strerror})"
        except EOFError:
            code = self._process and self._process.get_returncode()
            cause = f"its worker process ended (exit code {code})"
        except (asyncio.LimitOverrunError, msgspec.DecodeError):
            cause = "its worker's answer is too long, or cannot be read"
        except asyncio.CancelledError:  # Its answer would be taken for that of the next order.
            self.kill()
            raise
        else:
            self._idle = asyncio.get_running_loop().call_later(IDLE_S, self.kill)
            return answer, steps
        await self.close()
        raise Refusal("method_failed", cause)

    def kill(self) -> None:
        if self._idle:
            self._idle.cancel()
        # Only once: a second signal would reap the process behind the back of asyncio's watcher.
        if self._process and not self.ended:
            with suppress(ProcessLookupError):
                self._process.kill()
        self.ended = True

    async def close(self) -> None:
        self.kill()
        if self._process:
            with suppress(TimeoutError):  # A process that is stuck in the kernel outlives its kill.
                await asyncio.wait_for(self._exited.wait(), 5)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._output.write(data)
        elif not self._exited.is_set():
            self._answers.feed_data(data)

    def process_exited(self) -> None:
        self.ended = True
        # A moment's grace, since the exit can overtake the worker's last words in the pipes.
        asyncio.get_running_loop().call_later(0.02, self._after_exit)

    def _after_exit(self) -> None:
        self._exited.set()
        self._answers.feed_eof()
        self._output.close()
        if self._process:
            self._process.close()

    async def _exchange(self, order: bytes) -> tuple[Answer, bytes]:
        starting = self._process is None
        if self._process is None:
            command = (sys.executable, "-P", "-m", "benchgate.worker.methods", str(self._lab_root))
            self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self, *command, cwd=self._lab_root
            )
        orders = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        if not orders.is_closing():
            orders.write(order + b"\n")
        if starting:
            await self._answers.readuntil(b"\n\0\n")
        answer = msgspec.json.decode(await self._answers.readuntil(), type=Answer)
        return answer, await self._answers.readuntil()
