"""How good schedules are, how soon they are found, and what it costs to follow one.

The bundled ELISA, with its default times, is checked by a real server that has one robot, washer
and reader. Its length is the forecast's `estimated_s`, which rests on the drivers' estimates. The
optimum is proved by CP-SAT on a model that shares no code with the lab's, and is built from the
steps of one plate; if the proof runs out of work, the row shows the lower bound. The time to find a
schedule is that of the lab's scheduler on those steps, with its process loaded and without the
rehearsals. Growth curves have assumed times, and are followed on a simulated clock. Running a plan
is the server's processor time from `submit_plan` to its end, and the group fails if such a plan
starts the solver.

Scheduling 10,000 steps makes ten times the function calls of 1,000, and each takes longer, probably
because the problem no longer fits the processor's cache.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil

from bench import elisa
from bench.lab import DEVICE, MOVE, require_success, running_lab, simulated_lab
from bench.protocols import growth_curves
from bench.report import Comparison, Cost, Row, Times, minutes
from bench.simulation import RunningPlan, run
from bench.timing import medians, timed
from benchgate import Client
from benchgate.lab.plans.scheduler import Scheduler
from benchgate.model.plans.scheduling import Problem, Solution

TITLE = "Schedules"

SOLVING_LIMIT_S = 2
PROVING_WORK = 30
"""In CP-SAT's units. Eight plates take about half of it."""
ROUNDING_S = 2
STEPS = (1000, 10_000)

Solve = Callable[[Problem], Solution]


def measure(scratch: Path) -> Iterator[Row]:
    yield from _elisas(scratch / "elisa")
    with _scheduler() as solve:
        yield from _growth_curves(solve)
    yield from _long_plans(scratch)


@contextmanager
def _scheduler() -> Iterator[Solve]:
    scheduler = Scheduler()
    with asyncio.Runner() as runner:
        try:
            yield lambda problem: runner.run(scheduler.solve(problem))
        finally:
            runner.run(scheduler.close())


def _elisas(root: Path) -> Iterator[Row]:
    root.mkdir()
    with simulated_lab(root, elisa.LAB) as lab, lab.client() as agent:

        def checked(plates: int) -> tuple[Any, float]:
            began_s = perf_counter()
            forecast = agent.check_plan(plan=elisa.plan(plates), limit=1000)
            if not forecast["ok"]:
                raise RuntimeError(f"The ELISA was refused: {forecast['problems']}")
            return forecast, perf_counter() - began_s

        one, _ = checked(1)
        checks = {plates: checked(plates) for plates in range(2, elisa.MAX_PLATES + 1)}
    steps = elisa.steps_of(one["schedule"])
    for plates, (forecast, _) in checks.items():
        what, ours_s = f"ELISA, {plates} plates", forecast["estimated_s"]
        least_s, proven = elisa.least_s(steps, plates, ours_s + ROUNDING_S, PROVING_WORK)
        rival = "the optimum" if proven else "a lower bound"
        yield Comparison(what, ours_s, rival, least_s, Cost(1.05), minutes)
    serial = ("one plate after another", 4 * one["estimated_s"])
    yield Comparison("ELISA, 4 plates", checks[4][0]["estimated_s"], *serial, Cost(0.5), minutes)
    slowest_s = max(_solving_s(steps, checks))
    yield Comparison("The slowest to find", slowest_s, "the limit", SOLVING_LIMIT_S, Cost(1))
    yield Times("`check_plan` of 8 plates, with its rehearsals", {"benchgate": checks[8][1]})


def _solving_s(steps: list[elisa.Step], counts: Iterable[int]) -> Iterator[float]:
    """The lab's scheduler alone, which is given the same steps. It remembers what it has solved."""
    with _scheduler() as solve:
        solve(elisa.problem(steps, elisa.MAX_PLATES, "loading"))
        for plates in counts:
            began_s = perf_counter()
            solve(elisa.problem(steps, plates))
            yield perf_counter() - began_s


def _growth_curves(solve: Solve) -> Iterator[Comparison]:
    def solving(problem: Problem) -> Callable[[], object]:
        return lambda: solve(problem)

    def following(problem: Problem) -> Callable[[], object]:
        solution = solve(problem)
        return lambda: run([RunningPlan(problem, solution)], lambda task: task.duration_s)

    problems = {steps: growth_curves(2, readings=steps // 8) for steps in STEPS}
    for what, work in (("Scheduling", solving), ("Following", following)):
        times = medians({steps: timed(work(each), 1) for steps, each in problems.items()}, 3)
        yield _linear(f"{what} two growth curves", times)


def _long_plans(scratch: Path) -> Iterator[Comparison]:
    step = {"device_id": DEVICE, "capability_id": "stage.move", "arguments": MOVE}
    windowed = [step, step | {"within_s": 60}]
    plans: dict[str, Callable[[int], list[Any]]] = {
        "Running a list": lambda count: [step] * count,
        "Running a repeat with windows": lambda count: [
            {"repeat": {"times": count // 2, "steps": windowed}}
        ],
    }
    with running_lab(scratch, [DEVICE]) as lab, lab.client() as agent:
        server = psutil.Process(lab.server()["pid"])

        def cpu_s(steps: list[Any]) -> float:
            before_s = sum(server.cpu_times()[:2])
            _run_plan(agent, steps)
            return sum(server.cpu_times()[:2]) - before_s

        for what, steps in plans.items():
            _run_plan(agent, steps(100))
            yield _linear(what, {count: cpu_s(steps(count)) for count in STEPS})
        if any("benchgate.compute" in each.cmdline() for each in server.children()):
            raise RuntimeError("A plan with no branches has started the solver.")


def _run_plan(agent: Client, steps: list[Any]) -> None:
    account = agent.submit_plan(plan={"name": "bench", "steps": steps}, wait_s=0)
    while account["status"] == "running":
        account = agent.get_plan(plan_id=account["plan_id"], wait_s=25)
    require_success(account)


def _linear(what: str, times: dict[int, float]) -> Comparison:
    few, many = STEPS
    return Comparison(f"{what}, {many:,} steps", times[many], f"{few:,}", times[few], Cost(12))
