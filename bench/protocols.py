"""Protocols for several plates, as problems for the scheduler."""

from collections.abc import Iterator
from random import Random

from benchgate.model.plans.scheduling import Problem, Stay, Task


class Plate:
    """One plate's chain of steps. With a seed, each is up to a tenth longer or shorter."""

    def __init__(self, name: str, seed: int | None = None) -> None:
        self.tasks: list[Task] = []
        self.stays: list[Stay] = []
        self._name = name
        self._random = None if seed is None else Random(f"{name} {seed}")

    def do(self, what: str, duration_s: float, *devices: str, within_s: float | None = None) -> str:
        if self._random and devices:
            duration_s = round(duration_s * self._random.uniform(0.9, 1.1), 1)
        after = (self.tasks[-1].id,) if self.tasks else ()
        since = () if within_s is None else after
        task_id = f"{self._name}.{len(self.tasks) + 1}-{what}"
        self.tasks.append(Task(task_id, duration_s, after, devices, within_s, since, not devices))
        return task_id

    def visit(self, device: str, duration_s: float, within_s: float | None = None) -> None:
        """The robot's gripper takes the plate to a device, and brings it back when that is done."""
        arrives = self.do(f"to-{device}", 20, "robot", device, within_s=within_s)
        self.do(device, duration_s, device)
        leaves = self.do("back", 20, "robot", device)
        self.stays.append(Stay(f"{device}/tray", arrives, leaves))


def together(plates: list[Plate]) -> Problem:
    tasks = tuple(task for plate in plates for task in plate.tasks)
    return Problem(tasks, tuple(stay for plate in plates for stay in plate.stays))


def elisa(count: int, seed: int | None = None, incubation_within_s: float | None = None) -> Problem:
    """A sandwich ELISA with one robot, one washer and one reader."""
    plates = [Plate(f"p{number + 1}", seed) for number in range(count)]
    for plate in plates:
        plate.do("samples", 240, "robot")
        for wait_s, reagent in ((3600, "antibody"), (1800, "conjugate"), (1200, "substrate")):
            plate.do("wait", wait_s)
            plate.visit("washer", 90, incubation_within_s)
            plate.do(reagent, 75, "robot", within_s=120)
        plate.do("wait", 900)
        plate.do("stop", 75, "robot", within_s=30)
        plate.visit("reader", 60)
    return together(plates)


def growth_curves(count: int, readings: int, every_s: float = 600, name: str = "g") -> Problem:
    """Each plate goes to the one reader at an interval, and may be 30 s late."""
    tasks, stays = [], []
    for number in range(count):
        plate = f"{name}{number + 1}"
        tasks.append(Task(f"{plate}.inoculate", 50, devices=("robot",)))
        for reading in range(readings):
            tasks += _reading(plate, reading, every_s)
            stays.append(Stay("reader/tray", tasks[-3].id, tasks[-1].id))
    return Problem(tuple(tasks), tuple(stays))


def _reading(plate: str, number: int, every_s: float) -> Iterator[Task]:
    this, last, both = f"{plate}.{number}", f"{plate}.{number - 1}", ("robot", "reader")
    since = (f"{last}-interval" if number else f"{plate}.inoculate",)
    yield Task(f"{this}-interval", every_s, since, eager=True)
    after = (*since, f"{last}-back") if number else since
    yield Task(f"{this}-to-reader", 20, after, both, 30, since)
    yield Task(f"{this}-read", 40, (f"{this}-to-reader",), ("reader",))
    yield Task(f"{this}-back", 20, (f"{this}-read",), both)
