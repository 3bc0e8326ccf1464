"""Scenes mixed from held-out clips, rooms and backgrounds, on which all choices are made."""

from collections.abc import Iterator, Sequence

import numpy as np

from aedstream.training.data.scenes import Mixer, Scene, SceneSpec
from aedstream.training.data.sounds import Sound

from .corpus import LABELS
from .sound_maker import SPEC

_MINUTE_FRAMES = 6000
_HOME = SceneSpec(
    _MINUTE_FRAMES,
    mean_gap_frames=200,
    target_share=0.6,
    overlap_share=0.1,
    snr_db=(5, 25),
    rough=False,
)
_DISTRACTORS = SceneSpec(
    _MINUTE_FRAMES,
    mean_gap_frames=70,
    target_share=0,
    overlap_share=0.05,
    snr_db=(12, 45),
    rough=False,
)
# People would half agree with these mistakes, and avoiding them would mute the class next door.
_NEAR_KIN = ("clearthroat", "dog_whine", "phone_ring")
# Real rooms hold far more of these than of farm animals.
_EVERYDAY = (
    "brushing_teeth",
    "can_opening",
    "chainsaw",
    "clock_tick",
    "dishes",
    "door",
    "doorslam",
    "drawer",
    "drinking_sipping",
    "engine",
    "hand_saw",
    "household",
    "keys",
    "microwave",
    "mouse_click",
    "pageturn",
    "pouring_water",
    "running_water",
    "toilet_flush",
    "vacuum_cleaner",
    "washing_machine",
    "water_drops",
)
_EVERYDAY_WEIGHT = 5


def _mix(sounds: Sequence[Sound], scene_spec: SceneSpec, minutes: int) -> Iterator[Scene]:
    rng = np.random.default_rng(0)
    mixer = Mixer(sounds, LABELS, SPEC)
    return (mixer.mix(rng, scene_spec) for _ in range(minutes))


def home_scenes(sounds: Sequence[Sound], minutes: int) -> Iterator[Scene]:
    """Targets among distractors."""
    return _mix(sounds, _HOME, minutes)


def distractor_scenes(sounds: Sequence[Sound], minutes: int) -> Iterator[Scene]:
    """One distractor after another, so that every event is a false alarm."""
    chosen = []
    for sound in sounds:
        if sound.label in _EVERYDAY:
            chosen += [sound] * _EVERYDAY_WEIGHT
        elif sound.label not in _NEAR_KIN:
            chosen.append(sound)
    return _mix(chosen, _DISTRACTORS, minutes)
