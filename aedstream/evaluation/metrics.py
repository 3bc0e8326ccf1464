"""Segment and event scores as sed_eval defines them, and errors in time."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil, floor, inf
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from ..labels.spans import Span

COLLAR_S = 0.2
SEGMENT_S = 1.0


def match(
    reference: Sequence[Span], estimate: Sequence[Span], collar_s: float, *, offsets: bool = False
) -> list[tuple[Span, Span]]:
    """Pair as many spans of one label as can be, with onsets at most collar_s apart.

    With offsets, those must agree too, within collar_s or half the true length.
    """
    guesses = sorted(estimate, key=lambda span: span.onset_s)
    onsets_s = [guess.onset_s for guess in guesses]
    candidates, ends = [], [0]
    for truth in reference:
        slack_s = max(collar_s, (truth.offset_s - truth.onset_s) / 2) if offsets else inf
        near = range(*(bisect(onsets_s, truth.onset_s + 2 * side * collar_s) for side in (-1, 1)))
        candidates += [
            j
            for j in near
            if abs(onsets_s[j] - truth.onset_s) <= collar_s
            and abs(guesses[j].offset_s - truth.offset_s) <= slack_s
        ]
        ends.append(len(candidates))
    if not candidates:
        return []
    graph = csr_array((np.ones(len(candidates)), candidates, ends), (len(reference), len(guesses)))
    partners = maximum_bipartite_matching(graph, perm_type="column")
    return [(truth, guesses[j]) for truth, j in zip(reference, partners, strict=True) if j >= 0]


def _segments(spans: Sequence[Span], segment_s: float) -> set[int]:
    return {
        segment
        for span in spans
        for segment in range(floor(span.onset_s / segment_s), ceil(span.offset_s / segment_s))
    }


def _by_label(spans: Sequence[Span]) -> dict[str, list[Span]]:
    ordered = sorted(spans, key=lambda span: span.label)
    return {label: list(group) for label, group in groupby(ordered, lambda span: span.label)}


def _ratio(count: float, total: float) -> float | None:
    return count / total if total else None


def _median_ms(values_s: Sequence[float]) -> float | None:
    return round(1000 * float(np.median(values_s)), 1) if values_s else None


@dataclass
class Tally:
    """Counts for one label, or for all of them."""

    n_reference: int = 0
    n_estimated: int = 0
    n_whole: int = 0
    reference_segments: int = 0
    estimated_segments: int = 0
    shared_segments: int = 0
    segment_errors: int = 0
    pairs: list[tuple[Span, Span]] = field(default_factory=list)

    def figures(self) -> dict[str, Any]:
        """A figure with nothing to measure is None. Errors and delays are medians over pairs."""
        pairs, n_events = self.pairs, self.n_reference + self.n_estimated
        return {
            "reference_events": self.n_reference,
            "estimated_events": self.n_estimated,
            "matched_events": len(pairs),
            "event_f": _ratio(2 * len(pairs), n_events),
            "event_precision": _ratio(len(pairs), self.n_estimated),
            "event_recall": _ratio(len(pairs), self.n_reference),
            "event_f_with_offsets": _ratio(2 * self.n_whole, n_events),
            "segment_er": _ratio(self.segment_errors, self.reference_segments),
            "segment_f": _ratio(
                2 * self.shared_segments, self.reference_segments + self.estimated_segments
            ),
            "onset_error_ms": _median_ms([abs(b.onset_s - a.onset_s) for a, b in pairs]),
            "offset_error_ms": _median_ms([abs(b.offset_s - a.offset_s) for a, b in pairs]),
            "alert_delay_ms": _median_ms(
                [b.started_s - a.onset_s for a, b in pairs if b.started_s]
            ),
            "end_delay_ms": _median_ms([b.ended_s - a.offset_s for a, b in pairs if b.ended_s]),
        }


class Scorer:
    """Adds up recordings, one at a time."""

    def __init__(self, collar_s: float = COLLAR_S, segment_s: float = SEGMENT_S) -> None:
        self._collar_s, self._segment_s = collar_s, segment_s
        self._overall = Tally()
        self._labels: defaultdict[str, Tally] = defaultdict(Tally)

    def add(self, reference: Sequence[Span], estimate: Sequence[Span]) -> None:
        truths, guesses = _by_label(reference), _by_label(estimate)
        mistakes: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])
        for label in sorted(truths | guesses):
            truth, guess = truths.get(label, []), guesses.get(label, [])
            pairs = match(truth, guess, self._collar_s)
            n_whole = len(match(truth, guess, self._collar_s, offsets=True))
            true, guessed = _segments(truth, self._segment_s), _segments(guess, self._segment_s)
            for tally in (self._overall, self._labels[label]):
                tally.n_reference += len(truth)
                tally.n_estimated += len(guess)
                tally.reference_segments += len(true)
                tally.estimated_segments += len(guessed)
                tally.shared_segments += len(true & guessed)
                tally.n_whole += n_whole
                tally.pairs += pairs
            self._labels[label].segment_errors += len(true ^ guessed)
            for segment in true ^ guessed:
                mistakes[segment][segment in guessed] += 1
        # A miss and a false alarm in one segment are one substitution.
        self._overall.segment_errors += sum(max(counts) for counts in mistakes.values())

    def figures(self) -> dict[str, Any]:
        """The overall figures, with each label's under "labels"."""
        labels = {label: self._labels[label].figures() for label in sorted(self._labels)}
        return self._overall.figures() | {"labels": labels}
