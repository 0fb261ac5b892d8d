"""Plate contents as a table, with a row for each sample in each well."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import get_args

from benchgate.cli.plates import shape_of, wells_in
from benchgate.model.data import JsonObject
from benchgate.model.ledger.bound import Phase
from benchgate.model.ledger.grid import extent, well_named
from benchgate.model.ledger.views import TRACES_PER_GROUP
from benchgate.model.refusal import Refusal, violated
from benchgate.model.tables.numbers import DecimalMark
from benchgate.model.tables.reading import BadCell, Row, Table
from benchgate.present.containers import content_words, is_bound, trace_words

HEADINGS = ("labware", "well", "volume_ul", "sample", "concentration", "unit", "remark")
_BOUND_HEADINGS = ("phase", "bound_ul", "is_beads")
_MEASURED_HEADINGS = ("measured_concentration", "measured_unit", "measured_run_id")
_FLAG_HEADINGS = ("measured_flag", "measured_less_than")
_TRUTHS = {"": None, "true": True, "yes": True, "false": False, "no": False}

_COLUMNS = {
    "labware": "(labware|plate|container)(name|id)?",
    "well": "well(name|id|position)?",
    "volume": "vol(ume)?(in)?([num]?l)?",
    "sample": "sample(name|id)?",
    "unit": "(conc(entration)?)?units?",
    "concentration": "conc(entration)?.{0,8}",
    "remark": "remark",
    "phase": "phase",
    "bound_ul": "boundul",
    "is_beads": "isbeads",
}
_IN_BRACKETS = re.compile(r"[(\[\uff08]\s*(?:in )?(.+?)\s*[)\]\uff09]")


def rows_of(views: Iterable[JsonObject]) -> Iterator[Sequence[object]]:
    """The columns for bound samples, and those for measurements, are there only if any has them."""
    rows = [row for view in views for row in _labware_rows(view)]
    headings = [*HEADINGS]
    for more in (_BOUND_HEADINGS, _MEASURED_HEADINGS, _FLAG_HEADINGS, ("measured_total_of",)):
        headings += more if any(row.get(key) is not None for row in rows for key in more) else ()
    yield headings
    yield from ([row.get(heading) for heading in headings] for row in rows)


def _labware_rows(view: JsonObject) -> Iterator[JsonObject]:
    """An uncertain well has no volume, so that importing it takes a person's word."""
    labware = view["address"].removesuffix(f"/{view['well']}") if view["address"] else None
    for name, content in wells_in(view).items():
        doubted = content.get("uncertain")
        remark = content_words(content) if doubted else trace_words(content, TRACES_PER_GROUP)
        well = {
            "labware": labware or view["labware_id"],
            "well": name,
            "volume_ul": None if doubted else content["volume_ul"],
            "remark": remark or None,
        }
        for sample in content.get("samples") or [{}]:
            stated = _as_stated(sample)
            yield {
                **well,
                **stated,
                "sample": sample.get("sample_id"),
                "bound_ul": stated.get("amount_ul"),
                "is_beads": stated.get("carrier"),
                **{f"measured_{key}": value for key, value in sample.get("measured", {}).items()},
            }


def _as_stated(sample: JsonObject) -> JsonObject:
    """What states a sample as it is shown. A bound one has its concentration as it was entered."""
    keys = ("sample_id", "unit", "phase", "amount_ul", "concentration")
    stated = {key: sample[key] for key in keys if key in sample}
    if "amount" in sample:
        stated["concentration"] = float(f"{sample['amount'] / sample['amount_ul']:.10g}")
    if sample.get("phase") == "beads":
        stated["carrier"] = sample.get("carrier", False)
    return stated


