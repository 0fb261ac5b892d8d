"""The way to a real robot: its HTTP API, with the sign-in that release 10 may ask for."""

import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2

from benchgate.drivers.opentrons.robot.errors import Refused, ReplyLost, Unreachable
from benchgate.drivers.opentrons.robot.link import Link, Request

API_VERSION = "4"
CONNECT_S = 3
KEEP_ALIVE_S = 2
"""Shorter than the robot's, so that no command goes into a connection that it is closing."""
NOTE = "Sent by benchgate, whose journal says who asked."


class Account(NamedTuple):
    user: str
    password: str


class HttpLink(Link):
    def __init__(
        self, url: str, account: Account | None = None, certificate: str | None = None
    ) -> None:
        self._url = url
        self._account = account
        self._token = ""
        self._renew_at = 0.0
        self._signing_in = threading.Lock()
        self._counting = threading.Lock()
        self._under_way, self._closed = 0, False
        self._client = httpx2.Client(
            base_url=url,
            headers={"Opentrons-Version": API_VERSION},
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_S),
            verify=ssl.create_default_context(cafile=certificate),
            trust_env=False,
        )

    def exchange(self, request: Request) -> tuple[int, Any]:
        options: dict[str, Any] = {"params": request.query}
        if request.files:
            files = [(field, (name, content)) for field, name, content in request.files]
            options |= {"files": files, "data": request.data}
        elif request.data is not None:
            options["json"] = {"data": request.data}
        if request.method == "GET" or not self._account:
            self._renew_in_good_time()
            return self._exchange(request, options)
        status, body = self._exchange(request, options | {"headers": self._credentials()})
        if status == 401:  # The robot has forgotten the token, and did nothing with the request.
            self._renew_at = 0
            return self._exchange(request, options | {"headers": self._credentials()})
        return status, body

    def asks_for_sign_in(self) -> bool:
        answer = self.find("/auth/settings/accessControlEnabled")
        return bool(answer and answer["data"]["accessControlEnabled"])

    def sign_in(self) -> None:
        """Raise `Refused` unless the robot will take changes from us."""
        if not self.asks_for_sign_in():
            self._account = None  # A robot that asks for no password is not sent one.
        elif self._account:
            self._credentials()
        else:
            raise Refused(
                "The robot asks for a sign-in. Give the settings `user` and `password_env`.",
                code="backend_unavailable",
            )

    def close(self) -> None:
        """A request that is under way, which may be a stop, is left to finish."""
        with self._counting:
            self._closed = True
            if not self._under_way:
                self._client.close()

    @contextmanager
    def _kept_open(self) -> Iterator[None]:
        with self._counting:
            if self._closed:  # A repeated stop may come just after the device is closed.
                raise Unreachable("The connection to the robot has been closed.")
            self._under_way += 1
        try:
            yield
        finally:
            with self._counting:
                self._under_way -= 1
                if self._closed and not self._under_way:
                    self._client.close()

    def _credentials(self) -> dict[str, str]:
        if time.monotonic() >= self._renew_at:
            self._renew()
        return {"Authorization": f"Bearer {self._token}", "Opentrons-User-Notes": quote(NOTE)}

    def _renew_in_good_time(self) -> None:
        """The interlocks are read all the time, so a stop finds a live token."""
        if self._token and time.monotonic() >= self._renew_at and self._signing_in.acquire(False):
            threading.Thread(target=self._renew_quietly, daemon=True).start()

    def _renew_quietly(self) -> None:
        try:
            self._renew()
        except Refused:
            self._token = ""  # The next change says why. Trying on would lock the account.
        finally:
            self._signing_in.release()

    def _renew(self) -> None:
        user, password = self._account or ("", "")
        form = {"grant_type": "password", "client_id": "opentrons_app"}
        form |= {"username": user, "password": password}
        try:
            status, body = self._exchange(Request("POST", "/auth/oauth2/token"), {"data": form})
        except ReplyLost as lost:
            raise Unreachable(str(lost)) from None
        if status != 200:
            raise Unreachable(f"The robot did not accept the sign-in of {user} ({status}).")
        self._token = body["access_token"]
        self._renew_at = time.monotonic() + body["expires_in"] / 2

    def _exchange(self, request: Request, options: dict[str, Any]) -> tuple[int, Any]:
        timeout = httpx2.Timeout(request.timeout_s, connect=min(CONNECT_S, request.timeout_s))
        try:
            with self._kept_open():
                method, path = request.method, request.path
                reply = self._client.request(method, path, timeout=timeout, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise Unreachable(f"No robot answers at {self._url} ({error}).") from None
        except httpx2.HTTPError as error:
            raise ReplyLost(f"The robot's reply was lost ({type(error).__name__}).") from None
        try:
            return reply.status_code, reply.json()
        except ValueError:
            if reply.status_code < 300:
                raise ReplyLost(f"What answers at {self._url} is not a robot's API.") from None
            return reply.status_code, None
