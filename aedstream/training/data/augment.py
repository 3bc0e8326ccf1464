"""Turns a user's material into altered sounds, in folds that share no recording of a label."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from ...labels.energy import GAP_FRAMES, find_sounding, find_spans, hop_power
from ...model.features import SILENCE_RMS
from . import synthetic
from .audio import Excerpt, TrainingAudio
from .negatives import is_akin
from .scenes import Mixer
from .sounds import Sound, alter, cut

N_FOLDS = 5
_EVERY_FOLD = -1
_CONTEXT_FRAMES, _QUIET_FRAMES, _BACKGROUND_FRAMES = 60, 50, 1000


@dataclass(frozen=True)
class _Example:
    samples: np.ndarray
    sounding: np.ndarray
    unsure: tuple[str, ...]
    group: int


def _examples(material: TrainingAudio, c: int) -> list[_Example]:
    """With too few files to hold one out, each event is a group of its own."""
    by_file, hop, examples = material.n_files(c) >= 3, material.spec.hop_samples, list[_Example]()
    for take in material.excerpts:
        spans = find_spans(take.marks[:, c], GAP_FRAMES)
        if not len(spans):
            continue
        lows = np.maximum(spans[:, 0] - _CONTEXT_FRAMES, np.r_[0, spans[:-1, 1]])
        highs = np.minimum(spans[:, 1] + _CONTEXT_FRAMES, np.r_[spans[1:, 0], len(take.marks)])
        whole = by_file and take.is_clip
        for low, high in [(0, len(take.marks))] if whole else zip(lows, highs, strict=True):
            marks = take.marks[low:high]
            others = [material.labels[k] for k in np.flatnonzero(marks.any(axis=0)) if k != c]
            group = take.file if by_file else len(examples)
            samples = take.samples[low * hop : high * hop]
            examples.append(_Example(samples, marks[:, c], tuple(others), group))
    return examples


def _unmarked(take: Excerpt, hop: int) -> Iterator[np.ndarray]:
    """Stretches that hold none of the labels, and are not digital silence."""
    busy, power = take.marks.any(axis=1), hop_power(take.samples, hop)
    for first, last in find_spans(~ndimage.maximum_filter1d(busy, GAP_FRAMES + 1), 1):
        level = power[first:last]
        # In a clip, anything less quiet is probably the sound itself, dying away.
        is_clear = not take.is_clip or level.mean() < power[busy].mean() / 50
        if last - first >= _QUIET_FRAMES and np.median(level) > SILENCE_RMS**2 / 4 and is_clear:
            yield take.samples[first * hop : last * hop]


class AugmentedSounds:
    """per_label altered copies of each label's examples, with distractors and backgrounds."""

    def __init__(
        self, material: TrainingAudio, rng: np.random.Generator, per_label: int, strength: float = 1
    ) -> None:
        """strength scales the changes of speed and tone, and how often there is a room."""
        self.material, self._rng, self._strength = material, rng, strength
        self._spec = material.spec
        self._entries: list[tuple[int, Sound]] = []
        self.n_groups: list[int] = []
        for c, label in enumerate(tqdm(material.labels, "altering", unit="label", disable=None)):
            self._add_label(label, _examples(material, c), per_label, first_fold=2 * c)
        stretches = [
            (take.is_clip, samples)
            for take in material.excerpts
            for samples in _unmarked(take, self._spec.hop_samples)
        ]
        self._add_distractors([samples for is_clip, samples in stretches if not is_clip], per_label)
        for _ in range(max(10, per_label // 3)):
            sound = self._background([samples for _, samples in stretches])
            self._entries.append((_EVERY_FOLD, sound))

    def mixer(self, folds: Sequence[int] = range(N_FOLDS), extra: Sequence[str] = ()) -> Mixer:
        sounds = [sound for fold, sound in self._entries if fold in (*folds, _EVERY_FOLD)]
        return Mixer(sounds, (*self.material.labels, *extra), self._spec)

    def _add_label(
        self, label: str, examples: Sequence[_Example], count: int, first_fold: int
    ) -> None:
        rng, sizes = self._rng, Counter(example.group for example in examples)
        groups = rng.permutation(list(sizes)).tolist()
        self.n_groups.append(len(groups))
        # The first group goes to fold 0, so that the fold that nets hold out has every label.
        places = [0, *(1 + (first_fold + np.arange(N_FOLDS - 1)) % (N_FOLDS - 1))]
        folds = {group: places[i % N_FOLDS] for i, group in enumerate(groups)}
        weights = np.array([sizes[example.group] ** -0.7 for example in examples])
        order = np.searchsorted(weights.cumsum() / weights.sum(), (np.arange(count) + 0.5) / count)
        for example in (examples[i] for i in order):
            sound = self._alter(example.samples, example.sounding, label)
            fold = folds[example.group] if len(groups) > 1 else _EVERY_FOLD
            self._entries.append((fold, replace(sound, unsure=example.unsure)))

    def _add_distractors(self, stretches: Sequence[np.ndarray], count: int) -> None:
        rng, hop, labels = self._rng, self._spec.hop_samples, self.material.labels
        kinds = [kind for kind in synthetic.MAKERS if not any(is_akin(kind, x) for x in labels)]
        for i in range(count * (1 + 2 * bool(stretches))):
            if i < count:
                # At another rate these play higher or lower, which serves as well.
                kind, fold = kinds[i % len(kinds)], i // len(kinds) % N_FOLDS
                samples = synthetic.MAKERS[kind](rng)
            else:
                index = int(rng.integers(len(stretches)))
                kind, samples = "your background", stretches[index]
                fold = index % N_FOLDS if len(stretches) >= N_FOLDS else _EVERY_FOLD
            sounding = find_sounding(samples, hop, steady=rng.random() < 0.3)
            if sounding.any():
                self._entries.append((fold, self._alter(samples, sounding, f"({kind})")))

    def _alter(self, samples: np.ndarray, sounding: np.ndarray, label: str) -> Sound:
        rng, spec = self._rng, self._spec
        # Some copies keep what lay around them, so that a jump in the noise is no clue.
        context = _CONTEXT_FRAMES * (rng.random() < 0.4)
        piece = cut(rng, samples, sounding, spec, context_frames=context)
        room = (
            synthetic.room(rng, spec.hop_samples) if rng.random() < 0.45 * self._strength else None
        )
        speed = np.exp(0.08 * self._strength * np.clip(rng.normal(), -2.2, 2.2))
        return alter(rng, *piece, label, spec, speed=speed, depth_db=3 * self._strength, room=room)

    def _background(self, stretches: Sequence[np.ndarray]) -> Sound:
        rng, n_samples = self._rng, _BACKGROUND_FRAMES * self._spec.hop_samples
        duration_s = n_samples / synthetic.RATE_HZ
        if stretches and rng.random() < 0.5:
            own = stretches[int(rng.integers(len(stretches)))].astype(np.float32)
            own = np.concatenate([own, own[::-1]])
            samples = own.take(rng.integers(own.size) + np.arange(n_samples), mode="wrap")
        else:
            makers = synthetic.machine, synthetic.hum, synthetic.ambience
            samples = makers[rng.choice(3, p=[0.1, 0.3, 0.6])](rng, duration_s)
        marks = np.ones(_BACKGROUND_FRAMES, bool)
        return alter(rng, samples, marks, "background", self._spec, depth_db=3)
