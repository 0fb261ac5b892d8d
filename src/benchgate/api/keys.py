"""Idempotency keys that say when they were made.

A lab that has lost part of its journal can tell from that whether a key may have been used before.
"""

import os
import re
import time

_DATED = re.compile(r"[0-9a-f]{16}-")


def new_key() -> str:
    """A unique key. Keys rise with time, so the journal's index of them grows at one end."""
    return key_prefix(time.time_ns()) + os.urandom(8).hex()


def key_prefix(time_ns: int) -> str:
    """How a key begins if it was made at a time."""
    return f"{time_ns:016x}-"


def key_time_ns(key: str) -> int | None:
    """When a key was made, by its maker's clock, or None if it does not say."""
    return int(key[:16], 16) if _DATED.match(key) else None
