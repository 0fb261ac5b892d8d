"""The operations on a lab's existing protocols. Running one is a capability like any other."""

import asyncio
from collections.abc import Iterator, Sequence

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from benchgate.api.containers import Amended, Amendment
from benchgate.api.operation import Nothing
from benchgate.api.protocols import (
    CheckProtocol,
    LabProtocols,
    LoadForProtocol,
    ProtocolCheck,
    ProtocolReview,
    ReviewProtocol,
)
from benchgate.api.runs import CheckExecution
from benchgate.config.protocols import ProtocolFiles, handed_in
from benchgate.lab.admission import Admission
from benchgate.lab.admission.containers import RequestContainers, load_containers
from benchgate.lab.admission.reviews import refuse_handed_in
from benchgate.lab.computing import off_loop
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.lab.ledger.handlers import ContainerHandlers
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.registry import Runs
from benchgate.lab.services import Services
from benchgate.model.blockers import Blocked
from benchgate.model.catalogue import ServedCapability
from benchgate.model.data import JsonObject, brief, digest
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware import exact
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.statements import Load
from benchgate.model.plans.definition import MethodCall
from benchgate.model.protocols import METHOD_PREFIX, Protocol, ProtocolCall, ProtocolPreview
from benchgate.model.refusal import Error, Refusal, preview_changed, violated
from benchgate.model.roles import Caller
from benchgate.model.run import ExecutionRequest
from benchgate.model.shapes import ShapeError, parse_as


