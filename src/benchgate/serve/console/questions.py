"""What a file leaves open, as the fields in which a person answers.

The fields are named `answers/PARAMETER` or `answers/PARAMETER/KEY`. They are part of a preview, so
each preview offers again those that have been answered.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchgate.model.data import JsonObject
from benchgate.model.tables.layout import RowProblem
from benchgate.serve.console.forms import Form, name_of

Options = Sequence[tuple[str, str]]
"""What is posted for each, and what is shown."""

SINGLE: dict[str, tuple[str, Options]] = {
    "unit": ("Unit of volume", (("nL", "nL"), ("uL", "µL"), ("mL", "mL"))),
    "well_order": (
        "Numbered wells count",
        (("columns", "down each column"), ("rows", "along each row")),
    ),
    "decimal_mark": ("Decimal mark", ((".", "point"), (",", "comma"))),
    "robot": ("Reservoir positions are", (("evo", "an EVO's"), ("fluent", "a Fluent's"))),
    "hidden_rows": ("Hidden rows", (("include", "run them"), ("skip", "leave them out"))),
    "sheet": ("Sheet of the workbook", ()),
}
_LABELS = {"map": "Labware for “{}”", "columns": "Column for the {}", "ignore": "Column “{}”"}
_ADVICE = re.compile(r"(\. |, by naming |, or name )(?:(?!\. ).)*`.*", re.DOTALL)
"""From the first sentence or clause that names a parameter, for which there is now a field."""


class Question(NamedTuple):
    name: str
    label: str
    options: Options
    """With none, the answer is typed."""
    answer: str = ""
    why: str = ""


class Answers:
    """`labware` has the names that a file's own may stand for."""

    def __init__(self, form: Form, labware: Sequence[str]) -> None:
        self._form = form.group("answers")
        self._labware = labware

    def single(self) -> JsonObject:
        return {name: text for name in SINGLE if (text := self._form.text(name))}

    def keyed(self, parameter: str) -> dict[str, str]:
        return self._form.group(parameter).texts()

    def questions(self, problems: Sequence[RowProblem]) -> tuple[list[Question], list[RowProblem]]:
        """Those that are open, then those that are settled; and the problems that ask nothing."""
        asked: dict[str, Question] = {}
        others = []
        for problem in problems:
            if question := self._asked_by(problem):
                why = _ADVICE.sub("", problem.message).replace("`", "").removesuffix(".")
                asked.setdefault(question.name, question._replace(why=f"{why}."))
            else:
                others.append(problem)
        return [*asked.values(), *(q for q in self._answered() if q.name not in asked)], others

    def _asked_by(self, problem: RowProblem) -> Question | None:
        parameter, column = problem.parameter, problem.column
        if parameter in SINGLE:
            return self._single(parameter)
        if not column:
            return None
        if parameter == "map":
            return self._keyed("map", problem.value or column.partition(" ")[0])
        if parameter == "columns" and problem.choices:
            return self._keyed("columns", column, problem.choices)
        return self._keyed("ignore", column) if parameter in ("ignore", "columns") else None

    def _answered(self) -> Iterator[Question]:
        yield from map(self._single, self.single())
        for parameter in _LABELS:
            yield from (self._keyed(parameter, key) for key in self.keyed(parameter))

    def _single(self, parameter: str) -> Question:
        return Question(f"answers/{parameter}", *SINGLE[parameter], self._form.text(parameter))

    def _keyed(self, parameter: str, key: str, headings: Sequence[str] = ()) -> Question:
        options = [(name, name) for name in (self._labware if parameter == "map" else headings)]
        return Question(
            name_of(("answers", parameter, key)),
            _LABELS[parameter].format(key),
            [("ignore", "is to be ignored")] if parameter == "ignore" else options,
            self.keyed(parameter).get(key, ""),
        )
