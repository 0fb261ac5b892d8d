"""The browsers that are signed in, and the links that sign them in.

A sign-in has no role of its own. It names a holder, whose role is looked up at every request.
"""

import hashlib
import secrets
import time
from contextlib import suppress
from typing import NamedTuple

from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.reader import Reader
from benchgate.journal.sqlite import StorageFailed
from benchgate.model.audit import SignIn
from benchgate.model.redaction import TOKEN_PREFIX, tokens_in
from benchgate.platform import now, seconds_since

LINK_S = 15 * 60
SIGN_IN_S = 30 * 86_400
MAX_PER_HOLDER = 50
"""How many links, and how many sign-ins, a holder can have. One more ends the oldest."""


class Browser(NamedTuple):
    """What a signed-in browser presents. It is not a string, so it cannot pass for a token.

    Browsers send a cookie to every port of a host, and on other pages' behalf. The key is kept
    where only the console's own pages can read it. If it is given, it must be right.
    """

    cookie: str
    key: str | None = None


class _Link(NamedTuple):
    holder: str
    expires_s: float


class SignIns:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._links: dict[str, _Link] = {}
        self._sign_ins = journal.read_blocking(Reader.sign_ins)

    def invite(self, holder: str) -> str:
        """Make the code of a link that works once, and only until the server restarts."""
        own = [key for key, link in self._links.items() if link.holder == holder]
        for key in own[: 1 - MAX_PER_HOLDER]:
            del self._links[key]
        code = new_secret()
        self._links[hashed(code)] = _Link(holder, time.monotonic() + LINK_S)
        return code

    def redeem(self, code: str) -> str | None:
        """Use up a link, and return its holder."""
        link = self._links.pop(hashed(code), None)
        return link.holder if link and link.expires_s > time.monotonic() else None

    def holder_of(self, browser: Browser) -> str | None:
        found = self._sign_ins.get(hashed(browser.cookie))
        if found is None or seconds_since(found.created_at) > SIGN_IN_S:
            return None
        if browser.key is not None and hashed(browser.key) != found.key_hash:
            return None
        return found.holder

    async def begin(self, holder: str, actor: str) -> Browser:
        own = sorted((s.created_at, key) for key, s in self._sign_ins.items() if s.holder == holder)
        for _, oldest in own[: 1 - MAX_PER_HOLDER]:
            self._forget(oldest)
        cookie, key = new_secret(), new_secret()
        sign_in = self._sign_ins[hashed(cookie)] = SignIn(holder, hashed(key), now())
        self._journal.write_soon(changes.sign_in_changed(hashed(cookie), sign_in))
        await self._record("console.signed_in", actor)
        return Browser(cookie, key)

    async def end(self, browser: Browser, actor: str) -> None:
        self._forget(hashed(browser.cookie))
        await self._record("console.signed_out", actor)

    def _forget(self, cookie_hash: str) -> None:
        del self._sign_ins[cookie_hash]
        self._journal.write_soon(changes.sign_in_changed(cookie_hash, None))

    async def _record(self, kind: str, actor: str) -> None:
        self._journal.write_soon(changes.event(kind, actor))
        with suppress(StorageFailed):  # A full disk must not keep anyone from the e-stop.
            await self._journal.commit()


def new_secret() -> str:
    """A token, code or cookie, which `tokens_in` is certain to recognise."""
    while not any(tokens_in(secret := TOKEN_PREFIX + secrets.token_urlsafe(32))):
        pass
    return secret


def hashed(secret: str) -> str:
    """A plain hash is enough for 256 random bits, and a lookup by hash leaks nothing by timing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
