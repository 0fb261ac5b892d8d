"""The bundled ELISA on up to eight plates, and the shortest time in which it can be done.

That is found from the steps' durations and windows, by a model that shares no code with the lab's.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise, product
from typing import Any, NamedTuple

from bench.protocols import Plate, together
from benchgate.methods.bundled.elisa import EXAMPLE
from benchgate.model.plans.scheduling import Problem, Stay

ROBOT = str(EXAMPLE["robot"])
MAX_PLATES = 8
TICKS_PER_S = 10
"""A forecast gives its times to a tenth of a second."""

_PLATES = "".join(
    f'plate_{n + 1} = {{ type = "cor_96_wellplate_360uL_Fb", '
    f'site = "{"ab"[n // 5]}-{n % 5 + 1}" }}\n'
    for n in range(MAX_PLATES)
)
_TIPS = "".join(
    f'tips_{n} = {{ type = "hamilton_96_tiprack_300uL_filter", site = "tips-{n}" }}\n'
    for n in range(1, 6)
)
_STANDARDS = "".join(
    f'wells.{row}1 = {{ volume_ul = 2000, sample = "antigen-standard", '
    f'concentration = {1000 / 2**n}, unit = "pg/mL" }}\n'
    for n, row in enumerate("ABCDEFG")
)
LAB = f"""
[devices.plate-reader]
driver = "plr-plate-reader"
limits.read_absorbance.wavelength_nm = {{ min = 220, max = 1000 }}
mode = "mock"

[devices.plate-washer]
driver = "plate-washer"
mode = "mock"
labware.bottle = {{ type = "wash_bottle_4L", site = "buffer", volume_ul = 4e6, sample = "buffer" }}

[devices.{ROBOT}]
driver = "liquid-handler"
mode = "official_simulation"

[devices.{ROBOT}.settings]
backend = "star"
deck = "star"
gripper = true
carriers.tips = {{ type = "TIP_CAR_480_A00", rails = 1 }}
carriers.a = {{ type = "PLT_CAR_L5AC_A00", rails = 7 }}
carriers.b = {{ type = "PLT_CAR_L5AC_A00", rails = 13 }}
carriers.reagents = {{ type = "Trough_CAR_5R60_A00", rails = 19 }}
handoffs.plate-reader = {{ site = "tray", x_mm = -130, y_mm = 280, z_mm = 180 }}
handoffs.plate-washer = {{ site = "tray", x_mm = -130, y_mm = 170, z_mm = 180 }}

[devices.{ROBOT}.labware]
{_PLATES}{_TIPS}
conjugate = {{ type = "hamilton_1_trough_60mL_Vb", site = "reagents-1", volume_ul = 5e4, sample = "conjugate" }}
tmb = {{ type = "hamilton_1_trough_60mL_Vb", site = "reagents-2", volume_ul = 5e4, sample = "tmb" }}
stop_solution = {{ type = "hamilton_1_trough_60mL_Vb", site = "reagents-3", volume_ul = 5e4, sample = "stop" }}

[devices.{ROBOT}.labware.serum_plate]
type = "cor_96_wellplate_2mL_Vb"
site = "b-5"
{_STANDARDS}
wells.H1 = {{ volume_ul = 2000, sample = "diluent" }}
wells."A2:H3" = {{ volume_ul = 2000, sample = "antigen-unknown" }}
"""  # noqa: E501


def plan(plates: int) -> dict[str, Any]:
    unknowns = {f"plate_{number + 1}": "A2:H3" for number in range(plates)}
    step = {"method": "elisa", "arguments": EXAMPLE | {"plates": unknowns}}
    return {"name": "ELISA", "steps": [step]}


class Step(NamedTuple):
    """Its times are in ticks."""

    length: int
    device: str | None
    within: int | None


def steps_of(schedule: Sequence[Any]) -> list[Step]:
    """From the `schedule` of a forecast for one plate."""
    return [
        Step(
            round((each["end_s"] - each["start_s"]) * TICKS_PER_S),
            each.get("device_id"),
            each.get("within_s") and round(each["within_s"] * TICKS_PER_S),
        )
        for each in schedule
    ]


def problem(plate: list[Step], count: int, name: str = "p") -> Problem:
    """What a rehearsal of so many plates asks of the scheduler."""
    plates = [Plate(f"{name}{number + 1}") for number in range(count)]
    visits = {n: step.device for n, step in enumerate(plate) if step.device not in (ROBOT, None)}
    for each in plates:
        for n, (length, device, within) in enumerate(plate):
            devices = filter(None, (device, visits.get(n - 1), visits.get(n + 1)))
            within_s = within and within / TICKS_PER_S
            each.do("step", length / TICKS_PER_S, *devices, within_s=within_s)
        for n, device in visits.items():
            each.stays.append(Stay(f"{device}/tray", each.tasks[n - 1].id, each.tasks[n + 1].id))
    return together(plates)


def least_s(plate: list[Step], count: int, most_s: float, work: float) -> tuple[float, bool]:
    """A time that so many like plates cannot beat, and whether it is proven to be the optimum.

    Since the plates are alike, a schedule stays valid if each step's starts are dealt out to them
    in order. So only those in which no plate overtakes another are searched, up to `most_s`.
    """
    from ortools.sat.python import cp_model  # The other groups do not pay for loading it.

    model, most = cp_model.CpModel(), round(most_s * TICKS_PER_S)
    starts = [[model.new_int_var(0, most, "") for _ in plate] for _ in range(count)]
    ends = [[at + step.length for at, step in zip(own, plate, strict=True)] for own in starts]
    model.add(starts[0][0] == 0)
    for number, (n, step) in product(range(count), list(enumerate(plate))[1:]):
        late = starts[number][n] - ends[number][n - 1]
        model.add(late >= 0)
        if step.within is not None or not step.device:  # A wait cannot be put off.
            model.add(late <= (step.within or 0))
    for uses in _uses(plate):
        for (one, other), (first, last) in product(pairwise(range(count)), uses):
            model.add(starts[other][first] >= ends[one][last])
        pairs = product(combinations(range(count), 2), combinations(uses, 2))
        for (one, other), (early, later) in pairs:
            ahead = model.new_bool_var("")
            model.add(starts[other][early[0]] >= ends[one][later[1]]).only_enforce_if(ahead)
            model.add(starts[one][later[0]] >= ends[other][early[1]]).only_enforce_if(~ahead)
    model.minimize(ends[-1][-1])
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_deterministic_time = 1, work
    solver.parameters.linearization_level = solver.parameters.cp_model_probing_level = 0
    solver.parameters.symmetry_level = 0
    if (status := solver.solve(model)) == cp_model.INFEASIBLE:
        raise RuntimeError(f"No valid schedule of {count} plates is as short as {most_s:.0f} s.")
    return solver.best_objective_bound / TICKS_PER_S, status == cp_model.OPTIMAL


def _uses(plate: list[Step]) -> Iterable[list[tuple[int, int]]]:
    """For each device, the first and the last step of each use.

    A plate has the washer or the reader from when the robot takes it there until it is back.
    """
    uses = defaultdict(list)
    for n, step in enumerate(plate):
        if step.device:
            uses[step.device].append((n, n) if step.device == ROBOT else (n - 1, n + 1))
    return uses.values()
