"""Runs YAMNet on each sound, to mark unsure classes and to give the net targets to distil."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from aedstream.training.data.sounds import FULL_SCALE, Sound

from .sound_maker import SPEC
from .yamnet import WINDOW_SAMPLES, Yamnet

# YAMNet's usual 0.48 s between windows.
TEACHER_HOP_FRAMES = 48
# It is given each sound at this peak, over noise of this level.
_PEAK = 0.3
_NOISE_RMS = 1e-4
_DETECTED_SCORE = 0.5
# Nobody labelled what is in these, so they are not trusted to lack a sound that YAMNet detects.
_UNLABELLED = ("household", "other", "ambience", "music", "background", "warped")
# Any other clip may have speech in it, but in these the voice is the labelled sound.
_VOCAL = ("baby_cry", "laugh", "cough", "sneeze")


class AnnotatedSounds(NamedTuple):
    """For each sound, teacher_outputs has Yamnet.embedding_and_logits, shaped (window, value)."""

    sounds: list[Sound]
    teacher_outputs: list[np.ndarray]


def annotate(sounds: Sequence[Sound], yamnet: Yamnet) -> AnnotatedSounds:
    rng = np.random.default_rng(0)
    hop = TEACHER_HOP_FRAMES * SPEC.hop_samples
    annotated = AnnotatedSounds([], [])
    for sound in tqdm(sounds, "teacher", mininterval=5):
        samples = np.pad(sound.samples * np.float32(_PEAK / FULL_SCALE), (hop // 4, WINDOW_SAMPLES))
        samples += rng.standard_normal(samples.size, np.float32) * _NOISE_RMS
        detected = set()
        outputs = []
        for start in range(0, max(1, sound.samples.size - hop), hop):
            scores = yamnet.scores(samples[start : start + WINDOW_SAMPLES])
            detected |= {label for label, score in scores.items() if score > _DETECTED_SCORE}
            outputs.append(yamnet.embedding_and_logits())
        annotated.sounds.append(replace(sound, unsure=_unsure_classes(sound.label, detected)))
        annotated.teacher_outputs.append(np.array(outputs))
    return annotated


def _unsure_classes(label: str, detected: set[str]) -> tuple[str, ...]:
    others = detected - {label}
    if label in _UNLABELLED:
        return tuple(sorted(others))
    if "speech" in others and label not in _VOCAL:
        return ("speech",)
    return ()
