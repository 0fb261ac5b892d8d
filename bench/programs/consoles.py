"""Open consoles, as the server sees them, without the cost of browsers on the same machine.

The arguments are the lab's URL, a cookie, and a page for each console. Orders alternate: `watch`,
`stall` or `none`, and then `close`. The pace is that of `live.js`, on a page that always changes.
"""

import asyncio
import json
import socket
import sys
import time
from urllib.parse import urlsplit

URL, COOKIE, *PAGES = sys.argv[1:]
ADDRESS = urlsplit(URL)
REST, MAX_S = 200, 5

fetched = 0


async def connect() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    return await asyncio.open_connection(ADDRESS.hostname, ADDRESS.port)


def get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: {ADDRESS.netloc}\r\nCookie: {COOKIE}\r\n\r\n".encode()


async def watch(page: str) -> None:
    global fetched
    (beats, asking), (pages, fetching) = await connect(), await connect()
    asking.write(get("/pulse"))
    due_s = 0.0
    try:
        while await beats.readuntil(b"data:"):
            if time.monotonic() >= due_s:
                fetching.write(get(page))
                status, *lines = (await pages.readuntil(b"\r\n\r\n")).decode().strip().splitlines()
                if " 200 " not in status:
                    raise RuntimeError(f"{page}: {status}")
                headers = dict(line.lower().split(": ", 1) for line in lines)
                await pages.readexactly(int(headers["content-length"]))
                cost_s = float(headers["server-timing"].partition("=")[2]) / 1000
                due_s, fetched = time.monotonic() + min(REST * cost_s, MAX_S), fetched + 1
    finally:
        asking.close()
        fetching.close()


async def stall(page: str) -> None:
    """Ask for the stream and for the page, and read neither."""
    with socket.socket() as first, socket.socket() as second:
        for connection, path in ((first, "/pulse"), (second, page)):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            connection.connect((ADDRESS.hostname, ADDRESS.port))
            connection.sendall(get(path))
        await asyncio.Event().wait()


async def stay_closed(page: str) -> None:
    """The round without consoles begins after the same pause as the others."""


async def obey() -> None:
    """Each order is answered with the number of pages that have been fetched."""
    while line := await asyncio.to_thread(sys.stdin.readline):
        how = {"watch": watch, "stall": stall, "none": stay_closed}[json.loads(line)[0]]
        async with asyncio.TaskGroup() as group:
            consoles = []
            for page in PAGES:  # Spread over a heartbeat, as independent browsers would be.
                consoles.append(group.create_task(how(page)))
                await asyncio.sleep(0.5 / len(PAGES))
            print(fetched, flush=True)
            await asyncio.to_thread(sys.stdin.readline)
            for console in consoles:
                console.cancel()
        print(fetched, flush=True)


asyncio.run(obey())
