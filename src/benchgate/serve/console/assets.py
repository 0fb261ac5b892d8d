"""The style sheets, scripts and icon, at paths that change when any of them does."""

from hashlib import sha256
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

# Not from `mimetypes`, which on Windows believes a registry that often calls scripts plain text.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    file.name: (file.read_bytes(), _TYPES[file.suffix])
    for file in sorted(Path(__file__).with_name("static").iterdir())
    if file.suffix in _TYPES
}
PATH = f"/static/{sha256(b''.join(content for content, _ in _FILES.values())).hexdigest()[:12]}"


async def serve(request: Request) -> Response:
    if not (found := _FILES.get(request.path_params["name"])):
        return Response(status_code=404)
    return Response(found[0], 200, {"Cache-Control": "max-age=31536000, immutable"}, found[1])
