"""The first start on a restored journal, which cannot know what happened after its backup."""

from collections.abc import Iterator

from msgspec.structs import replace

from benchgate.journal import changes
from benchgate.journal.backups import RESTORED
from benchgate.journal.plans import plan_step_changed
from benchgate.journal.writer import Change
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.plans.plans import Plans
from benchgate.lab.plans.record import PlanRecord
from benchgate.model.ledger.draft import Draft, Entry
from benchgate.model.ledger.labware import Labware, Well, WellDoubt
from benchgate.model.plans.state import FINISHED, Pause
from benchgate.model.refusal import Error
from benchgate.model.roles import SERVER
from benchgate.platform import now

_STEP_IN_DOUBT = Error("restored", "It may have been done after the backup was made.")


async def doubt_since_backup(ledger: Ledger, plans: Plans) -> None:
    """Real labware becomes uncertain, and plans lose their approval and their next steps."""

    def edit(draft: Draft) -> Iterator[Change]:
        for labware in ledger.placed():
            if labware.physical:
                _doubt_labware(draft, labware)
        for runner in plans.live.values():
            yield from _doubt_plan(runner.record)
        yield changes.fact_changed(RESTORED, None)
        yield changes.event("lab.restored", SERVER)

    await ledger.amend(edit, SERVER, "The journal was restored from a backup.")


def _doubt_labware(draft: Draft, labware: Labware) -> None:
    def doubted(well: Well) -> Well:
        doubt = WellDoubt("", "the restoring of a backup", replace(well, doubt=None))
        return replace(well, doubt=doubt)

    labware = draft.put(replace(labware, untouched=doubted(labware.untouched)))
    for name, well in list(draft.recorded_wells(labware.labware_id).items()):
        draft.put_well(labware, name, doubted(well))
    draft.entries.append(Entry("restored", labware.labware_id))


def _doubt_plan(record: PlanRecord) -> Iterator[Change]:
    if record.state.status != "paused":
        return
    for index, (step, state) in enumerate(zip(record.plan.steps, record.steps, strict=True)):
        if state.status not in FINISHED and step.wait_s is None:
            record.show_step(index, replace(state, status="unknown", error=_STEP_IN_DOUBT))
            yield plan_step_changed(record.number, index, record.steps[index])
    message = "The lab was restored from a backup. Any later step may have been done."
    pause = Pause("restore", message, now())
    record.show(replace(record.state, pause=pause, grant=None))
    yield from record.saving(record.state, "plan.paused", SERVER, pause=pause)
