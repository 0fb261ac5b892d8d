"""Finding types of labware by the words that a person uses for them."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal

from benchgate.model.ledger.labware_type import LabwareType

_TERM = re.compile(r"([0-9]+(?:[.,][0-9]+)?)[ _]?(ml|ul)?|[^\W\d_]+")
_DEEP_MM = 20
"""A standard plate's wells are about 11 mm deep, and a deep-well plate's 25 to 40."""


def search_types(types: Mapping[str, LabwareType], words: str) -> list[LabwareType]:
    """In the order of their ids, the types that match each of some words."""
    wanted = set(_terms(words))
    ordered = (types[type_id] for type_id in sorted(types))
    return [kind for kind in ordered if not wanted or _matches(kind, wanted)]


def _terms(text: str) -> Iterator[str]:
    """Runs of letters, and numbers. A volume is given in uL, so `1.5 mL` finds `1500uL`."""
    for found in _TERM.finditer(text.casefold().replace("\N{GREEK SMALL LETTER MU}", "u")):
        if found[1]:
            number = Decimal(found[1].replace(",", ".")) * (1000 if found[2] == "ml" else 1)
            yield f"{number.normalize():f}"
        else:
            yield found[0]


def _matches(kind: LabwareType, wanted: set[str]) -> bool:
    """A number must match whole. A word may be part of a term, or spell out one such as `cor`."""
    texts = (kind.type_id, kind.kind, kind.name, kind.shape, kind.material, *_also_called(kind))
    terms = [*_terms(" ".join(filter(None, texts))), str(kind.rows * kind.columns)]
    text, stems = " ".join(terms), tuple(term for term in terms if len(term) > 2)
    return all(
        word in terms if word[0].isdigit() else word in text or word.startswith(stems)
        for word in wanted
    )


def _also_called(kind: LabwareType) -> Iterator[str]:
    if kind.capacity_ul:  # So that a number of millilitres is found without its unit.
        yield f"{kind.capacity_ul / 1000:g} , {kind.capacity_ul:.0f}"
    if kind.kind == "trough" or re.search("trough|reservoir", kind.type_id, re.IGNORECASE):
        yield "trough reservoir"
    elif kind.kind == "plate" and kind.well and kind.rows >= 8:
        if kind.well.depth_mm > _DEEP_MM:
            yield "deep well"
        elif re.search("pcr|microamp|framestar|biorad", kind.type_id, re.IGNORECASE):
            yield "pcr qpcr"
