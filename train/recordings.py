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

from . import peer
from .peer import RATE_HZ

Found = Mapping[Path, Sequence[Span]]


def hear(model: Model, samples: np.ndarray, **settings: Any) -> list[Span]:
    detector = Detector(model, **settings)
    return spans_of(detector.push(samples) + detector.flush())


class Recordings:
    def __init__(self, reference: Found, audio: Mapping[Path, np.ndarray]) -> None:
        self.reference, self.audio = reference, audio

    @classmethod
    def read(cls, folder: Path) -> "Recordings":
        reference = {recording.path: recording.spans or () for recording in read_dataset(folder)}
        return cls(reference, {path: read_audio(path, RATE_HZ) for path in reference})

    def hear(self, model: Model, **settings: Any) -> Found:
        return {path: hear(model, samples, **settings) for path, samples in self.audio.items()}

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

        def decide(level: float, min_s: float, *shifts_s: float) -> Found:
            options: dict[str, Any] = {
                "min_steps": max(1, round(min_s / hop_s)),
                "shifts_s": shifts_s,
            }
            return {
                path: peer.threshold(rows >= level, labels, hop_s, **options)
                for path, rows in scores.items()
            }

        grid = product((0.1, 0.2, 0.35, 0.5, 0.7, 0.9), (0, 0.2, 0.4), (0.1, 0.2, 0.3, 0.4))
        best = max(grid, key=lambda choice: self.score(decide(*choice, 0.4))[figure])
        shifted = (decide(*best, shift_s) for shift_s in np.arange(0.1, 0.9, 0.1))
        return max(shifted, key=lambda found: self.score(found)["event_f_with_offsets"])
