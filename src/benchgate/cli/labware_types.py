"""`labware-types`: the types of labware that can be loaded."""

from argparse import Namespace
from collections.abc import Iterator

from benchgate.cli.output import show, table
from benchgate.cli.terminal import Terminal
from benchgate.model.data import JsonObject


def labware_types(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        found = lab.call("list_labware_types", given.device, " ".join(given.words))
    show(given, found, _lines)
    return 0


def _lines(found: JsonObject) -> Iterator[str]:
    if not found["types"]:
        yield "No type matches. Types come from the lab's drivers, and from lab.toml."
        return
    heads = ("TYPE", "KIND", "WELLS", "CAPACITY uL", "DEAD uL", "HEIGHT mm", "NAME")
    yield from table(map(_row, found["types"]), *heads)


def _row(kind: JsonObject) -> list[str]:
    figures = (kind.get("capacity_ul"), kind.get("dead_ul", 0), kind.get("height_mm"))
    return [
        kind["type_id"],
        kind["kind"],
        f"{kind.get('rows', 1)} x {kind.get('columns', 1)}",
        *("?" if figure is None else f"{figure:.12g}" for figure in figures),
        kind.get("name") or "",
    ]