class ProtocolHandlers:
    def __init__(
        self,
        services: Services,
        ledger: Ledger,
        admission: Admission,
        runs: Runs,
        containers: ContainerHandlers,
    ) -> None:
        self._files = ProtocolFiles(services.folder)
        self._ledger = ledger
        self._admission = admission
        self._runs = runs
        self._containers = containers
        admission.reviews.on_withdrawal.append(self._end_unreviewed)

    async def list_lab_protocols(self, _: Caller, given: Nothing) -> LabProtocols:
        return LabProtocols(await asyncio.to_thread(self._files.names), self._readers())

    async def check_protocol(self, caller: Caller, given: CheckProtocol) -> ProtocolCheck:
        device, listing = self._reader(given.device_id)
        name, sha256 = await asyncio.to_thread(self._version, given.protocol)
        named = {"protocol": name, "sha256": sha256}
        deck = _deck(Draft(self._ledger), device.device_id)
        arguments: JsonObject = named | {"parameters": given.parameters}
        preview = await self._preview(device, listing, arguments)
        problems, request = [*preview.problems], None
        blockers: list[Error] = []
        preview_id = _loading_id(Draft(self._ledger), preview.loading, preview.labware_types)
        if running := _capability(device, "runs"):
            capability_id = running.capability.capability_id
            request = ExecutionRequest(
                device_id=device.device_id, capability_id=capability_id, arguments=arguments
            )
            problems += await off_loop(lambda: [*_beyond_limits(running, preview)])
            if not (problems or preview.loading):
                try:
                    found = await self._admission.check_execution(caller, CheckExecution(request))
                    blockers, preview_id = found.blockers, str(found.preview_id)
                except Refusal as refusal:
                    problems.append(refusal.message)
        # A check takes seconds. If the deck has changed meanwhile, its id must match nothing.
        if deck != _deck(Draft(self._ledger), device.device_id):
            preview_id = "out-of-date"
        return ProtocolCheck(
            **asdict(replace(preview, problems=problems)),
            ok=not problems,
            sha256=sha256,
            physical_execution=device.config.hardware,
            blockers=blockers,
            request=request,
            preview_id=preview_id,
        )

    async def load_for_protocol(self, caller: Caller, given: LoadForProtocol) -> Amended:
        loading, types = Amendment(items=given.loading, note=given.note), given.labware_types

        def guard(draft: Draft) -> None:
            if given.preview_id and given.preview_id != _loading_id(draft, given.loading, types):
                raise preview_changed()

        return await self._containers.load_with_types(caller, loading, types, guard)

    async def review_protocol(self, caller: Caller, given: ReviewProtocol) -> ProtocolReview:
        device_id, reviewed = (
            self._admission.registry.get(given.device_id).device_id,
            not given.withdraw,
        )
        await self._admission.reviews.record(
            device_id, given.sha256, caller.name, given.note, reviewed=reviewed
        )
        return ProtocolReview(device_id, given.sha256, reviewed)

    async def call(self, method: str, arguments: JsonObject, caller: Caller) -> MethodCall:
        """For a step that names a protocol as its method. Raises `Refusal`."""
        name = method.removeprefix(METHOD_PREFIX)
        refuse_handed_in(name, caller)
        try:
            call = parse_as(arguments, ProtocolCall)
        except ShapeError as error:
            raise violated("invalid_arguments", [error.violation]) from None
        device, listing = self._reader(call.device_id)
        named: JsonObject = {"protocol": name, "sha256": call.sha256, "parameters": {}}
        preview = await self._preview(device, listing, named)
        if not preview.plan_steps:
            why = next(iter(preview.problems), f"{call.device_id} runs it with run_protocol.")
            message = f"{brief(name)} gives no steps. {why}"
            raise Refusal("precondition_unmet", message, precondition="protocol")
        return MethodCall(method, arguments, arguments, call.sha256, preview.plan_steps)

    def _end_unreviewed(self, actor: str) -> None:
        """One that waits at a pause ends too, since it could be resumed at the instrument."""
        for run in list(self._runs.live.values()):
            if run.record.physical_execution and run.admitted.served.action.protocols == "runs":
                sha256 = run.record.request.arguments["sha256"]
                if not (missing := self._admission.reviews.missing(run.device_id, sha256)):
                    continue
                if run.cancellable:
                    run.cancel(actor)
                else:
                    run.device.interrupt(actor, missing.error)

    def _version(self, protocol: Protocol | str) -> tuple[str, str]:
        """The name and the hash by which a request runs it. Files that are handed in are kept."""
        if isinstance(protocol, str):
            return protocol, self._files.current(protocol).sha256
        try:
            return handed_in(protocol.file_name), self._files.keep(protocol)
        except OSError as error:
            message = f"The protocol cannot be stored: {error.strerror}."
            raise Refusal("storage_failed", message) from None

    def _readers(self) -> list[str]:
        devices = self._admission.registry.devices
        return [name for name in devices if _capability(devices[name], "lists")]

    def _reader(self, device_id: str) -> tuple[Device, ServedCapability]:
        device = self._admission.registry.get(device_id)
        if fault := status.broken(device, look=not device.is_open):
            raise Blocked(fault)
        if not (listing := _capability(device, "lists")):
            able = ", ".join(self._readers())
            message = f"{device.device_id} runs no protocols. These do: {able or 'none'}."
            raise Refusal("unknown_capability", message)
        return device, listing

    async def _preview(
        self, device: Device, served: ServedCapability, arguments: JsonObject
    ) -> ProtocolPreview:
        connection = await device.loaded()
        asked = (self._ledger, device.device_id, served, arguments)
        shown = RequestContainers(*asked, await load_containers(*asked)).shown
        return await connection.preview_protocol(arguments, shown)


def _deck(ledger: Draft, device_id: str) -> JsonObject:
    """It does not matter which tips other work has taken."""
    deck = ledger.deck(device_id)
    return {
        "labware": {e.labware_id: e.revision for e in deck if not e.type.holds_tips},
        "racks": sorted(str(e.position.site) for e in deck if e.type.kind == "tip_rack"),
    }


def _loading_id(ledger: Draft, loading: Sequence[Load], types: Sequence[LabwareType]) -> str:
    decks = {name: _deck(ledger, name) for name in {each.device_id for each in loading}}
    return digest([to_builtins(loading), to_builtins(types), decks])[-16:]


def _capability(device: Device, role: str) -> ServedCapability | None:
    served = device.catalogue.capabilities.values()
    return next((each for each in served if each.action.protocols == role), None)


def _beyond_limits(served: ServedCapability, preview: ProtocolPreview) -> Iterator[str]:
    """A dry run needs the labware, and these can be told before it is loaded."""
    volumes_ul = [exact(move.volume_ul) for move in preview.moves if move.target_well]
    found = served.protocol_rules.violations(preview.settings)
    if preview.loading and volumes_ul:
        found += served.delivery_violations(volumes_ul)
    return (f"{each.message[0].upper()}{each.message[1:]}." for each in found)
