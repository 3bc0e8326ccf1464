"""Draws clips by label, each as often as it deserves."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from aedstream.model.features import RelativeMelSpec
from aedstream.sources.files import read_audio

from .corpus import Clip, draw_probabilities

SPEC = RelativeMelSpec()
# Household clips that never pass this level are left out.
_SILENT_PEAK = 10 ** (-55 / 20)


@cache
def load(path: Path) -> np.ndarray:
    return read_audio(path, SPEC.sample_rate_hz)


class Library:
    def __init__(self, clips: Sequence[Clip], rng: np.random.Generator) -> None:
        self.rng = rng
        by_label = defaultdict(list)
        for clip in clips:
            if clip.label != "household" or np.abs(load(clip.path)).max() > _SILENT_PEAK:
                by_label[clip.label].append(clip)
        self.clips = dict(by_label)
        self._probabilities = {
            label: draw_probabilities(of_label) for label, of_label in self.clips.items()
        }

    def draw_clip(self, label: str) -> Clip:
        index = self.rng.choice(len(self.clips[label]), p=self._probabilities[label])
        return self.clips[label][index]

    def draw(self, label: str) -> np.ndarray:
        return load(self.draw_clip(label).path)
