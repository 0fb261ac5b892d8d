"""Rewrites the parts of the manual that derive from the code: `python docs/generate.py`.

Each part lies between `<!-- generated: NAME -->` and `<!-- end -->` in some page.
"""

import json
import re
from argparse import SUPPRESS, Action, ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import msgspec

from benchgate.api.operations import OPERATIONS
from benchgate.api.schemas import schema_of
from benchgate.cli.usage import TOPICS
from benchgate.cli.usage.entry import Command
from benchgate.model.data import JsonObject
from benchgate.model.run import FINAL, TRANSITIONS
from benchgate.sdk import Backend, Driver
from benchgate.worker.loading import ENTRY_POINTS

DOCS = Path(__file__).parent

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


def run_states() -> Iterator[str]:
    yield from ("```mermaid", "stateDiagram-v2", "    [*] --> accepted")
    for status, onward in TRANSITIONS.items():
        yield from (f"    {status} --> {other}" for other in TRANSITIONS if other in onward)
    yield from (f"    {status} --> [*]" for status in TRANSITIONS if status in FINAL)
    yield "```"


def bundled_drivers() -> dict[str, type[Driver]]:
    points = distribution("benchgate").entry_points.select(group=ENTRY_POINTS)
    return {name: points[name].load() for name in sorted(points.names)}


def _backends() -> Iterator[tuple[str, Backend]]:
    for name, driver in bundled_drivers().items():
        yield from ((f"`{name}`", backend) for backend in driver.backends())


def drivers() -> Iterator[str]:
    rows = (
        (driver, f"`{each.name}`", f"`{each.mode}`", each.instrument, each.tested_against)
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
}


def regenerated(text: str) -> str:
    """A page with each of its generated parts made afresh."""
    return _PART.sub(lambda part: part[1] + "\n".join([*PARTS[part[2]](), part[3]]), text)


def main() -> None:
    for page in sorted(DOCS.glob("*.md")):
        text = page.read_text(encoding="utf-8")
        if (fresh := regenerated(text)) != text:
            page.write_text(fresh, encoding="utf-8", newline="\n")
            print(f"Rewrote docs/{page.name}")


if __name__ == "__main__":
    main()
