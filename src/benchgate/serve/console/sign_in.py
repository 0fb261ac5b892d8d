"""Signing in and out, and finding a sign-in in a request.

The cookie is for the root at which the browser signed in. Even so it can only read, stop and sign
out: every other POST must carry a key from the page's local storage.
"""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from benchgate.config.folder import file_name
from benchgate.lab.access.sign_ins import SIGN_IN_S, Browser
from benchgate.lab.lab import Lab
from benchgate.model.refusal import Refusal
from benchgate.present.remedies import advised
from benchgate.serve.console import forms
from benchgate.serve.console.roots import root_of

KEY_HEADER = "X-Console-Key"
MAX_SIGN_IN_BYTES = 4096


class SignInPages:
    def __init__(self, lab: Lab) -> None:
        self._tokens = lab.tokens
        # Cookies ignore ports, so the labs of one machine would otherwise overwrite each other's.
        self._cookie = f"benchgate-{file_name(ascii(lab.services.folder.root))[:12]}"

    def watching(self, request: Request) -> Browser:
        """Enough to read and to stop."""
        return Browser(request.cookies.get(self._cookie, ""))

    def acting(self, request: Request) -> Browser:
        """A key that is missing is a wrong one."""
        return self.watching(request)._replace(key=request.headers.get(KEY_HEADER, ""))

    async def sign_in(self, request: Request) -> Response:
        form = await forms.posted(request, MAX_SIGN_IN_BYTES)
        try:
            browser = await self._tokens.sign_in(form.text("secret").strip())
        except Refusal as refusal:
            raise advised(refusal) from None
        response = JSONResponse({"key": browser.key, "go": "/"})
        # Behind a proxy, only the origin says whether the browser's side is encrypted.
        secure = request.headers["origin"].startswith("https:")
        if root := root_of(request.scope):  # A cookie for every path would be read in its place.
            response.delete_cookie(self._cookie)
        response.set_cookie(
            self._cookie,
            browser.cookie,
            SIGN_IN_S,
            path=f"{root}/",
            secure=secure,
            httponly=True,
            samesite="strict",
        )
        return response

    async def sign_out(self, request: Request) -> Response:
        await self._tokens.sign_out(self.watching(request))
        response = JSONResponse({"go": "/sign-in"})
        response.delete_cookie(self._cookie, f"{root_of(request.scope)}/")
        return response
