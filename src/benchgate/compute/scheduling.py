"""Scheduling a plan with OR-Tools' CP-SAT.

The search is limited by the solver's own count of its work, so a question gets the same answer on
any machine. The limit in seconds is only for a machine that is very slow or busy.
"""

from collections import defaultdict

from msgspec.structs import replace
from ortools.sat.python import cp_model

from benchgate.model.plans.scheduling import Answer, Problem, Question, Task
from benchgate.model.schedules.network import Network
from benchgate.model.schedules.search import ROOMY, SLACK_MAY_COST
from benchgate.model.schedules.timeline import merged

TICKS_PER_S = 1000
IMPROVING_WORK = 0.08
"""In the solver's units. It is about a second."""
FINDING_WORK = 1
ROOM_WORK = 0.03
MAX_S = 15
GAP = 0.01


def compute(question: Question) -> Answer:
    problem, needed = question.problem, question.needed
    model = ScheduleModel(problem, tuned=question.tuned)
    model.minimise_makespan(question.bound_s)
    status, starts_s = model.solve(IMPROVING_WORK)
    if status == cp_model.UNKNOWN and needed:
        status, starts_s = model.solve(FINDING_WORK, first_only=True)
    if status == cp_model.INFEASIBLE and needed:
        lenient = ScheduleModel(problem, may_miss=True)
        lenient.minimise_misses()
        return Answer(lenient.solve(FINDING_WORK / 2)[1], impossible=True)
    if starts_s and any(task.within_s for task in problem.tasks):
        starts_s = _with_room(question, starts_s) or starts_s
    return Answer(starts_s)


def _with_room(question: Question, starts_s: dict[str, float]) -> dict[str, float] | None:
    """A schedule that is hardly longer, and uses only a share of each window."""
    problem = question.problem
    tasks = (replace(t, within_s=t.within_s and t.within_s * ROOMY[0]) for t in problem.tasks)
    model = ScheduleModel(replace(problem, tasks=tuple(tasks)), tuned=question.tuned)
    makespan_s = max(starts_s[task.id] + task.duration_s for task in problem.tasks)
    model.minimise_makespan(question.bound_s, makespan_s * SLACK_MAY_COST)
    return model.solve(ROOM_WORK, first_only=True)[1]


class ScheduleModel:
    def __init__(self, problem: Problem, *, tuned: bool = False, may_miss: bool = False) -> None:
        self._tuned = tuned
        self.model = model = cp_model.CpModel()
        self._network = network = Network(problem.tasks, problem.stays)
        busy = merged(problem.busy)
        self._lengths = {i: _length(each) for i, each in network.durations_s.items()}
        free_from = max((_ticks(spans[-1].end_s) for spans in busy.values()), default=0)
        self._horizon = horizon = free_from + sum(self._lengths.values()) + 1
        self.starts = {i: model.new_int_var(0, horizon - n, "") for i, n in self._lengths.items()}
        self._misses: list[cp_model.IntVar] = []
        uses: defaultdict[str, list[cp_model.IntervalVar]] = defaultdict(list)
        for task in network.tasks.values():
            self._order(task, may_miss)
            start = self.starts[task.id]
            for device in task.devices:
                uses[device].append(
                    model.new_fixed_size_interval_var(start, self._lengths[task.id], "")
                )
            for stay in network.arrivals.get(task.id, ()):
                end = self._end(stay.leaves) if stay.leaves else horizon
                length = model.new_int_var(self._lengths[task.id], horizon, "")
                uses[stay.site].append(model.new_interval_var(start, length, end, ""))
        for resource, intervals in uses.items():
            for span in busy.get(resource, ()):
                first, last = _ticks(span.start_s), _ticks(span.end_s)
                intervals.append(model.new_fixed_size_interval_var(first, last - first, ""))
            model.add_no_overlap(intervals)

    def minimise_makespan(self, least_s: float = 0, most_s: float | None = None) -> None:
        most = self._horizon if most_s is None else _ticks(most_s)
        makespan = self.model.new_int_var(min(_ticks(least_s), most), most, "")
        for task_id, followers in self._network.followers.items():
            if not followers:
                self.model.add(makespan >= self._end(task_id))
        self.model.minimize(makespan)

    def minimise_misses(self) -> None:
        self.model.minimize(sum(self._misses))

    def solve(
        self, work: float, first_only: bool = False
    ) -> tuple[cp_model.CpSolverStatus, dict[str, float] | None]:
        solver = cp_model.CpSolver()
        solver.parameters.num_workers = 1
        solver.parameters.max_deterministic_time = work
        solver.parameters.max_time_in_seconds = MAX_S
        solver.parameters.relative_gap_limit = GAP
        solver.parameters.stop_after_first_solution = first_only
        solver.parameters.linearization_level = 0
        if self._tuned:  # On ELISAs and growth curves these beat the defaults, and a hint did harm.
            solver.parameters.search_branching = cp_model.FIXED_SEARCH
            solver.parameters.use_dynamic_precedence_in_disjunctive = True
        solver.parameters.catch_sigint_signal = False
        status = solver.solve(self.model)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return status, None
        return status, {i: solver.value(start) / TICKS_PER_S for i, start in self.starts.items()}

    def _order(self, task: Task, may_miss: bool) -> None:
        start = self.starts[task.id]
        for earlier in task.after:
            self.model.add(start >= self._end(earlier))
        if task.eager:
            self.model.add(start <= self._last_end(task.after))
        if task.within_s is not None:
            latest = self._last_end(task.since) + min(_ticks(task.within_s), self._horizon)
            window = self.model.add(start <= latest)
            if may_miss:
                self._misses.append(self.model.new_bool_var(""))
                window.only_enforce_if(~self._misses[-1])

    def _end(self, task_id: str) -> cp_model.LinearExprT:
        return self.starts[task_id] + self._lengths[task_id]

    def _last_end(self, task_ids: tuple[str, ...]) -> cp_model.LinearExprT:
        if len(task_ids) <= 1:
            return self._end(task_ids[0]) if task_ids else 0
        last = self.model.new_int_var(0, self._horizon, "")
        self.model.add_max_equality(last, [self._end(each) for each in task_ids])
        return last


def _ticks(seconds: float) -> int:
    return round(seconds * TICKS_PER_S)


def _length(seconds: float) -> int:
    return max(_ticks(seconds), 1) if seconds else 0
