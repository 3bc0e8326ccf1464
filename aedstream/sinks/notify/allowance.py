"""Keeps one sound or one source from flooding a phone."""

from math import inf

# A few may come close together, but a whole day has room for only about fifty.
BURST = 5
REFILL_S = 1800.0


class Allowance:
    """A token bucket: it holds BURST messages, and gains one every REFILL_S."""

    def __init__(self) -> None:
        self._full_at_s = -inf

    def take(self, now_s: float) -> bool:
        """Use up one message, if one is left."""
        full_at_s = max(self._full_at_s, now_s) + REFILL_S
        if full_at_s > now_s + BURST * REFILL_S:
            return False
        self._full_at_s = full_at_s
        return True
