"""The ids of runs, plans and the like."""

from random import Random

_random = Random()


def new_uuid() -> str:
    """A random id that is no secret.

    The `uuid` module lets go of the interpreter lock and takes it straight back. A thread that
    does so in a tight loop starves the others, and the loop that does so may have to wait for it.
    """
    digits = f"{_random.getrandbits(128):032x}"
    variant = "89ab"[int(digits[16], 16) % 4]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"
