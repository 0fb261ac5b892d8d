"""Which wells of a plate are the samples, the standards and the blanks, according to the ledger."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from benchgate.model.data import brief
from benchgate.model.ledger.grid import compress, expand
from benchgate.model.ledger.labware import Labware, Well
from benchgate.model.ledger.mixture import Share, weighted
from benchgate.model.ledger.patterns import matcher
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.readings.quantify import Quantify
from benchgate.model.readings.results import shown
from benchgate.model.units import concentration_ratio

MIN_LEVELS = {"line": 2, "4pl": 5}
"""Different concentrations of standard, besides the blanks."""


class Standard(NamedTuple):
    sample_id: str
    amount: float
    """Its concentration in the assay's unit, times the uL that it came from if it is bound."""


class Assay:
    """`wells` are those that were read. Raises `Unmet` if they cannot be quantified as asked."""

    def __init__(self, labware: Labware, wells: Mapping[str, Well], asked: Quantify) -> None:
        self.labware, self.asked = labware, asked
        self.wells = {name: well for name, well in wells.items() if well.fullest().volume_ul}
        self._ids = {name: sample_ids_in(well) for name, well in self.wells.items()}
        sought = self._matching(matcher(asked.samples))
        standards = self._standard_ids(sought)
        self._standard_samples = {each for ids in standards.values() for each in ids}
        self.unknowns = self._unknowns(sought, standards)
        """The ids of the samples in question, by well."""
        self.spiked = standards.keys() & self.unknowns.keys()
        """The wells that hold a standard too."""
        pure = {name: ids for name, ids in standards.items() if name not in self.spiked}
        self.bound = any(
            each in self.wells[name].surface.samples
            for name, ids in (pure or self.unknowns).items()
            for each in ids
        )
        """Whether the signal comes from what is on the surface, as in an ELISA."""
        self.unit = asked.unit or ""
        self.standards = {name: self._standard(name, ids) for name, ids in pure.items()}
        if asked.standards:
            require_levels(asked, (each.amount for each in self.standards.values()), "there are")
        elif self.bound:
            message = "the samples are on the surface, so they need standards, and not a factor"
            raise Unmet("standards", message, path=("factor",))
        elif labware.type.well and labware.type.may_narrow:
            message = (
                f"a factor needs the liquid's depth, and the bottom of a {labware.type.type_id} "
                "has no known shape. Give standards, or use a type that is flat or has `levels`"
            )
            raise Unmet("container_type", message, path=("factor",))
        analytes = self._standard_samples.union(*sought.values())
        self.blanks = self._blanks(analytes)

    def share(self, well: str, sample_id: str) -> Share | None:
        """In the phase that gives the signal. For a bound sample, its figures are times uL."""
        contents = self.wells[well]
        if not self.bound:
            return contents.samples.get(sample_id)
        share = contents.surface.samples.get(sample_id)
        return share and weighted({sample_id: share}, contents.surface.volume_ul)[sample_id]

    def seen(self) -> dict[str, tuple[str, ...]]:
        """By well, the samples in question that give its signal, or else all that it holds."""
        return {
            well: tuple([each for each in ids if self.share(well, each)] or ids)
            for well, ids in self.unknowns.items()
        }

    def listed(self, wells: Iterable[str]) -> str:
        return compress(self.labware.type, list(wells))

    def samples_in(self, wells: Iterable[str]) -> list[str]:
        return sorted(set[str]().union(*(self._ids[name] for name in wells)))

    def _matching(self, matches: Callable[[str], bool]) -> dict[str, list[str]]:
        found = {name: sorted(filter(matches, ids)) for name, ids in self._ids.items()}
        return {name: ids for name, ids in found.items() if ids}

    def _named(self, text: str) -> set[str] | None:
        """The wells that some text names, unless it is a pattern."""
        try:
            return set(expand(self.labware.type, text))
        except ValueError:
            return None

    def _standard_ids(self, sought: dict[str, list[str]]) -> dict[str, list[str]]:
        """In a well that is named, the standard is what has a concentration and is no reagent."""
        if (text := self.asked.standards) is None:
            return {}
        if (named := self._named(text)) is None:
            return self._matching(matcher(text))
        others = (
            self._ids[name].difference(ids) for name, ids in sought.items() if name not in named
        )
        reagents = set[str]().union(*others)
        found = {
            name: sorted(
                sample_id
                for phase in (well.samples, well.surface.samples)
                for sample_id, share in phase.items()
                if share.concentration is not None and sample_id not in reagents
            )
            for name, well in self.wells.items()
            if name in named
        }
        return {name: list(dict.fromkeys(ids)) for name, ids in found.items() if ids}

    def _unknowns(
        self, sought: dict[str, list[str]], standards: dict[str, list[str]]
    ) -> dict[str, list[str]]:
        try:
            within = expand(self.labware.type, self.asked.wells) if self.asked.wells else self.wells
        except ValueError as error:
            raise Unmet("container_exists", str(error), path=("wells",)) from None
        found = {
            name: ids
            for name in within
            if (ids := [i for i in sought.get(name, ()) if i not in standards.get(name, ())])
        }
        if not found:
            there = brief(", ".join(self.samples_in(name for name in within if name in self.wells)))
            message = (
                f"no sample in {self.labware.name} matches {self.asked.samples!r}, standards "
                f"apart. The wells that were read hold: {there or 'no named sample'}"
            )
            raise Unmet("samples", message, path=("samples",))
        return found

    def _standard(self, well: str, ids: list[str]) -> Standard:
        def unmet(why: str) -> Unmet:
            message = f"the standard {brief(' and '.join(ids))} in {well} {why}"
            return Unmet("standards", message, path=("standards",))

        if ids[1:]:
            raise unmet("is more than one sample. Name one, by its id or a pattern")
        if (share := self.share(well, ids[0])) is None:
            raise unmet(f"is not {'on the surface' if self.bound else 'dissolved'}")
        if share.concentration is None or not share.unit:
            raise unmet("has no concentration in the ledger. An operator must state it")
        self.unit = self.unit or share.unit
        if (ratio := concentration_ratio(share.unit, self.unit)) is None:
            raise unmet(f"is in {share.unit}, which cannot be converted to {self.unit}")
        return Standard(ids[0], float(share.concentration) * ratio)

    def _blanks(self, analytes: set[str]) -> list[str]:
        def unmet(message: str) -> Unmet:
            return Unmet("blanks", message, path=("blanks",))

        free = [name for name, ids in self._ids.items() if ids.isdisjoint(analytes)]
        if (text := self.asked.blanks) is None:
            found = self._without_foreign_substance(free)
            if len({frozenset(self._ids[name]) for name in found}) > 1:
                listed = brief(self.listed(found))
                raise unmet(f"the wells {listed} could be blanks, but differ. Name the blanks")
        elif (named := self._named(text)) is None:
            matching = self._matching(matcher(text))
            found = [name for name in free if name in matching]
        elif taken := (named & self.wells.keys()).difference(free):
            held = brief(", ".join(each for each in self.samples_in(taken) if each in analytes))
            raise unmet(
                f"{brief(self.listed(taken))} cannot be blank: it holds {held}, which is a "
                f"standard or matches {brief(self.asked.samples)!r}. To leave a sample out, "
                "list the others' patterns with commas"
            )
        else:
            found = [name for name in free if name in named]
        if not (found := [name for name in found if not self.wells[name].doubt]):
            raise unmet(
                f"{self.labware.name} has no blank{f' that fits {brief(text)!r}' if text else ''}: "
                "a well that is read and holds liquid, but no sample in question and no standard"
            )
        return found

    def _without_foreign_substance(self, wells: list[str]) -> list[str]:
        """A sample that has a unit, and is no reagent of this assay, belongs to another."""
        reagents = set(self.samples_in([*self.unknowns, *self.standards]))
        return [
            name
            for name in wells
            if all(i in reagents or not s.unit for i, s in self.wells[name].samples.items())
        ]


def require_levels(asked: Quantify, amounts: Iterable[float], there_are: str) -> None:
    count, least = len({shown(each) for each in amounts if each > 0}), MIN_LEVELS[asked.fit]
    if count < least:
        message = (
            f"the fit {asked.fit} needs standards at {least} concentrations or more, and "
            f"{there_are} {count} for {brief(str(asked.standards))!r}"
        )
        raise Unmet("standards", message, path=("standards",), value=count, bound=least)


def sample_ids_in(well: Well) -> set[str]:
    """In every phase, and in any of the states that it may be in."""
    return set[str]().union(*(state.held() for state in well.outcomes()))
