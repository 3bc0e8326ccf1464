"""Labelled recordings in memory, for scoring one system after another."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from aedstream import Detector
from aedstream.evaluation.metrics import Scorer
from aedstream.labels.dataset import read_dataset
from aedstream.labels.spans import Span, spans_of
from aedstream.model.model import Model
from aedstream.sources.files import read_audio

from .peer import RATE_HZ, Thresholding, spans_above

Found = Mapping[Path, Sequence[Span]]
# What best_threshold tries.
_THRESHOLDS = (0.1, 0.2, 0.35, 0.5, 0.7, 0.9)
_MIN_LENGTHS_S = (0, 0.2, 0.4)
_ONSET_SHIFTS_S = (0.1, 0.2, 0.3, 0.4)
_FIRST_OFFSET_SHIFT_S = 0.4
_OFFSET_SHIFTS_S = np.arange(0.1, 0.9, 0.1)


def detect_spans(model: Model, samples: np.ndarray, **settings: Any) -> list[Span]:
    detector = Detector(model, **settings)
    return spans_of(detector.push(samples) + detector.flush())


class Recordings:
    def __init__(self, reference: Found, audio: Mapping[Path, np.ndarray]) -> None:
        self.reference = reference
        self.audio = audio

    @classmethod
    def read(cls, folder: Path) -> "Recordings":
        reference = {recording.path: recording.spans or () for recording in read_dataset(folder)}
        return cls(reference, {path: read_audio(path, RATE_HZ) for path in reference})

    def detect(self, model: Model, **settings: Any) -> Found:
        return {
            path: detect_spans(model, samples, **settings) for path, samples in self.audio.items()
        }

    def score(self, found: Found, paths: Iterable[Path] | None = None) -> dict[str, Any]:
        scorer = Scorer()
        for path in paths or found:
            scorer.add(self.reference[path], found[path])
        return scorer.figures()

    def best_threshold(
        self,
        scores: Mapping[Path, np.ndarray],
        labels: Sequence[str],
        hop_s: float,
        figure: str = "event_f",
    ) -> Found:
        """The threshold, minimum length and shifts that suit these very recordings best."""

        def decide(rule: Thresholding) -> Found:
            return {path: spans_above(rows, labels, hop_s, rule) for path, rows in scores.items()}

        grid = product(_THRESHOLDS, _MIN_LENGTHS_S, _ONSET_SHIFTS_S, [_FIRST_OFFSET_SHIFT_S])
        rules = [Thresholding(*choice) for choice in grid]
        best = max(rules, key=lambda rule: self.score(decide(rule))[figure])
        shifted = (decide(best._replace(offset_shift_s=shift_s)) for shift_s in _OFFSET_SHIFTS_S)
        return max(shifted, key=lambda found: self.score(found)["event_f_with_offsets"])
