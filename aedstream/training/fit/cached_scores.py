"""Scenes heard once by a model's nets and forests, so that voting can be tried many times over."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...backends import Backends, ForestBackend
from ...detector.builder import build
from ...detector.options import DetectionOptions
from ...detector.steps import whole_recording
from ...evaluation.metrics import Scorer
from ...labels.energy import GAP_FRAMES, find_spans
from ...labels.spans import Span
from ...model.forests import ForestScores
from ...model.model import Model
from ..data.scenes import Scene


@dataclass(frozen=True)
class SceneRows:
    """A scene's rows (step, column), and its truth (hop, class) at hop_s."""

    rows: np.ndarray
    sounding: np.ndarray
    unsure: np.ndarray
    hop_s: float


def rows_of_scenes(model: Model, scenes: Iterable[Scene]) -> Iterator[SceneRows]:
    frontend = build(model, stop_after="nets")
    for scene in scenes:
        frontend.reset()
        rows = frontend.push(whole_recording(model, scene.samples))[0]
        hop_s = scene.samples.size / len(scene.sounding) / model.features.sample_rate_hz
        yield SceneRows(rows, scene.sounding, scene.unsure, hop_s)


def spans_from(decisions: np.ndarray, model: Model, duration_s: float) -> list[Span]:
    started_s, spans, frame_s = dict[int, float](), [], 1 / model.features.frame_rate_hz
    for _, c, is_end, *frames, confidence in decisions.tolist():
        onset_s, offset_s, decided_s = (min(frame * frame_s, duration_s) for frame in frames)
        if is_end:
            spans.append(
                Span(onset_s, offset_s, model.labels[c], started_s[c], decided_s, confidence)
            )
        started_s[c] = decided_s
    return spans


class _Packed:
    """ForestScores without the room for the many votes that were not cast."""

    def __init__(self, ballots: ForestScores, floors: Sequence[float]) -> None:
        self._probability = ballots.probability
        self._cast = np.nonzero(ballots.probability >= np.array(floors, np.float32))
        self._votes = ballots.onset[self._cast], ballots.offset[self._cast]

    def open(self) -> ForestScores:
        sides = [
            np.empty((*self._probability.shape, own.shape[1]), np.float32) for own in self._votes
        ]
        for side, own in zip(sides, self._votes, strict=True):
            side[self._cast] = own
        return ForestScores(self._probability, *sides)


class CachedScores:
    def __init__(
        self, model: Model, scenes: Iterable[SceneRows], backend: ForestBackend | None = None
    ) -> None:
        forests = build(
            model, start_from="forests", stop_after="forests", backends=Backends(forests=backend)
        )
        self.hours = 0.0
        self.excerpts: list[tuple[_Packed, list[Span], SceneRows]] = []
        for heard in scenes:
            reference = [
                Span(first * heard.hop_s, last * heard.hop_s, label)
                for label, sounding in zip(model.labels, heard.sounding.T, strict=False)
                for first, last in find_spans(sounding, GAP_FRAMES).tolist()
            ]
            ballots = _Packed(forests.push(heard.rows[None]), model.decoder.vote_floors)
            self.excerpts.append((ballots, reference, replace(heard, rows=np.empty(0))))
            self.hours += len(heard.sounding) * heard.hop_s / 3600

    def score(self, model: Model, tuning: DetectionOptions) -> Scorer:
        """The scenes are laid end to end, with time between, and scored as one."""
        scorer, start_s = Scorer(), 0.0
        joined: tuple[list[Span], list[Span]] = [], []
        for (*_, heard), pair in zip(self.excerpts, self.vote(model, tuning), strict=True):
            for spans, own in zip(joined, pair, strict=True):
                spans += [span.later_by(start_s) for span in own]
            start_s += np.ceil(len(heard.sounding) * heard.hop_s) + 2
        scorer.add(*joined, duration_s=3600 * self.hours)
        return scorer

    def vote(
        self, model: Model, tuning: DetectionOptions
    ) -> Iterator[tuple[list[Span], list[Span]]]:
        """Yield each scene's true and found spans, less any that may be unlabelled truths."""
        decoder = build(model, tuning, start_from="decoder")
        for ballots, reference, heard in self.excerpts:
            found = spans_from(
                np.concatenate([decoder.push(ballots.open()), decoder.flush()]),
                model,
                len(heard.sounding) * heard.hop_s,
            )
            hops = (round((span.started_s or 0) / heard.hop_s) - 1 for span in found)
            yield (
                reference,
                [
                    span
                    for span, hop in zip(found, hops, strict=True)
                    if not heard.unsure[hop, model.labels.index(span.label)]
                ],
            )
