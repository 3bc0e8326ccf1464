"""Side tasks that make the net keep more about a sound than our few recordings of it teach."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from aedstream.kernels.layers import frames_per_step
from aedstream.training.data.sounds import Sound
from aedstream.training.data.targets import HOLD_FRAMES
from aedstream.training.fit.batches import Batch
from aedstream.training.fit.forests import GLOBAL_SIZE
from aedstream.training.fit.net_training import AuxiliaryLoss
from aedstream.training.fit.nets import DEFAULT_TRUNK, BottleneckNet, Outputs, smoothed_logits

from .library import SPEC
from .teacher import Teacher
from .yamnet import EMBEDDING_SIZE, N_CLASSES, WINDOW_SAMPLES

# Each task's weight in the loss. YAMNet's view is its embedding and its scores.
_EMBEDDING_WEIGHT = 8
_SCORES_WEIGHT = 0.7
_VERDICT_WEIGHT = 0.7
_LABEL_WEIGHT = 0.3
_ORIGIN_WEIGHT = 0.9
# The teacher hears a window this often, and the other tasks are set at every so many steps.
_TEACHER_HOP_FRAMES = 64
_NAMING_STRIDE = 4
_WINDOW_FRAMES = WINDOW_SAMPLES // SPEC.hop_samples
_STEP_FRAMES = frames_per_step(DEFAULT_TRUNK)
# Softens the teacher's scores, so that those below the top one count too.
_TEMPERATURE = 2.0
# For the heads that turn YAMNet's view into a verdict on each of our classes.
_HEAD_INPUT_SCALE = 0.1
_HEAD_LEAST_SPREAD = 0.2
_HEAD_DROPOUT = 0.4
_HEAD_PENALTY = 2e-3
_HEAD_INITIAL_LOGIT = -3.0
_FINGERPRINT_SIZE = 128
# Turns a cosine into a logit.
_COSINE_SCALE = 16
# A step with this answer is left out of a loss.
_IGNORED = -100


class _NamingLoss(nn.Module):
    """Tells the loudest sound's label and its recording, which keeps the detail for teaching.

    prints (recording, value) is a learned fingerprint of each of origins.
    """

    label_of_sound: torch.Tensor
    origin_of_sound: torch.Tensor

    def __init__(self, sounds: Sequence[Sound], origins: Sequence[str], width: int) -> None:
        super().__init__()
        labels, label_of_sound = np.unique([sound.label for sound in sounds], return_inverse=True)
        places = {origin: place for place, origin in enumerate(origins)}
        origin_of_sound = [places.get(sound.origin, _IGNORED) for sound in sounds]
        self.register_buffer("label_of_sound", torch.tensor(label_of_sound), persistent=False)
        self.register_buffer("origin_of_sound", torch.tensor(origin_of_sound), persistent=False)
        self.namer = nn.Linear(GLOBAL_SIZE, len(labels))
        self.project = nn.Linear(width, _FINGERPRINT_SIZE)
        self.prints = nn.Parameter(0.03 * torch.randn(len(origins), _FINGERPRINT_SIZE))

    def forward(self, batch: Batch, outputs: Outputs) -> torch.Tensor:
        steps = np.s_[:, ::_NAMING_STRIDE]
        loudest = batch.loudest[steps].flatten()
        is_warped = batch.answers.unsure[steps].all(dim=-1).flatten()
        labels = self.label_of_sound[loudest].masked_fill(is_warped, _IGNORED)
        origins = self.origin_of_sound[loudest].masked_fill(is_warped, _IGNORED)

        label_logits = self.namer(outputs.general[steps]).flatten(0, 1)
        directions = functional.normalize(self.project(outputs.trunk[steps]).flatten(0, 1), dim=-1)
        # (step, recording)
        origin_logits = _COSINE_SCALE * directions @ functional.normalize(self.prints, dim=-1).T
        label_loss = functional.cross_entropy(label_logits, labels, label_smoothing=0.1)
        origin_loss = functional.cross_entropy(origin_logits, origins, label_smoothing=0.05)
        return _LABEL_WEIGHT * label_loss + _ORIGIN_WEIGHT * origin_loss


class _TeacherLoss(nn.Module):
    """The net imitates YAMNet's view of each window of a scene.

    Linear heads on that view learn our classes as the net does. Where a class has no label, as in a
    warped scene, the net also imitates their verdict.
    """

    def __init__(self, teacher: Teacher, n_labels: int) -> None:
        super().__init__()
        # In a list, torch does not take it for a part to be trained or saved.
        self._teacher = [teacher]
        self.imitation = nn.Linear(GLOBAL_SIZE, EMBEDDING_SIZE + N_CLASSES)
        self.heads = nn.Linear(EMBEDDING_SIZE + N_CLASSES, n_labels)
        nn.init.constant_(self.heads.bias, _HEAD_INITIAL_LOGIT)

    def forward(self, batch: Batch, outputs: Outputs) -> torch.Tensor:
        windows = batch.samples.unfold(1, WINDOW_SAMPLES, _TEACHER_HOP_FRAMES * SPEC.hop_samples)
        teacher = self._teacher[0].to(windows.device)
        embeddings, logits = teacher(windows.flatten(0, 1))
        # The root evens out the embedding's values.
        view = torch.cat([embeddings.sqrt(), logits], dim=1)
        return self._view_loss(view, outputs) + self._verdict_loss(view, batch, outputs)

    def _view_loss(self, view: torch.Tensor, outputs: Outputs) -> torch.Tensor:
        sizes = [EMBEDDING_SIZE, N_CLASSES]
        embeddings, logits = view.split(sizes, dim=1)
        at_window_ends = _in_windows(outputs.general)[..., -1]
        our_embeddings, our_logits = self.imitation(at_window_ends).float().split(sizes, dim=1)
        centred = embeddings - embeddings.mean(dim=0)
        similarity = functional.cosine_similarity(our_embeddings, centred).mean()
        scores_loss = functional.cross_entropy(our_logits, (logits / _TEMPERATURE).softmax(dim=-1))
        return _EMBEDDING_WEIGHT * (1 - similarity) + _SCORES_WEIGHT * scores_loss

    def _verdict_loss(self, view: torch.Tensor, batch: Batch, outputs: Outputs) -> torch.Tensor:
        """That of the heads against the labels, and that of the net against the heads."""
        standardised = (view - view.mean(dim=0)) / (view.std(dim=0) + _HEAD_LEAST_SPREAD)
        inputs = _HEAD_INPUT_SCALE * standardised
        # All are (window, class).
        is_present = _in_windows(batch.answers.active).any(dim=-1)
        is_unknown = _in_windows(batch.answers.unsure).any(dim=-1)
        guesses = self.heads(functional.dropout(inputs, _HEAD_DROPOUT))
        verdicts = (self.heads(inputs).detach().float() / _TEMPERATURE).sigmoid()
        peaks = _in_windows(smoothed_logits(outputs.categories)).amax(dim=-1)

        heads_loss = _log_loss(guesses, is_present, ~is_unknown)
        penalty = _HEAD_PENALTY * (_HEAD_INPUT_SCALE * self.heads.weight).square().sum()
        net_loss = _TEMPERATURE**2 * _log_loss(peaks / _TEMPERATURE, verdicts, is_unknown)
        return heads_loss + penalty + _VERDICT_WEIGHT * net_loss


def _in_windows(values: torch.Tensor) -> torch.Tensor:
    """From (scene, step, value) to (window, value, step), for the windows that the teacher hears.

    A class is held active after it ends, so a window's first steps are left out.
    """
    first = HOLD_FRAMES // _STEP_FRAMES
    n_steps = _WINDOW_FRAMES // _STEP_FRAMES + 1 - first
    hop = _TEACHER_HOP_FRAMES // _STEP_FRAMES
    return values[:, first:].unfold(1, n_steps, hop).flatten(0, 1)


def _log_loss(logits: torch.Tensor, answers: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
    """Summed over classes, and averaged over windows."""
    total = functional.binary_cross_entropy_with_logits(
        logits.float(), answers.float(), counted.float(), reduction="sum"
    )
    return total / len(logits)


class DistillationLoss(AuxiliaryLoss):
    """origins lists every recording that a sound may come from, in this run or a later one."""

    def __init__(
        self, net: BottleneckNet, teacher: Teacher, sounds: Sequence[Sound], origins: Sequence[str]
    ) -> None:
        super().__init__()
        self.naming = _NamingLoss(sounds, origins, net.general.in_features)
        self.teaching = _TeacherLoss(teacher, net.n_labels)

    def forward(self, net: BottleneckNet, batch: Batch, outputs: Outputs) -> torch.Tensor:
        return self.naming(batch, outputs) + self.teaching(batch, outputs)
