"""Sheds the last sources when the machine cannot keep up, so that the others are heard on time."""

import logging
from collections.abc import Sequence
from math import ceil

from .pooled_listener import PooledListener

log = logging.getLogger(__name__)
# Audio that waits this long for the pool is late. So many checks in a row are no passing stall.
_LATE_S = 0.2
_LATE_CHECKS = 3
# A backlog that has shrunk to this share since the last check is clearing by itself.
_CLEARING_SHARE = 0.8
# Each check sheds this share of the sources that are still heard.
_SHED_SHARE = 0.15
# After this many checks on time, sources return until the pool is busy for this share of its time.
_CALM_CHECKS = 3
_BUSY_SHARE = 0.8
# An idle pool says little about how it will do with far more.
_MAX_GROWTH = 0.5


class OverloadGuard:
    def __init__(self) -> None:
        self._n_late_checks = 0
        self._n_calm_checks = 0
        self._last_late_s = 0.0

    def check(self, listeners: Sequence[PooledListener], late_s: float, busy_share: float) -> None:
        """Call it once a second, with the pool's figures. The first listener is never shed."""
        heard = [each for each in listeners if not each.is_shed and not each.closed]
        shed = [each for each in listeners if each.is_shed and not each.closed]
        is_late = late_s > _LATE_S
        is_clearing = late_s < _CLEARING_SHARE * self._last_late_s
        self._last_late_s = late_s
        self._n_late_checks = self._n_late_checks + 1 if is_late else 0
        self._n_calm_checks = 0 if is_late else self._n_calm_checks + 1
        if self._n_late_checks >= _LATE_CHECKS and not is_clearing:
            _shed_some(heard, len(shed), late_s)
        elif shed and self._n_calm_checks >= _CALM_CHECKS and busy_share < _BUSY_SHARE:
            self._n_calm_checks = 0
            growth = min(_MAX_GROWTH, _BUSY_SHARE / busy_share - 1) if busy_share else _MAX_GROWTH
            _resume_some(shed, max(1, int(growth * len(heard))))


def _shed_some(heard: Sequence[PooledListener], n_shed_before: int, late_s: float) -> None:
    n_kept = max(1, len(heard) - ceil(_SHED_SHARE * len(heard)))
    dropped = heard[n_kept:]
    for listener in dropped:
        listener.shed()
    if dropped:
        log.warning(
            "overloaded, and %.1f s behind: the last %d sources, from %s on, are not being heard; "
            "give this machine fewer (see `aedstream bench`)",
            late_s,
            n_shed_before + len(dropped),
            dropped[0].name,
        )


def _resume_some(shed: Sequence[PooledListener], n_sources: int) -> None:
    for listener in shed[:n_sources]:
        listener.resume()
    n_left = len(shed) - n_sources
    if n_left > 0:
        log.warning("still overloaded: the last %d sources are not being heard", n_left)
    else:
        log.warning("no longer overloaded: every source is being heard again")
