"""Redraws the pictures of protocols.md from a run in a scratch demo lab.

Run it with `python docs/draw_elisa.py`.
"""

import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchgate import Client
from benchgate.cli import main
from benchgate.model.data import JsonObject

DOCS = Path(__file__).parent
WIDTH, LEFT, RIGHT = 720, 64, 700
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#e69f00", "#009e73", "#ddd"
DEVICE_COLOURS = {"prep-sim": BLUE, "plate-washer": ORANGE, "plate-reader": GREEN}


def run_elisa() -> tuple[list[JsonObject], JsonObject]:
    """The schedule of the method's example, and its first plate's quantification."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(["init", str(root := Path(scratch) / "lab"), "--demo"])
        with (root / "lab.toml").open("a", encoding="utf-8") as lab_file:
            lab_file.write("\n[simulation]\nspeed = 10_000\n")
        with Client(root) as lab:
            try:
                (method,) = lab.list_methods("elisa")["methods"]
                step = {"method": "elisa", "arguments": method["example"]}
                plan = {"name": "elisa", "steps": [step]}
                schedule = lab.check_plan(plan, limit=100)["schedule"]
                account = lab.submit_plan(plan)
                while account["status"] == "running":
                    account = lab.get_plan(account["plan_id"], wait_s=25)
                if account["status"] != "succeeded" or account["caveat"]:
                    raise SystemExit(f"The plan is {account['status']}: {account['caveat']}")
                readings = lab.get_readings(container_id="prep-sim/elisa_plate_1")["readings"]
                return schedule, readings[0] | readings[0]["quantifications"][0]
            finally:
                main(["shutdown", "--lab", str(root)])


def schedule_shapes(schedule: list[JsonObject]) -> Iterator[str]:
    end_s = max(step["end_s"] for step in schedule)
    plates = sorted({_plate(step) for step in schedule})
    bottom = 36 + 28 * len(plates)

    def x(seconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * seconds / end_s

    for place, (name, colour) in enumerate((DEVICE_COLOURS | {"incubation": GREY}).items()):
        yield _box(LEFT + 130 * place, 10, 12, 12, colour)
        yield _text(LEFT + 130 * place + 18, 20, name, "start")
    for minutes in range(0, int(end_s / 60) + 1, 15):
        yield _line([(x(60 * minutes), 32), (x(60 * minutes), bottom)], GREY)
        yield _text(x(60 * minutes), bottom + 14, minutes)
    yield _text((LEFT + RIGHT) / 2, bottom + 32, "Minutes")
    for row, plate in enumerate(plates):
        yield _text(LEFT - 8, 51 + 28 * row, f"Plate {row + 1}", "end")
        for step in schedule:
            if _plate(step) == plate and (width := x(step["end_s"]) - x(step["start_s"])):
                colour = DEVICE_COLOURS.get(step.get("device_id", ""), GREY)
                yield _box(x(step["start_s"]), 38 + 28 * row, width, 18, colour)


def curve_shapes(plate: JsonObject) -> Iterator[str]:
    curve, standards = plate["fit"]["curve"], plate["fit"]["standards"]
    values, samples = plate["wells"], plate["samples"].values()
    unknowns = {name: well for sample in samples for name, well in sample["wells"].items()}
    # The fit is of amounts, and every well was given the same volume.
    (volume_ul,) = {well["bound_ul"] for well in unknowns.values()}
    concentrations = [standard["x"] / volume_ul for standard in standards]
    low, high = min(concentrations), max(concentrations)

    def at(concentration: float, absorbance: float) -> tuple[float, float]:
        across = math.log(concentration / low) / math.log(high / low)
        return LEFT + 20 + (RIGHT - LEFT - 40) * across, 250 - 92 * absorbance

    def fitted(concentration: float) -> float:
        odds = (concentration * volume_ul / curve["ec50"]) ** curve["hill"]
        return float(curve["zero"] + (curve["limit"] - curve["zero"]) * odds / (1 + odds))

    for absorbance in (0, 0.5, 1, 1.5, 2, 2.5):
        y = at(low, absorbance)[1]
        yield from (_line([(LEFT, y), (RIGHT, y)], GREY), _text(LEFT - 8, y + 4, absorbance, "end"))
    yield f'<g transform="rotate(-90)">{_text(-135, 20, "A450 less A570")}</g>'
    yield _text((LEFT + RIGHT) / 2, 286, f"Antigen in {plate['unit']}, on a logarithmic scale")
    along = (low * (high / low) ** (step / 40) for step in range(41))
    yield _line((at(each, fitted(each)) for each in along), BLUE)
    for name, well in unknowns.items():
        yield _dot(*at(well["undiluted"], values[name]["value"]), ORANGE)
    for concentration, standard in zip(concentrations, standards, strict=True):
        yield _dot(*at(concentration, standard["mean"]), BLUE)
        yield _text(at(concentration, 0)[0], 266, f"{concentration:g}")
    yield from (_dot(84, 36, BLUE), _text(94, 40, "Standards, each the mean of two wells", "start"))
    yield from (_dot(84, 54, ORANGE), _text(94, 58, "Wells of unknowns", "start"))


def _plate(step: JsonObject) -> str:
    return str(step["step_id"]).rpartition("-")[0]


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}"/>'


def _line(points: Iterable[tuple[float, float]], colour: str) -> str:
    listed = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{listed}" fill="none" stroke="{colour}"/>'


def _text(x: float, y: float, words: object, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def save(name: str, height: int, shapes: Iterable[str]) -> None:
    size, font = f'width="{WIDTH}" height="{height}"', 'font-family="sans-serif" font-size="12"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {height}" {font}>'
    )
    lines = [opening, _box(0, 0, WIDTH, height, "white"), *shapes, "</svg>\n"]
    (DOCS / name).write_text("\n".join(lines), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    schedule, plate = run_elisa()
    save("elisa-schedule.svg", 190, schedule_shapes(schedule))
    save("elisa-curve.svg", 296, curve_shapes(plate))
