"""What a browser posts, as typed arguments; and a refusal, as problems at its fields.

A field's name is a path such as `arguments/moves/0/volume`, escaped as in a JSON pointer.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException
from starlette.requests import Request

from benchgate.api.keys import prefix_asked_for
from benchgate.model.data import JsonObject, JsonPath
from benchgate.model.refusal import Refusal, Violation, violated
from benchgate.model.schema import UNIT
from benchgate.serve.console.refusals import place_words, refusal_words, violation_words
from benchgate.serve.console.remedies import link_for
from benchgate.serve.console.typed_text import names_in, number_in, numbers_in, without_last_comma
from benchgate.serve.intake import MAX_BYTES, MAX_DEPTH, Unreadable, decode

MAX_FIELDS = 10_000
_PLAIN = {"string", "number", "integer", "boolean"}
_UNITS_IN_NAMES = {"ul": "uL", "s": "s", "mm": "mm", "nm": "nm", "celsius": "degC"}
"""By the last word of a field's name, for a schema that states no unit."""


class Upload(NamedTuple):
    name: str
    content: bytes


class Form(NamedTuple):
    fields: JsonObject
    """The text of each, nested by the parts of its name."""
    upload: Upload | None = None

    def text(self, name: str) -> str:
        return given if isinstance(given := self.fields.get(name), str) else ""

    def group(self, name: str) -> "Form":
        """The fields whose names begin with this part."""
        return Form(given if isinstance(given := self.fields.get(name), dict) else {})

    def texts(self) -> dict[str, str]:
        """Those that are not blank."""
        return {name: text for name in self.fields if (text := self.text(name)).strip()}

    def ticked(self, name: str) -> list[str]:
        """Raises `Refusal` if none is."""
        if not (given := self.group(name).fields):
            raise Refusal("invalid_arguments", f"Tick at least one of the {name}.")
        return list(given)

    def pairs(self, name: str, key: str, value: str) -> list[tuple[str, str]]:
        """Two of the fields of each row of a table."""
        table = self.group(name)
        return [(row.text(key), row.text(value)) for row in map(table.group, table.fields)]


async def posted(request: Request, most_bytes: int = MAX_BYTES) -> Form:
    """Raises `Refusal`."""
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > most_bytes:
        message = f"A form must say how long it is, and be at most {most_bytes:,} bytes."
        raise Refusal("limit_exceeded", message, limit="request_bytes", bound=most_bytes)
    fields: JsonObject = {}
    upload = None
    try:
        async with request.form(max_fields=MAX_FIELDS, max_part_size=most_bytes) as data:
            for name, value in data.items():
                if not isinstance(value, UploadFile):
                    _put(fields, name, value)
                elif value.filename:
                    upload = Upload(value.filename, await value.read())
    except (MultiPartException, ValueError) as error:
        raise Refusal("invalid_request", f"The form cannot be read: {error}") from None
    return Form(fields, upload)


def name_of(path: JsonPath) -> str:
    return "/".join(str(part).replace("~", "~0").replace("/", "~1") for part in path)


def _put(fields: JsonObject, name: str, text: str) -> None:
    *parents, last = (p.replace("~1", "/").replace("~0", "~") for p in name.split("/", MAX_DEPTH))
    for parent in parents:
        if not isinstance(fields := fields.setdefault(parent, {}), dict):
            raise ValueError(f"{parent!r} is given twice")
    fields[last] = text


def options_of(schema: Any) -> dict[str, JsonObject]:
    """What a value may be, apart from null, by type. Each has what the options have in common."""
    if not isinstance(schema, dict):
        return {}
    common = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
    options: dict[str, JsonObject] = {}
    listed: list[Any] = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    for option in listed or [{}]:
        merged = common | (option if isinstance(option, dict) else {})
        kinds = merged.get("type", "any")
        for kind in [kinds] if isinstance(kinds, str) else kinds:
            # Of two options of one type, neither may stand for both.
            options[kind] = common | {"type": kind} if kind in options else merged
    options.pop("null", None)
    return options


def as_rows(node: JsonObject) -> JsonObject | None:
    """A map of plain values as the table in which a person types it, or None for anything else."""
    value = node.get("additionalProperties")
    if node.get("properties") or not (kinds := options_of(value).keys()) or kinds - _PLAIN:
        return None
    row = {"name": {"type": "string"}, "value": value}
    items = {"type": "object", "properties": row, "required": [*row]}
    return {"type": "array", "items": items, "description": node.get("description", "")}


