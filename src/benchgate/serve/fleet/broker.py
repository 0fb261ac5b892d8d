"""Connecting to the broker."""

import asyncio
import ssl
from typing import Any

from nats.aio.client import Client

from benchgate.config.fleet import FleetConfig
from benchgate.config.folder import LabFolder
from benchgate.config.labfile import mistake, revealed
from benchgate.lab.background import ended


class Broker:
    """Raises `ConfigError` if a secret or a file that the settings name is missing."""

    def __init__(self, config: FleetConfig, folder: LabFolder) -> None:
        self._options: dict[str, Any] = {
            "servers": [config.url],
            "name": f"benchgate {config.bench}",
            # Each connection is made afresh, so that nothing is ever buffered to be sent later.
            "allow_reconnect": False,
            "pending_size": 0,
            "max_reconnect_attempts": 1,
            "reconnect_time_wait": 0,
            "connect_timeout": 2,
            "ping_interval": 1,
            "max_outstanding_pings": 3,
            "user": config.user,
            "password": config.password and revealed(config.password, ("fleet", "password")),
            "token": config.token and revealed(config.token, ("fleet", "token")),
        }
        if config.credentials_file:
            if not (path := folder.root / config.credentials_file).is_file():
                raise mistake(("fleet", "credentials_file"), f"there is no file {path}")
            self._options["user_credentials"] = str(path)
        if config.url.startswith("tls://"):
            self._options["tls"] = _tls(config, folder)

    async def connect(self, lost: asyncio.Event, faults: list[Exception]) -> Client:
        async def on_lost() -> None:
            lost.set()

        async def on_error(error: Exception) -> None:
            faults[:] = [error]

        client = Client()
        try:
            await client.connect(
                **self._options, disconnected_cb=on_lost, closed_cb=on_lost, error_cb=on_error
            )
        except BaseException:
            await hang_up(client)
            raise
        return client


async def hang_up(client: Client, *users: asyncio.Task[None]) -> None:
    """End a connection and the tasks that use it, without waiting on a link that is cut."""
    for user in users:
        user.cancel()
    closing = asyncio.create_task(client.close())
    try:
        await asyncio.wait([closing], timeout=0.5)
    finally:
        await ended(closing, *users)


def _tls(config: FleetConfig, folder: LabFolder) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.tls_ca and folder.root / config.tls_ca)
        if config.tls_certificate:
            key = config.tls_key and folder.root / config.tls_key
            context.load_cert_chain(folder.root / config.tls_certificate, key, password="")
    except OSError as error:
        raise mistake(("fleet",), f"its TLS files cannot be loaded: {error.strerror}") from None
    return context
