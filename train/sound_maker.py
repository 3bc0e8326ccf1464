"""Makes sounds for scenes from clips: cut out, altered, and joined by synthetic ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from aedstream.labels.dataset import BACKGROUND
from aedstream.labels.energy import find_sounding
from aedstream.model.features import RelativeMelSpec
from aedstream.sources.files import read_audio
from aedstream.sources.synthesis import log_uniform
from aedstream.training.data import synthetic
from aedstream.training.data.sounds import FULL_SCALE, Sound, alter, cut

from .corpus import LABELS, Clip, draw_probabilities

SPEC = RelativeMelSpec()

_BACKGROUND_S = 10
_BACKGROUND_SHARES = {"roomtone": 0.2, "ambience": 0.3, "music": 0.15, "steady": 0.1, "hum": 0.25}
_STEADY_BACKGROUNDS = ("engine", "rain", "vacuum_cleaner", "washing_machine", "wind", "crickets")
# These may sound all through a clip.
_STEADY = (
    "applause",
    "siren",
    "airplane",
    "chainsaw",
    "crickets",
    "engine",
    "helicopter",
    "machine",
    "microwave",
    "music",
    "ambience",
    "rain",
    "running_water",
    "sea_waves",
    "train",
    "vacuum_cleaner",
    "washing_machine",
    "wind",
)
# The share of a label's sounds that are synthetic.
_SYNTHETIC_SHARES = {
    "alarm": 0.35,
    "siren": 0.3,
    "knock": 0.08,
    "applause": 0.12,
    "clatter": 1.0,
    "machine": 1.0,
}
# All the distractors together get as many sounds as this many targets.
_DISTRACTOR_RATIO = 20
# Distractors that homes are full of get this many times an ordinary label's share.
_EMPHASIS = {
    "other": 14,
    "household": 7,
    "music": 3,
    "jingle": 3,
    "drawer": 3,
    "dishes": 2,
    "microwave": 2,
    "door": 2,
    "clatter": 2,
    "machine": 2,
    "ambience": 2,
    "warped": 12,
    "rummage": 12,
}
# Distractors that have no clips of their own.
_INVENTED = ("clatter", "machine", "warped", "rummage")
_NOT_WARPED = ("household", "rooms", "roomtone")
# What a rummage is made from.
_HANDLED = (
    "brushing_teeth",
    "clock_tick",
    "crackling_fire",
    "dishes",
    "door",
    "drawer",
    "drinking_sipping",
    "microwave",
    "mouse_click",
    "other",
    "pouring_water",
    "water_drops",
)
# The share of a label's short sounds that are repeated.
_REPEAT_SHARES = {"footsteps": 0.6, "other": 0.4, "dishes": 0.4, "drawer": 0.2, "household": 0.15}
_SHORT_FRAMES = 50
# Household clips that never pass this level are left out.
_SILENT_PEAK = 10 ** (-55 / 20)
_IN_A_ROOM_SHARE = 0.5
# Many crying babies were recorded at 8 kHz, so this share of all sounds loses its treble too.
_NARROW_SHARE = 0.13
# The start of a room's response that counts as direct sound: 2.5 ms.
_DIRECT_SAMPLES = 40


@cache
def _load(path: Path) -> np.ndarray:
    return read_audio(path, SPEC.sample_rate_hz)


def _speed_spread(label: str) -> float:
    """The standard deviation of the log of a sound's speed."""
    if label == "speech":
        return 0.08
    if label in LABELS:
        return 0.15
    return 0.22


