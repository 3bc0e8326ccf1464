"""What nets and forests are asked at each step: is a class active, and since when."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ...labels.energy import GAP_FRAMES, find_spans
from .scenes import Scene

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

    @staticmethod
    def join(parts: Sequence["Targets"]) -> "Targets":
        """All their steps in a row, shaped (step, class)."""
        arrays = ([getattr(part, field.name) for part in parts] for field in fields(Targets))
        return Targets(
            *(np.concatenate([a.reshape(-1, a.shape[-1]) for a in own]) for own in arrays)
        )

    @staticmethod
    def silent(n_steps: int, n_classes: int) -> "Targets":
        no, long_ago = np.zeros((n_steps, n_classes), bool), np.full((n_steps, n_classes), 999)
        return Targets(no, long_ago.astype(np.int32), long_ago.astype(np.int32), no)

    @property
    def recent(self) -> np.ndarray:
        return self.since_sound < OFFSET_FRAMES

    @property
    def onset_class(self) -> np.ndarray:
        return np.searchsorted(ONSET_EDGES, self.since_onset, "right") - 1

    @property
    def offset_class(self) -> np.ndarray:
        return np.searchsorted(OFFSET_EDGES, self.since_sound, "right") - 1


def make_targets(scenes: Sequence[Scene], step_frames: int) -> Targets:
    """Measure distances back from the end of each step, so that no target needs the future."""
    sounding = np.stack([scene.sounding for scene in scenes])
    frames = np.arange(sounding.shape[1])
    last_sound = np.where(sounding, frames[:, None], -frames.size - OFFSET_FRAMES)
    last_onset = np.zeros(sounding.shape, int)
    for scene, label in np.argwhere(sounding.any(axis=1)):
        spans = find_spans(sounding[scene, :, label], GAP_FRAMES)
        last_onset[scene, spans[:, 0], label] = spans[:, 0]
    ends = np.s_[:, step_frames - 1 :: step_frames]
    now = frames[step_frames - 1 :: step_frames, None]
    since_sound = now - np.maximum.accumulate(last_sound, axis=1)[ends]
    since_onset = now + 1 - np.maximum.accumulate(last_onset, axis=1)[ends]
    active = since_sound < HOLD_FRAMES
    unsure = np.stack([scene.unsure for scene in scenes])[ends] & ~active
    return Targets(active, since_onset.astype(np.int32), since_sound.astype(np.int32), unsure)
