"""Putting a lab's server into its fleet."""

import asyncio

from benchgate.config.fleet import FleetConfig
from benchgate.config.folder import ConfigError
from benchgate.lab.lab import Lab
from benchgate.lab.services import wait_for_event
from benchgate.serve.fleet.member import Member
from benchgate.serve.fleet.router import Router

JOIN_PATIENCE_S = 2
"""A bench works alone if it must, so its start waits no longer than this for the broker."""


async def join(lab: Lab, config: FleetConfig) -> tuple[Router, asyncio.Task[None]]:
    """Cancel the task to leave. Raises `ConfigError` if the bench's name is taken."""
    member = Member(lab, config)
    router = Router(lab, member)
    # Other benches can submit before any local client can.
    lab.estop.restore(lab.registry.devices)
    staying = lab.services.background.start(member.stay_joined())
    await wait_for_event(member.tried, JOIN_PATIENCE_S)
    if isinstance(member.fault, ConfigError):
        raise member.fault
    return router, staying
