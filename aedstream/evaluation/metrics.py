"""Segment and event scores as sed_eval defines them, and errors in time."""

from bisect import bisect, bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from math import ceil, floor, inf
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from ..labels.spans import Span

COLLAR_S = 0.2
SEGMENT_S = 1.0
# The frame of the papers' AED-AC.
_FRAME_S = 0.1
ByLabel = dict[str, list[Span]]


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
    # SciPy before 1.15 matches only graphs with 32-bit indices.
    columns = np.array(candidates, np.int32)
    row_ends = np.array(ends, np.int32)
    graph = csr_array((np.ones(columns.size), columns, row_ends), (len(reference), len(guesses)))
    partners = maximum_bipartite_matching(graph, perm_type="column")
    return [(truth, guesses[j]) for truth, j in zip(reference, partners, strict=True) if j >= 0]


def _count_substitutions(missed: Sequence[Span], false: Sequence[Span], *, collar_s: float) -> int:
    """Each miss, in turn, takes the earliest free guess at its onset, whatever its label."""
    onsets_s, taken = sorted(guess.onset_s for guess in false), set()
    for truth in missed:
        near = range(*(bisect(onsets_s, truth.onset_s + 2 * side * collar_s) for side in (-1, 1)))
        free = [j for j in near if j not in taken and abs(onsets_s[j] - truth.onset_s) <= collar_s]
        taken.update(free[:1])
    return len(taken)


def _segments(spans: Sequence[Span], segment_s: float) -> set[int]:
    return {
        segment
        for span in spans
        for segment in range(floor(span.onset_s / segment_s), ceil(span.offset_s / segment_s))
    }


def _later_to_end(a: Span, b: Span) -> Span:
    return b if b.offset_s > a.offset_s else a


class _Cover:
    """Finds which of many spans shares time with another: the one that reaches farthest into it."""

    def __init__(self, spans: Sequence[Span]) -> None:
        ordered = sorted(spans, key=lambda span: span.onset_s)
        self._onsets_s = [span.onset_s for span in ordered]
        self._farthest = list(accumulate(ordered, _later_to_end))

    def label_over(self, span: Span) -> str:
        n_before = bisect_left(self._onsets_s, span.offset_s)
        if n_before and (other := self._farthest[n_before - 1]).offset_s > span.onset_s:
            return other.label
        return ""


def _activity(spans: Sequence[Span], times_s: np.ndarray) -> np.ndarray:
    """Whether any span covers each time."""
    onsets_s, offsets_s = np.sort([(s.onset_s, s.offset_s) for s in spans] or [(0, 0)], axis=0).T
    return onsets_s.searchsorted(times_s, "right") > offsets_s.searchsorted(times_s, "right")


def _by_label(spans: Sequence[Span]) -> ByLabel:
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
    n_substituted: int = 0
    reference_segments: int = 0
    estimated_segments: int = 0
    shared_segments: int = 0
    segment_errors: int = 0
    n_false: int = 0
    reference_s: float = 0
    error_s: float = 0
    reference_frames: int = 0
    right_frames: int = 0
    pairs: list[tuple[Span, Span]] = field(default_factory=list)

    def figures(self, hours: float) -> dict[str, Any]:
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
            "event_er": _ratio(n_events - 2 * len(pairs) - self.n_substituted, self.n_reference),
            "false_alarms": self.n_false,
            "false_alarms_per_hour": _ratio(self.n_false, hours),
            "aed_er": _ratio(self.error_s, self.reference_s),
            "aed_ac": _ratio(self.right_frames, self.reference_frames),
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
        self._confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._hours = 0.0

    def add(
        self, reference: Sequence[Span], estimate: Sequence[Span], duration_s: float = 0
    ) -> None:
        self._hours += duration_s / 3600
        truths, guesses = _by_label(reference), _by_label(estimate)
        self._add_time(truths, guesses)
        self._add_overlaps(truths, guesses)
        paired: set[int] = set()
        mistakes: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])
        for label in sorted(truths | guesses):
            truth, guess = truths.get(label, []), guesses.get(label, [])
            pairs = match(truth, guess, self._collar_s)
            paired.update(id(span) for pair in pairs for span in pair)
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
        left = ([s for s in spans if id(s) not in paired] for spans in (reference, estimate))
        self._overall.n_substituted += _count_substitutions(*left, collar_s=self._collar_s)

    def _add_time(self, truths: ByLabel, guesses: ByLabel) -> None:
        """AED-ER and AED-AC, over the stretches between one boundary and the next."""
        spans = [span for table in (truths, guesses) for own in table.values() for span in own]
        bounds_s = np.unique([(span.onset_s, span.offset_s) for span in spans])
        lengths_s, n_frames = np.diff(bounds_s), np.diff(np.ceil(bounds_s / _FRAME_S - 0.5))
        missed, false = np.zeros((2, lengths_s.size))
        for label in truths | guesses:
            true, guessed = (_activity(t.get(label, []), bounds_s[:-1]) for t in (truths, guesses))
            missed += true & ~guessed
            false += guessed & ~true
            self._labels[label].error_s += float(lengths_s @ (true ^ guessed))
            for tally in (self._overall, self._labels[label]):
                tally.reference_s += float(lengths_s @ true)
                tally.reference_frames += int(n_frames @ true)
                tally.right_frames += int(n_frames @ (true & guessed))
        self._overall.error_s += float(lengths_s @ np.maximum(missed, false))

    def _add_overlaps(self, truths: ByLabel, guesses: ByLabel) -> None:
        """False alarms, and the confusion matrix, in which "" stands for no event."""
        false = []
        for label, own in guesses.items():
            cover = _Cover(truths.get(label, []))
            wrong = [guess for guess in own if not cover.label_over(guess)]
            self._labels[label].n_false += len(wrong)
            false += wrong
        self._overall.n_false += len(false)
        any_truth, any_false = _Cover([s for own in truths.values() for s in own]), _Cover(false)
        for guess in false:
            self._confusion[any_truth.label_over(guess)][guess.label] += 1
        for label, own in truths.items():
            cover = _Cover(guesses.get(label, []))
            for truth in own:
                if cover.label_over(truth) or not any_false.label_over(truth):
                    self._confusion[label][cover.label_over(truth)] += 1

    def figures(self) -> dict[str, Any]:
        """The overall figures, with each label's under "labels"."""
        labels = {label: self._labels[label].figures(self._hours) for label in sorted(self._labels)}
        confusion = {label: dict(row) for label, row in sorted(self._confusion.items())}
        return self._overall.figures(self._hours) | {"labels": labels, "confusion": confusion}
