"""Linear heads on YAMNet's view of a sound. Fitted on our clips, they recognise more than it.

Each sound is judged by heads that never heard its recording, so a verdict is a second opinion
rather than the sound's label over again.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import torch
from torch.nn import functional

from aedstream.training.data.sounds import FULL_SCALE, Sound

from .corpus import LABELS, Clip
from .library import SPEC
from .yamnet import EMBEDDING_SIZE, WINDOW_SAMPLES, Yamnet

# YAMNet's usual 0.48 s between windows. The first begins a quarter of that before its sound.
_HOP_FRAMES = 48
_LEAD_FRAMES = _HOP_FRAMES // 4
# It is given each sound at this peak, over noise of this level.
_PEAK = 0.3
_NOISE_RMS = 1e-4
_N_FOLDS = 4
_N_STEPS = 1200
_BATCH_WINDOWS = 512
_LEARNING_RATE = 1e-3
_WEIGHT_DECAY = 1.0
_DROPOUT = 0.3
_INITIAL_LOGIT = -4.0
# Added to each input's spread, so that values that are nearly always zero are not magnified.
_LEAST_SPREAD = 0.2
# A window holds a sound if this many of its hops do.
_LEAST_SOUNDING_HOPS = 5
_WINDOW_FRAMES = WINDOW_SAMPLES // SPEC.hop_samples
# The heads screen these labels' synthetic sounds, so they must not learn from them.
SCREENED_IF_SYNTHETIC = ("cat_meow", "dog_bark", "laugh", "running_water", "sneeze", "snore")


def hear(sound: Sound, yamnet: Yamnet) -> np.ndarray:
    """Yamnet.embedding_and_logits all through a sound, shaped (window, value)."""
    hop = _HOP_FRAMES * SPEC.hop_samples
    padding = _LEAD_FRAMES * SPEC.hop_samples, WINDOW_SAMPLES
    samples = np.pad(sound.samples * np.float32(_PEAK / FULL_SCALE), padding)
    samples += np.random.default_rng(0).standard_normal(samples.size, np.float32) * _NOISE_RMS
    outputs = []
    for start in range(0, max(1, sound.samples.size - hop), hop):
        outputs.append(yamnet.embedding_and_logits(samples[start : start + WINDOW_SAMPLES]))
    return np.array(outputs)


def _inputs(outputs: np.ndarray) -> torch.Tensor:
    """The root of the embedding, which evens out its values, and the logits."""
    values = torch.tensor(outputs).float()
    values[:, :EMBEDDING_SIZE].clamp_(min=0).sqrt_()
    return values


def _answers(sound: Sound, n_windows: int) -> np.ndarray:
    """Shaped (window, class)."""
    answers = np.zeros((n_windows, len(LABELS)), np.float32)
    label = sound.sustains or sound.label
    if label in LABELS:
        for window in range(n_windows):
            first = window * _HOP_FRAMES - _LEAD_FRAMES
            n_sounding = sound.sounding[max(0, first) : first + _WINDOW_FRAMES].sum()
            answers[window, LABELS.index(label)] = n_sounding >= _LEAST_SOUNDING_HOPS
    return answers


def _fit(
    outputs: np.ndarray, answers: np.ndarray, windows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fit on the given windows. Return (class, input): weights for _inputs, and then a bias."""
    sample = _inputs(outputs[rng.choice(windows, 8 * _BATCH_WINDOWS)])
    mean = sample.mean(dim=0)
    spread = sample.std(dim=0) + _LEAST_SPREAD
    head = torch.nn.Linear(outputs.shape[1], len(LABELS))
    torch.nn.init.zeros_(head.weight)
    torch.nn.init.constant_(head.bias, _INITIAL_LOGIT)
    optimiser = torch.optim.AdamW([head.weight], weight_decay=_WEIGHT_DECAY)
    optimiser.add_param_group({"params": [head.bias], "weight_decay": 0})
    for step in range(_N_STEPS):
        batch = rng.choice(windows, _BATCH_WINDOWS)
        standardised = (_inputs(outputs[batch]) - mean) / spread
        is_kept = torch.rand(standardised.shape[1]) > _DROPOUT
        logits = head(standardised * is_kept / (1 - _DROPOUT))
        loss = functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(answers[batch]))
        optimiser.zero_grad()
        loss.backward()
        for group in optimiser.param_groups:
            group["lr"] = _LEARNING_RATE * (1 - step / _N_STEPS)
        optimiser.step()
    weight = head.weight.detach() / spread
    bias = head.bias.detach() - weight @ mean
    return torch.column_stack([weight, bias]).numpy()


class Heads:
    """One set of heads for each fold of the recordings, fitted on the other folds.

    weights is (fold, class, input).
    """

    def __init__(self, clips: Sequence[Clip], weights: np.ndarray | None = None) -> None:
        self._group_of_origin = {str(clip.path): clip.group for clip in clips}
        self.weights = np.zeros(0) if weights is None else weights

    def fit(self, sounds: Iterable[Sound], yamnet: Yamnet) -> Self:
        torch.manual_seed(0)
        rng = np.random.default_rng(0)
        outputs = []
        answers = []
        folds = []
        for sound in sounds:
            if sound.origin or sound.label not in SCREENED_IF_SYNTHETIC:
                of_sound = hear(sound, yamnet)
                outputs.append(of_sound)
                answers.append(_answers(sound, len(of_sound)))
                folds += [self._fold_of(sound)] * len(of_sound)
        all_outputs = np.concatenate(outputs)
        all_answers = np.concatenate(answers)
        weights = []
        for fold in range(_N_FOLDS):
            windows = np.flatnonzero(np.array(folds) != fold)
            weights.append(_fit(all_outputs, all_answers, windows, rng))
        self.weights = np.stack(weights)
        return self

    def _fold_of(self, sound: Sound) -> int:
        """A synthetic sound is of no recording, so any fold will do."""
        group = self._group_of_origin.get(sound.origin, str(sound.rms))
        return zlib.crc32(group.encode()) % _N_FOLDS

    def judge(self, sound: Sound, outputs: np.ndarray) -> np.ndarray:
        """From what hear gives to log-odds, shaped (window, class)."""
        weights = self.weights[self._fold_of(sound)]
        return _inputs(outputs).numpy() @ weights[:, :-1].T + weights[:, -1]
