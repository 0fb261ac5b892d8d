"""A steady allowance, for what must not fill a disk however fast it comes."""


class Allowance:
    def __init__(self, per_s: float, at_once: float) -> None:
        self._per_s = per_s
        self._at_once = self._left = at_once
        self._at_s = 0.0
        self._denied = 0

    def take(self, amount: int, at_s: float) -> int | None:
        """None if there is too little left. Otherwise, how much was denied since the last time."""
        self._left = min(self._at_once, self._left + (at_s - self._at_s) * self._per_s)
        self._at_s = at_s
        if amount > self._left:
            self._denied += amount
            return None
        self._left -= amount
        denied, self._denied = self._denied, 0
        return denied

    def count_as_denied(self, amount: int) -> None:
        self._denied += amount
