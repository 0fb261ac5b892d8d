"""Rehearsing a plan and scheduling it, each of which needs the other.

A first rehearsal, in the order in which the steps could start, finds what each takes and for how
long. If there is anything to choose, the scheduler then orders them. Tips and free sites go to
whoever comes first, so a plan whose order has changed is rehearsed once more, as it will run.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from benchgate.lab.admission.windows import Windows
from benchgate.lab.computing import off_loop_if
from benchgate.lab.plans.rehearsal import Progress, Rehearsal
from benchgate.lab.plans.scheduler import Scheduler
from benchgate.lab.runs.registry import Runs
from benchgate.model.plans.course import Course, is_eager
from benchgate.model.plans.early_ends import Reserve, reserves, with_reserves
from benchgate.model.plans.schedule import tails_of
from benchgate.model.plans.scheduling import Busy, Problem, Solution, Stay, Task
from benchgate.model.plans.timeline import Timeline
from benchgate.model.plans.timetable import Timetable
from benchgate.model.refusal import Refusal

WORTH_REORDERING = 0.99
"""A plan with no windows keeps its order unless another is quicker by this factor."""
MAX_WINDOWS_GIVEN_UP = 4
"""After so many, a resume stops looking for the fewest windows that it must miss."""


class Scheduling(NamedTuple):
    scheduler: Scheduler
    windows: Windows
    runs: Runs

    async def rehearse(self, first: Rehearsal, progress: Progress | None = None) -> Rehearsal:
        """Perform a rehearsal, and give it or another of the same plan, with its schedule."""
        outline, large = first.outline, first.outline.large
        fresh = await off_loop_if(large, first.copy) if outline.branches else first

        async def in_order(order: list[str]) -> Rehearsal:
            other = await off_loop_if(large, fresh.copy)
            await other.perform(progress, {each: rank for rank, each in enumerate(order)})
            return other

        await first.perform(progress)
        if first.blocked_by_labware and outline.branches:
            # Branches that each hold what the other needs may yet run one after the other.
            other = await in_order(list(outline.steps))
            first = other if other.problem_count < first.problem_count else first
        busy = tuple(self.windows.busy())
        timed = outline.windows or (busy and await off_loop_if(large, _meets, first, busy))
        solution, missed, reserved = None, list[str](), dict[str, Reserve]()
        if not first.problem_count and (timed or first.timeline.contended):
            busy = (*busy, *self._live_runs()) if timed else ()
            solution = await self._solve(first, progress, busy, missed, reserved)
        if solution and not timed:
            solution = await off_loop_if(large, _if_quicker, first, solution)
        final = first
        if solution:
            reordered = await off_loop_if(large, _is_reordered, first, solution)
            final = await in_order(solution.order) if reordered else first
        solution = solution if timed else None
        await off_loop_if(large, _adopt, final, progress, solution, missed, reserved)
        return final

    async def _solve(
        self,
        rehearsal: Rehearsal,
        progress: Progress | None,
        busy: tuple[Busy, ...],
        missed: list[str],
        reserved: dict[str, Reserve],
    ) -> Solution | None:
        """A new plan is refused a window that it cannot keep. One under way adds it to `missed`.

        It leaves in `reserved` the reserves that the solution has.
        """
        timeline, steps = rehearsal.timeline, rehearsal.outline.steps

        def problem() -> Problem:
            tasks = list(_tasks(rehearsal, timeline.fixed, progress, missed))
            reserved.clear()
            reserved.update(reserves(steps, tasks, timeline))
            in_order = with_reserves(tasks, (each.task for each in reserved.values()))
            return Problem(tuple(in_order), _stays(timeline, reserved), busy)

        while True:
            try:
                return await self.scheduler.solve(
                    await off_loop_if(rehearsal.outline.large, problem)
                )
            except Refusal as refusal:
                if refusal.code != "window_unkeepable":
                    raise
                step_id = refusal.details.get("step_id") or next(iter(timeline.uses))
                meant = {each.task.id: each.sequel[0] for each in reserved.values()}
                step_id = meant.get(step_id, step_id)
                if progress is None or step_id in missed:
                    error = replace(refusal.error, details=refusal.details | {"step_id": step_id})
                    rehearsal.add_problem(steps[step_id], error, left_out=False)
                    return None
                missed.append(step_id)
                if len(missed) > MAX_WINDOWS_GIVEN_UP:
                    missed += [each for each in timeline.uses if steps[each].window]

    def _live_runs(self) -> Iterator[Busy]:
        for run in self.runs.live.values():
            left_s = run.admitted.expected_s - self.windows.clock.since(run.record.submitted_at)
            for device in (run.device, *run.admitted.reached) if run.metadata.occupies else ():
                yield Busy(device.device_id, 0, max(left_s, 0), f"run {run.run_id}")


def _stays(timeline: Timeline, reserved: Mapping[str, Reserve]) -> tuple[Stay, ...]:
    return (*timeline.stays, *(stay for each in reserved.values() for stay in each.stays))


def _meets(rehearsal: Rehearsal, busy: tuple[Busy, ...]) -> bool:
    booked = {each.resource for each in busy}
    uses = rehearsal.timeline.uses.values()
    return not all(booked.isdisjoint((*use.devices, *use.filled)) for use in uses)


def _if_quicker(rehearsal: Rehearsal, solution: Solution) -> Solution | None:
    timeline = rehearsal.timeline
    end_s = max(solution.starts_s[i] + use.duration_s for i, use in timeline.uses.items())
    return solution if end_s < WORTH_REORDERING * max(timeline.ends_s.values()) else None


def _is_reordered(rehearsal: Rehearsal, solution: Solution) -> bool:
    uses = rehearsal.timeline.uses
    matter = [each for each, use in uses.items() if use.devices or use.changed]
    mattering = set(matter)
    return matter != [each for each in solution.order if each in mattering]


def _tasks(
    rehearsal: Rehearsal,
    after: Mapping[str, set[str] | list[str]],
    progress: Progress | None,
    missed: list[str],
) -> Iterator[Task]:
    uses, given_up = rehearsal.timeline.uses, set(missed)
    windows_left_s = progress.windows_left_s if progress else {}
    for step_id, use in uses.items():
        step, within_s, since = rehearsal.outline.steps[step_id], None, tuple[str, ...]()
        if step.window and step_id not in given_up:
            since = tuple(each for each in step.window.since if each in uses)
            if since or not progress:
                within_s = step.window.within_s
            elif step_id in windows_left_s:  # One that has closed is as urgent as it can be.
                within_s = max(windows_left_s[step_id], 0)
            elif not progress.states[step_id].begun:  # It opens with this resume.
                within_s = step.window.within_s
        yield Task(
            id=step_id,
            duration_s=use.duration_s,
            after=tuple(sorted(after[step_id])),
            devices=use.devices,
            within_s=within_s,
            since=since,
            eager=is_eager(step),
            open_ended=step.written.manual is not None,
        )


def _adopt(
    rehearsal: Rehearsal,
    progress: Progress | None,
    timed: Solution | None,
    missed: list[str],
    reserved: Mapping[str, Reserve],
) -> None:
    """With a timetable the order on devices is left to that, which follows what really happens."""
    timeline, timetable = rehearsal.timeline, None
    durations_s = {step_id: use.duration_s for step_id, use in timeline.uses.items()}
    after = timeline.after(on_devices=timed is None)
    if timed is None:
        tails_s = tails_of(after, durations_s)
        rehearsal.starts_s = dict(sorted(timeline.starts_s.items(), key=lambda each: each[1]))
    else:
        starts_s = {each: timed.starts_s[each] for each in timed.order if each in durations_s}
        rehearsal.starts_s = starts_s
        end_s = max((starts_s[each] + durations_s[each] for each in starts_s), default=0)
        tails_s = {each: end_s - start_s for each, start_s in starts_s.items()}
        tasks = {task.id: task for task in _tasks(rehearsal, after, progress, missed)}
        tasks |= {each.task.id: each.task for each in reserved.values()}
        in_order, stays = [tasks[each] for each in timed.order], _stays(timeline, reserved)
        timetable = Timetable(in_order, stays, timed.starts_s, rehearsal.simulated_devices)
    rehearsal.schedule = replace(rehearsal.schedule, after=after, tails_s=tails_s)
    sequels = {until_id: each.sequel for until_id, each in reserved.items()}
    rehearsal.course = Course(
        durations_s, rehearsal.readings.used, timeline.stays_s(), timetable, timeline, sequels
    )
    left_s = progress.windows_left_s if progress else {}
    rehearsal.warnings = [
        f"Step {step_id} may miss its window."
        for step_id in dict.fromkeys(missed)
        if left_s.get(step_id, 0) >= 0
    ]
