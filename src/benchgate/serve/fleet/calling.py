"""Calling another bench. Silence is never taken for a no."""

from typing import Any

import msgspec
import nats.errors

from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller
from benchgate.serve.fleet.directory import Peer
from benchgate.serve.fleet.member import Member
from benchgate.serve.fleet.wire import TRANSIT_S, Answer, Call, packed, unpacked


class Silence(Exception):
    """A call was sent, and it is not known what came of it."""


async def call(
    member: Member,
    peer: Peer,
    caller: Caller,
    method: str,
    params: Any,
    shape: Any,
    patience_s: float,
) -> Any:
    """The result, as `shape`. Raises `Silence`, or a `Refusal` if nothing was started."""
    client, stops = member.client, method == "emergency_stop"
    if client and stops:  # Tried however long the bench has been silent.
        subject, expires_s = member.subjects.stops(peer.name), None
    elif client and peer.beat and peer.reachable:
        subject = member.subjects.calls(peer.name, peer.beat.process)
        expires_s = peer.clock_s() + TRANSIT_S
    else:
        raise peer.unreachable()
    data = packed(
        Call(method, params, f"{caller.name}@{member.name}", caller.role, expires_s, patience_s)
    )
    if len(data) > client.max_payload:
        message = (
            f"The request is larger than the broker takes, {client.max_payload} bytes. Send it to "
            f"bench {peer.name} itself."
        )
        raise Refusal("limit_exceeded", message, limit="fleet_bytes", bound=client.max_payload)
    try:
        answer = unpacked(await member.exchange(peer, subject, data, patience_s), Answer)
        if answer.error is None:
            return msgspec.json.decode(answer.result, type=shape)
    except nats.errors.NoRespondersError:
        raise peer.unreachable() from None
    except (OSError, nats.errors.Error, ValueError):
        raise Silence from None
    if answer.error.code == "outcome_unknown":
        raise Silence(answer.error.message)
    raise Refusal.of(answer.error)
