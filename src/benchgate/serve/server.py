"""The server: one lab, behind all of its interfaces, until it is told to end."""

import asyncio
import json
import logging
import os
import signal
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

import msgspec

from benchgate import __version__, platform
from benchgate.config.address import listen, tls_context, url_of
from benchgate.config.fleet import FleetConfig
from benchgate.config.folder import ConfigError, LabFolder
from benchgate.config.labfile import LabConfig, mistake
from benchgate.journal.format import damaged_tables
from benchgate.journal.reader import Reader
from benchgate.lab.lab import Lab
from benchgate.lab.tasks import cancel_and_wait
from benchgate.model.roles import SERVER
from benchgate.serve.garbage import collect_garbage
from benchgate.serve.gateway import Gateway
from benchgate.serve.jsonrpc import JsonRpc
from benchgate.serve.link import Link

if TYPE_CHECKING:
    from benchgate.serve.fleet.router import Router
    from benchgate.serve.http import Http

log = logging.getLogger(__name__)


async def serve(
    folder: LabFolder,
    config: LabConfig,
    *,
    exit_when_idle: bool,
    on_ready: Callable[[str, str], None],
) -> None:
    """Serve a lab whose lock the caller holds. Raises `ConfigError` if it cannot start.

    `on_ready` is given its URL, and a link to the console for the local command line's role.
    """
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen(folder, config.server))
        tls = tls_context(folder, config.server)
        webhook = config.server.webhook_url()
        with _damage_refused(folder):
            lab = Lab(folder, config)
        first_event = lab.journal.read_blocking(Reader.last_event_id)
        stack.push_async_callback(lab.close)
        stack.callback(platform.remove_file, folder.server_file)
        await _start_while_importing(lab, "benchgate.serve.mcp.server")
        from benchgate.serve.http import Http
        from benchgate.serve.mcp.server import McpServer
        from benchgate.serve.web_server import serving

        gateway = Gateway(lab, await _join(lab, config.fleet, stack) if config.fleet else None)
        rpc, mcp = JsonRpc(gateway), McpServer(gateway)
        http = Http(gateway, rpc, mcp.http.handle_request, config.server)
        link = Link(lab, {"mcp": mcp.answerer, "rpc": lambda secret: partial(rpc.answer, secret)})
        await stack.enter_async_context(mcp.http.run())
        await stack.enter_async_context(serving(http, listener, tls))
        address = await link.listen()
        stack.push_async_callback(link.close)
        stack.enter_context(_signals_shut_down(lab))
        collecting = collect_garbage(
            lambda: bool(lab.runs.live), lambda: lab.journal.writer.commits
        )
        lab.services.background.start(collecting)

        url = url_of(config.server, listener.getsockname()[1])
        _publish(folder, lab, url, address)
        # After publishing, so that a stop which found no server has already left its latch.
        lab.estop.restore(lab.registry.devices)
        lab.journal.writer.grow_file()
        if webhook:
            from benchgate.serve.alerts import announce_needs, send_alerts

            alerts = send_alerts(lab.journal, webhook, folder.root.name, first_event)
            lab.services.background.start(alerts)
            lab.services.background.start(announce_needs(lab.needs, lab.journal))
        on_ready(url, url + lab.tokens.invite(lab.tokens.identify(lab.tokens.cli_secret)).path)
        if exit_when_idle and not config.fleet:  # Other benches may need it at any time.
            lab.services.background.start(_exit_when_idle(lab, link, http))
        await lab.drained.wait()
        platform.remove_file(folder.server_file)


async def _start_while_importing(lab: Lab, module: str) -> None:
    """The MCP SDK takes most of a second to import. Workers load their drivers meanwhile."""
    importing = asyncio.create_task(asyncio.to_thread(import_module, module))
    try:
        with _damage_refused(lab.services.folder):
            await lab.start()
    finally:
        await importing


async def _join(lab: Lab, config: FleetConfig, stack: AsyncExitStack) -> "Router":
    if find_spec("nats") is None:
        cause = 'it needs the extra of that name: pip install "PATH_TO_CLONE[fleet]"'
        raise mistake(("fleet",), cause)
    from benchgate.serve.fleet.router import join

    router, staying = await join(lab, config)
    stack.push_async_callback(cancel_and_wait, staying)
    return router


@contextmanager
def _damage_refused(folder: LabFolder) -> Iterator[None]:
    """Damage that the journal's own check cannot see shows when what is live is read back."""
    try:
        yield
    except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
        raise damaged_tables(folder.journal, error) from None


def _publish(folder: LabFolder, lab: Lab, url: str, link: str) -> None:
    content = {
        "pid": os.getpid(),
        "version": __version__,
        "url": url,
        "link": link,
        "token": lab.tokens.agent_secret,
        "cli_token": lab.tokens.cli_secret,
    }
    draft = folder.server_file.with_suffix(".draft")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(content, file)
        platform.move_file(draft, folder.server_file)
    except OSError as error:
        raise ConfigError(f"Cannot write {folder.server_file}: {error.strerror}.") from None


@contextmanager
def _signals_shut_down(lab: Lab) -> Iterator[None]:
    """The first signal lets active runs finish, and a second stops them."""
    loop = asyncio.get_running_loop()

    def shut_down() -> None:
        if not lab.admission.closing and (active := lab.active_run_ids()):
            log.warning("Waiting for %d active runs. Interrupt again to stop them.", len(active))
        lab.shut_down(SERVER, now=lab.admission.closing)

    numbers = platform.ending_signals()
    before = [signal.signal(n, lambda *_: loop.call_soon_threadsafe(shut_down)) for n in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


async def _exit_when_idle(lab: Lab, link: Link, http: "Http") -> None:
    loop, limit_s = asyncio.get_running_loop(), lab.config.server.idle_exit_s
    needed_s = loop.time()
    while loop.time() - max(needed_s, http.last_use_s, link.last_use_s) < limit_s:
        await asyncio.sleep(min(limit_s / 4, 5))
        has_work = lab.runs.live or lab.plans.active
        if lab.registry.has_hardware or has_work or link.connections or http.in_use:
            needed_s = loop.time()
    lab.shut_down(SERVER, now=False)
