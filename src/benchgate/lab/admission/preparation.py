"""What is costly to work out about a request, and so is kept from one pass to the next.

That is its effective arguments, its containers, the steps that its driver plans, and their sums.
Whatever is big is worked out off the loop.
"""

from collections.abc import Awaitable, Mapping
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

from msgspec import Raw
from msgspec.json import encode

from benchgate.lab.access.approvals import Fingerprint, fingerprint_of
from benchgate.lab.admission import planned_ahead
from benchgate.lab.admission.containers import Prepared, RequestContainers, load_containers
from benchgate.lab.computing import off_loop, off_loop_if
from benchgate.lab.devices import status
from benchgate.lab.devices.device import Device
from benchgate.model.blockers import Blocked
from benchgate.model.catalogue import ServedCapability
from benchgate.model.chunks import is_big
from benchgate.model.data import JsonObject, digest
from benchgate.model.ledger.conditions import Named
from benchgate.model.ledger.draft import Draft, LedgerReader
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.model.ledger.staging import Staged
from benchgate.model.ranges import has_many_moves
from benchgate.model.refusal import Refusal
from benchgate.model.run import ExecutionRequest
from benchgate.model.schema import Field
from benchgate.model.steps import Step, Uncalibrated
from benchgate.worker.messages import NO_STEPS, SMALL_BYTES, encoded, steps_in

_MANY_MOVES = 1000
"""A few ranges can make a small request as long to plan as a big one."""


class Arguments(NamedTuple):
    effective: JsonObject
    """What the driver is given."""
    filled: JsonObject
    """The same with every default, which is what the driver acts on."""
    encoded: Raw
    requested_s: float


class Preparation:
    """For one version of the capability. Each method gives what to wait for, if anything."""

    arguments: Arguments
    arguments_digest: str
    """Of the effective arguments, if it is made `for_preview`."""
    fingerprint: Fingerprint
    """Of the arguments that were given, if they need approval."""
    containers: RequestContainers
    shown: Snapshot | None = None
    amounts: Mapping[Field, Decimal]
    """How much it asks for of each input that a budget binds."""

    def __init__(
        self, request: ExecutionRequest, served: ServedCapability, *, for_preview: bool = False
    ) -> None:
        self.served = served
        self.big = is_big(request.arguments)
        self.prepared: Prepared | None = None
        self.encoded_steps = NO_STEPS
        self.unchecked: list[str] = []
        self.uncalibrated: list[Uncalibrated] = []
        self._request = request
        self._for_preview = for_preview
        self._checked = self._loaded = self._planned_apart = self._rehearsed = False
        self._named: Named | None = None
        self._added_up: tuple[Prepared | None, object] | None = None

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.prepared.steps if self.prepared else ()

    def check_arguments(self) -> Awaitable[None] | None:
        """Raises `Refusal` unless they fit the schema and the limits, with their defaults too."""
        if self._checked:
            return None
        if self.big:
            return off_loop(self._check_arguments)
        self._check_arguments()
        return None

    def find_containers(self, ledger: LedgerReader) -> Awaitable[None] | None:
        if self.served.uses_containers and not self._loaded:
            return self._load_containers(ledger)
        device_id, filled = self._request.device_id, self.arguments.filled
        self._rehearsed = isinstance(ledger, Draft)
        self.containers = RequestContainers(ledger, device_id, self.served, filled, self._named)
        self.shown = self.containers.shown
        return None

    def plan_steps(self, device: Device, *, settled: bool) -> Awaitable[None] | None:
        """`settled` says that no other run is changing the containers."""
        if self._planned_apart and not device.working:  # Only the open driver plans a real run.
            self.prepared, self._planned_apart = None, False
        if self.containers.needs_preparing(self.prepared, settled=settled):
            return self._ask_driver(device)
        return None

    def add_up(self, staged: Staged | None) -> Awaitable[None] | None:
        """Work out `amounts`. Raises `Refusal` if the effects deliver more than a limit allows."""
        basis = (self.prepared, staged.call_effects if staged else ())
        if self._added_up and self._added_up[0] is basis[0] and self._added_up[1] == basis[1]:
            return None

        def add_up() -> None:
            effects = [*chain(staged.call_effects, *staged.step_effects)] if staged else []
            self.amounts = self.served.amounts(self.arguments.filled, effects)
            self._added_up = basis

        if self.big or len(self.encoded_steps) > SMALL_BYTES:
            return off_loop(add_up)
        add_up()
        return None

    def _check_arguments(self) -> None:
        served, request = self.served, self._request
        effective, filled = served.effective(request.device_id, request.arguments)
        text = encoded(effective) if self.big else Raw(encode(effective))
        self.arguments = Arguments(effective, filled, text, served.requested_s(filled))
        if self._for_preview:
            self.arguments_digest = digest(effective)
        if served.needs_approval:
            self.fingerprint = fingerprint_of(request.arguments)
        self._checked = True

    async def _load_containers(self, ledger: LedgerReader) -> None:
        device_id, filled = self._request.device_id, self.arguments.filled
        self._named = await load_containers(ledger, device_id, self.served, filled)
        self._loaded = True

    def _read_steps(self, raw: Raw) -> tuple[Step, ...]:
        steps = steps_in(raw)
        self.unchecked = list(dict.fromkeys(what for step in steps for what in step.unchecked))
        self.uncalibrated = [each for step in steps for each in step.uncalibrated]
        return steps

    async def _ask_driver(self, device: Device) -> None:
        containers = self.containers
        apart = self._planned_apart = (device.config.hardware and device.working) and (
            self.big or has_many_moves(self._request.arguments, _MANY_MOVES)
        )
        self.unchecked, self.uncalibrated = [], []
        try:
            asked = (self.served, self.arguments.encoded, containers.shown)
            if not (self._rehearsed and (raw := planned_ahead.take(*asked))):
                connection = await device.loaded()
                raw = await connection.prepare(self.served.action.name, *asked[1:], apart=apart)
            self.encoded_steps = raw
            steps = await off_loop_if(len(raw) > SMALL_BYTES, self._read_steps, raw)
            self.prepared = await containers.accept(steps)
        except Refusal as refusal:
            if refusal.code == "backend_unavailable":
                cause = refusal.message.removesuffix(".")
                message = f"{device.device_id} could not check the request: {cause}."
                raise Blocked(status.unavailable(device, "not_checked", message)) from None
            if refusal.code != "precondition_unmet":
                raise
            # The check of the containers says so, when its turn comes.
            self.prepared = Prepared(self.served, containers.shown, (), refusal)
