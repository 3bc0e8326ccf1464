"""Plays sounds one after another in a simulated home: held-out room tone, and held-out rooms."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aedstream.labels.energy import find_sounding
from aedstream.labels.spans import Span
from aedstream.sources.files import write_clip
from aedstream.training.data.sounds import FULL_SCALE, alter, cut
from train.corpus import Clip
from train.library import SPEC, load
from train.peer import RATE_HZ
from train.synthesis.parts import at_unit_rms

from .audio import read_labelled

_ROOM_TONE_RMS = 10 ** (-55 / 20)
# The standard deviations of the log of a sound's speed, and of the filter that it comes through.
_SPEED_SPREAD = 0.02
_FILTER_DEPTH_DB = 2.0
_LEAD_S = 2.0


class Take(NamedTuple):
    label: str
    samples: np.ndarray


def cut_take(rng: np.random.Generator, clip: Clip, label: str = "") -> Take:
    """One of a clip's events, or a run of them."""
    samples = load(clip.path)
    sounding = find_sounding(samples, SPEC.hop_samples, steady=False)
    piece, _ = cut(rng, samples, sounding, SPEC)
    return Take(label or clip.label, piece)


class Home:
    """Each time that a sound is played, it has another place, filter, speed and level."""

    def __init__(self, held_out: Sequence[Clip], rng: np.random.Generator) -> None:
        self._rng = rng
        self._rooms = read_labelled(held_out, "rooms")
        tones = read_labelled(held_out, "roomtone")
        self._tone = _ROOM_TONE_RMS * at_unit_rms(tones[rng.integers(len(tones))])

    def record(
        self,
        path: Path,
        takes: Iterable[Take],
        *,
        gap_s: tuple[float, float],
        snr_db: tuple[float, float],
    ) -> list[Span]:
        """Write the takes as a WAV file, and return where they are."""
        rng = self._rng
        pieces = [np.zeros(round(_LEAD_S * RATE_HZ), np.float32)]
        now_s = _LEAD_S
        spans = []
        for take in takes:
            samples, sounding_s = self._play(take, rng.uniform(*snr_db))
            gap = np.zeros(round(rng.uniform(*gap_s) * RATE_HZ), np.float32)
            spans.append(Span(now_s, now_s + sounding_s, take.label))
            pieces += [samples, gap]
            now_s += (samples.size + gap.size) / RATE_HZ
        recording = np.concatenate(pieces)
        recording += self._room_tone(recording.size)
        write_clip(path, recording, RATE_HZ)
        return spans

    def _room_tone(self, n_samples: int) -> np.ndarray:
        """It plays back and forth, and turns at random places.

        In a plain loop, any tick in it would come like clockwork, as a flat battery's chirp does.
        """
        pieces = []
        n_made = 0
        position = 0
        while n_made < n_samples:
            turn = int(self._rng.integers(self._tone.size))
            pieces.append(self._tone[position : turn : 1 if turn > position else -1])
            n_made += pieces[-1].size
            position = turn
        return np.concatenate(pieces)[:n_samples]

    def _play(self, take: Take, snr_db: float) -> tuple[np.ndarray, float]:
        """Return the samples, and how long the sound lasts without its echo."""
        rng = self._rng
        speed = np.exp(rng.normal(0, _SPEED_SPREAD))
        sounding = find_sounding(take.samples, SPEC.hop_samples, steady=True)
        room = self._rooms[rng.integers(len(self._rooms))]
        sound = alter(
            rng,
            take.samples,
            sounding,
            take.label,
            SPEC,
            speed=speed,
            depth_db=_FILTER_DEPTH_DB,
            room=room,
        )
        gain = min(_ROOM_TONE_RMS * 10 ** (snr_db / 20) / sound.rms, 1 / FULL_SCALE)
        return sound.samples * np.float32(gain), take.samples.size / speed / RATE_HZ
