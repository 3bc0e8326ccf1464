"""Linear heads on YAMNet's view of a sound. Fitted on our clips, they recognise more than it.

Each sound is judged by heads that never heard its recording, so a verdict is a second opinion
rather than the sound's label over again.
"""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from aedstream.training.data.sounds import Sound

from .corpus import LABELS, Clip
from .library import SPEC
from .teacher import TEACHER_HOP_FRAMES, TEACHER_LEAD_FRAMES, AnnotatedSounds
from .yamnet import EMBEDDING_SIZE, WINDOW_SAMPLES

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
            first = window * TEACHER_HOP_FRAMES - TEACHER_LEAD_FRAMES
            n_sounding = sound.sounding[max(0, first) : first + _WINDOW_FRAMES].sum()
            answers[window, LABELS.index(label)] = n_sounding >= _LEAST_SOUNDING_HOPS
    return answers


def _fit(
    outputs: np.ndarray, answers: np.ndarray, windows: np.ndarray, rng: np.random.Generator
) -> torch.nn.Linear:
    """Fit on the given windows. The result takes _inputs."""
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
    head.requires_grad_(False)
    head.weight.div_(spread)
    head.bias.sub_(head.weight @ mean)
    return head


class Heads:
    """One set of heads for each fold of the recordings, fitted on the other folds."""

    def __init__(self, annotated: AnnotatedSounds, clips: Sequence[Clip]) -> None:
        torch.manual_seed(0)
        rng = np.random.default_rng(0)
        self._group_of_origin = {str(clip.path): clip.group for clip in clips}
        outputs = []
        answers = []
        folds = []
        for sound, of_sound in zip(*annotated, strict=True):
            if sound.origin or sound.label not in SCREENED_IF_SYNTHETIC:
                outputs.append(of_sound)
                answers.append(_answers(sound, len(of_sound)))
                folds += [self._fold_of(sound)] * len(of_sound)
        all_outputs = np.concatenate(outputs)
        all_answers = np.concatenate(answers)
        self._heads = []
        for fold in range(_N_FOLDS):
            windows = np.flatnonzero(np.array(folds) != fold)
            self._heads.append(_fit(all_outputs, all_answers, windows, rng))

    def _fold_of(self, sound: Sound) -> int:
        """A synthetic sound is of no recording, so any fold will do."""
        group = self._group_of_origin.get(sound.origin, str(sound.rms))
        return zlib.crc32(group.encode()) % _N_FOLDS

    def judge(self, sound: Sound, teacher_outputs: np.ndarray) -> np.ndarray:
        """Return log-odds, shaped (window, class)."""
        return self._heads[self._fold_of(sound)](_inputs(teacher_outputs)).numpy()
