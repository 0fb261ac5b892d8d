"""Rewrites what derives from the code: `python docs/generate.py`.

That is each part of the manual between `<!-- generated: NAME -->` and `<!-- end -->`, and the type
stub of the Python clients' methods.
"""

import json
import re
import subprocess
import sys
import textwrap
from argparse import SUPPRESS, Action, ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.metadata import distribution
from keyword import iskeyword
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from benchgate.api.operation import Operation
from benchgate.api.operations import OPERATIONS
from benchgate.api.schemas import schema_of
from benchgate.cli.usage import TOPICS
from benchgate.cli.usage.entry import Command
from benchgate.model.audit import Event
from benchgate.model.data import JsonObject
from benchgate.model.device_state import LINK_TABLE, STOP_TABLE
from benchgate.model.run import FINAL, TRANSITIONS, ExecutionRecord
from benchgate.sdk import Backend, Driver
from benchgate.worker.loading import ENTRY_POINTS

DOCS = Path(__file__).parent
STUB = DOCS.parent / "src" / "benchgate" / "client" / "operations.pyi"

_PART = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def commands() -> Iterator[str]:
    for topic, entries in TOPICS.items():
        yield from ("", f"### {topic}", "", *_table(("Command", "Does"), map(_command, entries)))


def _command(command: Command) -> tuple[str, str]:
    parser, text = ArgumentParser(), command.summary
    actions = [add_to(parser) for add_to in command.arguments]
    shown = [action for action in actions if action.help != SUPPRESS]
    usage = " ".join([command.name, *map(_usage, shown)])
    notes = [f"<br>`{_name(a)}`: {a.help}" for a in shown if a.help and a.dest != "json"]
    return f"`{usage}`", f"{text[0].upper()}{text[1:]}.{''.join(notes)}"


def _name(action: Action) -> str:
    if action.option_strings:
        return action.option_strings[0]
    return str(action.metavar or "|".join(action.choices or ()) or action.dest.upper())


def _usage(action: Action) -> str:
    words = _name(action) + " ..." * (action.nargs in ("*", "+") and not action.option_strings)
    if action.option_strings and action.nargs != 0:
        words += f" {'|'.join(action.choices or ()) or action.metavar or action.dest.upper()}"
    needed = action.required if action.option_strings else action.nargs not in ("?", "*")
    return words if needed else f"[{words}]"


def operations() -> Iterator[str]:
    yield from _table(
        ("Operation", "Least role", "Effect", "Over MCP"),
        (
            (
                f"[`{name}`](#{name})",
                each.role,
                each.effect,
                "tool" if each.is_tool else "through `simulate_operator`" if each.simulated else "",
            )
            for name, each in OPERATIONS.items()
        ),
    )
    for name, operation in OPERATIONS.items():
        yield from ("", f"### {name}", "", operation.description, "")
        if parameters := list(_parameters(schema_of(operation.params))):
            yield from (*_table(("Parameter", "Type", "Default"), parameters), "")
        yield f"Result: {_type(_published(operation.result)[0])}."


