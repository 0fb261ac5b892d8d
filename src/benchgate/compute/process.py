"""The server's end of a computing process."""

import asyncio
import logging
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from benchgate.model.refusal import Refusal

log = logging.getLogger(__name__)

Result = TypeVar("Result")

DEADLINE_S = 60
"""For one answer, with the time that a cold machine takes to load the library."""
IDLE_S = 600
MAX_RESULT_BYTES = 2**26


class ComputeProcess(Generic[Result]):
    """Calls `compute` of a module of this package, one question at a time.

    The process starts with the first question, and ends when it has had none for `IDLE_S`.
    """

    def __init__(self, module: str, result_type: type[Result]) -> None:
        self._module = module
        self._decode = msgspec.json.Decoder(result_type).decode
        self._process: Process | None = None
        self._turn = asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None

    async def ask(self, question: object) -> Result:
        """Raises `Refusal` if the process ends, or does not answer in time."""
        async with self._turn:
            try:
                async with asyncio.timeout(DEADLINE_S):
                    return self._decode(await self._exchange(msgspec.json.encode(question)))
            except (OSError, EOFError):  # A time-out is an `OSError` too.
                log.exception("The process for %s gave no answer", self._module)
                await self.close()
                message = f"The process for {self._module} gave no answer. Nothing was changed."
                raise Refusal("internal_error", f"{message} The server's log says why.") from None
            except asyncio.CancelledError:  # Its answer would be taken for that of the next.
                await self.close()
                raise

    async def close(self) -> None:
        process, self._process = self._process, None
        if self._idle:
            self._idle.cancel()
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _exchange(self, question: bytes) -> bytes:
        if self._idle:
            self._idle.cancel()
        process = self._process
        if not (process and process.stdin) or process.stdin.is_closing():
            await self.close()
            command = (sys.executable, "-P", "-m", "benchgate.compute", self._module)
            process = self._process = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, limit=MAX_RESULT_BYTES
            )
        if not (process.stdin and process.stdout):
            raise EOFError
        process.stdin.write(question + b"\n")
        answer = await process.stdout.readuntil()
        self._idle = asyncio.get_running_loop().call_later(IDLE_S, process.stdin.close)
        return answer
