"""Each label's score at every step, from 0 to 1, placed at the time of the sound.

A class's probability rises after a sound begins, and stays up for 0.44 s after it ends, so no one
shift lines it up. But each likely step also says when the sound began and when it last sounded.
So it scores the steps before it: its probability, times the chance that they lie between the two.
A step keeps the highest score that it is given.

Patterns and templates have no probability. Their labels score an event's confidence during it.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from ..model.decoders import VoteSpec
from ..model.forests import ForestScores
from ..model.model import Model
from .curves import Receiver, Tap
from .merger import Merger
from .stage import in_order

# Scores are rounded as they are made, so that files, arrays and PSDS have the very same ones.
SCORE_DECIMALS = 4
# How far back a step votes. That is 1 s with the usual frames, which the slowest classes need.
_REACH_FRAMES = 100
_MATCHING_STAGES = ("patterns", "templates")
# How long after its onset a matched event may be announced. A steady tone takes about 10 s.
_LATEST_START_S = 30
# And how long after its offset, besides a merge gap. A flat battery's last chirp takes 4 minutes.
_LATEST_END_S = 300


class _Stretch(NamedTuple):
    """Part of a matched event. Times are in frames."""

    label: int
    onset: int
    offset: float
    confidence: float


class _OpenMatch(NamedTuple):
    """Its end cannot move its onset to before earliest."""

    stretch: _Stretch
    earliest: int


class _MatchedEvents:
    """The events of patterns and templates, which are announced long after they happen.

    Each decision acts only as far back as rows are held for it. So no row depends on how the
    audio was cut into blocks.
    """

    def __init__(self, model: Model, gap_frames: int) -> None:
        frame_rate_hz = model.features.frame_rate_hz
        self._start_wait_frames = round(_LATEST_START_S * frame_rate_hz)
        self._end_wait_frames = round(_LATEST_END_S * frame_rate_hz) + gap_frames
        self._merger = Merger(range(len(model.all_labels)))
        self._open: dict[int, _OpenMatch] = {}
        self._ended: list[_Stretch] = []

    def push(self, outputs: Mapping[str, Any]) -> None:
        decisions = in_order([outputs[name] for name in _MATCHING_STAGES if name in outputs])
        for decision in self._merger.push(decisions).tolist():
            _, label, is_end, onset, offset, decided, confidence = decision
            if not is_end:
                earliest = decided - self._start_wait_frames
                stretch = _Stretch(label, max(onset, earliest), np.inf, confidence)
                self._open[label] = _OpenMatch(stretch, earliest)
                continue
            start, earliest = self._open.pop(label)
            held_from = max(earliest, decided - self._end_wait_frames)
            self._ended.append(start._replace(offset=held_from))
            self._ended.append(_Stretch(label, max(onset, held_from), offset, confidence))

    def first_unsettled_frame(self, now: int) -> int:
        held_from = [now - self._start_wait_frames]
        for _, earliest in self._open.values():
            held_from.append(max(earliest, now - self._end_wait_frames))
        return min(held_from)

    def stretches_from(self, frame: int) -> list[_Stretch]:
        """Those that are over by then are forgotten."""
        self._ended = [each for each in self._ended if max(frame, each.onset) < each.offset]
        return self._ended + [match.stretch for match in self._open.values()]


def _chance_younger(
    distributions: np.ndarray, edges: Sequence[int], ages: np.ndarray
) -> np.ndarray:
    """From (vote, distance class) to (vote, age): the chance that a boundary is more recent."""
    # The last class is open-ended, so it is older than any age.
    cumulative = np.pad(distributions[:, :-1].cumsum(axis=1), ((0, 0), (1, 0)))
    return cumulative[:, np.searchsorted(edges[:-1], ages)].clip(0, 1)


class ScoreTap(Tap):
    """Gives a column for each of labels. gap_frames is the longest merge gap in use."""

    def __init__(
        self, model: Model, labels: Sequence[str], gap_frames: int, receive: Receiver
    ) -> None:
        self._gap_frames = gap_frames
        self._label_indices = [model.all_labels.index(label) for label in labels]
        # Classes come first among a model's labels, and so among the columns.
        self._classes = np.array([c for c in self._label_indices if c < len(model.labels)], int)
        self._has_matched_labels = bool({*model.pattern_labels, *model.shared_labels} & {*labels})
        super().__init__(model, receive, len(labels), tuple(labels))

    def flush(self, ends: Mapping[str, np.ndarray]) -> None:
        self._matched.push(ends)
        super().flush(ends)

    def reset(self) -> None:
        super().reset()
        self._matched = _MatchedEvents(self._model, self._gap_frames)

    def _take(self, outputs: Mapping[str, Any]) -> int:
        scores: ForestScores = outputs["context"]
        step_frames = self._model.step_frames
        rows = np.zeros((scores.probability.shape[1], self._n_columns), np.float32)
        first_unsettled_step = self._n_steps
        if isinstance(self._model.decoder, VoteSpec):
            n_steps_reached = ceil(_REACH_FRAMES / step_frames)
            self._hold(rows)
            self._cast_votes(self._model.decoder, scores, n_steps_reached)
            first_unsettled_step -= n_steps_reached
        else:
            rows[:, : self._classes.size] = scores.probability[0][:, self._classes]
            self._hold(rows)

        self._matched.push(outputs)
        if self._has_matched_labels:
            frame = self._matched.first_unsettled_frame(self._n_steps * step_frames)
            first_unsettled_step = min(first_unsettled_step, frame // step_frames)
        return first_unsettled_step

    def _cast_votes(self, spec: VoteSpec, scores: ForestScores, n_steps_reached: int) -> None:
        """Raise the held rows, which end with this block's."""
        probability = scores.probability[0][:, self._classes]
        floors = np.array(spec.floors, np.float32)[self._classes]
        steps, columns = np.nonzero(probability >= floors)
        if not steps.size:
            return
        classes = self._classes[columns]
        steps_back = np.arange(n_steps_reached)
        # From the end of the step that votes to the middle of each step that it reaches.
        ages_frames = (steps_back + 0.5) * self._model.step_frames
        # These are all (vote, steps back).
        onset = scores.onset[0, steps, classes]
        offset = scores.offset[0, steps, classes]
        had_begun = 1 - _chance_younger(onset, spec.onset_edges, ages_frames)
        had_not_ended = _chance_younger(offset, spec.offset_edges, ages_frames)
        votes = probability[steps, columns, None] * had_begun * had_not_ended
        rows = len(self._held) - len(probability) + steps[:, None] - steps_back
        votes[rows < 0] = 0  # before the stream began
        np.maximum.at(self._held, (np.maximum(rows, 0), columns[:, None]), votes)

    def _finish(self, rows: np.ndarray, first_step: int) -> np.ndarray:
        step_frames = self._model.step_frames
        onsets = (first_step + np.arange(len(rows))) * step_frames
        for stretch in self._matched.stretches_from(first_step * step_frames):
            if stretch.label not in self._label_indices:
                continue
            column = rows[:, self._label_indices.index(stretch.label)]
            overlaps = (onsets < stretch.offset) & (stretch.onset < onsets + step_frames)
            column[overlaps] = np.maximum(column[overlaps], stretch.confidence)
        return rows.round(SCORE_DECIMALS)
