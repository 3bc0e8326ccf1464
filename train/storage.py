"""Annotated sounds on disk, so that a recipe can resume."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from aedstream.safe_files import replacing
from aedstream.training.data.sounds import Sound

from .teacher import AnnotatedSounds


def _save_joined(path: Path, arrays: Sequence[np.ndarray]) -> None:
    """Without a second copy in memory."""
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    np.concatenate(arrays, out=open_memmap(path, "w+", arrays[0].dtype, shape))


def save_sounds(path: Path, annotated: AnnotatedSounds) -> None:
    """Arrays are joined end to end. sizes (sound, 3) has the lengths that cut them apart again.

    The two large ones lie beside path, so that they can be mapped into memory.
    """
    sounds = annotated.sounds
    sizes = []
    for sound, outputs in zip(sounds, annotated.teacher_outputs, strict=True):
        sizes.append((sound.samples.size, sound.sounding.size, len(outputs)))
    _save_joined(path.with_suffix(".samples.npy"), [sound.samples for sound in sounds])
    _save_joined(path.with_suffix(".teacher.npy"), annotated.teacher_outputs)
    arrays = {
        "sounding": np.concatenate([sound.sounding for sound in sounds]),
        "sizes": np.array(sizes),
        "rms": np.array([sound.rms for sound in sounds]),
        "labels": np.array([sound.label for sound in sounds]),
        "origins": np.array([sound.origin for sound in sounds]),
        "sustains": np.array([sound.sustains for sound in sounds]),
    }
    with replacing(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays)


def _mapped(path: Path, suffix: str) -> np.ndarray:
    return np.asarray(np.load(path.with_suffix(suffix), mmap_mode="r"))


def load_sounds(path: Path) -> AnnotatedSounds:
    with np.load(path) as file:
        arrays = dict(file)
    sample_cuts, hop_cuts, window_cuts = arrays["sizes"].cumsum(axis=0)[:-1].T
    samples = np.split(_mapped(path, ".samples.npy"), sample_cuts)
    sounding = np.split(arrays["sounding"], hop_cuts)
    sounds = []
    for i, label in enumerate(arrays["labels"].tolist()):
        sound = Sound(
            samples=samples[i],
            sounding=sounding[i],
            rms=float(arrays["rms"][i]),
            label=label,
            origin=str(arrays["origins"][i]),
            sustains=str(arrays["sustains"][i]),
        )
        sounds.append(sound)
    return AnnotatedSounds(sounds, np.split(_mapped(path, ".teacher.npy"), window_cuts))
