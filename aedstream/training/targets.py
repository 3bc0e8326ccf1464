"""What nets and forests are asked at each step: is a class active, and since when."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..detector.features import FeatureSpec
from ..detector.votes import MERGE_GAP_S
from .scenes import Scene
from .sounds import find_spans

# Distances in frames: class k covers edges[k] up to edges[k + 1]. The last is open-ended.
ONSET_EDGES = np.r_[0:24, 24:64:2, 64:128:8, 128:241:16]
OFFSET_EDGES = np.r_[0:48:2, 48, 56, 68]
# A class stays active past its offset, so that a short sound has time to be recognised and the
# offset has voters.
HOLD_FRAMES = 44
# Offsets are taught past the hold. Otherwise, late voters could only place an offset too late.
OFFSET_FRAMES = 80


@dataclass(frozen=True)
class Targets:
    """Arrays shaped (scene, step, class). Distances are in frames, and valid where recent."""

    active: np.ndarray
    since_onset: np.ndarray
    since_sound: np.ndarray
    unsure: np.ndarray

    @property
    def recent(self) -> np.ndarray:
        return self.since_sound < OFFSET_FRAMES

    @property
    def onset_class(self) -> np.ndarray:
        return np.searchsorted(ONSET_EDGES, self.since_onset, "right") - 1

    @property
    def offset_class(self) -> np.ndarray:
        return np.searchsorted(OFFSET_EDGES, self.since_sound, "right") - 1


def make_targets(scenes: Sequence[Scene], spec: FeatureSpec, step_frames: int) -> Targets:
    """Measure distances back from the end of each step, so that no target needs the future."""
    sounding = np.stack([scene.sounding for scene in scenes])
    frames = np.arange(sounding.shape[1])
    last_sound = np.where(sounding, frames[:, None], -frames.size - OFFSET_FRAMES)
    last_onset = np.zeros(sounding.shape, int)
    for scene, label in np.argwhere(sounding.any(axis=1)):
        spans = find_spans(sounding[scene, :, label], round(MERGE_GAP_S * spec.frame_rate_hz))
        last_onset[scene, spans[:, 0], label] = spans[:, 0]
    ends = np.s_[:, step_frames - 1 :: step_frames]
    now = frames[step_frames - 1 :: step_frames, None]
    since_sound = now - np.maximum.accumulate(last_sound, axis=1)[ends]
    since_onset = now + 1 - np.maximum.accumulate(last_onset, axis=1)[ends]
    active = since_sound < HOLD_FRAMES
    unsure = np.stack([scene.unsure for scene in scenes])[ends] & ~active
    return Targets(active, since_onset, since_sound, unsure)
