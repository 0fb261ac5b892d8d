"""Labware, laid out for drawing. Size and letters say what colour says."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

from msgspec.structs import replace

from benchgate.model.ledger.grid import expand, row_name, wells_of
from benchgate.model.ledger.labware_type import LabwareType
from benchgate.model.ledger.views import SAMPLES_PER_PAGE, ContainerView, Content, WellGroup
from benchgate.serve.console.wording import content as in_words
from benchgate.serve.console.wording import counted, figure

CELL = 10
"""A well's pitch, in a drawing's own units."""
COLOURS = 7
"""It divides no plate's width or height, so a line of different samples is not one colour."""


_Samples = tuple[tuple[str, ...], int]


class Liquid(NamedTuple):
    """What tells one set of samples from the others in the same labware, or the same preview."""

    letter: str
    colour: int
    samples: tuple[str, ...]
    more_samples: bool


class Mark(NamedTuple):
    """The wells that are drawn alike, as an SVG path of points."""

    style: str
    width: float
    path: str


class Lettering(NamedTuple):
    """A letter for each of some wells, as SVG text."""

    text: str
    xs: str
    ys: str


class Look(NamedTuple):
    """How a well appears on a map that is large enough for text."""

    style: str
    text: str
    letter: str
    words: str


class Plate:
    """Where groups name the same well, the later one counts."""

    def __init__(self, kind: LabwareType, groups: Sequence[WellGroup]) -> None:
        self.kind = kind
        self.groups = groups
        self.is_lettered = False
        """Whether its drawing has letters, which it may only where they have a legend."""
        self.wells = dict.fromkeys(wells_of(kind), groups[0])
        for group in sorted(groups, key=lambda group: group.wells != "rest"):
            self.wells |= dict.fromkeys(self.wells_in(group), group)

    def wells_in(self, group: WellGroup) -> list[str]:
        if group.wells in self.wells:
            return [group.wells]
        return list(self.wells) if group.wells == "rest" else expand(self.kind, group.wells)

    @classmethod
    def of(cls, view: ContainerView) -> Self:
        if view.contents:
            return cls(view.type, view.contents)
        only = WellGroup(
            wells="rest",
            volume_ul=view.volume_ul,
            samples=view.samples,
            more_samples=bool(view.next_cursor) and len(view.samples) == SAMPLES_PER_PAGE,
            tip=view.tip,
            tip_used=view.tip_used,
            traces=view.traces,
            more_traces=bool(view.next_cursor) and len(view.traces) == SAMPLES_PER_PAGE,
        )
        if (doubt := view.doubt) and isinstance(doubt.if_completed, Content):
            only = replace(
                only,
                uncertain=True,
                if_completed=doubt.if_completed,
                other_outcomes=doubt.other_outcomes,
                usable=doubt.usable,
            )
        return cls(view.type, [only])

    @cached_property
    def rows(self) -> list[tuple[str, list[str]]]:
        """Each row's label and wells. A head's channels make one row."""
        if self.kind.kind == "head":
            return [("", list(self.wells))]
        columns = range(1, self.kind.columns + 1)
        labels = map(row_name, range(self.kind.rows))
        return [(label, [f"{label}{column}" for column in columns]) for label in labels]

    @cached_property
    def liquids(self) -> dict[_Samples, Liquid]:
        return _numbered(self.samples_in(self.wells))

    def samples_in(self, names: Iterable[str]) -> Iterator[_Samples]:
        shown = {id(content): content for content in map(self.wells.__getitem__, names)}
        return filter(any, map(_samples, shown.values()))

    def style(self, content: WellGroup) -> str:
        if content.uncertain:
            return "uncertain"
        if liquid := self.liquid(content):
            return f"liquid c{liquid.colour}"
        tip = "tip used" if content.tip_used else "tip"
        return "liquid" if content.volume_ul else tip if content.tip else "bare"

    def level(self, content: WellGroup) -> str:
        return f"f{math.ceil(10 * self.fullness(content))}"

    @cached_property
    def looks(self) -> dict[str, Look]:
        of_group = {id(content): self._look(content) for content in self.groups}
        return {name: of_group[id(content)] for name, content in self.wells.items()}

    def map_rows(self) -> list[tuple[str, list[tuple[str, Look]]]]:
        return [(label, [(name, self.looks[name]) for name in names]) for label, names in self.rows]

    def _look(self, content: WellGroup) -> Look:
        tip = "□" if content.tip_used else "■" if content.tip else ""
        text = figure(content.volume_ul, 3) if content.volume_ul else tip
        text = text or ("dry" if content.samples else "")
        marks = " traced" * _traced(content) + " bound" * _has_bound(content)
        marks += " measured" * _is_measured(content)
        return Look(
            f"{self.style(content)} {self.level(content)}{marks}",
            "?" if content.uncertain else text,
            self._letter(content),
            in_words(content),
        )

    def _letter(self, content: WellGroup) -> str:
        liquid = self.liquid(content)
        return liquid.letter if liquid and not content.uncertain else ""

    def liquid(self, content: WellGroup) -> Liquid | None:
        return self._liquid_of[id(content)]

    @cached_property
    def _liquid_of(self) -> dict[int, Liquid | None]:
        """Found once for each group, since a pool may have thousands of samples."""
        return {id(content): self.liquids.get(_samples(content)) for content in self.groups}

    def fullness(self, content: WellGroup) -> float:
        return min(1, (content.volume_ul or 0) / self._full_ul)

    @cached_property
    def _full_ul(self) -> float:
        return self.kind.capacity_ul or max(group.volume_ul or 0 for group in self.groups) or 1

    @cached_property
    def marks(self) -> list[Mark]:
        """A liquid's area follows its volume."""
        alike: dict[tuple[str, float], list[str]] = {}
        for name, content in self.wells.items():
            filled = content.volume_ul or content.samples
            size = math.sqrt(self.fullness(content)) if filled else 0.45
            width = 0.8 if content.uncertain else max(0.25, 0.8 * size)
            alike.setdefault((self.style(content), round(width * CELL, 1)), []).append(name)
        return [Mark(*look, self.path(names)) for look, names in alike.items()]

    @cached_property
    def letters(self) -> Lettering | None:
        if not self.is_lettered:
            return None
        lettered = {name: self._letter(content) for name, content in self.wells.items()}
        xs, ys = (
            " ".join(str(self._centres[name][axis]) for name in lettered if lettered[name])
            for axis in (0, 1)
        )
        return Lettering("".join(lettered.values()), xs, ys)

    @cached_property
    def outline(self) -> str:
        return self.path(self.wells)

    def path(self, names: Iterable[str]) -> str:
        return "".join("M{} {}h0".format(*self._centres[name]) for name in names)

    @cached_property
    def _centres(self) -> dict[str, tuple[int, int]]:
        return {
            name: (x * CELL + CELL // 2, y * CELL + CELL // 2)
            for y, (_, names) in enumerate(self.rows)
            for x, name in enumerate(names)
        }

    @cached_property
    def uncertain(self) -> int:
        return sum(content.uncertain for content in self.wells.values())

    @cached_property
    def uncertain_groups(self) -> list[WellGroup]:
        return [group for group in self.groups if group.uncertain]

    @cached_property
    def traced(self) -> int:
        return sum(map(_traced, self.wells.values()))

    @cached_property
    def bound(self) -> int:
        """How many wells have beads, or samples on their surface."""
        return sum(map(_has_bound, self.wells.values()))

    @cached_property
    def measured(self) -> bool:
        return any(map(_is_measured, self.groups))

    @cached_property
    def used_tips(self) -> int:
        return sum(content.tip_used for content in self.wells.values())

    @cached_property
    def usable(self) -> int:
        """How many of the uncertain wells an operator has allowed work on."""
        return sum(content.usable for content in self.wells.values())

    @cached_property
    def summary(self) -> str:
        return " · ".join(self._facts())

    def _facts(self) -> Iterator[str]:
        certain = [content for content in self.wells.values() if not content.uncertain]
        volumes = [content.volume_ul for content in certain if content.volume_ul]
        if self.kind.kind in ("tip_rack", "head"):
            tips = [[state.tip for state in _states(content)] for content in self.wells.values()]
            counts = sorted({sum(map(all, tips)), sum(map(any, tips))})
            yield f"{' to '.join(map(str, counts))} of {len(self.wells)} tips"
            if self.used_tips:
                yield f"{self.used_tips} used"
        elif not self.kind.single and volumes:
            yield counted(len(volumes), "well")
        elif not volumes and certain:
            yield "dry" if any(content.samples for content in certain) else "empty"
        if volumes:
            yield " to ".join(map(figure, sorted({min(volumes), max(volumes)}))) + " µL"
        liquids = self.liquids.values()
        samples = list(dict.fromkeys(name for each in liquids for name in each.samples))
        if any(each.more_samples for each in liquids):
            yield f"at least {counted(len(samples), 'sample')}"
        elif samples:
            yield ", ".join(samples) if len(samples) <= 2 else counted(len(samples), "sample")
        for phase, words in (("beads", "beads"), ("surface", "samples on the surface")):
            groups = {id(g) for g in self.groups if any(s.phase == phase for s in g.samples)}
            if count := sum(id(content) in groups for content in self.wells.values()):
                yield f"with {words}" if self.kind.single else f"{words} in {count}"
        if listed := sum(bool(content.traces) for content in self.wells.values()):
            yield "traces" if self.kind.single else f"traces in {listed}"


def share_liquids(plates: Sequence[tuple[Plate, Collection[str]]]) -> None:
    """Give each set of samples one colour in all of some plates, which come with wells of note.

    The sets in those wells get a letter too, if there is room for all.
    """
    noted = dict.fromkeys(each for plate, names in plates for each in plate.samples_in(names))
    fits = all(len(plate.wells) <= 96 for plate, names in plates if any(plate.samples_in(names)))
    lettered = noted if fits and 1 < len(noted) <= 26 else {}
    shared = _numbered([*noted, *(each for plate, _ in plates for each in plate.liquids)])
    for plate, _ in plates:
        plate.liquids = {
            each: shared[each] if each in lettered else shared[each]._replace(letter="")
            for each in plate.liquids
        }
        plate.is_lettered = len(plate.wells) <= 96 and not plate.liquids.keys().isdisjoint(lettered)


def _numbered(sets: Iterable[_Samples]) -> dict[_Samples, Liquid]:
    return {
        (ids, cut): Liquid(row_name(number % 702).lower(), number % COLOURS, ids, bool(cut))
        for number, (ids, cut) in enumerate(dict.fromkeys(sets))
    }


def _traced(content: Content) -> bool:
    return bool(content.traces) or content.more_traces


def _has_bound(content: Content) -> bool:
    """Bound samples are listed last."""
    return bool(content.samples and content.samples[-1].phase)


def _is_measured(content: Content) -> bool:
    return any(sample.measured for sample in content.samples)


def _states(group: WellGroup) -> list[Content]:
    return [group, *filter(None, (group.if_completed, *group.other_outcomes))]


def _samples(content: WellGroup) -> _Samples:
    """A list that is cut short may differ further on, so it stands only for its own wells."""
    ids = dict.fromkeys(sample.sample_id for sample in content.samples)
    return tuple(ids), id(content) * content.more_samples
