"""Segment and event scores as sed_eval defines them, and errors in time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, floor
from typing import Any

import numpy as np

from ..labels.spans import Span
from .matching import Match, OverlapIndex, count_substitutions, match

COLLAR_S = 0.2
SEGMENT_S = 1.0
# The frame of the papers' AED-AC.
_FRAME_S = 0.1
# In the confusion matrix, the row of false alarms and the column of misses.
NO_EVENT = ""


@dataclass
class Tally:
    """Counts for one label, or for all of them."""

    # Events, paired by their onsets.
    n_reference: int = 0
    n_estimated: int = 0
    matches: list[Match] = field(default_factory=list)
    n_matched_with_offsets: int = 0
    n_substituted: int = 0
    # Estimated events that overlap no true event of their label.
    n_false_alarms: int = 0
    # Segments.
    reference_segments: int = 0
    estimated_segments: int = 0
    shared_segments: int = 0
    segment_errors: int = 0
    # The papers' AED-ER and AED-AC.
    reference_s: float = 0
    error_s: float = 0
    reference_frames: int = 0
    found_frames: int = 0

    def figures(self, hours: float) -> dict[str, Any]:
        """A figure with nothing to measure is None."""
        n_matched = len(self.matches)
        n_events = self.n_reference + self.n_estimated
        n_event_errors = n_events - 2 * n_matched - self.n_substituted
        n_segments = self.reference_segments + self.estimated_segments
        return {
            "reference_events": self.n_reference,
            "estimated_events": self.n_estimated,
            "matched_events": n_matched,
            "event_f": _ratio(2 * n_matched, n_events),
            "event_precision": _ratio(n_matched, self.n_estimated),
            "event_recall": _ratio(n_matched, self.n_reference),
            "event_f_with_offsets": _ratio(2 * self.n_matched_with_offsets, n_events),
            "event_er": _ratio(n_event_errors, self.n_reference),
            "false_alarms": self.n_false_alarms,
            "false_alarms_per_hour": _ratio(self.n_false_alarms, hours),
            "aed_er": _ratio(self.error_s, self.reference_s),
            "aed_ac": _ratio(self.found_frames, self.reference_frames),
            "segment_er": _ratio(self.segment_errors, self.reference_segments),
            "segment_f": _ratio(2 * self.shared_segments, n_segments),
            **_timing_figures(self.matches),
        }


def _ratio(count: float, total: float) -> float | None:
    return count / total if total else None


def _timing_figures(matches: Sequence[Match]) -> dict[str, float | None]:
    onset_errors_s = []
    offset_errors_s = []
    alert_delays_s = []
    end_delays_s = []
    for truth, guess in matches:
        onset_errors_s.append(abs(guess.onset_s - truth.onset_s))
        offset_errors_s.append(abs(guess.offset_s - truth.offset_s))
        if guess.started_s:
            alert_delays_s.append(guess.started_s - truth.onset_s)
        if guess.ended_s:
            end_delays_s.append(guess.ended_s - truth.offset_s)
    return {
        "onset_error_ms": _median_ms(onset_errors_s),
        "offset_error_ms": _median_ms(offset_errors_s),
        "alert_delay_ms": _median_ms(alert_delays_s),
        "end_delay_ms": _median_ms(end_delays_s),
    }


def _median_ms(values_s: Sequence[float]) -> float | None:
    return round(1000 * float(np.median(values_s)), 1) if values_s else None


@dataclass
class _LabelSpans:
    """One label's spans in one recording."""

    label: str
    reference: list[Span] = field(default_factory=list)
    estimate: list[Span] = field(default_factory=list)


def _group_by_label(reference: Sequence[Span], estimate: Sequence[Span]) -> list[_LabelSpans]:
    labels = sorted({span.label for span in (*reference, *estimate)})
    groups = {label: _LabelSpans(label) for label in labels}
    for span in reference:
        groups[span.label].reference.append(span)
    for span in estimate:
        groups[span.label].estimate.append(span)
    return list(groups.values())


def _active_segments(spans: Sequence[Span], segment_s: float) -> set[int]:
    segments: set[int] = set()
    for span in spans:
        segments.update(range(floor(span.onset_s / segment_s), ceil(span.offset_s / segment_s)))
    return segments


def _is_active(spans: Sequence[Span], times_s: np.ndarray) -> np.ndarray:
    """Whether any span covers each time."""
    n_begun = np.sort([span.onset_s for span in spans]).searchsorted(times_s, "right")
    n_ended = np.sort([span.offset_s for span in spans]).searchsorted(times_s, "right")
    return n_begun > n_ended


