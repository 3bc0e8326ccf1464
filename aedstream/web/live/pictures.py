"""What the page draws for a source: columns of its spectrogram, and each label's score."""

import base64
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...detector.detector import Detector
from ...detector.spectrum import MelSpectrum, silent_power
from ...model.decoders import logit
from ...model.forests import ForestScores

# A column of the spectrogram averages about this much audio.
_COLUMN_S = 0.04
# Levels are sent as bytes, in steps of half a decibel above silence.
_STEPS_PER_DB = 2
# Scores are drawn in log-odds, from here to the threshold.
_LOWEST_LOG_ODDS = -4.0
# If the server falls this many blocks behind, the oldest are not drawn.
_MAX_BLOCKS = 500


class _Block(NamedTuple):
    samples: np.ndarray  # (1, sample)
    evidence: np.ndarray  # (class,)


class PictureMaker:
    """A detector's watcher. On the source's thread it only keeps references, for drain."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._spec = detector.model.features.for_display()
        self._mel = MelSpectrum(self._spec)
        self._column_frames = max(1, round(_COLUMN_S * self._spec.frame_rate_hz))
        # (frame, band): too few for a column.
        self._spare_power = np.empty((0, self._spec.n_bands), np.float32)
        self._blocks: deque[_Block] = deque(maxlen=_MAX_BLOCKS)

    def __call__(self, samples: np.ndarray, _scores: ForestScores) -> None:
        self._blocks.append(_Block(samples, self.detector.evidence()))

    def drain(self) -> dict[str, Any] | None:
        """The picture of the audio since the last call, if there was any."""
        blocks = [self._blocks.popleft() for _ in range(len(self._blocks))]
        if not blocks:
            return None
        levels = self._levels(np.concatenate([block.samples for block in blocks], axis=1))
        scores = self._scores(np.max([block.evidence for block in blocks], axis=0))
        by_label = dict(zip(self.detector.model.labels, scores.round(2).tolist(), strict=True))
        # Rules and templates find these, and give no score until they do.
        for label in self.detector.model.template_labels:
            by_label.pop(label, None)
        return {
            "clock": self.detector.clock_s,
            "column_s": self._column_frames / self._spec.frame_rate_hz,
            "spectra": base64.b64encode(levels.tobytes()).decode(),
            "scores": [[label, by_label.get(label)] for label in self.detector.labels],
        }

    def _levels(self, samples: np.ndarray) -> np.ndarray:
        """Bytes shaped (column, band)."""
        power = np.concatenate([self._spare_power, self._mel.push(samples)[0]])  # (frame, band)
        n_columns = len(power) // self._column_frames
        n_used = n_columns * self._column_frames
        self._spare_power = power[n_used:]
        by_column = power[:n_used].reshape(n_columns, self._column_frames, self._spec.n_bands)
        above_silence = by_column.mean(axis=1) / silent_power(self._spec) + 1
        levels = _STEPS_PER_DB * 10 * np.log10(above_silence)
        return levels.clip(0, 255).astype(np.uint8)

    def _scores(self, evidence: np.ndarray) -> np.ndarray:
        """For each class, from 0 up, and 1 at its threshold."""
        heights = logit(evidence) - _LOWEST_LOG_ODDS
        threshold_heights = logit(self.detector.thresholds()) - _LOWEST_LOG_ODDS
        return (heights / threshold_heights).clip(0)


class Studio:
    """Draws only the sources that are watched, because watching slows a detector."""

    def __init__(self) -> None:
        self._makers: dict[str, PictureMaker] = {}

    def watch(self, detectors: Mapping[str, Detector]) -> None:
        """By their sources' names. Any others are no longer watched."""
        for name, maker in list(self._makers.items()):
            if detectors.get(name) is not maker.detector:
                maker.detector.watch(None)
                del self._makers[name]
        for name, detector in detectors.items():
            if name not in self._makers:
                self._makers[name] = PictureMaker(detector)
                detector.watch(self._makers[name])

    def pictures(self) -> dict[str, dict[str, Any]]:
        drained = {name: maker.drain() for name, maker in self._makers.items()}
        return {name: picture for name, picture in drained.items() if picture}