def _parameters(schema: JsonObject, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for name, node in schema["properties"].items():
        default = f"`{json.dumps(node['default'])}`" if "default" in node else "optional"
        yield (
            f"`{prefix}{name}`",
            _type(node),
            "required" if name in schema.get("required", ()) else default,
        )
        if "properties" in node:
            yield from _parameters(node, f"{prefix}{name}.")


def objects() -> Iterator[str]:
    definitions = _published(*(operation.result for operation in OPERATIONS.values()))[1]
    for name, schema in sorted(definitions.items()):
        fields = ((f"`{field}`", _type(node)) for field, node in schema["properties"].items())
        yield from ("", f"### {name}", "", *_table(("Field", "Type"), fields))


def _published(*shapes: Any) -> tuple[JsonObject, JsonObject]:
    """The first shape's schema, and by name the objects to which all of them refer."""
    schemas, definitions = msgspec.json.schema_components(shapes, ref_template="{name}")
    return schemas[0], definitions


def _type(node: JsonObject) -> str:
    if name := node.get("$ref"):
        return f"[{name}](#{name.lower()})"
    if options := node.get("anyOf"):
        return " or ".join(sorted(map(_type, options), key="null".__eq__))
    if "enum" in node:
        return ", ".join(f"`{choice}`" for choice in node["enum"])
    if node.get("items"):
        return f"array of {_type(node['items'])}"
    bounds = [f"{sign} {node[rule]}" for rule, sign in _BOUNDS.items() if rule in node]
    if "maxLength" in node:
        bounds.append(f"up to {node['maxLength']} characters")
    return ", ".join([node.get("type", "any"), *bounds])


_FROM_ANY_STATE = ("loaded", "load_failed", "closed")


def run_states() -> Iterator[str]:
    yield from ("```mermaid", "stateDiagram-v2", "    [*] --> accepted")
    for status, onward in TRANSITIONS.items():
        yield from (f"    {status} --> {other}" for other in TRANSITIONS if other in onward)
    yield from (f"    {status} --> [*]" for status in TRANSITIONS if status in FINAL)
    yield "```"


def device_states() -> Iterator[str]:
    for table, first in ((LINK_TABLE, "not_loaded"), (STOP_TABLE, "none")):
        yield from ("```mermaid", "stateDiagram-v2", f"    [*] --> {first}")
        labels = defaultdict(list)
        for row in table:
            kinds = "" if len(row.kinds) == 3 else f" ({', '.join(row.kinds)})"
            for state in row.states:
                if state != row.then and row.event not in _FROM_ANY_STATE:
                    labels[state, row.then].append(row.event + kinds)
        for row in table:
            if row.event in _FROM_ANY_STATE:
                labels["any", row.then].append(row.event)
        yield from (f"    {a} --> {b}: {', '.join(events)}" for (a, b), events in labels.items())
        yield "```"


def bundled_drivers() -> dict[str, type[Driver]]:
    points = distribution("benchgate").entry_points.select(group=ENTRY_POINTS)
    return {name: points[name].load() for name in sorted(points.names)}


def _backends() -> Iterator[tuple[str, Backend]]:
    for name, driver in bundled_drivers().items():
        yield from ((f"`{name}`", backend) for backend in driver.backends())


def drivers() -> Iterator[str]:
    rows = (
        (
            driver,
            f"`{each.name}`",
            f"`{each.mode}`",
            each.instrument,
            each.tested_against,
        )
        for driver, each in _backends()
    )
    yield from _table(("`driver`", "Back end", "`mode`", "What it is", "Tested against"), rows)


def hardware_settings() -> Iterator[str]:
    rows = (
        (
            driver,
            each.instrument,
            "<br>".join(f"`{key} = {_toml(value)}`" for key, value in each.settings.items()),
            each.requires and f"`{each.requires}`",
            each.remarks,
        )
        for driver, each in _backends()
        if each.mode == "hardware"
    )
    yield from _table(("`driver`", "Instrument", "`settings`", "Install", "Remarks"), rows)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(inner)}' for key, inner in value.items())} }}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def _table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    for row in (heads, ("---",) * len(heads), *rows):
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"


PARTS: dict[str, Callable[[], Iterator[str]]] = {
    "commands": commands,
    "drivers": drivers,
    "hardware-settings": hardware_settings,
    "operations": operations,
    "objects": objects,
    "run-states": run_states,
    "device-states": device_states,
}


def regenerated(text: str) -> str:
    """A page with each of its generated parts made afresh."""
    return _PART.sub(lambda part: part[1] + "\n".join([*PARTS[part[2]](), part[3]]), text)


_STUB_HEAD = '''"""The clients' methods and results. `python docs/generate.py` writes this file.

A value that may be null is written `X | Any`, so that a script which knows better need not check.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict, overload
'''
_SCALARS = {
    inspect.StrType: "str",
    inspect.IntType: "int",
    inspect.FloatType: "float",
    inspect.BoolType: "bool",
    inspect.NoneType: "None",
}


