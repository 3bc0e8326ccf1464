"""Scenes mixed from held-out clips, rooms and backgrounds, on which all choices are made."""

from collections.abc import Iterator, Sequence

import numpy as np

from aedstream.training.data.scenes import Mixer, Scene, SceneSpec
from aedstream.training.data.sounds import Sound

from .bank import SPEC
from .corpus import LABELS

_HOME = SceneSpec(
    6000, mean_gap_frames=200, target_share=0.6, overlap_share=0.1, snr_db=(5, 25), rough=False
)
_NOISY = SceneSpec(
    6000, mean_gap_frames=70, target_share=0, overlap_share=0.05, snr_db=(12, 45), rough=False
)
# People would half agree with these mistakes, and avoiding them would mute the class next door.
_NEAR_KIN = ("clearthroat", "dog_whine", "phone_ring")
# Real rooms hold far more of these than of farm animals.
_EVERYDAY = (
    "brushing_teeth", "can_opening", "chainsaw", "clock_tick", "dishes", "door", "doorslam",
    "drawer", "drinking_sipping", "engine", "hand_saw", "household", "keys", "microwave",
    "mouse_click", "pageturn", "pouring_water", "running_water", "toilet_flush", "vacuum_cleaner",
    "washing_machine", "water_drops",
)  # fmt: skip


def _mix(sounds: Sequence[Sound], plan: SceneSpec, minutes: int) -> Iterator[Scene]:
    rng, mixer = np.random.default_rng(0), Mixer(sounds, LABELS, SPEC)
    return (mixer.mix(rng, plan) for _ in range(minutes))


def home_scenes(sounds: Sequence[Sound], minutes: int) -> Iterator[Scene]:
    """Targets among distractors."""
    return _mix(sounds, _HOME, minutes)


def noisy_scenes(sounds: Sequence[Sound], minutes: int) -> Iterator[Scene]:
    """One distractor after another, so that every event is a false alarm."""
    chosen = [
        sound
        for sound in sounds
        if sound.label not in _NEAR_KIN
        for _ in range(5 if sound.label in _EVERYDAY else 1)
    ]
    return _mix(chosen, _NOISY, minutes)
