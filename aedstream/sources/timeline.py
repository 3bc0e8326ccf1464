"""Ties a device's sample count to the monotonic clock, and so notices audio that never arrived."""

from math import inf

# A block this late may follow a loss. After a reported overflow, much less counts.
_LATE_S, _LATE_AFTER_OVERFLOW_S = 0.15, 0.01
# A backlog arrives as a burst. Lateness that has stopped shrinking for this long is lost audio.
_SETTLE_S, _SHRINK_S = 0.3, 0.02
_DRIFT_WINDOW_S = 5.0


class Timeline:
    """origin is the monotonic time of the first sample, as judged by the promptest recent block."""

    def __init__(self) -> None:
        self.origin = inf
        self._window_origin = inf
        self._window_ends = -inf
        self._least_late_s = self._settles = inf

    def observe(
        self, delivered_s: float, arrived: float, *, overflowed: bool = False
    ) -> float | None:
        """Note that delivered_s of audio had come by the time arrived.

        Return the seconds lost since the last answer, by which origin has moved, or None while it
        is too early to tell.
        """
        origin = arrived - delivered_s
        late_s, lost_s = origin - self.origin, 0.0
        if late_s > (_LATE_AFTER_OVERFLOW_S if overflowed else _LATE_S):
            if late_s < self._least_late_s - _SHRINK_S or late_s > self._least_late_s + _LATE_S:
                self._least_late_s, self._settles = late_s, arrived + _SETTLE_S
            self._least_late_s = min(self._least_late_s, late_s)
            if arrived < self._settles:
                return None
            lost_s = self._least_late_s
            self.origin += lost_s
            self._window_origin = self.origin
        self._least_late_s = inf
        self._window_origin = min(self._window_origin, origin)
        self.origin = min(self.origin, origin)
        if arrived >= self._window_ends:
            # Forgetting older blocks lets origin follow a sound card that runs slow.
            self.origin, self._window_origin = self._window_origin, origin
            self._window_ends = arrived + _DRIFT_WINDOW_S
        return lost_s
