"""How long a label was really listened for, so that a dead microphone is not taken for quiet."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from math import inf

from ..store.listening import LabelChange
from ..store.totals import Snapshot, Stretch
from .periods import Period


class Coverage:
    """The time in which some source was heard, and no other was lost or silent."""

    def __init__(self, stretches: Iterable[Stretch]) -> None:
        edges = []
        for stretch in stretches:
            edges.append((stretch.began_s, stretch.is_heard, 1))
            edges.append((stretch.ended_s, stretch.is_heard, -1))
        # For each edge: its time, the seconds covered before it, and whether what follows is.
        self._times_s = [-inf]
        self._covered_s = [0.0]
        self._is_covered = [False]
        n_open = {True: 0, False: 0}
        for time_s, is_heard, step in sorted(edges):
            n_open[is_heard] += step
            self._covered_s.append(self._until(time_s))
            self._times_s.append(time_s)
            self._is_covered.append(n_open[True] > 0 and n_open[False] == 0)

    def _until(self, time_s: float) -> float:
        edge = bisect_right(self._times_s, time_s) - 1
        if self._is_covered[edge]:
            return self._covered_s[edge] + time_s - self._times_s[edge]
        return self._covered_s[edge]

    def seconds(self, began_s: float, ended_s: float) -> float:
        return self._until(ended_s) - self._until(began_s)

    def breaks(self) -> Iterator[tuple[float, float]]:
        """Each time that is not covered, from the first edge until it is covered again."""
        began_s = None
        for time_s, is_covered in zip(self._times_s[1:], self._is_covered[1:], strict=True):
            if not is_covered and began_s is None:
                began_s = time_s
            elif is_covered and began_s is not None:
                yield began_s, time_s
                began_s = None


def with_labels(stretches: Iterable[Stretch], changes: Sequence[LabelChange]) -> Iterator[Stretch]:
    """Cut stretches wherever their source's labels changed, and give each piece its labels."""
    by_source = defaultdict(list)
    for change in changes:
        by_source[change.source].append(change)
    for stretch in stretches:
        own = by_source[stretch.source]
        first = bisect_right(own, stretch.began_s, key=lambda change: change.time_s)
        last = bisect_right(own, stretch.ended_s, key=lambda change: change.time_s)
        rest = stretch._replace(labels=frozenset(own[first - 1].labels) if first else None)
        for change in own[first:last]:
            yield rest._replace(ended_s=change.time_s)
            rest = rest._replace(began_s=change.time_s, labels=frozenset(change.labels))
        yield rest


def coverage_by_label(stretches: Sequence[Stretch], labels: Iterable[str]) -> dict[str, Coverage]:
    """Labels that were always listened for together share one. The empty label means any."""
    label_sets = {stretch.labels for stretch in stretches}

    @cache
    def coverage_of(wanted: frozenset[frozenset[str] | None]) -> Coverage:
        return Coverage(stretch for stretch in stretches if stretch.labels in wanted)

    coverages = {}
    for label in labels:
        wanted = [each for each in label_sets if not label or each is None or label in each]
        coverages[label] = coverage_of(frozenset(wanted))
    return coverages


class Listening:
    """A store's record of when it listened, live and in imported recordings."""

    def __init__(self, snapshot: Snapshot) -> None:
        live = with_labels(snapshot.live_stretches(), snapshot.label_changes())
        self.stretches = [*live, *snapshot.imported_stretches()]
        self._unrecorded_until_s = snapshot.unrecorded_until_s()

    def seconds(
        self, labels: Iterable[str], periods: Sequence[Period]
    ) -> dict[str, list[float | None]]:
        """For each label, in each period. None where the store did not record it."""
        coverages = coverage_by_label(self.stretches, labels)
        seconds = {
            coverage: [self._seconds_in(period, coverage) for period in periods]
            for coverage in set(coverages.values())
        }
        return {label: seconds[coverage] for label, coverage in coverages.items()}

    def _seconds_in(self, period: Period, coverage: Coverage) -> float | None:
        listened_s = coverage.seconds(period.began_s, period.ended_s)
        until_s = self._unrecorded_until_s
        is_unrecorded = until_s is not None and period.began_s <= until_s
        return None if is_unrecorded and not listened_s else listened_s
