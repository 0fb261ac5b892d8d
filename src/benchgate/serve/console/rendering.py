"""Templates. Whatever they are given is escaped."""

import asyncio
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from benchgate.model.data import brief
from benchgate.serve.console import assets, wording
from benchgate.serve.console.page import View

_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals |= {"static": assets.PATH, "url": wording.url}
_environment.filters |= {each.__name__: each for each in (brief, *wording.FILTERS)}


async def render(view: View, **shared: Any) -> str:
    if not _compile_all.cache_info().currsize:
        await asyncio.to_thread(_compile_all)  # On the loop, it would keep a stop waiting.
    return _environment.get_template(view.template).render(shared | view.values)


@cache
def _compile_all() -> None:
    for name in _environment.list_templates(["html"]):
        _environment.get_template(name)