class SoundMaker:
    """With variety, sounds are altered heavily and synthetic ones join them."""

    def __init__(self, clips: Sequence[Clip], seed: int, *, variety: bool) -> None:
        self._rng = np.random.default_rng(seed)
        self._variety = variety
        self._clips = defaultdict(list)
        for clip in clips:
            if clip.label != "household" or np.abs(_load(clip.path)).max() > _SILENT_PEAK:
                self._clips[clip.label].append(clip)
        self._probabilities = {
            label: draw_probabilities(of_label) for label, of_label in self._clips.items()
        }

    def make(self, per_label: int) -> list[Sound]:
        """per_label sounds for each target, and distractors and backgrounds in proportion."""
        labels = []
        for label in LABELS:
            labels += [label] * per_label
        weights = self._distractor_weights()
        total = sum(weights.values())
        for label, weight in weights.items():
            labels += [label] * round(_DISTRACTOR_RATIO * per_label * weight / total)
        sounds = [self.sound(label) for label in tqdm(labels, "sounds", mininterval=5)]
        backgrounds = [self.background() for _ in range(per_label)]
        return sounds + backgrounds

    def _distractor_weights(self) -> dict[str, float]:
        """A label with few clips gets less than its share."""
        enough_clips = 12 if self._variety else 4
        weights: dict[str, float] = {}
        for label, clips in self._clips.items():
            if label not in (*LABELS, "rooms", "roomtone"):
                weights[label] = _EMPHASIS.get(label, 1) * min(1, len(clips) / enough_clips)
        if self._variety:
            for label in _INVENTED:
                weights[label] = _EMPHASIS[label]
        return weights

    def _draw_path(self, label: str) -> Path:
        index = self._rng.choice(len(self._clips[label]), p=self._probabilities[label])
        return self._clips[label][index].path

    def _draw_samples(self, label: str) -> np.ndarray:
        return _load(self._draw_path(label))

    def sound(self, label: str) -> Sound:
        rng = self._rng
        samples, origin = self._source_audio(label)
        sounding = find_sounding(samples, SPEC.hop_samples, steady=label in _STEADY)
        is_short = sounding.sum() < _SHORT_FRAMES
        if self._variety and is_short and rng.random() < _REPEAT_SHARES.get(label, 0):
            samples = self._repeat(samples, sounding, label)
            sounding = find_sounding(samples, SPEC.hop_samples, steady=False)
        samples, sounding = cut(rng, samples, sounding, SPEC)
        room = self._room() if rng.random() < _IN_A_ROOM_SHARE else None
        if not self._variety:
            return alter(rng, samples, sounding, label, SPEC, room=room)

        speed = np.exp(_speed_spread(label) * np.clip(rng.normal(), -2.2, 2.2))
        top_hz = rng.uniform(3400, 4000) if rng.random() < _NARROW_SHARE else np.inf
        sound = alter(
            rng, samples, sounding, label, SPEC, speed=speed, depth_db=3.5, top_hz=top_hz, room=room
        )
        return replace(sound, origin=origin)

    def _source_audio(self, label: str) -> tuple[np.ndarray, str]:
        """Return samples to cut a sound from, and their clip's path if they are of one clip."""
        rng = self._rng
        if self._variety and rng.random() < _SYNTHETIC_SHARES.get(label, 0):
            return synthetic.MAKERS[label](rng).astype(np.float32), ""
        if label == "warped":
            return self._warped(), ""
        if label == "rummage":
            return self._rummage(), ""
        path = self._draw_path(label)
        n_skipped = rng.integers(SPEC.hop_samples // 4)
        return _load(path)[n_skipped:], str(path)

    def _warped(self) -> np.ndarray:
        """A distractor up to an octave away, and maybe backwards: a sound that no clip holds."""
        rng = self._rng
        labels = [label for label in self._clips if label not in (*LABELS, *_NOT_WARPED)]
        samples = self._draw_samples(rng.choice(labels))[: 8 * SPEC.sample_rate_hz]
        octaves = rng.uniform(0.3, 1.1) * rng.choice([-1, 1])
        if rng.random() < 0.3:
            samples = samples[::-1]
        return self._at_speed(samples, 2**octaves)

    def _rummage(self) -> np.ndarray:
        """Things being handled, as in a kitchen: scraps of a few clips, in or out of rhythm."""
        rng = self._rng
        available = [label for label in _HANDLED if label in self._clips]
        scraps = [self._scrap(label) for label in rng.choice(available, rng.integers(1, 4))]
        spacing_s = log_uniform(rng, 0.05, 0.5)
        jitter = rng.choice([0.08, 0.4, 0.9])
        out = np.zeros(4 * SPEC.sample_rate_hz, np.float32)
        start = 0
        while start < out.size:
            scrap = scraps[rng.integers(len(scraps))][: out.size - start]
            decay = np.exp(-np.arange(scrap.size) / SPEC.sample_rate_hz * log_uniform(rng, 1, 30))
            out[start : start + scrap.size] += scrap * decay * log_uniform(rng, 0.15, 1)
            start += self._spacing_samples(spacing_s, jitter) + 1
        return out

    def _scrap(self, label: str) -> np.ndarray:
        """Up to a second of one sound, at another speed."""
        samples = self._draw_samples(label)
        sounding = find_sounding(samples, SPEC.hop_samples, steady=False)
        piece, _ = cut(self._rng, samples, sounding, SPEC)
        return self._at_speed(piece[: SPEC.sample_rate_hz], log_uniform(self._rng, 0.6, 1.6))

    def _spacing_samples(self, spacing_s: float, jitter: float) -> int:
        return round(spacing_s * np.exp(self._rng.normal(0, jitter)) * SPEC.sample_rate_hz)

    def _altered_samples(self, samples: np.ndarray, speed: float, depth_db: float) -> np.ndarray:
        """As int16. alter wants marks and a label, which are not needed here."""
        sound = alter(
            self._rng, samples, np.ones(1, bool), "", SPEC, speed=speed, depth_db=depth_db
        )
        return sound.samples

    def _at_speed(self, samples: np.ndarray, speed: float) -> np.ndarray:
        return self._altered_samples(samples, speed, depth_db=4) / np.float32(FULL_SCALE)

    def _repeat(self, samples: np.ndarray, sounding: np.ndarray, label: str) -> np.ndarray:
        """Turn a step into a walk, or a clunk into a rummage, so that rhythm alone says little."""
        rng = self._rng
        piece, _ = cut(rng, samples, sounding, SPEC)
        if label == "footsteps":
            spacing_s = rng.uniform(0.28, 0.6)
            jitter = 0.07
        else:
            spacing_s = log_uniform(rng, 0.1, 0.6)
            jitter = rng.choice([0.1, 0.7])
        out = np.zeros(5 * SPEC.sample_rate_hz, np.float32)
        start = 0
        for _ in range(rng.integers(3, 14)):
            copy = self._altered_samples(piece, rng.uniform(0.92, 1.08), depth_db=2)
            gain = np.float32(rng.uniform(0.4, 1) / FULL_SCALE)
            space = out[start : start + copy.size]
            space += copy[: space.size] * gain
            start += self._spacing_samples(spacing_s, jitter)
        return out

    def _room(self) -> np.ndarray:
        """An impulse response, from its direct sound on."""
        room = self._draw_samples("rooms")
        first = np.argmax(np.abs(room) > 0.3 * np.abs(room).max())
        room = room[first:].copy()
        if self._variety:
            room[_DIRECT_SAMPLES:] *= 10 ** self._rng.uniform(-0.7, 0.2)  # nearer or farther
            room *= np.exp(-np.arange(room.size) / SPEC.sample_rate_hz * self._rng.exponential(3))
        return room

    def background(self) -> Sound:
        rng = self._rng
        kind = rng.choice(list(_BACKGROUND_SHARES), p=list(_BACKGROUND_SHARES.values()))
        if kind == "hum":
            samples = synthetic.hum(rng, _BACKGROUND_S)
        elif kind == "steady":
            samples = self._recorded_background(rng.choice(_STEADY_BACKGROUNDS))
        else:
            samples = self._recorded_background(kind)
        sounding = np.ones(samples.size // SPEC.hop_samples, bool)
        if not self._variety:
            return alter(rng, samples, sounding, BACKGROUND, SPEC)
        speed = rng.uniform(0.7, 1.22)
        return alter(rng, samples, sounding, BACKGROUND, SPEC, speed=speed, depth_db=4)

    def _recorded_background(self, label: str) -> np.ndarray:
        """A clip, looped from a random place, over a faint hum."""
        n_samples = _BACKGROUND_S * SPEC.sample_rate_hz
        clip = self._draw_samples(label)
        if clip.size < n_samples:
            clip = np.concatenate([clip, clip[::-1]])
        samples = clip.take(self._rng.integers(clip.size) + np.arange(n_samples), mode="wrap")
        return samples + synthetic.hum(self._rng, _BACKGROUND_S) * (0.03 * samples.std() + 1e-6)
