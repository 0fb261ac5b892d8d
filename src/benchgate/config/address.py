"""Where the lab is served over HTTP: its socket, TLS and URL. A mistake raises `ConfigError`."""

import socket
import ssl
from contextlib import suppress

from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.labfile import ServerConfig, mistake


def listen(folder: LabFolder, config: ServerConfig) -> socket.socket:
    """Where any port will do, the last one is best: open consoles and bookmarks go on working."""
    if config.port:
        return bind(config, config.port)
    with suppress(ConfigError, OSError, ValueError):
        if 0 < (last := int(folder.last_port.read_bytes())) < 2**16:
            return bind(config, last)
    listener = bind(config, 0)
    with suppress(OSError):
        folder.last_port.write_bytes(b"%d" % listener.getsockname()[1])
    return listener


def bind(config: ServerConfig, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:  # The second is for a name that cannot be encoded.
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0].rstrip(".")
        raise ConfigError(f"Cannot listen on {config.host} port {port}: {cause}.") from None


def tls_context(folder: LabFolder, config: ServerConfig) -> ssl.SSLContext | None:
    if not config.tls_certificate:
        return None

    def refuse_to_prompt() -> str:
        raise mistake(("server", "tls_key"), "the key has a passphrase, which nobody could type in")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    key = config.tls_key and folder.root / config.tls_key
    try:
        context.load_cert_chain(folder.root / config.tls_certificate, key, refuse_to_prompt)
    except OSError as error:
        cause = f"the certificate and its key cannot be loaded: {error.strerror}"
        raise mistake(("server", "tls_certificate"), cause) from None
    return context


def url_of(config: ServerConfig, port: int) -> str:
    host = config.host
    if host in ("0.0.0.0", "::"):
        named = config.tls_certificate and config.public_names
        host = config.public_names[0] if named else "::1" if ":" in host else "127.0.0.1"
    scheme = "https" if config.tls_certificate else "http"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