class Scorer:
    """Adds up recordings, one at a time."""

    def __init__(self, collar_s: float = COLLAR_S, segment_s: float = SEGMENT_S) -> None:
        self._collar_s = collar_s
        self._segment_s = segment_s
        self._overall = Tally()
        self._by_label: defaultdict[str, Tally] = defaultdict(Tally)
        # Counts by true label, and then by estimated label.
        self._confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._hours = 0.0

    def add(
        self, reference: Sequence[Span], estimate: Sequence[Span], duration_s: float = 0
    ) -> None:
        self._hours += duration_s / 3600
        groups = _group_by_label(reference, estimate)
        matches = self._add_events(groups)
        self._add_substitutions(reference, estimate, matches)
        self._add_segments(groups)
        self._add_durations(groups, [*reference, *estimate])
        false_alarms = self._add_false_alarms(groups)
        self._add_confusions(groups, false_alarms)

    def figures(self) -> dict[str, Any]:
        """The overall figures, with each label's under "labels"."""
        figures = self._overall.figures(self._hours)
        figures["labels"] = {
            label: self._by_label[label].figures(self._hours) for label in sorted(self._by_label)
        }
        figures["confusion"] = {label: dict(row) for label, row in sorted(self._confusion.items())}
        return figures

    def _tallies(self, label: str) -> list[Tally]:
        """Most counts go to both the label and the total."""
        return [self._by_label[label], self._overall]

    def _add_events(self, groups: Sequence[_LabelSpans]) -> list[Match]:
        all_matches = []
        for group in groups:
            matches = match(group.reference, group.estimate, self._collar_s)
            with_offsets = match(group.reference, group.estimate, self._collar_s, offsets=True)
            for tally in self._tallies(group.label):
                tally.n_reference += len(group.reference)
                tally.n_estimated += len(group.estimate)
                tally.matches += matches
                tally.n_matched_with_offsets += len(with_offsets)
            all_matches += matches
        return all_matches

    def _add_substitutions(
        self, reference: Sequence[Span], estimate: Sequence[Span], matches: Sequence[Match]
    ) -> None:
        # By identity, because a span may be listed twice and matched once.
        matched = {id(span) for pair in matches for span in pair}
        missed = [span for span in reference if id(span) not in matched]
        inserted = [span for span in estimate if id(span) not in matched]
        self._overall.n_substituted += count_substitutions(missed, inserted, self._collar_s)

    def _add_segments(self, groups: Sequence[_LabelSpans]) -> None:
        # How many labels each segment lacks, and how many it has wrongly.
        n_missed: Counter[int] = Counter()
        n_inserted: Counter[int] = Counter()
        for group in groups:
            true = _active_segments(group.reference, self._segment_s)
            estimated = _active_segments(group.estimate, self._segment_s)
            for tally in self._tallies(group.label):
                tally.reference_segments += len(true)
                tally.estimated_segments += len(estimated)
                tally.shared_segments += len(true & estimated)
            self._by_label[group.label].segment_errors += len(true ^ estimated)
            n_missed.update(true - estimated)
            n_inserted.update(estimated - true)
        # A miss and an insertion in one segment are one substitution.
        for segment in n_missed.keys() | n_inserted.keys():
            self._overall.segment_errors += max(n_missed[segment], n_inserted[segment])

    def _add_durations(self, groups: Sequence[_LabelSpans], spans: Sequence[Span]) -> None:
        """AED-ER and AED-AC. Each array has a value for each stretch between two boundaries."""
        boundaries_s = np.unique([(span.onset_s, span.offset_s) for span in spans])
        starts_s = boundaries_s[:-1]
        lengths_s = np.diff(boundaries_s)
        # A frame belongs to the stretch that holds its middle.
        n_frames = np.diff(np.ceil(boundaries_s / _FRAME_S - 0.5))
        n_missed = np.zeros(lengths_s.size, int)
        n_inserted = np.zeros(lengths_s.size, int)
        for group in groups:
            is_true = _is_active(group.reference, starts_s)
            is_estimated = _is_active(group.estimate, starts_s)
            n_missed[is_true & ~is_estimated] += 1
            n_inserted[is_estimated & ~is_true] += 1
            self._by_label[group.label].error_s += float(lengths_s @ (is_true != is_estimated))
            for tally in self._tallies(group.label):
                tally.reference_s += float(lengths_s @ is_true)
                tally.reference_frames += int(n_frames[is_true].sum())
                tally.found_frames += int(n_frames[is_true & is_estimated].sum())
        self._overall.error_s += float(lengths_s @ np.maximum(n_missed, n_inserted))

    def _add_false_alarms(self, groups: Sequence[_LabelSpans]) -> list[Span]:
        all_false_alarms = []
        for group in groups:
            truths = OverlapIndex(group.reference)
            false_alarms = [guess for guess in group.estimate if not truths.label_over(guess)]
            for tally in self._tallies(group.label):
                tally.n_false_alarms += len(false_alarms)
            all_false_alarms += false_alarms
        return all_false_alarms

    def _add_confusions(self, groups: Sequence[_LabelSpans], false_alarms: Sequence[Span]) -> None:
        truths = OverlapIndex([truth for group in groups for truth in group.reference])
        for guess in false_alarms:
            true_label = truths.label_over(guess) or NO_EVENT
            self._confusion[true_label][guess.label] += 1
        wrong_guesses = OverlapIndex(false_alarms)
        for group in groups:
            guesses = OverlapIndex(group.estimate)
            for truth in group.reference:
                if guesses.label_over(truth):
                    self._confusion[group.label][group.label] += 1
                elif not wrong_guesses.label_over(truth):  # otherwise it is a confusion, as above
                    self._confusion[group.label][NO_EVENT] += 1
