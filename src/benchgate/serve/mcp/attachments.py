"""Attachments in MCP's own forms, so that base64 never reaches a model as text."""

import re
from base64 import b64decode
from codecs import getincrementaldecoder

from mcp import types
from msgspec.structs import replace

from benchgate.api.attachments import AttachmentPart
from benchgate.api.operations import OPERATIONS
from benchgate.model.data import JsonObject
from benchgate.model.refusal import Refusal
from benchgate.serve.gateway import Gateway

MAX_WHOLE_BYTES = 3 * 2**20
"""Of an image or a resource, which is 4 MiB in base64 and must be sent in one message."""
TEXT_BYTES = 2**14

TEMPLATE = types.ResourceTemplate(
    name="attachment",
    uri_template="benchgate://runs/{run_id}/attachments/{name}",
    description="A file that a run lists in result.attachments.",
)
URI = re.compile("benchgate://runs/(?P<run_id>[^/]+)/attachments/(?P<name>[^/]+)")

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""Those that models can look at."""
_TEXTS = ("text/", "application/json", "application/xml")


class Attachments:
    """For one caller. Its methods raise `Refusal`."""

    def __init__(self, gateway: Gateway, secret: str) -> None:
        self._gateway = gateway
        self._secret = secret

    async def for_tool(self, asked: JsonObject) -> tuple[AttachmentPart, JsonObject]:
        """The tool's data, and the block of content that follows it."""
        part = await self._part(asked)
        file, offset = part.attachment, asked.get("offset", 0)
        data = replace(part, content_base64=None, next_offset=None)
        if file.media_type.startswith(_TEXTS):
            content = b64decode(part.content_base64 or "")[:TEXT_BYTES]
            text, used = _leading_text(content, file.size_bytes - offset)
            onward = offset + used if offset + used < file.size_bytes else None
            return replace(data, next_offset=onward), {"type": "text", "text": text}
        if file.media_type in _IMAGES and file.size_bytes <= MAX_WHOLE_BYTES and not offset:
            whole = await self._whole(asked, part)
            return data, {"type": "image", "mimeType": file.media_type, "data": whole}
        uri = TEMPLATE.uri_template.format_map(asked)
        link = {"uri": uri, "name": file.name, "mimeType": file.media_type, "size": file.size_bytes}
        return data, {"type": "resource_link", **link}

    async def resource(self, uri: re.Match[str]) -> types.BlobResourceContents:
        first = await self._part(asked := uri.groupdict())
        blob = await self._whole(asked, first)
        return types.BlobResourceContents(
            uri=uri.string, mime_type=first.attachment.media_type, blob=blob
        )

    async def _whole(self, asked: JsonObject, part: AttachmentPart) -> str:
        if (file := part.attachment).size_bytes > MAX_WHOLE_BYTES:
            message = (
                f"{file.name} has {file.size_bytes:,} bytes, and MCP carries {MAX_WHOLE_BYTES:,} "
                "at most. Ask the operator to save it, or have a script call read_attachment."
            )
            raise Refusal("limit_exceeded", message, limit="attachment", bound=MAX_WHOLE_BYTES)
        parts = [part]
        while (offset := parts[-1].next_offset) is not None:
            parts.append(await self._part(asked | {"offset": offset}))
        return "".join(each.content_base64 or "" for each in parts)

    async def _part(self, asked: JsonObject) -> AttachmentPart:
        operation = OPERATIONS["get_attachment"]
        part: AttachmentPart = await self._gateway.call(self._secret, operation, asked)
        return part


def _leading_text(content: bytes, bytes_left: int) -> tuple[str, int]:
    """The text up to its last whole character, and how many bytes that is."""
    decoder = getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(content, final=len(content) == bytes_left)
    return text, len(content) - len(decoder.getstate()[0])
