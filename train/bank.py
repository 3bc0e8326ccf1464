"""Turns clips into a bank of altered sounds, each with YAMNet's opinion of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from aedstream.labels.energy import find_sounding
from aedstream.model.features import RelativeMelSpec
from aedstream.sources.files import read_audio
from aedstream.sources.synthesis import log_uniform
from aedstream.training.data import synthetic
from aedstream.training.data.sounds import Sound, alter, cut

from .corpus import LABELS, Clip, balance
from .teacher import WINDOW_SAMPLES, Yamnet

SPEC = RelativeMelSpec()
LESSON_HOP_FRAMES = 48
_BACKGROUND_S = 10
_BACKGROUND_SHARES = {"roomtone": 0.2, "ambience": 0.3, "music": 0.15, "steady": 0.1, "hum": 0.25}
_STEADY = (
    "applause", "siren", "airplane", "chainsaw", "crickets", "engine", "helicopter", "machine",
    "microwave", "music", "ambience", "rain", "running_water", "sea_waves", "train",
    "vacuum_cleaner", "washing_machine", "wind",
)  # fmt: skip
_STEADY_BACKGROUNDS = ("engine", "rain", "vacuum_cleaner", "washing_machine", "wind", "crickets")
_SYNTHETIC_SHARES = {
    "alarm": 0.35,
    "siren": 0.3,
    "knock": 0.08,
    "applause": 0.12,
    "clatter": 1.0,
    "machine": 1.0,
}
# Distractors that homes are full of get this many times an ordinary label's share.
_EMPHASIS = {
    "other": 14, "household": 7, "music": 3, "jingle": 3, "drawer": 3, "dishes": 2, "microwave": 2,
    "door": 2, "clatter": 2, "machine": 2, "ambience": 2, "warped": 12, "rummage": 12,
}  # fmt: skip
# Nobody labelled what is in these, so they are not trusted to lack a sound that YAMNet hears.
_UNLABELLED = ("household", "other", "ambience", "music", "background", "warped")
_NOT_WARPED = ("household", "rooms", "roomtone")
_HANDLED = (
    "brushing_teeth", "clock_tick", "crackling_fire", "dishes", "door", "drawer",
    "drinking_sipping", "microwave", "mouse_click", "other", "pouring_water", "water_drops",
)  # fmt: skip
_REPEAT_SHARES = {"footsteps": 0.6, "other": 0.4, "dishes": 0.4, "drawer": 0.2, "household": 0.15}
_SHORT_HOPS = 50
_SILENT_PEAK = 10 ** (-55 / 20)


@cache
def _load(path: Path) -> np.ndarray:
    return read_audio(path, SPEC.sample_rate_hz)


class BankMaker:
    """With variety, sounds are altered heavily and synthetic ones join them."""

    def __init__(self, clips: Sequence[Clip], seed: int, *, variety: bool) -> None:
        self._rng, self._variety = np.random.default_rng(seed), variety
        self._clips = defaultdict(list)
        for clip in clips:
            if clip.label != "household" or np.abs(_load(clip.path)).max() > _SILENT_PEAK:
                self._clips[clip.label].append(clip)
        self._weights = {label: balance(group) for label, group in self._clips.items()}

    def make(self, per_label: int) -> list[Sound]:
        """per_label sounds for each target, and distractors and backgrounds in proportion."""
        counts = dict.fromkeys(LABELS, per_label)
        shares = {
            label: _EMPHASIS.get(label, 1) * min(1, len(clips) / (12 if self._variety else 4))
            for label, clips in self._clips.items()
            if label not in (*LABELS, "rooms", "roomtone")
        }
        if self._variety:
            shares |= {
                label: _EMPHASIS[label] for label in ("clatter", "machine", "warped", "rummage")
            }
        total = sum(shares.values())
        counts |= {label: round(20 * per_label * share / total) for label, share in shares.items()}
        labels = [label for label, count in counts.items() for _ in range(count)]
        sounds = [self.sound(label) for label in tqdm(labels, "sounds", mininterval=5)]
        return sounds + [self.background() for _ in range(per_label)]

    def _choose(self, label: str) -> Path:
        index = self._rng.choice(len(self._clips[label]), p=self._weights[label])
        return self._clips[label][index].path

    def _draw(self, label: str) -> np.ndarray:
        return _load(self._choose(label))

    def sound(self, label: str) -> Sound:
        rng, origin = self._rng, ""
        if self._variety and rng.random() < _SYNTHETIC_SHARES.get(label, 0):
            samples = synthetic.MAKERS[label](rng).astype(np.float32)
        elif label in ("warped", "rummage"):
            samples = self._warped() if label == "warped" else self._rummage()
        else:
            path = self._choose(label)
            samples, origin = _load(path)[rng.integers(SPEC.hop_samples // 4) :], str(path)
        sounding = find_sounding(samples, SPEC.hop_samples, steady=label in _STEADY)
        if (
            self._variety
            and sounding.sum() < _SHORT_HOPS
            and rng.random() < _REPEAT_SHARES.get(label, 0)
        ):
            samples = self._repeat(samples, sounding, label)
            sounding = find_sounding(samples, SPEC.hop_samples, steady=False)
        samples, sounding = cut(rng, samples, sounding, SPEC)
        room = self._room() if rng.random() < 0.5 else None
        if not self._variety:
            return alter(rng, samples, sounding, label, SPEC, room=room)
        spread = 0.08 if label == "speech" else 0.15 if label in LABELS else 0.22
        speed = np.exp(spread * np.clip(rng.normal(), -2.2, 2.2))
        # Many crying babies were recorded at 8 kHz, so other sounds must be heard that way too.
        top_hz = rng.uniform(3400, 4000) if rng.random() < 0.13 else np.inf
        sound = alter(
            rng, samples, sounding, label, SPEC, speed=speed, depth_db=3.5, top_hz=top_hz, room=room
        )
        return replace(sound, origin=origin)

    def _warped(self) -> np.ndarray:
        """A distractor up to an octave away, and maybe backwards: a sound that no clip holds."""
        rng = self._rng
        labels = [label for label in self._clips if label not in (*LABELS, *_NOT_WARPED)]
        samples = self._draw(rng.choice(labels))[: 8 * SPEC.sample_rate_hz]
        speed = 2 ** (rng.uniform(0.3, 1.1) * rng.choice([-1, 1]))
        return self._respeed(samples[:: -1 if rng.random() < 0.3 else 1], speed)

    def _rummage(self) -> np.ndarray:
        """Things being handled, as in a kitchen: scraps of a few clips, in or out of rhythm."""
        rng, scraps = self._rng, []
        for label in rng.choice([x for x in _HANDLED if x in self._clips], rng.integers(1, 4)):
            clip = self._draw(label)
            scrap = cut(rng, clip, find_sounding(clip, SPEC.hop_samples, steady=False), SPEC)[0]
            scraps.append(self._respeed(scrap[: SPEC.sample_rate_hz], log_uniform(rng, 0.6, 1.6)))
        out, start = np.zeros(4 * SPEC.sample_rate_hz, np.float32), 0
        spacing_s, jitter = log_uniform(rng, 0.05, 0.5), rng.choice([0.08, 0.4, 0.9])
        while start < out.size:
            scrap = scraps[rng.integers(len(scraps))][: out.size - start]
            decay = np.exp(-np.arange(scrap.size) / SPEC.sample_rate_hz * log_uniform(rng, 1, 30))
            out[start : start + scrap.size] += scrap * decay * log_uniform(rng, 0.15, 1)
            start += round(spacing_s * np.exp(rng.normal(0, jitter)) * SPEC.sample_rate_hz) + 1
        return out

    def _respeed(self, samples: np.ndarray, speed: float) -> np.ndarray:
        sound = alter(self._rng, samples, np.ones(1, bool), "", SPEC, speed=speed, depth_db=4)
        return sound.samples / np.float32(32767)

    def _repeat(self, samples: np.ndarray, sounding: np.ndarray, label: str) -> np.ndarray:
        """Turn a step into a walk, or a clunk into a rummage, so that rhythm alone says little."""
        rng = self._rng
        piece = cut(rng, samples, sounding, SPEC)[0]
        is_walk = label == "footsteps"
        spacing_s = rng.uniform(0.28, 0.6) if is_walk else log_uniform(rng, 0.1, 0.6)
        jitter = 0.07 if is_walk else rng.choice([0.1, 0.7])
        out, start = np.zeros(5 * SPEC.sample_rate_hz, np.float32), 0
        for _ in range(rng.integers(3, 14)):
            blow = alter(
                rng,
                piece,
                sounding[:1] | True,
                label,
                SPEC,
                speed=rng.uniform(0.92, 1.08),
                depth_db=2,
            )
            room_left = out[start : start + blow.samples.size]
            room_left += blow.samples[: room_left.size] * np.float32(rng.uniform(0.4, 1) / 32767)
            start += round(spacing_s * np.exp(rng.normal(0, jitter)) * SPEC.sample_rate_hz)
        return out

    def _room(self) -> np.ndarray:
        room = self._draw("rooms")
        room = room[np.argmax(np.abs(room) > 0.3 * np.abs(room).max()) :].copy()
        if self._variety:
            room[40:] *= 10 ** self._rng.uniform(-0.7, 0.2)  # nearer or farther
            room *= np.exp(-np.arange(room.size) / SPEC.sample_rate_hz * self._rng.exponential(3))
        return room

    def background(self) -> Sound:
        rng, n_samples = self._rng, _BACKGROUND_S * SPEC.sample_rate_hz
        kind = rng.choice(list(_BACKGROUND_SHARES), p=list(_BACKGROUND_SHARES.values()))
        if kind == "hum":
            samples = synthetic.hum(rng, _BACKGROUND_S)
        else:
            clip = self._draw(rng.choice(_STEADY_BACKGROUNDS) if kind == "steady" else kind)
            clip = np.concatenate([clip, clip[::-1]]) if clip.size < n_samples else clip
            samples = clip.take(rng.integers(clip.size) + np.arange(n_samples), mode="wrap")
            samples = samples + synthetic.hum(rng, _BACKGROUND_S) * (0.03 * samples.std() + 1e-6)
        marks = np.ones(n_samples // SPEC.hop_samples, bool)
        speed, depth_db = (rng.uniform(0.7, 1.22), 4) if self._variety else (1, 0)
        return alter(rng, samples, marks, "background", SPEC, speed=speed, depth_db=depth_db)


def consult(sounds: Sequence[Sound], yamnet: Yamnet) -> tuple[list[Sound], list[np.ndarray]]:
    """Return the sounds with their unsure classes marked, and a lesson for each 0.48 s of each."""
    rng, hop = np.random.default_rng(0), LESSON_HOP_FRAMES * SPEC.hop_samples
    marked, lessons = [], []
    for sound in tqdm(sounds, "teacher", mininterval=5):
        samples = np.pad(sound.samples * np.float32(0.3 / 32767), (hop // 4, WINDOW_SAMPLES))
        samples += rng.standard_normal(samples.size, np.float32) * 1e-4
        heard, rows = set(), []
        for start in range(0, max(1, sound.samples.size - hop), hop):
            scores = yamnet.scores(samples[start : start + WINDOW_SAMPLES])
            heard |= {label for label, score in scores.items() if score > 0.5}
            rows.append(yamnet.lesson())
        if sound.label not in _UNLABELLED:
            heard &= (
                {"speech"} if sound.label not in ("baby_cry", "laugh", "cough", "sneeze") else set()
            )
        marked.append(replace(sound, unsure=tuple(sorted(heard - {sound.label}))))
        lessons.append(np.array(rows))
    return marked, lessons
