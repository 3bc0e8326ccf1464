"""Runs YAMNet on each sound, which gives the net a richer target than the sound's label."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from aedstream.training.data.sounds import FULL_SCALE, Sound

from .library import SPEC
from .yamnet import WINDOW_SAMPLES, Yamnet

# YAMNet's usual 0.48 s between windows. The first begins a quarter of that before its sound.
TEACHER_HOP_FRAMES = 48
TEACHER_LEAD_FRAMES = TEACHER_HOP_FRAMES // 4
# It is given each sound at this peak, over noise of this level.
_PEAK = 0.3
_NOISE_RMS = 1e-4


class AnnotatedSounds(NamedTuple):
    """For each sound, teacher_outputs has Yamnet.embedding_and_logits, shaped (window, value)."""

    sounds: list[Sound]
    teacher_outputs: list[np.ndarray]

    @staticmethod
    def join(parts: Iterable["AnnotatedSounds"]) -> "AnnotatedSounds":
        joined = AnnotatedSounds([], [])
        for part in parts:
            joined.sounds.extend(part.sounds)
            joined.teacher_outputs.extend(part.teacher_outputs)
        return joined


def annotate(sounds: Iterable[Sound], yamnet: Yamnet) -> AnnotatedSounds:
    rng = np.random.default_rng(0)
    hop = TEACHER_HOP_FRAMES * SPEC.hop_samples
    padding = TEACHER_LEAD_FRAMES * SPEC.hop_samples, WINDOW_SAMPLES
    annotated = AnnotatedSounds([], [])
    for sound in tqdm(sounds, "sounds", mininterval=30):
        samples = np.pad(sound.samples * np.float32(_PEAK / FULL_SCALE), padding)
        samples += rng.standard_normal(samples.size, np.float32) * _NOISE_RMS
        outputs = []
        for start in range(0, max(1, sound.samples.size - hop), hop):
            outputs.append(yamnet.embedding_and_logits(samples[start : start + WINDOW_SAMPLES]))
        annotated.sounds.append(sound)
        annotated.teacher_outputs.append(np.array(outputs))
    return annotated
