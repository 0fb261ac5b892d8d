"""The requests of the robot's HTTP API, whatever carries them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from benchgate.drivers.opentrons.robot.errors import Refused, ReplyLost

TIMEOUT_S = 10


class Request(NamedTuple):
    method: str
    path: str
    data: Mapping[str, Any] | None = None
    """Sent as the `data` of a JSON body, or with `files` as the fields of a form."""
    query: Mapping[str, Any] | None = None
    files: tuple[tuple[str, str, bytes], ...] = ()
    """The field, name and content of each."""
    timeout_s: float = TIMEOUT_S


class Link(ABC):
    """Any number of threads may use a link at once, and no request waits for another."""

    @abstractmethod
    def exchange(self, request: Request) -> tuple[int, Any]:
        """Send it once, and give the status and the body. Raises `Unreachable` or `ReplyLost`."""

    @abstractmethod
    def close(self) -> None: ...

    def send(self, request: Request) -> Any:
        """The body of a good answer. Raises `Refused`, or `ReplyLost` if it may have had effect."""
        status, body = self.exchange(request)
        if status < 300:
            return body
        kind, detail = _complaint(body)
        if status >= 500:
            raise ReplyLost(f"The robot's server failed ({status}): {detail}", status=status)
        raise Refused(f"The robot refused: {detail}", status=status, error_type=kind)

    def get(self, path: str, *, timeout_s: float = TIMEOUT_S, **query: Any) -> Any:
        """Read something. That changes nothing, so it is tried twice, and fails as `Refused`."""
        request = Request("GET", path, query=query, timeout_s=timeout_s)
        try:
            return self.send(request)
        except ReplyLost:
            try:
                return self.send(request)
            except ReplyLost as lost:
                raise Refused(str(lost), code="backend_unavailable") from None

    def find(self, path: str, *, timeout_s: float = TIMEOUT_S, **query: Any) -> Any:
        """`get`, but `None` if the robot has no such thing."""
        try:
            return self.get(path, timeout_s=timeout_s, **query)
        except Refused as refusal:
            if refusal.error.details.get("status") == 404:
                return None
            raise

    def post(self, path: str, data: Mapping[str, Any], **options: Any) -> Any:
        return self.send(Request("POST", path, data, **options))["data"]


def _complaint(body: Any) -> tuple[str, str]:
    try:
        first = body["errors"][0]
        where = first.get("source", {}).get("pointer")
        detail = first.get("detail") or first["title"]
        return first["id"], f"{detail} ({where})" if where else detail
    except (LookupError, TypeError, AttributeError):
        said = body.get("message") or body.get("detail") if isinstance(body, dict) else None
        return "", str(said or "it gave no reason")
