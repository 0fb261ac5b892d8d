"""A worker's ways to its server."""

import threading
from collections.abc import Callable, Hashable

from benchgate.worker.messages import Reply, ToServer, line_to_server

Write = Callable[[bytes], None]

CATCH_UP_S = 0.02
"""How long a stop's answer waits for the observations that the stop has published."""


class Outbox:
    """Sends each message as it comes, which is right for a `write` that never blocks."""

    def __init__(self, write: Write) -> None:
        self._write = write

    def send(self, message: ToServer) -> None:
        """Send a message, after all that came before it. This may wait for the server to read."""
        self._write(line_to_server(message))

    def post(self, topic: Hashable, message: ToServer) -> None:
        """Like `send`, but never wait. An unsent message is replaced by the next on its topic."""
        self.send(message)

    def answer_stop(self, reply: Reply) -> None:
        self.send(reply)


class PipeOutbox(Outbox):
    """A server that is frozen lets its pipe fill up. No stop or reading may wait for that."""

    def __init__(self, write: Write, write_stop_answer: Write) -> None:
        super().__init__(write)
        self._write_stop_answer = write_stop_answer
        self._writing, self._answering = threading.Lock(), threading.Lock()
        self._posted: dict[Hashable, bytes] = {}
        self._posting = threading.Condition()
        threading.Thread(target=self._send_posts, name="outbox", daemon=True).start()

    def send(self, message: ToServer) -> None:
        self._write_after_posts(line_to_server(message))

    def post(self, topic: Hashable, message: ToServer) -> None:
        line = line_to_server(message)
        with self._posting:
            self._posted[topic] = line
            self._posting.notify_all()

    def answer_stop(self, reply: Reply) -> None:
        with self._posting:
            self._posting.wait_for(lambda: not self._posted, CATCH_UP_S)
        with self._answering:
            self._write_stop_answer(line_to_server(reply))

    def _send_posts(self) -> None:
        while True:
            with self._posting:
                self._posting.wait_for(lambda: self._posted)
            self._write_after_posts(b"")

    def _write_after_posts(self, line: bytes) -> None:
        with self._writing:
            if self._posted:
                with self._posting:
                    line = b"".join([*self._posted.values(), line])
                    self._posted.clear()
                    self._posting.notify_all()
            self._write(line)
