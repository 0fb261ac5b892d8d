"""Finding a plan's loading list, even while the lab is short of what the plan needs.

A rehearsal leaves out a step that it refuses, and so counts too little just when the list matters.
Such a plan is rehearsed once more, on a ledger that is topped up whenever a step runs short.
"""

from benchgate.lab.admission import Admission, Projection
from benchgate.lab.computing import off_loop, off_loop_if
from benchgate.lab.plans.rehearsal import Rehearsal
from benchgate.model.ledger.draft import Draft
from benchgate.model.plans.loading import ToLoad, TopUps, loading_of
from benchgate.model.plans.outline import OutlineStep
from benchgate.model.plans.timeline import Use
from benchgate.model.refusal import Refusal

MAX_TOP_UPS = 20
"""For one step. A refusal names at most 100 wells, or one type of tip."""
SHORTAGES = ("liquid_present", "tip_available")


class _ToppedUp(Rehearsal):
    top_ups: TopUps

    async def _rehearse(self, step: OutlineStep) -> Use:
        for _ in range(MAX_TOP_UPS):
            try:
                return await super()._rehearse(step)
            except Refusal as refusal:
                # Nobody has said what the added liquid is, and these steps use none.
                if step.written.assume or step.written.quantify:
                    return Use()
                short = refusal.details.get("precondition") in SHORTAGES
                if not (
                    short and await off_loop(self.top_ups.supply, refusal.details["violations"])
                ):
                    raise
        return await super()._rehearse(step)


async def loading_list(
    rehearsal: Rehearsal, admission: Admission, caller: str
) -> list[ToLoad] | None:
    """For a finished rehearsal. It is None if steps are refused for more than a shortage."""
    start = Draft(rehearsal.projection.ledger.base)
    top_ups = TopUps(start)
    if rehearsal.left_out_steps:
        if not any(each.details.get("precondition") in SHORTAGES for each in rehearsal.problems):
            return None
        projection = Projection(start, rehearsal.projection.setup)
        rehearsal = _ToppedUp(admission, rehearsal.outline, caller, projection)
        rehearsal.top_ups = top_ups = TopUps(rehearsal.projection.ledger)
        steps = rehearsal.outline.steps
        ranks = await off_loop_if(
            rehearsal.outline.large, lambda: {i: s.number for i, s in steps.items()}
        )
        await rehearsal.perform(ranks=ranks)
        if rehearsal.left_out_steps:
            return None
    quantified = [
        (plate, spec)
        for step_id, reading in rehearsal.readings.used.items()
        if (spec := rehearsal.outline.steps[step_id].written.quantify)
        and (plate := rehearsal.plates_read.get(reading))
    ]
    large = rehearsal.changes_much or bool(quantified)
    return await off_loop_if(large, loading_of, start, rehearsal.needs, top_ups, quantified)
