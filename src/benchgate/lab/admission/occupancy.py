"""What other runs have: devices, labware, and places that they are about to fill."""

from collections.abc import Iterable

from benchgate.lab.devices.device import Device
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.registry import Runs
from benchgate.model.ledger.staging import Claim, reach_into
from benchgate.model.ledger.unmet import precondition_unmet
from benchgate.model.manifest import Action
from benchgate.model.refusal import Refusal, Violation


class Occupancy:
    """With `lasting`, a method passes over what will end by itself: a plan waits for that."""

    def __init__(self, ledger: Ledger, runs: Runs) -> None:
        self._ledger = ledger
        self._runs = runs

    def of_device(self, device: Device, action: Action, *, lasting: bool) -> Refusal | None:
        name, holder = device.device_id, device.holder
        if action.occupies and holder and holder.record.final:
            message = (
                f"{name} is held by run {holder.run_id}, which ended {holder.record.status}. An "
                f"operator must look at the device and run `benchgate resolve {holder.run_id}`."
            )
            return _busy(message, holder.run_id, "needs_attention")
        for activity in device.activities.values() if action.occupies or action.needs_link else ():
            run, busy = activity.run, f"{name} is busy with run {activity.run.run_id}."
            if activity.needs_link and run.record.final:
                advice = (
                    f"Its driver has not returned; an operator can run `benchgate restart {name}`."
                )
                return _busy(f"{busy} {advice}", run.run_id, "busy")
            # A run may queue behind a read that is not overdue.
            if run.metadata.occupies and not lasting:
                advice = "Wait for it with get_execution and wait_s, then submit again."
                return _busy(f"{busy} {advice}", run.run_id, "busy")
        if action.occupies and (other := self._claimant(reach_into(name), lasting=lasting)):
            run_id, advice = other
            return _busy(
                f"Run {run_id} of another device is reaching into {name}. {advice}.", run_id, "busy"
            )
        return None

    def of_claims(self, claims: Iterable[Claim], *, lasting: bool) -> Refusal | None:
        for claim in claims:
            if other := self._claimant(claim, lasting=lasting):
                labware = self._ledger.labware(claim) if isinstance(claim, str) else None
                what = labware.address if labware else f"a place on {claim[1]}"
                violation = Violation(
                    (), f"{what} is reserved by run {other[0]}. {other[1]}", rule="unreserved"
                )
                return precondition_unmet([violation], active_run_id=other[0])
        return None

    def _claimant(self, claim: Claim, *, lasting: bool) -> tuple[str, str] | None:
        """The run that has a claim, and what to do about it."""
        if (run_id := self._ledger.reserved.get(claim)) is None:
            return None
        if self._runs.find(run_id).record.final:
            return run_id, "An operator must resolve that run"
        return None if lasting else (run_id, "Wait for it")


def _busy(message: str, run_id: str, state: str) -> Refusal:
    return Refusal("device_busy", message, active_run_id=run_id, state=state)
