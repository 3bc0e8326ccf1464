"""Turns a user's audio into altered sounds, in folds that share no recording of a label."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from ...labels.dataset import BACKGROUND
from ...labels.energy import GAP_FRAMES, find_sounding, find_spans, hop_power
from ...model.features import SILENCE_RMS
from . import synthetic
from .audio import Excerpt, TrainingAudio
from .negatives import is_akin
from .scenes import Mixer
from .sounds import Sound, alter, cut

N_FOLDS = 5
# Where only one fold is held out, it is this one. It has a recording of every label.
HELD_OUT_FOLD = 0
TRAINING_FOLDS = range(1, N_FOLDS)
# With fewer files than this, a label's single events are held out instead of whole files.
MIN_FILES_TO_HOLD_OUT = 3
_EVERY_FOLD = -1
# A group's share of the copies grows with its examples, but far more slowly.
_GROUP_SIZE_EXPONENT = -0.7

# Some copies keep this much of what lay around them, so that a jump in the noise is no clue.
_CONTEXT_FRAMES = 60
_CONTEXT_SHARE = 0.4
# At strength 1: how often a copy is put in a room, the spread of its log speed, and of its tone.
_ROOM_SHARE = 0.45
_SPEED_SPREAD = 0.08
_MAX_SPEED_DEVIATIONS = 2.2
_TONE_DEPTH_DB = 3
# This share of the distractors is marked as a steady sound would be.
_STEADY_SHARE = 0.3

_BACKGROUND_FRAMES = 1000
_MIN_BACKGROUNDS = 10
# This share of the backgrounds comes from the user's audio, if that has any.
_RECORDED_BACKGROUND_SHARE = 0.3
_SYNTHETIC_BACKGROUNDS = (synthetic.machine, synthetic.hum, synthetic.ambience, synthetic.tune)
_SYNTHETIC_BACKGROUND_SHARES = (0.15, 0.2, 0.4, 0.25)
_MIN_UNMARKED_FRAMES = 50
# In a clip, what is not this many times weaker than the sound is probably the sound, dying away.
_QUIET_POWER_RATIO = 50


@dataclass(frozen=True)
class _Example:
    """unsure names the other labels in it. Examples of one group go to one fold."""

    samples: np.ndarray
    sounding: np.ndarray
    unsure: tuple[str, ...]
    group: int


class _FoldedSound(NamedTuple):
    fold: int
    sound: Sound


def _with_context(spans: np.ndarray, n_hops: int) -> np.ndarray:
    """Widen spans (event, 2), though never into each other."""
    previous_offsets = np.r_[0, spans[:-1, 1]]
    next_onsets = np.r_[spans[1:, 0], n_hops]
    firsts = np.maximum(spans[:, 0] - _CONTEXT_FRAMES, previous_offsets)
    lasts = np.minimum(spans[:, 1] + _CONTEXT_FRAMES, next_onsets)
    return np.column_stack([firsts, lasts])


def _examples(audio: TrainingAudio, c: int) -> list[_Example]:
    """A group is a file. With too few files to hold one out, it is a single event."""
    by_file = audio.n_files(c) >= MIN_FILES_TO_HOLD_OUT
    hop = audio.spec.hop_samples
    examples: list[_Example] = []
    for excerpt in audio.excerpts:
        spans = find_spans(excerpt.marks[:, c], GAP_FRAMES)
        if not len(spans):
            continue
        if by_file and excerpt.is_clip:
            stretches = np.array([[0, len(excerpt.marks)]])
        else:
            stretches = _with_context(spans, len(excerpt.marks))
        for first, last in stretches:
            marks = excerpt.marks[first:last]
            others = [audio.labels[k] for k in np.flatnonzero(marks.any(axis=0)) if k != c]
            group = excerpt.file if by_file else len(examples)
            samples = excerpt.samples[first * hop : last * hop]
            examples.append(_Example(samples, marks[:, c], tuple(others), group))
    return examples


def _unmarked(excerpt: Excerpt, hop: int) -> Iterator[np.ndarray]:
    """Stretches that hold none of the labels, and are not digital silence."""
    is_marked = excerpt.marks.any(axis=1)
    is_near_a_mark = ndimage.maximum_filter1d(is_marked, GAP_FRAMES + 1)
    power = hop_power(excerpt.samples, hop)
    for first, last in find_spans(~is_near_a_mark, 1):
        level = power[first:last]
        is_clear = (
            not excerpt.is_clip or level.mean() < power[is_marked].mean() / _QUIET_POWER_RATIO
        )
        is_audible = np.median(level) > SILENCE_RMS**2 / 4
        if last - first >= _MIN_UNMARKED_FRAMES and is_audible and is_clear:
            yield excerpt.samples[first * hop : last * hop]


def _deal_folds(groups: Sequence[int], c: int) -> dict[int, int]:
    """From group to fold. The first is held out. Where the rest begin depends on the class."""
    if len(groups) == 1:
        return {groups[0]: _EVERY_FOLD}
    order = [HELD_OUT_FOLD, *np.roll(TRAINING_FOLDS, -2 * c).tolist()]
    return {group: order[i % N_FOLDS] for i, group in enumerate(groups)}


class AugmentedSounds:
    """per_label altered copies of each label's examples, with distractors and backgrounds.

    strength scales the changes of speed and tone, and how often there is a room.
    """

    def __init__(
        self, audio: TrainingAudio, rng: np.random.Generator, per_label: int, strength: float = 1
    ) -> None:
        self.audio = audio
        self._rng = rng
        self._strength = strength
        self._spec = audio.spec
        self._sounds: list[_FoldedSound] = []
        self._n_groups: list[int] = []
        for c in tqdm(range(len(audio.labels)), "altering", unit="label", disable=None):
            self._add_class(c, per_label)

        unmarked = []
        unmarked_outside_clips = []
        for excerpt in audio.excerpts:
            stretches = list(_unmarked(excerpt, self._spec.hop_samples))
            unmarked += stretches
            if not excerpt.is_clip:
                unmarked_outside_clips += stretches
        self._add_synthetic_distractors(per_label)
        if unmarked_outside_clips:
            self._add_recorded_distractors(unmarked_outside_clips, 2 * per_label)
        for _ in range(max(_MIN_BACKGROUNDS, per_label // 3)):
            self._sounds.append(_FoldedSound(_EVERY_FOLD, self._background(unmarked)))

    def mixer(self, folds: Sequence[int] = range(N_FOLDS)) -> Mixer:
        sounds = [sound for fold, sound in self._sounds if fold in (*folds, _EVERY_FOLD)]
        return Mixer(sounds, self.audio.labels, self._spec)

    def can_hold_out(self, c: int) -> bool:
        """If not, every fold has the same example of the class."""
        return self._n_groups[c] > 1

    def _add_class(self, c: int, n_copies: int) -> None:
        examples = _examples(self.audio, c)
        group_sizes = Counter(example.group for example in examples)
        folds = _deal_folds(self._rng.permutation(list(group_sizes)).tolist(), c)
        self._n_groups.append(len(folds))
        weights = np.array([group_sizes[e.group] ** _GROUP_SIZE_EXPONENT for e in examples])
        # Evenly spaced points pick each example in proportion to its weight.
        points = (np.arange(n_copies) + 0.5) / n_copies
        for index in np.searchsorted(weights.cumsum() / weights.sum(), points):
            example = examples[index]
            sound = self._alter(example.samples, example.sounding, self.audio.labels[c])
            sound = replace(sound, unsure=example.unsure)
            self._sounds.append(_FoldedSound(folds[example.group], sound))

    def _add_synthetic_distractors(self, count: int) -> None:
        """At another sample rate these play higher or lower, which serves as well."""
        labels = self.audio.labels
        kinds = [kind for kind in synthetic.MAKERS if not any(is_akin(kind, x) for x in labels)]
        for i in range(count):
            n_rounds, index = divmod(i, len(kinds))
            kind = kinds[index]
            self._add_distractor(synthetic.MAKERS[kind](self._rng), kind, n_rounds % N_FOLDS)

    def _add_recorded_distractors(self, stretches: Sequence[np.ndarray], count: int) -> None:
        for _ in range(count):
            index = int(self._rng.integers(len(stretches)))
            fold = index % N_FOLDS if len(stretches) >= N_FOLDS else _EVERY_FOLD
            self._add_distractor(stretches[index], "your background", fold)

    def _add_distractor(self, samples: np.ndarray, kind: str, fold: int) -> None:
        is_steady = self._rng.random() < _STEADY_SHARE
        sounding = find_sounding(samples, self._spec.hop_samples, steady=is_steady)
        if sounding.any():
            self._sounds.append(_FoldedSound(fold, self._alter(samples, sounding, f"({kind})")))

    def _alter(self, samples: np.ndarray, sounding: np.ndarray, label: str) -> Sound:
        rng = self._rng
        context_frames = _CONTEXT_FRAMES if rng.random() < _CONTEXT_SHARE else 0
        samples, sounding = cut(rng, samples, sounding, self._spec, context_frames=context_frames)
        room = None
        if rng.random() < _ROOM_SHARE * self._strength:
            room = synthetic.room(rng, self._spec.hop_samples)
        deviations = np.clip(rng.normal(), -_MAX_SPEED_DEVIATIONS, _MAX_SPEED_DEVIATIONS)
        speed = np.exp(_SPEED_SPREAD * self._strength * deviations)
        depth_db = _TONE_DEPTH_DB * self._strength
        return alter(
            rng, samples, sounding, label, self._spec, speed=speed, depth_db=depth_db, room=room
        )

    def _background(self, stretches: Sequence[np.ndarray]) -> Sound:
        rng = self._rng
        n_samples = _BACKGROUND_FRAMES * self._spec.hop_samples
        if stretches and rng.random() < _RECORDED_BACKGROUND_SHARE:
            stretch = stretches[int(rng.integers(len(stretches)))].astype(np.float32)
            # Forward and then backward, it loops without a click.
            loop = np.concatenate([stretch, stretch[::-1]])
            samples = loop.take(rng.integers(loop.size) + np.arange(n_samples), mode="wrap")
        else:
            index = rng.choice(len(_SYNTHETIC_BACKGROUNDS), p=_SYNTHETIC_BACKGROUND_SHARES)
            samples = _SYNTHETIC_BACKGROUNDS[index](rng, n_samples / synthetic.RATE_HZ)
        sounding = np.ones(_BACKGROUND_FRAMES, bool)
        return alter(rng, samples, sounding, BACKGROUND, self._spec, depth_db=_TONE_DEPTH_DB)
