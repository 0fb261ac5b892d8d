"""`stopper.py SERVER_JSON DEVICE`: a client that sends one e-stop after another, without waiting.

For each line of its input, it prints when it sent each stop since the last line, with the
processor time that the server had used by then.
"""

import json
import select
import socket
import sys
import threading
import time
from pathlib import Path

import psutil

PERIOD_S = 0.01


def main(server_file: str, device_id: str) -> None:
    server = json.loads(Path(server_file).read_bytes())
    process = psutil.Process(server["pid"])
    host, _, port = server["link"].rpartition(":")
    link = socket.create_connection((host, int(port)))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.sendall(_line({"token": server["token"], "protocol": "rpc"}))
    stop = _line({"jsonrpc": "2.0", "method": "emergency_stop", "params": {"device_id": device_id}})
    sent: list[tuple[float, float]] = []

    def keep_stopping() -> None:
        while True:
            sent.append((time.perf_counter(), sum(process.cpu_times()[:2])))
            link.sendall(stop)
            time.sleep(PERIOD_S)

    select.select([link], [], [])  # The answer to the greeting. A notification gets none.
    threading.Thread(target=keep_stopping, daemon=True).start()
    for _ in sys.stdin:
        count = len(sent)
        print(json.dumps(sent[:count]), flush=True)
        del sent[:count]


def _line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


main(*sys.argv[1:])
