"""Tecan `.gwl` worklists: a record to a line, in microlitres, with wells numbered down columns."""

import io
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from benchgate.model.data import brief
from benchgate.model.refusal import Refusal
from benchgate.model.tables.numbers import read_number
from benchgate.model.tables.reading import MOST_ROWS, heading_key
from benchgate.model.worklists.worklist import (
    End,
    Line,
    Reading,
    RowProblem,
    Worklist,
    cannot_honour,
)

_PIPETTING = re.compile(r"(?<![^\r\n])[^\w\r\n]*[AR] *(;[^;\r\n]*){3}; *\d+ *;", re.IGNORECASE)
_NO_EFFECT = re.compile(r"|C|B|F|WD|W[1-4]?")
"""Comments, breaks and washes. Every move gets a fresh tip, and dependent ones keep their order."""
_PIPETTE = (
    "kind",
    "label",
    "id",
    "type",
    "position",
    "tube",
    "volume",
    "LiquidClass",
    "TipType",
    "mask",
)
_DISTRIBUTE = (
    *("kind", "label", "id", "type", "position", "last_source"),
    *("to_label", "to_id", "to_type", "first", "last", "volume", "LiquidClass"),
    *("reuses", "dispenses", "direction"),
)


class _BadField(ValueError):
    def __init__(self, name: str, value: str, fault: str) -> None:
        super().__init__(f"{name}: {brief(value, 60)!r} {fault}")
        self.name, self.value = name, brief(value, 60)


def is_tecan(text: str) -> bool:
    return _PIPETTING.search(text) is not None


def read_tecan(worklist: Worklist) -> Reading:
    """Raises `Refusal` if the file as a whole cannot be read."""
    if worklist.unit not in (None, "uL"):
        raise Refusal(
            "invalid_arguments",
            f"A Tecan worklist is in uL, but the unit was given as {worklist.unit}.",
        )
    return _Reader(worklist).read()


class _Reader:
    def __init__(self, worklist: Worklist) -> None:
        self._worklist = worklist
        self._reading = Reading([], [], [], [], "columns")
        self._drawn: dict[str, tuple[int, End, Decimal]] = {}
        """By tip: the row that filled it, from where, and what it has yet to dispense."""
        self._unhonoured: set[str] = set()

    def read(self) -> Reading:
        text = io.StringIO(self._worklist.text.removeprefix("\ufeff"), newline=None)
        for row, line in enumerate(text, 1):
            kind, *rest = (cell.strip().strip('"') for cell in line.split(";"))
            try:
                self._record(row, kind.upper(), [kind, *rest])
            except _BadField as bad:
                self._reading.problems.append(
                    RowProblem(f"row {row}, {bad}", row, bad.name, bad.value)
                )
            if len(self._reading.lines) + len(self._reading.problems) > MOST_ROWS:
                message = f"The worklist has more than {MOST_ROWS:,} moves. Split it."
                raise Refusal("limit_exceeded", message, limit="table_rows")
        self._empty_tips(list(self._drawn))
        return self._reading

    def _record(self, row: int, kind: str, cells: list[str]) -> None:
        names = _DISTRIBUTE if kind == "R" else _PIPETTE
        fields = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        if kind == "A":
            self._empty_tips([fields["mask"]])
            self._drawn[fields["mask"]] = row, _end("source", fields), Decimal("NaN")
            self._drawn[fields["mask"]] = row, _end("source", fields), self._volume(fields)
        elif kind == "D":
            self._dispense(row, fields)
        elif kind == "R":
            self._reading.lines.extend(self._distribute(row, fields, cells[len(names) :]))
        elif kind == "S":
            fields = {"TipType": fields["label"]}
        elif _NO_EFFECT.fullmatch(kind) and (kind or not any(cells)):
            self._empty_tips(list(self._drawn) if kind[:1] in ("W", "F") else [])
            return
        else:
            raise _BadField("record", cells[0], "is not a kind of record that can be run here")
        for name in ("LiquidClass", "TipType"):
            if fields.get(name) and name not in self._unhonoured:
                self._unhonoured.add(name)
                if heading_key(name) in map(heading_key, self._worklist.ignore):
                    self._reading.ignored.append(name)
                else:
                    self._reading.problems.append(cannot_honour(name, row, brief(fields[name], 60)))

    def _dispense(self, row: int, fields: dict[str, str]) -> None:
        mask = (
            fields["mask"] if fields["mask"] in self._drawn else next(reversed(self._drawn), None)
        )
        if mask is None or (fields["mask"] and mask and mask != fields["mask"]):
            raise _BadField("record", "D", "follows no A record for its tip")
        filled, source, held = self._drawn[mask]
        self._drawn[mask] = filled, source, Decimal("NaN")  # Unknown, unless this record is sound.
        volume = self._volume(fields)
        if not held.is_nan() and volume > held:
            raise _BadField(
                "volume", fields["volume"], f"is more than the {held} uL left from row {filled}"
            )
        self._drawn[mask] = filled, source, held - volume
        self._reading.lines.append(Line(row, source, _end("target", fields), volume))

    def _distribute(self, row: int, fields: dict[str, str], excluded: list[str]) -> Iterator[Line]:
        for name, value in (
            *((n, fields[n]) for n in ("first", "last")),
            *(("excluded", e) for e in excluded if e),
        ):
            if not re.fullmatch("[0-9]{1,4}", value):
                raise _BadField(name, value, "is not a position")
        if int(fields["last"]) < int(fields["first"]):
            raise _BadField("last", fields["last"], "comes before the first position")
        source, volume = _end("source", fields), self._volume(fields)
        if fields["last_source"] != fields["position"]:  # That is clear only for one trough.
            source = source._replace(well=f"{fields['position']}-{fields['last_source']}")
        skipped = {int(position) for position in excluded if position}
        for position in range(int(fields["first"]), int(fields["last"]) + 1):
            if position not in skipped:
                yield Line(
                    row,
                    source,
                    End("target", str(position), fields["to_label"], fields["to_id"]),
                    volume,
                )

    def _empty_tips(self, masks: list[str]) -> None:
        for mask in masks:
            row, _, held = self._drawn.pop(mask, (0, None, Decimal()))
            if held and not held.is_nan():
                message = f"row {row}: {held} uL of what is aspirated here is never dispensed"
                self._reading.problems.append(RowProblem(message, row, "volume"))

    def _volume(self, fields: dict[str, str]) -> Decimal:
        written = fields["volume"]
        try:
            volume = read_number(
                written, self._worklist.decimal_mark or (None if "," in written else ".")
            )
        except ValueError as error:
            raise _BadField("volume", written, str(error)) from None
        if volume < 0:
            raise _BadField("volume", written, "is negative")
        return volume


def _end(side: Literal["source", "target"], fields: dict[str, str]) -> End:
    return End(side, fields["position"], fields["label"], fields["id"])
