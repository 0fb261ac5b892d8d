"""Connecting to the broker."""

import asyncio
import ssl
from contextlib import suppress
from typing import Any

import nats.errors
from nats.aio.client import Client

from benchgate.config.fleet import FleetConfig
from benchgate.config.folder import LabFolder
from benchgate.config.labfile import mistake, revealed

BROKER_FAULTS = (OSError, nats.errors.Error)
FLUSH_S = 0.5


class Connection(Client):
    """A connection that is used once. When it ends, whatever it has not yet sent is dropped."""

    def __init__(self) -> None:
        super().__init__()
        self.lost = asyncio.Event()
        self.fault: Exception | None = None
        """The last thing that went wrong."""

    async def record_fault(self, fault: Exception) -> None:
        self.fault = fault

    async def hang_up(self) -> None:
        """Wait a moment for the last replies to be sent, and then close."""
        try:
            if self.is_connected:
                with suppress(*BROKER_FAULTS):
                    await self.flush(FLUSH_S)  # type: ignore[arg-type]
        finally:
            await self.close()

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        # Every way of ending comes through here. nats-py first writes out its buffer, which never
        # ends on a cut link and raises on a broken one, and then it tells nobody of the loss.
        self.lost.set()
        self._pending, self._pending_data_size = [], 0
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()
        await super()._close(status, do_cbs)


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
            self._options["user_credentials"] = _credentials(folder, config.credentials_file)
        if config.url.startswith("tls://"):
            self._options["tls"] = _tls(config, folder)

    async def connect(self) -> Connection:
        connection = Connection()
        try:
            await connection.connect(**self._options, error_cb=connection.record_fault)
        except BaseException as error:
            cause = connection.fault
            await connection.close()
            if cause and isinstance(error, nats.errors.NoServersError):
                raise cause from None
            raise
        return connection


def _credentials(folder: LabFolder, name: str) -> str:
    key, path = ("fleet", "credentials_file"), folder.root / name
    try:
        content = path.read_bytes()
    except OSError as error:
        raise mistake(key, f"{name} cannot be read: {error.strerror}") from None
    # nats-py looks for these lines for ever, on the event loop.
    if b"BEGIN NATS USER JWT" not in content or b"BEGIN USER NKEY SEED" not in content:
        raise mistake(key, f"{name} is not a .creds file, with a user's JWT and seed")
    return str(path)


def _tls(config: FleetConfig, folder: LabFolder) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.tls_ca and folder.root / config.tls_ca)
        if config.tls_certificate:
            key = config.tls_key and folder.root / config.tls_key
            context.load_cert_chain(folder.root / config.tls_certificate, key, password="")
    except OSError as error:
        raise mistake(("fleet",), f"its TLS files cannot be loaded: {error.strerror}") from None
    return context
