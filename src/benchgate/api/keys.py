"""Making idempotency keys.

A lab that has lost part of its journal takes a new key only if it begins with that lab's prefix,
which nobody could know before the loss. No clock is trusted to say that a key is new.
"""

import os
import time

from benchgate.model.refusal import Refusal


def new_key(prefix: str = "") -> str:
    """A unique key. Keys rise with time, so the journal's index of them grows at one end."""
    return f"{prefix}{time.time_ns():016x}-{os.urandom(8).hex()}"


def prefix_asked_for(refusal: Refusal) -> str | None:
    """Only whoever has just made the key, and has sent it once, may send the work again with it."""
    return refusal.details["key_prefix"] if refusal.code == "key_unknown" else None