class ClientStub:
    """A method for each operation, and a `TypedDict` for each object that it takes or gives."""

    def __init__(self) -> None:
        self._names: dict[Any, str] = {}
        self._definitions: dict[str, str] = {}

    def text(self) -> str:
        for shown in (ExecutionRecord, Event):  # The clients import these by their own names.
            self._annotation(inspect.type_info(shown))
        classes = [
            f"class {name}:\n"
            + "".join(m for each in OPERATIONS.values() for m in self._methods(each, keyword))
            for name, keyword in (("Operations", "def"), ("AsyncOperations", "async def"))
        ]
        definitions = [self._definitions[name] for name in sorted(self._definitions)]
        text = "\n".join([_STUB_HEAD, *classes, *definitions])
        for command in (("check", "--fix-only", "--select", "F401,I"), ("format",)):
            ruff = (sys.executable, "-m", "ruff", *command, "--stdin-filename", str(STUB))
            done = subprocess.run(ruff, input=text, capture_output=True, encoding="utf-8")
            done.check_returncode()
            text = done.stdout
        return text

    def _methods(self, operation: Operation, keyword: str) -> Iterator[str]:
        declared = inspect.type_info(operation.params).fields
        fields = sorted(declared, key=lambda field: operation.fields.index(field.name))
        forms = [self._parameters(fields)]
        if operation.takes_items:
            items, *others = fields
            forms.append(self._parameters([*items.type.item_type.fields, *others], named=True))
        result = self._annotation(inspect.type_info(operation.result))
        docstring = "\n        ".join(textwrap.wrap(operation.description, 86))
        for parameters in forms:
            yield "    @overload\n" * (len(forms) > 1)
            yield f"    {keyword} {operation.name}({', '.join(parameters)}) -> {result}:\n"
            yield f'        """{docstring} """\n'

    def _parameters(self, fields: Sequence[inspect.Field], *, named: bool = False) -> list[str]:
        parameters, after_default = ["self", *(["*"] if named else [])], False
        for field in fields:
            if iskeyword(field.encode_name):
                continue
            if field.required and after_default and "*" not in parameters:
                parameters.append("*")
            annotation = self._annotation(field.type, sent=True)
            parameters.append(
                f"{field.encode_name}: {annotation}{'' if field.required else '=...'}"
            )
            after_default |= not field.required
        if any(iskeyword(field.encode_name) for field in fields):
            parameters.append("**reserved_words: Any")
        return parameters

    def _annotation(self, node: inspect.Type, *, sent: bool = False) -> str:
        """What is `sent` may be any mapping or sequence, as a script builds it in a variable."""
        inner = partial(self._annotation, sent=sent)
        match node:
            case inspect.Metadata():
                return inner(node.type)
            case inspect.LiteralType():
                return f"Literal{list(node.values)}"
            case inspect.UnionType():
                options = (inner(option) for option in node.types)
                written = (each if sent or each != "None" else "Any" for each in options)
                return " | ".join(dict.fromkeys(written))
            case inspect.StructType():
                return self._defined(node) + " | Mapping[str, Any]" * sent
            case inspect.DictType():
                return f"{'Mapping' if sent else 'dict'}[str, {inner(node.value_type)}]"
            case inspect.SetType() | inspect.FrozenSetType() if sent:
                return f"Collection[{inner(node.item_type)}]"
            case inspect.CollectionType():
                return f"{'Sequence' if sent else 'list'}[{inner(node.item_type)}]"
        return _SCALARS.get(type(node), "Any")

    def _defined(self, struct: inspect.StructType) -> str:
        """The name of a struct's `TypedDict`. Two of one name are told apart by their modules."""
        if struct.array_like:
            return "list[Any]"
        if struct.cls in self._names:
            return self._names[struct.cls]
        name = struct.cls.__name__
        if name in self._names.values():
            name = struct.cls.__module__.rpartition(".")[2].title().replace("_", "") + name
        self._names[struct.cls] = name
        keys = {struct.tag_field: f"Literal[{struct.tag!r}]"} if struct.tag_field else {}
        for field in struct.fields:
            annotation = self._annotation(field.type)
            omitted = not field.required and struct.cls.__struct_config__.omit_defaults
            keys[field.encode_name] = f"NotRequired[{annotation}]" if omitted else annotation
        if any(map(iskeyword, keys)):
            entries = ", ".join(f"{key!r}: {annotation}" for key, annotation in keys.items())
            self._definitions[name] = f"{name} = TypedDict({name!r}, {{{entries}}})\n"
        else:
            lines = "".join(f"    {key}: {annotation}\n" for key, annotation in keys.items())
            self._definitions[name] = f"class {name}(TypedDict):\n{lines or '    ...'}"
        return name


def main() -> None:
    fresh = {page: regenerated(page.read_text(encoding="utf-8")) for page in DOCS.glob("*.md")}
    for file, text in sorted((fresh | {STUB: ClientStub().text()}).items()):
        if not file.exists() or file.read_text(encoding="utf-8") != text:
            file.write_text(text, encoding="utf-8", newline="\n")
            print(f"Rewrote {file.relative_to(DOCS.parent).as_posix()}")


if __name__ == "__main__":
    main()
