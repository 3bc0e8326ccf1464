"""Scenes mixed from held-out clips, rooms and backgrounds, on which all choices are made."""

from collections.abc import Iterator

import numpy as np

from aedstream.training.scenes import Mixer, Scene, SceneSpec

HOME = SceneSpec(
    60, mean_gap_s=2.0, target_share=0.6, overlap_share=0.1, snr_db=(5, 25), rough=False
)
# One distractor after another, with no target: every event here is a false alarm.
NOISY = SceneSpec(
    60, mean_gap_s=0.7, target_share=0, overlap_share=0.05, snr_db=(12, 45), rough=False
)


def scenes(mixer: Mixer, plan: SceneSpec, minutes: int, seed: int = 0) -> Iterator[Scene]:
    rng = np.random.default_rng(seed)
    return (mixer.mix(rng, plan) for _ in range(round(60 * minutes / plan.duration_s)))
