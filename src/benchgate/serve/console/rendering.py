"""The templates, which escape whatever they are given, and the static files that they use."""

import asyncio
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import Response

from benchgate.model.data import brief
from benchgate.serve.console import wording
from benchgate.serve.console.labware import MAX_LISTED
from benchgate.serve.console.page import LargeView, View
from benchgate.serve.console.refusals import plainly
from benchgate.serve.console.remedies import with_link

# Not from `mimetypes`, which on Windows believes a registry that often calls scripts plain text.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    file.name: (file.read_bytes(), _TYPES[file.suffix])
    for file in sorted(Path(__file__).with_name("static").iterdir())
    if file.suffix in _TYPES
}
_VERSION = sha256(b"".join(content for content, _ in _FILES.values())).hexdigest()[:12]
"""It changes when any of the files does, so browsers may keep them for ever."""

_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals |= {"static": f"/static/{_VERSION}", "url": wording.url}
_environment.globals |= {"samples_named": wording.SAMPLES_NAMED, "max_listed": MAX_LISTED}
_environment.filters |= {
    each.__name__: each for each in (brief, plainly, with_link, *wording.FILTERS)
}


async def static_file(request: Request) -> Response:
    if not (found := _FILES.get(request.path_params["name"])):
        return Response(status_code=404)
    return Response(found[0], 200, {"Cache-Control": "max-age=31536000, immutable"}, found[1])


async def render(view: View, **shared: Any) -> str:
    if not _compile_all.cache_info().currsize:
        await asyncio.to_thread(_compile_all)  # On the loop, it would keep a stop waiting.
    fill = partial(_environment.get_template(view.template).render, shared | view.values)
    return await asyncio.to_thread(fill) if isinstance(view, LargeView) else fill()


@cache
def _compile_all() -> None:
    for name in _environment.list_templates(["html"]):
        _environment.get_template(name)
