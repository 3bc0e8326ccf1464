"""Scenes heard once by a model's net and forests, so that voting can be tried many times over."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..detector.convolve import NumbaNet
from ..detector.features import FeatureExtractor
from ..detector.forests import ForestRunner
from ..detector.model import Model
from ..detector.pipeline import Tuning, make_accumulator
from ..detector.votes import MERGE_GAP_S
from ..evaluation.metrics import Scorer
from ..labels.spans import Span
from .scenes import Scene
from .sounds import find_spans


def reference_of(scene: Scene, model: Model) -> list[Span]:
    rate_hz = model.features.frame_rate_hz
    return [
        Span(first / rate_hz, last / rate_hz, label)
        for label, sounding in zip(model.labels, scene.sounding.T, strict=True)
        for first, last in find_spans(sounding, round(MERGE_GAP_S * rate_hz)).tolist()
    ]


class Rehearsal:
    def __init__(self, model: Model, scenes: Iterable[Scene]) -> None:
        classes = range(len(model.labels))
        forests = ForestRunner(
            model.forests, classes, gate=model.votes.gate, floor=model.votes.floor
        )
        features = FeatureExtractor(model.features)
        net = NumbaNet(model.net, model.features.n_bands)
        self.hours = 0.0
        self.takes = []
        for scene in scenes:
            features.reset()
            net.reset()
            ballots = forests.push(net.push(features.push(scene.samples[None])))
            self.takes.append((ballots, reference_of(scene, model), scene.unsure))
            self.hours += scene.samples.size / model.features.sample_rate_hz / 3600

    def score(self, model: Model, tuning: Tuning) -> Scorer:
        scorer = Scorer()
        for reference, estimate in self.vote(model, tuning):
            scorer.add(reference, estimate)
        return scorer

    def vote(self, model: Model, tuning: Tuning) -> Iterator[tuple[list[Span], list[Span]]]:
        """Yield each scene's true and found spans, less any that may be unlabelled truths."""
        accumulator = make_accumulator(model, tuning)
        rate_hz = model.features.frame_rate_hz
        for ballots, reference, unsure in self.takes:
            decisions = np.concatenate([accumulator.push(ballots), accumulator.flush()])
            started, estimate = {}, []
            for _, c, is_end, onset, offset, decided, confidence in decisions.tolist():
                if not is_end:
                    started[c] = decided
                elif not unsure[started[c] - 1, c]:
                    times = onset / rate_hz, offset / rate_hz
                    estimate.append(
                        Span(
                            *times,
                            model.labels[c],
                            started[c] / rate_hz,
                            decided / rate_hz,
                            confidence,
                        )
                    )
            yield reference, estimate
