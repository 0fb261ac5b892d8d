"""What is in a run's way: other runs' devices, labware and places, and sites that are shut off."""

from collections.abc import Iterable, Iterator

from benchgate.lab.devices.device import Device
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.runs.registry import Runs
from benchgate.model.blockers import Blocker, Remedy, resolving
from benchgate.model.ledger.staging import Claim, Staged, reach_into
from benchgate.model.ledger.unmet import precondition_unmet
from benchgate.model.manifest import Action
from benchgate.model.refusal import MAX_CHOICES, Violation

REACHABLE_SITES = "reachable_sites"
"""The field of an observation in which a driver lists the sites that an arm can get to now."""
STILL_SITES = "still_sites"
"""The same for pipetting, if that differs: a locked plate can be pipetted, and not carried off."""


class Occupancy:
    """With `lasting`, it passes over what will end by itself, since a plan waits for that."""

    def __init__(self, ledger: Ledger, runs: Runs, *, lasting: bool = False) -> None:
        self._ledger = ledger
        self._runs = runs
        self._lasting = lasting

    def of_device(self, device: Device, action: Action) -> Blocker | None:
        name, holder = device.device_id, device.holder
        if action.occupies and holder and holder.record.final:
            message = (
                f"{name} is held by run {holder.run_id}, which ended {holder.record.status}. An "
                "operator must look at the device and resolve the run."
            )
            details = {"active_run_id": holder.run_id, "state": "needs_attention"}
            return Blocker("device_busy", message, details, resolving(holder.run_id))
        for run in device.runs.values() if action.occupies or action.needs_link else ():
            busy = f"{name} is busy with run {run.run_id}."
            if run.needs_link and run.record.final:
                message = f"{busy} Its driver has not returned; an operator can end it."
                return _busy(message, run.run_id, Remedy("restart_worker", name))
            # A run may queue behind a read that is not overdue.
            if run.metadata.occupies and not self._lasting:
                advice = "Wait for it with get_execution and wait_s, then submit again."
                return _busy(f"{busy} {advice}", run.run_id, None)
        if action.occupies and (other := self._claimant(reach_into(name))):
            run_id, advice, remedy = other
            message = f"Run {run_id} of another device is reaching into {name}. {advice}."
            return _busy(message, run_id, remedy)
        return None

    def of_claims(self, claims: Iterable[Claim]) -> Blocker | None:
        for claim in claims:
            if other := self._claimant(claim):
                run_id, advice, remedy = other
                labware = self._ledger.labware(claim) if isinstance(claim, str) else None
                what = labware.address if labware else f"a place on {claim[1]}"
                message = f"{what} is reserved by run {run_id}. {advice}"
                unmet = precondition_unmet(
                    [Violation((), message, rule="unreserved")], active_run_id=run_id
                )
                live_run_id = None if remedy else run_id
                return Blocker(unmet.code, unmet.message, unmet.details, remedy, live_run_id)
        return None

    def _claimant(self, claim: Claim) -> tuple[str, str, Remedy | None] | None:
        """The run that has a claim, and what to do about it."""
        if (run_id := self._ledger.reserved.get(claim)) is None:
            return None
        if self._runs.in_memory[run_id].record.final:
            return run_id, "An operator must resolve that run", resolving(run_id)
        return None if self._lasting else (run_id, "Wait for it", None)


def publishes_reach(device: Device) -> bool:
    return REACHABLE_SITES in (device.catalogue.manifest.state_schema or {}).get("properties", ())


def out_of_reach(device: Device, staged: Staged) -> Blocker | None:
    """Why an arm cannot get to a site of the device whose labware the run moves, or works on."""
    name, seen = device.device_id, device.fresh_observation
    values = seen.values if seen else {}
    for site, carried in sorted(_sites_used(name, staged)):
        listed = values.get(
            REACHABLE_SITES if carried or STILL_SITES not in values else STILL_SITES
        )
        if site in (reachable := listed or []):
            continue
        now = f"It can reach {', '.join(reachable[:MAX_CHOICES]) or 'none of its sites'}"
        message = (
            f"an arm cannot reach site {site} of {name} now. "
            f"{now if seen else f'{name} has not said lately which sites are open'}. "
            f"Have {name} open or present that site first, or name one that can be reached"
        )
        if STILL_SITES in values and site not in (values[STILL_SITES] or ()):
            message = f"site {site} of {name} may still be moving. Have {name} stop first"
        violation = Violation((), message, site, "site_reachable", reachable[:MAX_CHOICES])
        unmet = precondition_unmet([violation], device_id=name)
        return Blocker(unmet.code, unmet.message, unmet.details)
    return None


def _sites_used(device_id: str, staged: Staged) -> Iterator[tuple[str, bool]]:
    """Each site of a device that a run's labware is at, and whether more than its wells change."""
    for labware_id in staged.labware_ids:
        before, after = staged.after.base.labware(labware_id), staged.after.labware(labware_id)
        pipetted = labware_id in staged.after.changed_wells
        carried = not (pipetted and before and after and before.position == after.position)
        for labware in filter(None, (before, after)):
            keys = labware.occupied()
            yield from ((key[2], carried) for key in keys if key[:2] == ("site", device_id))


def _busy(message: str, run_id: str, remedy: Remedy | None) -> Blocker:
    """With no remedy, the run ends by itself."""
    details = {"active_run_id": run_id, "state": "busy"}
    return Blocker("device_busy", message, details, remedy, None if remedy else run_id)
