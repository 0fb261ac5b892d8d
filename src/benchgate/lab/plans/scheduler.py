"""Finding when each step of a plan should start."""

from msgspec.structs import replace

from benchgate.compute.process import ComputeProcess
from benchgate.lab.computing import off_loop, off_loop_if
from benchgate.model.plans.scheduling import Answer, Problem, Question, Solution
from benchgate.model.refusal import Refusal
from benchgate.model.schedules.refusals import unkeepable
from benchgate.model.schedules.search import Search

FEW_TASKS = 30
"""Without windows or other work to avoid, so many are scheduled in about a millisecond."""
MAX_TASKS_TO_IMPROVE = 600
"""With more, the solver seldom betters the quick search in its time."""
MAX_TASKS_TO_SOLVE = 3000
MAX_CACHED_ANSWERS = 8


class Scheduler:
    """It starts the solver's process only for a problem that the quick search leaves open."""

    def __init__(self) -> None:
        self._solver = ComputeProcess("scheduling", Answer)
        self._answers: dict[Problem, Answer] = {}

    async def solve(self, problem: Problem) -> Solution:
        """Raises `Refusal` if it finds no schedule that keeps every window."""
        tasks = problem.tasks
        large = len(tasks) + len(problem.busy) > FEW_TASKS
        large = large or any(task.within_s is not None for task in tasks)
        search, settled = await off_loop_if(large, _searched, problem)
        limit = MAX_TASKS_TO_IMPROVE if search.best.keeps_windows else MAX_TASKS_TO_SOLVE
        if settled or len(tasks) > limit:
            return await off_loop_if(large, _concluded, search, Answer(None))
        return await off_loop(_concluded, search, await self._answer(problem, search))

    async def close(self) -> None:
        await self._solver.close()

    async def _answer(self, problem: Problem, search: Search) -> Answer:
        needed = not search.best.keeps_windows
        answer = self._answers.pop(problem, None)
        try:
            answer = answer or await self._ask(Question(problem, needed, search.bound_s))
        except Refusal:
            if needed:
                raise
            return Answer(None)  # A longer schedule is better than none.
        self._answers[problem] = answer
        if len(self._answers) > MAX_CACHED_ANSWERS:
            del self._answers[next(iter(self._answers))]
        return answer

    async def _ask(self, question: Question) -> Answer:
        try:
            return await self._solver.ask(question)
        except Refusal:
            return await self._solver.ask(replace(question, tuned=False))


def _searched(problem: Problem) -> tuple[Search, bool]:
    search = Search(problem)
    return search, search.settled


def _concluded(search: Search, answer: Answer) -> Solution:
    best = search.best
    if answer.starts_s:
        solved = search.follow(answer.starts_s)
        if solved.keeps_windows:
            best = solved if solved.makespan_s <= search.makespan_s else best
        elif answer.impossible:
            best = solved if solved.missed else best
        elif not best.keeps_windows:  # The solver's own times are right but for its rounding.
            return search.network.solution(answer.starts_s)
    if not best.keeps_windows:
        impossible = search.impossible
        raise unkeepable(impossible or best, proven=answer.impossible or bool(impossible))
    return search.network.solution(search.polished(best).starts_s)
