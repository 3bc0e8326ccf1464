"""Banks of sounds on disk, so that a recipe can resume."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aedstream.safe_files import replacing
from aedstream.training.data.sounds import Sound


def save_bank(path: Path, sounds: Sequence[Sound], lessons: Sequence[np.ndarray]) -> None:
    with replacing(path) as partial:
        np.savez(
            partial,
            samples=np.concatenate([sound.samples for sound in sounds]),
            sounding=np.concatenate([sound.sounding for sound in sounds]),
            lessons=np.concatenate(lessons),
            sizes=[
                (s.samples.size, s.sounding.size, len(rows))
                for s, rows in zip(sounds, lessons, strict=True)
            ],
            rms=[sound.rms for sound in sounds],
            labels=[sound.label for sound in sounds],
            unsure=[" ".join(sound.unsure) for sound in sounds],
            origins=[sound.origin for sound in sounds],
        )


def load_bank(path: Path) -> tuple[list[Sound], list[np.ndarray]]:
    with np.load(path) as bank:
        ends = bank["sizes"].cumsum(axis=0)[:-1].T
        samples, sounding, lessons = (
            np.split(bank[name], cuts)
            for name, cuts in zip(("samples", "sounding", "lessons"), ends, strict=True)
        )
        unsure = [tuple(labels.split()) for labels in bank["unsure"].tolist()]
        rms, labels, origins = (bank[name].tolist() for name in ("rms", "labels", "origins"))
    fields = samples, sounding, rms, labels, unsure, origins
    return [Sound(*values) for values in zip(*fields, strict=True)], lessons