class ContentsTable:
    """`target` is labware to fill in place of the one that the table names. Raises `Refusal`."""

    def __init__(self, text: str, target: str | None, decimal_mark: DecimalMark | None) -> None:
        required = ["volume"] if target else ["labware", "volume"]
        self._table = Table(text, _COLUMNS, required, decimal_mark)
        self._target = target
        self.ignored = self._table.ignored
        if not self._table.rows:
            raise Refusal("invalid_arguments", "The table has no rows under its headings.")
        if target and len({row.cells["labware"] for row in self._table.rows}) > 1:
            message = f"The table names several pieces of labware, so leave out {target!r}."
            raise Refusal("invalid_arguments", message)

    def corrections(self, get_container: Callable[[str], JsonObject]) -> list[JsonObject]:
        """What differs from the ledger. Raises `Refusal`, which lists every bad row."""

        @cache
        def find(reference: str) -> JsonObject | Refusal:
            try:
                view = get_container(reference)
                return get_container(view["labware_id"]) if view["well"] else view
            except Refusal as refusal:
                if refusal.code != "unknown_container" or self._target:
                    raise
                return refusal

        stated: dict[str, dict[str, JsonObject]] = {}
        views, violations = {}, []
        for row in self._table.rows:
            try:
                if not (reference := self._target or row.cells["labware"]):
                    raise BadCell(row, "labware", "is empty")
                if isinstance(view := find(reference), Refusal):
                    raise BadCell(row, "labware", f"is not found: {view.message.rstrip('.')}")
                views[view["labware_id"]] = view
                self._enter(row, view, stated.setdefault(view["labware_id"], {}))
            except BadCell as bad:
                violations.append(bad.violation)
        if violations:
            raise violated("invalid_arguments", violations, "Nothing was changed.")
        return [
            {"container_id": i, "expected_revision": views[i]["revision"], "wells": changed}
            for i, wells in stated.items()
            if (changed := dict(_changes(wells, wells_in(views[i]))))
        ]

    def _enter(self, row: Row, view: JsonObject, wells: dict[str, JsonObject]) -> None:
        shape, written = shape_of(view), row.cells["well"]
        name = well_named(shape, written) if written or not shape.single else extent(shape)
        if name is None:
            cause = f"is not a well of {view['name']}, which has {extent(shape)}"
            raise BadCell(row, "well", cause)
        if (volume := self._table.volume_ul(row, "volume")) < 0:
            raise BadCell(row, "volume", "is negative")
        sample = self._sample(row)
        if name not in wells:
            has_samples = "sample" in self._table.headings
            wells[name] = {"volume_ul": float(volume)} | ({"samples": []} if has_samples else {})
        elif not (sample and wells[name]["samples"]):
            raise BadCell(row, "well", "is listed again, and not for a further sample")
        elif wells[name]["volume_ul"] != float(volume):
            raise BadCell(row, "volume", f"differs from the earlier row for {name}: give the total")
        if sample:
            wells[name]["samples"].append(sample)

    def _sample(self, row: Row) -> JsonObject | None:
        sample_id, phase = row.cells["sample"], self._phase(row)
        if not row.cells["concentration"]:
            return {"sample_id": sample_id} | phase if sample_id else None
        if not sample_id:
            raise BadCell(row, "concentration", "needs a sample that it is the concentration of")
        if (concentration := self._table.number(row, "concentration")) < 0:
            raise BadCell(row, "concentration", "is negative")
        in_heading = _IN_BRACKETS.search(self._table.headings["concentration"])
        if not (unit := row.cells["unit"] or (in_heading and in_heading[1])):
            raise BadCell(row, "concentration", "needs a unit, in a column or in its heading")
        return {"sample_id": sample_id, "concentration": float(concentration), "unit": unit} | phase

    def _phase(self, row: Row) -> JsonObject:
        """The keys that state a bound sample, or none for one that is dissolved."""
        phase, truth = (row.cells[column].casefold() for column in ("phase", "is_beads"))
        if phase not in ("", *get_args(Phase)):
            raise BadCell(row, "phase", f"is not one of {', '.join(get_args(Phase))}")
        if truth not in _TRUTHS:
            raise BadCell(row, "is_beads", "is neither true nor false")
        if _TRUTHS[truth] and phase != "beads":
            raise BadCell(row, "is_beads", "needs the phase beads")
        if phase in ("", "dissolved"):
            if row.cells["bound_ul"]:
                raise BadCell(row, "bound_ul", "needs the phase beads or surface")
            return {}
        if not row.cells["sample"]:
            raise BadCell(row, "phase", "needs a sample that it is the phase of")
        stated: JsonObject = {"phase": phase}
        if row.cells["bound_ul"]:
            if (amount_ul := self._table.number(row, "bound_ul")) <= 0:
                raise BadCell(row, "bound_ul", "is not above 0")
            stated["amount_ul"] = float(amount_ul)
        return stated | {"carrier": _TRUTHS[truth]} if truth and phase == "beads" else stated


def _changes(
    stated: dict[str, JsonObject], present: dict[str, JsonObject]
) -> Iterator[tuple[str, JsonObject]]:
    """Samples that are stated as they stand are left alone, and keep dilution and measurements."""

    def listed(samples: Iterable[JsonObject]) -> set[object]:
        return {
            (
                each["sample_id"],
                "concentration" in each and (each["concentration"], each["unit"]),
                is_bound(each) and (each["phase"], each.get("amount_ul"), each.get("carrier")),
            )
            for each in samples
        }

    for name, content in stated.items():
        now = present[name]
        there = map(_as_stated, now.get("samples", ()))
        if "samples" in content and listed(content["samples"]) != listed(there):
            yield name, content
        elif content["volume_ul"] != now.get("volume_ul") or now.get("uncertain"):
            yield name, {"volume_ul": content["volume_ul"]}
