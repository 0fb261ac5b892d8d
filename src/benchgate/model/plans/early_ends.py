"""Keeping the windows of the steps that follow a repeat, in whichever round it ends.

Those steps are the repeat's *sequel*. After each round, a *reserve* stands for it in the schedule,
so that its devices and sites are free in case it is needed then. If it is, it takes that turn at
its sites, ahead of the steps that were scheduled before the repeat's last round.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from benchgate.model.plans.outline import OutlineStep
from benchgate.model.plans.scheduling import Stay, Task
from benchgate.model.plans.timeline import Timeline


class Reserve(NamedTuple):
    task: Task
    stays: list[Stay]
    sequel: tuple[str, ...]


def reserves(
    steps: Mapping[str, OutlineStep], tasks: Sequence[Task], timeline: Timeline
) -> dict[str, Reserve]:
    """By the `until` that each follows. `tasks` are the steps that are still to be done."""
    checks: defaultdict[str, list[OutlineStep]] = defaultdict(list)
    for step in steps.values():
        if step.part == "until" and step.id in timeline.uses:
            checks[step.id.rsplit(".", 2)[0]].append(step)
    tied: defaultdict[str, list[Task]] = defaultdict(list)
    for task in tasks if checks else ():
        for opener in task.since or (steps[task.id].after if task.eager else ()):
            tied[opener].append(task)
    found, numbered = dict[str, Reserve](), list(steps.values())
    for *earlier, last in checks.values():
        if earlier and last.id in tied:
            one_round = numbered[earlier[-1].number : last.number]
            sequel = _Sequel(steps, timeline, tied, one_round, earlier[0].later_rounds)
            found |= {each.id: sequel.after(each.id) for each in earlier if sequel.needing}
    return found


class _Sequel:
    """The steps that cannot be put off once a repeat ends, as far as they begin within a round.

    The time that follows is the next reserve's, and a forecast can still fit them in there.
    """

    def __init__(
        self,
        steps: Mapping[str, OutlineStep],
        timeline: Timeline,
        tied: Mapping[str, list[Task]],
        last_round: list[OutlineStep],
        later_rounds: range,
    ) -> None:
        uses = timeline.uses
        work = [uses[s.id] for s in last_round if s.id in uses and s.part != "interval"]
        work_s, repeat = sum(use.duration_s for use in work), last_round[-1].written.repeat
        period_s = (repeat and repeat.every_s) or work_s
        ends_s, self.needing = {last_round[-1].id: 0.0}, list[Task]()
        for opener in (openers := [last_round[-1].id]):
            for task in tied.get(opener, ()) if ends_s[opener] <= period_s else ():
                if task.id not in ends_s and not task.open_ended:
                    ends_s[task.id] = ends_s[opener] + task.duration_s
                    self.needing += [task] if task.devices and task.since else []
                    openers.append(task.id)
        self._devices = tuple(dict.fromkeys(d for task in self.needing for d in task.devices))
        self._sites = uses[self.needing[0].id].filled if self.needing else ()
        shared = any(
            {*use.devices, *use.filled}.intersection(self._devices + self._sites) for use in work
        )
        length_s = max((ends_s[task.id] for task in self.needing), default=0)
        self._duration_s = max(min(length_s, period_s - shared * work_s), 0)
        before = {each for task in self.needing for each in task.after}
        for site in self._sites:  # Labware that stays for good comes after all other visits.
            on_site = [stay for stay in timeline.stays if stay.site == site]
            if on_site[-1].arrives == self.needing[0].id and not on_site[-1].leaves:
                before.update(stay.leaves for stay in on_site if stay.leaves)
        self._before = sorted(
            each for each in before if each not in ends_s and steps[each].number not in later_rounds
        )
        if any(len(task.since) > 1 for task in self.needing):  # Other steps may open it later.
            self._duration_s, self._before = 0, []

    def after(self, until_id: str) -> Reserve:
        first = self.needing[0]
        task = Task(
            id=f"{first.id} (if {until_id} holds)",
            duration_s=self._duration_s,
            after=tuple(dict.fromkeys((until_id, *self._before))),
            devices=self._devices,
            within_s=min(each.within_s or 0 for each in self.needing),
            since=(until_id,),
            reserved_for=first.id,
        )
        stays = [Stay(site, task.id, task.id) for site in self._sites]
        return Reserve(task, stays, tuple(each.id for each in self.needing))


def with_reserves(tasks: Sequence[Task], reserved: Iterable[Task]) -> Iterator[Task]:
    """Each reserve comes straight after the last task that it waits for."""
    places = {task.id: place for place, task in enumerate(tasks)}
    following: defaultdict[str, list[Task]] = defaultdict(list)
    for each in reserved:
        following[max(each.after, key=places.__getitem__)].append(each)
    for task in tasks:
        yield task
        yield from following.get(task.id, ())


def brought_forward(timeline: Timeline, sequel: Iterable[str], begun: Collection[str]) -> list[str]:
    """Its steps in a valid order that has a sequel, and all that this needs, as early as it can."""
    on_site: defaultdict[str, list[Stay]] = defaultdict(list)
    for stay in timeline.stays:
        on_site[stay.site].append(stay)
    needs = {step_id: set(before) for step_id, before in timeline.fixed.items()}
    for stays in on_site.values():
        present = [e.leaves for e in stays if e.leaves and (not e.arrives or e.arrives in begun)]
        for stay in stays:
            if stay.arrives and stays[1:]:  # A visit moves as a whole.
                rest = [stay.leaves] if stay.leaves else [e.arrives for e in stays if e.arrives]
                needs[stay.arrives].update(present, rest)
    first, waiting = set[str](), [each for each in sequel if each in needs]
    while waiting:
        if (step_id := waiting.pop()) not in first:
            first.add(step_id)
            waiting += needs[step_id]
    return sorted(timeline.uses, key=lambda each: (each not in begun, each not in first))
