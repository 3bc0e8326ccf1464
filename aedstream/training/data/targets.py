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
# Past the last edge of both kinds of distance.
_LONG_AGO_FRAMES = 999


@dataclass(frozen=True)
class Targets:
    """Arrays shaped (scene, step, class). Distances are in frames, and valid where recent.

    Where unsure, a class may be sounding without a label, so it is neither right nor wrong.
    """

    active: np.ndarray
    since_onset: np.ndarray
    since_sound: np.ndarray
    unsure: np.ndarray

    @staticmethod
    def join(parts: Sequence["Targets"]) -> "Targets":
        """All their steps in a row, shaped (step, class)."""
        joined = {}
        for field in fields(Targets):
            arrays = [getattr(part, field.name) for part in parts]
            joined[field.name] = np.concatenate([a.reshape(-1, a.shape[-1]) for a in arrays])
        return Targets(**joined)

    @staticmethod
    def silent(n_steps: int, n_classes: int) -> "Targets":
        never = np.zeros((n_steps, n_classes), bool)
        long_ago = np.full((n_steps, n_classes), _LONG_AGO_FRAMES, np.int32)
        return Targets(active=never, since_onset=long_ago, since_sound=long_ago, unsure=never)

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
    # (scene, frame, class)
    sounding = np.stack([scene.sounding for scene in scenes])
    unsure = np.stack([scene.unsure for scene in scenes])
    frames = np.arange(sounding.shape[1])

    # Each sounding frame, and each onset, holds its number. A running maximum finds the latest.
    sound_frames = np.where(sounding, frames[:, None], -frames.size - OFFSET_FRAMES)
    onset_frames = np.zeros(sounding.shape, int)
    for scene, c in np.argwhere(sounding.any(axis=1)):
        onsets = find_spans(sounding[scene, :, c], GAP_FRAMES)[:, 0]
        onset_frames[scene, onsets, c] = onsets

    step_ends = slice(step_frames - 1, None, step_frames)
    now = frames[step_ends, None]
    since_sound = now - np.maximum.accumulate(sound_frames, axis=1)[:, step_ends]
    since_onset = now + 1 - np.maximum.accumulate(onset_frames, axis=1)[:, step_ends]
    active = since_sound < HOLD_FRAMES
    return Targets(
        active=active,
        since_onset=since_onset.astype(np.int32),
        since_sound=since_sound.astype(np.int32),
        unsure=unsure[:, step_ends] & ~active,
    )
