"""Annotated sounds on disk, so that a recipe can resume."""

from pathlib import Path

import numpy as np

from aedstream.safe_files import replacing
from aedstream.training.data.sounds import Sound

from .teacher import AnnotatedSounds

# Work folders hold the teacher's outputs under this key.
_TEACHER_KEY = "lessons"


def save_sounds(path: Path, annotated: AnnotatedSounds) -> None:
    """Arrays are joined end to end. sizes (sound, 3) has the lengths that cut them apart again."""
    sounds = annotated.sounds
    sizes = []
    for sound, outputs in zip(sounds, annotated.teacher_outputs, strict=True):
        sizes.append((sound.samples.size, sound.sounding.size, len(outputs)))
    arrays = {
        "samples": np.concatenate([sound.samples for sound in sounds]),
        "sounding": np.concatenate([sound.sounding for sound in sounds]),
        _TEACHER_KEY: np.concatenate(annotated.teacher_outputs),
        "sizes": np.array(sizes),
        "rms": np.array([sound.rms for sound in sounds]),
        "labels": np.array([sound.label for sound in sounds]),
        "unsure": np.array([" ".join(sound.unsure) for sound in sounds]),
        "origins": np.array([sound.origin for sound in sounds]),
    }
    with replacing(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays)


def load_sounds(path: Path) -> AnnotatedSounds:
    with np.load(path) as arrays:
        sample_cuts, hop_cuts, window_cuts = arrays["sizes"].cumsum(axis=0)[:-1].T
        samples = np.split(arrays["samples"], sample_cuts)
        sounding = np.split(arrays["sounding"], hop_cuts)
        teacher_outputs = np.split(arrays[_TEACHER_KEY], window_cuts)
        rms = arrays["rms"].tolist()
        labels = arrays["labels"].tolist()
        unsure = [tuple(joined.split()) for joined in arrays["unsure"].tolist()]
        origins = arrays["origins"].tolist()
    sounds = list(map(Sound, samples, sounding, rms, labels, unsure, origins))
    return AnnotatedSounds(sounds, teacher_outputs)
