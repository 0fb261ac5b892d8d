"""Refusals in FSP's form: a JSON-RPC error with a diagnostic for each faulty parameter."""

from msgspec.structs import asdict

from benchgate.model.data import JsonObject, JsonPath, dotted
from benchgate.model.refusal import Refusal
from benchgate.serve.intake import number_of

NUMBERS = {
    "invalid_request": -32602,
    "device_not_found": -32003,
    "command_not_found": -32004,
    "invalid_revision": -32005,
    "capability_unavailable": -32006,
    "task_not_found": -32007,
}


class Diagnosed(Exception):
    """`error` is the JSON-RPC error object."""

    def __init__(self, error: JsonObject) -> None:
        super().__init__(error["message"])
        self.error = error


def diagnosed(code: str, path: JsonPath, message: str) -> Diagnosed:
    """A fault in one parameter."""
    return explained(Refusal(code, message), (path, message))


def explained(refusal: Refusal, *faults: tuple[JsonPath, str]) -> Diagnosed:
    """A refusal, with the path and the message of each of its faults."""
    diagnostics = [
        {"code": refusal.code, "path": dotted(("params", *path)), "message": message}
        for path, message in faults or [((), refusal.message)]
    ]
    data: JsonObject = {"diagnostics": diagnostics}
    if refusal.code not in NUMBERS:  # A refusal of the lab's own keeps its details.
        data |= asdict(refusal.error)
    number = NUMBERS.get(refusal.code) or number_of(refusal)
    return Diagnosed({"code": number, "message": refusal.message, "data": data})
