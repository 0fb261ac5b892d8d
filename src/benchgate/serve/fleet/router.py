"""Deciding which bench an operation is for."""

import asyncio
from typing import Any

from benchgate.api.operation import Operation
from benchgate.config.fleet import FleetConfig
from benchgate.config.folder import ConfigError
from benchgate.lab.computing import sized_by
from benchgate.lab.lab import Lab
from benchgate.lab.tasks import wait_for_event
from benchgate.model import chunked_json
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal, not_found
from benchgate.model.roles import Caller
from benchgate.model.shapes import parse_as
from benchgate.serve.fleet.forwarding import Forwarder
from benchgate.serve.fleet.member import Member
from benchgate.serve.fleet.names import bench_of, devices_in, unqualified
from benchgate.serve.fleet.overview import Here, Overview
from benchgate.serve.fsp.methods import CAPABILITIES


class Router:
    def __init__(self, lab: Lab, member: Member) -> None:
        self._registry = lab.registry
        self._name = member.name
        self._directory = member.directory
        self._forwarder = Forwarder(member.calls, member.directory)
        self._overview = Overview(member, self._forwarder, lab.services)

    async def route(self, caller: Caller, operation: Operation, given: Any, here: Here) -> Any:
        if over_all := getattr(self._overview, operation.name, None):
            return await over_all(caller, given, here)
        named = devices_in(given, {self._name, *self._directory.peers}, self._registry.devices)
        benches = sorted({bench_of(name) or self._name for name in named})
        if len(benches) > 1:
            message = (
                f"This names devices of {' and '.join(benches)}. A plan, like a container, "
                "belongs to one bench."
            )
            raise Refusal("invalid_arguments", message, path=[], benches=benches)
        if benches and benches != [self._name]:
            peer = self._directory.get(benches[0])
            return await self._forwarder.forward(peer, caller, operation, given)
        try:
            return await here(await sized_by(given, self._as_local, operation, given))
        except Refusal as refusal:
            if refusal.code == "unknown_device" and (name := refusal.details.get("device_id")):
                known = [*self._registry.devices, *self._directory.device_ids()]
                raise not_found(refusal.code, "device_id", name, known) from None
            if benches or not (owner := await self._forwarder.owner(caller, given, refusal)):
                raise
        return await self._forwarder.forward(owner, caller, operation, given)

    def is_here(self, device_id: str) -> bool:
        return bench_of(device_id) in (None, self._name)

    async def skills(self, caller: Caller, params: JsonObject) -> JsonObject:
        peer = self._directory.get(bench_of(params["device_id"]) or "")
        return dict(await self._forwarder.read(peer, caller, CAPABILITIES, params, dict))

    def description(self, device_id: str) -> str:
        peer = self._directory.peers.get(bench_of(device_id) or "")
        return peer.listing.descriptions.get(device_id, "") if peer and peer.listing else ""

    def _as_local(self, operation: Operation, given: Any) -> Any:
        """This bench's devices may be named with its name too."""
        if f'"{self._name}:'.encode() not in chunked_json.encode(given):
            return given
        local = unqualified(chunked_json.to_builtins(given), self._name, self._registry.devices)
        return parse_as(local, operation.params)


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
