"""Draws clips by label, each as often as it deserves."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from aedstream.model.features import RelativeMelSpec
from aedstream.sources.files import read_audio

from .corpus import Clip, draw_probabilities

SPEC = RelativeMelSpec()
# Household clips that never pass this level are left out.
_SILENT_PEAK = 10 ** (-55 / 20)
_CLIPS_A_JOB = 20
_loaded: dict[Path, np.ndarray] = {}


def _read(path: Path) -> np.ndarray:
    return read_audio(path, SPEC.sample_rate_hz)


def load(path: Path) -> np.ndarray:
    if path not in _loaded:
        _loaded[path] = _read(path)
    return _loaded[path]


def preload(clips: Sequence[Clip]) -> None:
    """Decode them on every core, so that processes forked from now on need not."""
    paths = [clip.path for clip in clips if clip.path not in _loaded]
    with ProcessPoolExecutor() as pool:
        _loaded.update(zip(paths, pool.map(_read, paths, chunksize=_CLIPS_A_JOB), strict=True))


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
