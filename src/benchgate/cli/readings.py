"""`benchgate readings` and `benchgate quantify`."""

from argparse import Namespace
from collections.abc import Iterator

from benchgate.api.schemas import schema_of
from benchgate.cli.arguments import arguments_of
from benchgate.cli.output import indented, moment, show, table
from benchgate.cli.terminal import Terminal
from benchgate.model.data import JsonObject
from benchgate.model.readings.quantify import Quantify

LISTED_SAMPLES = 6


def readings(given: Namespace) -> int:
    named = {"container_id": given.container, "plan_id": given.plan, "run_id": given.run}
    if sum(map(bool, named.values())) != 1:
        given.usage_error("give one of CONTAINER, --plan and --run")
    with Terminal(given.lab) as lab:
        found = list(lab.paged("get_readings", "readings", **named, wells=given.wells))
    lines = [line for reading in found for line in _reading_lines(reading)]
    show(given, {"readings": found}, lambda _: lines or ["None."])
    return 0


def quantify(given: Namespace) -> int:
    asked = arguments_of(given, schema_of(Quantify)) | {"run_id": given.run}
    with Terminal(given.lab) as lab:
        show(given, lab.call("quantify", **asked), _quantification_lines)
    return 0


def _reading_lines(reading: JsonObject) -> Iterator[str]:
    settings = (f"{name} {value}" for name, value in reading.get("settings", {}).items())
    how = ", ".join((reading["unit"], *settings, _reality(reading)))
    plate = reading.get("plate", "A plate")
    yield f"{plate} on {reading['device_id']}, {moment(reading['at'])}: {how}"
    first, *later = reading["run_ids"]
    yield f"  run {first}{f', and {len(later)} more' if later else ''}"
    rows = [
        (name, *map(_value, well.get("series") or [well["value"]]), _samples(well))
        for name, well in reading["wells"].items()
    ]
    times = [f"{time_s:g} s" for time_s in reading.get("times_s", ())] or ["value"]
    yield from indented(table(rows, "well", *times, "samples"))
    for result in reading.get("quantifications", ()):
        yield from indented(_quantification_lines(result))
    if reading.get("more_quantifications"):
        yield "  Earlier quantifications are not shown."


def _value(value: float | None) -> str:
    return "no value" if value is None else f"{value:g}"


def _samples(well: JsonObject) -> str:
    ids = well.get("samples", [])
    more = ["..."] if ids[LISTED_SAMPLES:] or well.get("more_samples") else []
    doubt = " (uncertain)" if well.get("uncertain") else ""
    return ", ".join([*ids[:LISTED_SAMPLES], *more]) + doubt


def _quantification_lines(result: JsonObject) -> Iterator[str]:
    fit, blanks = result["fit"], result["blanks"]
    how = f"{fit['curve']['kind']}, R^2 {fit['r_squared']:g}" if "r_squared" in fit else "a factor"
    yield f"Quantified by {result['by']} in {result['unit']} ({_reality(result)}): {how}"
    facts = [("blanks", f"{blanks['wells']}, which read {blanks['mean']:g}")]
    facts += (("assumed", each) for each in result.get("assumptions", ()))
    flagged = (each for each in fit.get("standards", ()) if "flag" in each)
    facts += (("standard", f"{each['wells']}: {each['flag']}") for each in flagged)
    facts += (("entered", f"{plate} {wells}") for plate, wells in result.get("entered", {}).items())
    for why, plates in result.get("not_entered", {}).items():
        facts += (("not entered", f"{plate} {wells}: {why}") for plate, wells in plates.items())
    yield from indented(table(facts))
    rows = [
        (
            sample_id,
            _figure(sample, "undiluted"),
            _figure(sample, "cv_percent"),
            _wells(sample["wells"]),
        )
        for sample_id, sample in result["samples"].items()
    ]
    rows += (("(several)", "", "", _wells({n: w})) for n, w in result.get("mixtures", {}).items())
    yield from indented(table(rows, "sample", "undiluted", "CV %", "wells"))


def _wells(wells: JsonObject) -> str:
    said = (
        (name, each.get("flag") or _figure(each, "concentration")) for name, each in wells.items()
    )
    return ", ".join(f"{name} {what}".strip() for name, what in said)


def _figure(found: JsonObject, key: str) -> str:
    return f"{found[key]:.4g}" if key in found else ""


def _reality(work: JsonObject) -> str:
    return "simulated" if work["simulated"] else "HARDWARE"
