"""Patterns for samples' ids, such as `dna-*, control`."""

import fnmatch
import re
from collections.abc import Callable
from functools import cache


def alternatives(*patterns: str) -> list[str]:
    """Commas part them. An id may have a comma, so the whole text is also one."""
    return [each for whole in patterns for each in {whole, *map(str.strip, whole.split(","))}]


def matcher(*patterns: str) -> Callable[[str], bool]:
    """Whether an id fits any of their alternatives, in which `*` stands for any text."""
    literal = (re.sub(r"([?\[])", r"[\1]", each) for each in alternatives(*patterns))
    expression = re.compile("|".join(map(fnmatch.translate, literal)) or "(?!)")
    return cache(lambda sample_id: bool(expression.match(sample_id)))
