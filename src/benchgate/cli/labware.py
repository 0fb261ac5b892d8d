"""`load`, `move`, `unload` and `correct`: the operator tells the ledger what is on the bench."""

import tomllib
from argparse import Namespace
from collections.abc import Iterable, Iterator

from msgspec import convert, to_builtins
from msgspec.structs import replace

from benchgate.api.schemas import schema_of
from benchgate.cli.arguments import with_pairs
from benchgate.cli.output import show
from benchgate.cli.plates import labware_lines
from benchgate.cli.terminal import Terminal
from benchgate.client.files import read_text
from benchgate.model.data import JsonObject, JsonPath
from benchgate.model.ledger.statements import Correction, Placement
from benchgate.model.refusal import Refusal, Violation, violated

_DECK_FORM = "a deck file has only tables of the form [devices.DEVICE.labware.NAME]"


def load(given: Namespace) -> int:
    if bool(given.file) == bool(given.address) or (given.address and not given.type):
        given.usage_error("give DEVICE/NAME and TYPE, or --file")
    if given.file:
        deck = dict(_deck(given.file))
    else:
        device_id, slash, name = given.address.partition("/")
        if not slash:
            given.usage_error(f"{given.address!r} is not DEVICE/NAME")
        schema = schema_of(Placement)
        deck = {(device_id, name): with_pairs(given, {"type": given.type}, given.values, schema)}
    items = [
        placement | {"device_id": device_id, "name": name, "replace": given.replace}
        for (device_id, name), placement in deck.items()
    ]
    return _amend(given, "load_labware", items, ["/".join(address) for address in deck])


def move(given: Namespace) -> int:
    to = {"device_id": given.device, "site": given.site, "name": given.name}
    return _amend(given, "move_labware", [{"container_id": given.container} | to])


def unload(given: Namespace) -> int:
    return _amend(given, "unload_labware", [{"container_id": each} for each in given.containers])


def correct(given: Namespace) -> int:
    return _amend(given, "set_container", [correction(given, given.container, given.values)])


def correction(given: Namespace, container: str, pairs: Iterable[str]) -> JsonObject:
    return with_pairs(given, {"container_id": container}, pairs, schema_of(Correction))


def _amend(
    given: Namespace, operation: str, items: list[JsonObject], names: list[str] | None = None
) -> int:
    """A refusal calls each item what the person did, and not by its place in our list."""
    names = names or [item["container_id"] for item in items]

    def renamed(path: JsonPath) -> JsonPath:
        return (names[int(path[1])], *path[2:]) if path[:1] == ("items",) and path[1:] else path

    with Terminal(given.lab) as lab:
        try:
            amended = lab.call(operation, items, given.note)
        except Refusal as refusal:
            found = convert(refusal.details.get("violations", ()), list[Violation])
            if all(renamed(each.path) == each.path for each in found):
                raise
            found = [replace(each, path=renamed(each.path)) for each in found]
            raise violated(refusal.code, found, "Nothing was changed.") from None
    show(given, amended, _amended_lines)
    return 0


def _amended_lines(amended: JsonObject) -> Iterator[str]:
    yield from labware_lines(amended["labware"]) if amended["count"] else ["Nothing changed."]
    if more := amended["count"] - len(amended["labware"]):
        yield f"... and {more} more."


def _deck(file: str) -> Iterator[tuple[tuple[str, str], JsonObject]]:
    """Each piece of labware in a deck file, by its device and name."""

    def tables(content: object, only: str | None = None) -> JsonObject:
        if not isinstance(content, dict) or not content:
            raise Refusal("invalid_arguments", f"{file}: it has no labware; {_DECK_FORM}.")
        for key, inner in content.items():
            if not isinstance(inner, dict) or only not in (None, key):
                hint = ', and an id with a dot needs quotes: [devices."a.b"...]' if only else ""
                message = f"{file}: {key!r} is out of place; {_DECK_FORM}{hint}."
                raise Refusal("invalid_arguments", message)
        return tables(content[only]) if only else content

    try:
        document = to_builtins(tomllib.loads(read_text(file)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Refusal("invalid_arguments", f"{file}: {error}.") from None
    for device_id, device in tables(document, "devices").items():
        for name, placement in tables(device, "labware").items():
            yield (device_id, name), placement
