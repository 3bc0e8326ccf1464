"""Sounds on disk, so that a recipe can resume."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aedstream.safe_files import replacing
from aedstream.training.data.sounds import Sound


def save_sounds(path: Path, sounds: Sequence[Sound]) -> None:
    """Arrays are joined end to end. sizes (sound, 2) has the lengths that cut them apart again.

    The samples lie beside path, so that they can be mapped into memory.
    """
    np.save(path.with_suffix(".samples.npy"), np.concatenate([sound.samples for sound in sounds]))
    arrays = {
        "sounding": np.concatenate([sound.sounding for sound in sounds]),
        "sizes": np.array([(sound.samples.size, sound.sounding.size) for sound in sounds]),
        "rms": np.array([sound.rms for sound in sounds]),
        "labels": np.array([sound.label for sound in sounds]),
        "unsure": np.array([" ".join(sound.unsure) for sound in sounds]),
        "origins": np.array([sound.origin for sound in sounds]),
        "sustains": np.array([sound.sustains for sound in sounds]),
    }
    with replacing(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays)


def load_sounds(path: Path) -> list[Sound]:
    with np.load(path) as file:
        arrays = dict(file)
    sample_cuts, hop_cuts = arrays["sizes"].cumsum(axis=0)[:-1].T
    mapped = np.asarray(np.load(path.with_suffix(".samples.npy"), mmap_mode="r"))
    samples = np.split(mapped, sample_cuts)
    sounding = np.split(arrays["sounding"], hop_cuts)
    sounds = []
    for i, label in enumerate(arrays["labels"].tolist()):
        sound = Sound(
            samples=samples[i],
            sounding=sounding[i],
            rms=float(arrays["rms"][i]),
            label=label,
            unsure=tuple(arrays["unsure"][i].item().split()),
            origin=arrays["origins"][i].item(),
            sustains=arrays["sustains"][i].item(),
        )
        sounds.append(sound)
    return sounds
