"""A loading list to tick off, and its decks drawn to scale."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from benchgate.model.ledger.labware_type import Area, Site
from benchgate.model.ledger.views import LabwareMap
from benchgate.model.plans.loading import ToLoad
from benchgate.model.refusal import Violation, violated
from benchgate.serve.console.actions import arguments_for
from benchgate.serve.console.forms import Form, name_of
from benchgate.serve.console.labware import loaded
from benchgate.serve.console.page import PageContext

MARGIN_MM = 10


class Item(NamedTuple):
    number: int
    needs: ToLoad
    there: LabwareMap | None
    """What the ledger has at its site, or by its name."""
    ticked: bool

    @property
    def device_id(self) -> str:
        return self.needs.address.partition("/")[0]

    @property
    def name(self) -> str:
        return self.needs.address.partition("/")[2]

    @property
    def is_short(self) -> bool:
        return bool(self.needs.short_tips or any(each.short_ul for each in self.needs.contents))

    def field(self, group: str, *path: str) -> str:
        return name_of((group, self.needs.address, *path))


class Place(NamedTuple):
    site: str
    area: Area
    """With its y from the back, as in a drawing."""
    item: Item | None
    other: str
    """The name of labware there that is not on the list."""


class DeckDrawing(NamedTuple):
    device_id: str
    length_mm: float
    width_mm: float
    places: list[Place]


class Loading(NamedTuple):
    items: list[Item]
    decks: list[DeckDrawing]


async def loading_of(
    context: PageContext, needs: Sequence[ToLoad], ticked: Collection[str] = ()
) -> Loading:
    """`ticked` has addresses. A device whose driver does not place its sites has no drawing."""
    sites: dict[str, list[Site]] = (await context.call("list_decks")).sites
    devices = dict.fromkeys(each.address.partition("/")[0] for each in needs)
    present = [each for name in devices if name in sites for each in await loaded(context, name)]
    at = {(str(each.address).partition("/")[0], each.site): each for each in present if each.site}
    named = {each.address: each for each in present}
    items = []
    for number, each in enumerate(needs, 1):
        there = at.get((each.address.partition("/")[0], each.site or "")) or named.get(each.address)
        items.append(Item(number, each, there, each.address in ticked))
    listed = {(item.device_id, item.needs.site): item for item in items}

    def places(device_id: str) -> Iterable[Place]:
        for site in sites.get(device_id, ()):
            key = (site.device_id or device_id, site.name)
            other = str(at[key].address).partition("/")[2] if key in at else ""
            if site.area:
                yield Place(site.device_id or site.name, site.area, listed.get(key), other)

    decks = (_drawing(name, list(places(name))) for name in devices)
    return Loading(items, [deck for deck in decks if deck])


def ticked_in(form: Form) -> list[str]:
    return list(form.group("loaded").fields)


def require_ticks(form: Form) -> None:
    """Raises `Refusal` unless each item of the list that was shown has been ticked off."""
    ticked = form.group("loaded").fields
    if missing := [each for each in form.group("listed").fields if each not in ticked]:
        problems = [Violation(("loaded", each), "tick it once it is in place") for each in missing]
        raise violated("invalid_arguments", problems)


async def top_up(context: PageContext, form: Form) -> None:
    """Record what has been added to the items that were short and are ticked. Raises `Refusal`."""
    await context.require("set_container")
    ticked = form.group("loaded").fields
    items = {k: v for k, v in form.group("added").fields.items() if k in ticked}
    if not items:
        raise violated("invalid_arguments", [Violation((), "Tick what you have topped up")])
    fields = {"items": items, "note": "Topped up for a loading list."}
    await context.call("set_container", **arguments_for("set_container", fields))


def _drawing(device_id: str, places: list[Place]) -> DeckDrawing | None:
    if not any(place.item for place in places):
        return None
    left = min(place.area.x_mm for place in places) - MARGIN_MM
    right = max(place.area.x_mm + place.area.length_mm for place in places) + MARGIN_MM
    front = min(place.area.y_mm for place in places) - MARGIN_MM
    back = max(place.area.y_mm + place.area.width_mm for place in places) + MARGIN_MM
    # Sites can share an area, as with a magnet that is up or down. The one in use is drawn.
    in_use_last = sorted(places, key=lambda place: (bool(place.item), bool(place.other)))
    drawn = [
        place._replace(
            area=Area(at.x_mm - left, back - at.y_mm - at.width_mm, at.length_mm, at.width_mm)
        )
        for at, place in {place.area: place for place in in_use_last}.items()
    ]
    return DeckDrawing(device_id, right - left, back - front, drawn)
