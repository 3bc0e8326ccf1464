"""Runs scenes through a model's nets and forests once, so that many thresholds can be tried."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...backends import Backends, ForestBackend
from ...detector.builder import build
from ...detector.options import DEFAULT_OPTIONS, DetectionOptions
from ...detector.steps import whole_recording
from ...evaluation.metrics import Scorer
from ...labels.energy import GAP_FRAMES, find_spans
from ...labels.spans import Span
from ...model.forests import ForestScores
from ...model.model import Model
from ..data.scenes import Scene

# Scenes are scored end to end, this far apart, so that no span can match one in another scene.
_SCENE_GAP_S = 2


@dataclass(frozen=True)
class SceneRows:
    """A scene's rows (step, column), and its truth (hop, class) at hop_s.

    The rows run on past the truth, over the padding that a detector adds when it is flushed.
    """

    rows: np.ndarray
    sounding: np.ndarray
    unsure: np.ndarray
    hop_s: float


class SceneSpans(NamedTuple):
    true: list[Span]
    found: list[Span]


def rows_of_scenes(model: Model, scenes: Iterable[Scene]) -> Iterator[SceneRows]:
    """The rows that a detector's forests would read."""
    frontend = build(model, stop_after="nets")
    for scene in scenes:
        frontend.reset()
        rows = frontend.push(whole_recording(model, scene.samples))[0]
        hop_s = scene.samples.size / len(scene.sounding) / model.features.sample_rate_hz
        yield SceneRows(rows, scene.sounding, scene.unsure, hop_s)


def spans_from(decisions: np.ndarray, model: Model, duration_s: float) -> list[Span]:
    """Pair one stream's starts with their ends, in the order of the ends."""
    frame_s = 1 / model.features.frame_rate_hz

    def seconds(frame: int) -> float:
        return min(frame * frame_s, duration_s)

    started_s: dict[int, float] = {}
    spans = []
    for _, c, is_end, onset, offset, decided, confidence in decisions.tolist():
        if not is_end:
            started_s[c] = seconds(decided)
            continue
        span = Span(
            onset_s=seconds(onset),
            offset_s=seconds(offset),
            label=model.labels[c],
            started_s=started_s.pop(c),
            ended_s=seconds(decided),
            confidence=confidence,
        )
        spans.append(span)
    return spans


class _PackedScores:
    """ForestScores without the room for the many votes that were not cast."""

    def __init__(self, scores: ForestScores, floors: Sequence[float]) -> None:
        self._probability = scores.probability
        self._is_cast = np.nonzero(scores.probability >= np.array(floors, np.float32))
        self._onset = scores.onset[self._is_cast]
        self._offset = scores.offset[self._is_cast]

    def unpack(self) -> ForestScores:
        return ForestScores(
            self._probability, self._spread(self._onset), self._spread(self._offset)
        )

    def _spread(self, votes: np.ndarray) -> np.ndarray:
        """From (vote, distance) to (stream, step, class, distance)."""
        spread = np.empty((*self._probability.shape, votes.shape[1]), np.float32)
        spread[self._is_cast] = votes
        return spread


@dataclass(frozen=True)
class _CachedScene:
    scores: _PackedScores
    true_spans: list[Span]
    unsure: np.ndarray
    hop_s: float

    @property
    def duration_s(self) -> float:
        return len(self.unsure) * self.hop_s

    def is_unsure(self, found: Span, labels: Sequence[str]) -> bool:
        """Whether its class may have been sounding, without a label, when it started."""
        hop = round((found.started_s or 0) / self.hop_s) - 1
        return self.unsure[hop, labels.index(found.label)]


def _true_spans(scene: SceneRows, labels: Sequence[str]) -> list[Span]:
    spans = []
    for label, sounding in zip(labels, scene.sounding.T, strict=False):
        for first, last in find_spans(sounding, GAP_FRAMES).tolist():
            spans.append(Span(first * scene.hop_s, last * scene.hop_s, label))
    return spans


class CachedScores:
    """A model's forest scores. Its methods take that model again, with any thresholds."""

    def __init__(
        self, model: Model, scenes: Iterable[SceneRows], backend: ForestBackend | None = None
    ) -> None:
        backends = Backends(forests=backend)
        every_label = DetectionOptions(model.all_labels)
        forests = build(
            model, every_label, start_from="forests", stop_after="context", backends=backends
        )
        self.hours = 0.0
        self._scenes: list[_CachedScene] = []
        for scene in scenes:
            forests.reset()
            scores = _PackedScores(forests.push(scene.rows[None]), model.decoder.vote_floors)
            cached = _CachedScene(
                scores, _true_spans(scene, model.labels), scene.unsure, scene.hop_s
            )
            self._scenes.append(cached)
            self.hours += cached.duration_s / 3600

    def spans(
        self, model: Model, options: DetectionOptions = DEFAULT_OPTIONS
    ) -> Iterator[SceneSpans]:
        """Run the decoder on each scene. What it finds where the truth is unsure is left out."""
        decoder = build(model, options, start_from="decoder")
        for scene in self._scenes:
            decisions = np.concatenate([decoder.push(scene.scores.unpack()), decoder.flush()])
            found = spans_from(decisions, model, scene.duration_s)
            counted = [span for span in found if not scene.is_unsure(span, model.labels)]
            yield SceneSpans(scene.true_spans, counted)

    def score(self, model: Model, options: DetectionOptions = DEFAULT_OPTIONS) -> Scorer:
        """Score all the scenes as one recording."""
        true = []
        found = []
        start_s = 0.0
        for scene, spans in zip(self._scenes, self.spans(model, options), strict=True):
            true += [span.later_by(start_s) for span in spans.true]
            found += [span.later_by(start_s) for span in spans.found]
            start_s += np.ceil(scene.duration_s) + _SCENE_GAP_S
        scorer = Scorer()
        scorer.add(true, found, duration_s=3600 * self.hours)
        return scorer
