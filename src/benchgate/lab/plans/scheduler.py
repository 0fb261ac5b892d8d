"""Finding when each step of a plan should start."""

from benchgate.lab.services import off_loop_if
from benchgate.model.plans.scheduling import Problem, Solution
from benchgate.model.refusal import Refusal

FEW_TASKS = 50


class Scheduler:
    async def solve(self, problem: Problem) -> Solution:
        """Raises `Refusal` if a window cannot be kept."""
        return await off_loop_if(len(problem.tasks) > FEW_TASKS, _in_order, problem)

    async def close(self) -> None:
        pass


def _in_order(problem: Problem) -> Solution:
    starts_s: dict[str, float] = {}
    ends_s: dict[str, float] = {}
    free_s: dict[str, float] = {}
    for task in problem.tasks:
        ready_s = [ends_s[each] for each in task.after] + [free_s.get(d, 0) for d in task.devices]
        start_s = starts_s[task.id] = max(ready_s, default=0)
        ends_s[task.id] = start_s + task.duration_s
        free_s |= dict.fromkeys(task.devices, ends_s[task.id])
        opens_s = max((ends_s[each] for each in task.since), default=0)
        if task.within_s is not None and start_s > opens_s + task.within_s:
            message = f"Step {task.id} cannot start within {task.within_s:g} s."
            raise Refusal("window_unkeepable", message, step_id=task.id)
    return Solution(starts_s, sorted(starts_s, key=starts_s.__getitem__))