def typed(given: Any, schema: Any, path: JsonPath = ()) -> Any:
    """Fields as the schema types them, so a plate called 007 keeps its name.

    What is blank is left out, but a group or table that is required is given empty. Raises
    `Refusal` for a number that cannot be read. The lab judges everything else.
    """
    options = options_of(schema)
    if isinstance(given, dict):
        return _typed_parts(given, options, path)
    if given is None or not given.strip():
        return None
    try:
        return _typed_text(given, options, str(path[-1]) if path else "")
    except ValueError as error:
        raise violated("invalid_arguments", [Violation(path, str(error))]) from None


def _typed_text(given: str, options: Mapping[str, JsonObject], name: str) -> Any:
    is_list = "array" in options and not given.lstrip().startswith("[")
    each = options_of(options["array"].get("items")) if is_list else options
    wells = name.endswith(("well", "wells"))
    if each and each.keys() <= {"number", "integer"} and "string" not in options:
        stated = (node.get(UNIT) for node in (*each.values(), *options.values()))
        unit = next(filter(None, stated), _UNITS_IN_NAMES.get(name.rpartition("_")[2]))
        if not is_list:
            return number_in(given, unit)
        numbers = numbers_in(given, unit)
        return numbers[0] if len(numbers) == 1 and len(options) > 1 else numbers
    if is_list and ("," in given or len(options) == 1):
        return [_typed_text(item, each, "") for item in names_in(given, wells=wells)]
    if options.keys() - {"array"} == {"string"} and (is_list or len(options) == 1):
        return without_last_comma(given) if wells else given
    with suppress(Unreadable):
        return decode(given.encode(errors="replace"))
    return given


def _typed_parts(given: JsonObject, options: Mapping[str, JsonObject], path: JsonPath) -> Any:
    if "array" in options:
        rows = list(given.values())
        while rows and _is_blank(rows[-1]):  # A gap stays, to keep the rows' numbers.
            rows.pop()
        return [typed(row, options["array"].get("items"), (*path, n)) for n, row in enumerate(rows)]
    node = options.get("object", {})
    if table := as_rows(node):
        return _by_name(typed(given, table, path), path)
    known, others = node.get("properties", {}), node.get("additionalProperties")
    parts = {
        name: typed(part, known.get(name, others), (*path, name))
        for name, part in given.items()
        if name in node.get("required", ()) or not _is_blank(part)
    }
    return {name: part for name, part in parts.items() if part is not None}


def _by_name(rows: list[Any], path: JsonPath) -> JsonObject:
    values: JsonObject = {}
    for number, row in enumerate(rows):
        if not (row and isinstance(row, dict)):
            continue
        faults = {key: "This must be filled in." for key in ("name", "value") if key not in row}
        if (name := str(row.get("name", "")).strip()) in values:
            faults["name"] = "This is given twice."
        if faults:
            problems = [Violation((*path, number, key), words) for key, words in faults.items()]
            raise violated("invalid_arguments", problems)
        values[name] = row["value"]
    return values


def _is_blank(given: str | JsonObject) -> bool:
    return all(map(_is_blank, given.values())) if isinstance(given, dict) else not given.strip()


def _place(violation: JsonObject) -> JsonPath:
    """A schema finds that something is missing from its parent, and a person looks at the field."""
    missing = violation.get("bound") if violation.get("rule") == "required" else None
    return (*violation["path"], missing) if missing else tuple(violation["path"])


def complaint(refusal: Refusal) -> JsonObject:
    """`problems` are for the fields that they name, and `message` is for where none does."""
    problems = [
        {
            "field": name_of(_place(v)),
            "where": place_words(_place(v)),
            "message": violation_words(v),
        }
        for v in refusal.error.details.get("violations", ())
    ]
    said = [f"{p['where']}: {p['message']}".removeprefix(": ") for p in problems[:5]]
    said += [f"and {len(problems) - 5} more"] if problems[5:] else []
    is_of_fields = said and refusal.code == "invalid_arguments"
    return {
        "message": "; ".join(said) if is_of_fields else refusal_words(refusal),
        "problems": problems,
        "link": link_for(refusal),
        "in_doubt": refusal.code == "outcome_unknown",
        "key_prefix": prefix_asked_for(refusal),
    }
