"""The `[fleet]` table of `lab.toml`."""

from typing import Annotated

from benchgate.config.secret import Secret
from benchgate.model.data import Name, Record
from benchgate.model.shapes import matching

Word = Annotated[
    str,
    matching(
        r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}\Z",
        "one word of up to 40 letters, digits, dashes and underscores",
    ),
]


class FleetConfig(Record, frozen=True, kw_only=True):
    url: Name
    bench: Word
    name: Word = "lab"
    user: Name | None = None
    password: Secret | None = None
    token: Secret | None = None
    credentials_file: Name | None = None
    tls_ca: Name | None = None
    tls_certificate: Name | None = None
    tls_key: Name | None = None
