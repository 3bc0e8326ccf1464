"""Side tasks that make the net keep more about a sound than our few recordings of it teach."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from aedstream.training.data.sounds import Sound
from aedstream.training.data.targets import HOLD_FRAMES
from aedstream.training.fit.batches import Batch
from aedstream.training.fit.forests import GLOBAL_SIZE
from aedstream.training.fit.net_training import AuxiliaryLoss
from aedstream.training.fit.nets import BottleneckNet, Outputs, smoothed_logits

from .library import SPEC
from .teacher import Teacher
from .yamnet import EMBEDDING_SIZE, N_CLASSES, WINDOW_SAMPLES

# Each task's weight in the loss. YAMNet's view is its embedding and its scores.
_EMBEDDING_WEIGHT = 24
_SCORES_WEIGHT = 2
_VERDICT_WEIGHT = 1
_LABEL_WEIGHT = 0.3
_ORIGIN_WEIGHT = 0.9
# The teacher hears a window this often, and the other tasks are set at every so many steps.
_TEACHER_HOP_FRAMES = 64
_NAMING_STRIDE = 4
_WINDOW_FRAMES = WINDOW_SAMPLES // SPEC.hop_samples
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
    """Tells the loudest sound's label, and its recording. Teaching rests on the detail that keeps.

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
    """The net imitates YAMNet's view of each window, and the verdict of linear heads on that view.

    The heads learn our classes as the net does. They know more than it of what we have no clips of.
    """

    def __init__(self, teacher: Teacher, n_labels: int) -> None:
        super().__init__()
        # In a list, torch does not take it for a part to be trained or saved.
        self._teacher = [teacher]
        self.imitation = nn.Linear(GLOBAL_SIZE, EMBEDDING_SIZE + N_CLASSES)
        self.heads = nn.Linear(EMBEDDING_SIZE + N_CLASSES, n_labels)
        nn.init.constant_(self.heads.bias, _HEAD_INITIAL_LOGIT)
        self.w = _EMBEDDING_WEIGHT, _SCORES_WEIGHT, _VERDICT_WEIGHT, _VERDICT_WEIGHT

    def forward(self, net: BottleneckNet, batch: Batch, outputs: Outputs) -> torch.Tensor:
        windows = batch.samples.unfold(1, WINDOW_SAMPLES, _TEACHER_HOP_FRAMES * SPEC.hop_samples)
        teacher = self._teacher[0].to(windows.device)
        embeddings, logits = teacher(windows.flatten(0, 1))
        # The root evens out the embedding's values.
        embeddings = embeddings.sqrt()

        def in_windows(values: torch.Tensor) -> torch.Tensor:
            """From (scene, step, value) to (window, value, step).

            A class is held active after it ends, so a window's first steps speak of the one before.
            """
            first = HOLD_FRAMES // net.step_frames
            n_steps = _WINDOW_FRAMES // net.step_frames + 1 - first
            hop = _TEACHER_HOP_FRAMES // net.step_frames
            return values[:, first:].unfold(1, n_steps, hop).flatten(0, 1)

        imitated = self.imitation(in_windows(outputs.general)[..., -1]).float()
        centred = embeddings - embeddings.mean(dim=0)
        similarity = functional.cosine_similarity(imitated[:, :EMBEDDING_SIZE], centred).mean()
        scores = (logits / _TEMPERATURE).softmax(dim=-1)
        scores_loss = functional.cross_entropy(imitated[:, EMBEDDING_SIZE:], scores)

        # All are (window, class).
        verdicts = self._judge(torch.cat([embeddings, logits], dim=1))
        is_present = in_windows(batch.answers.active).any(dim=-1)
        is_known = ~in_windows(batch.answers.unsure).any(dim=-1)
        peaks = in_windows(smoothed_logits(outputs.categories)).amax(dim=-1)
        heads_loss = _log_loss(verdicts, is_present.float(), is_known.float())
        heads_loss += _HEAD_PENALTY * (_HEAD_INPUT_SCALE * self.heads.weight).square().sum()
        with torch.no_grad():
            clean = self._judge(torch.cat([embeddings, logits], dim=1), dropout=0)
        weight = torch.where(is_known, self.w[2], self.w[3]).float()
        verdict_loss = _TEMPERATURE**2 * _log_loss(
            peaks / _TEMPERATURE, (clean / _TEMPERATURE).sigmoid(), weight
        )
        self.seen = similarity.detach(), heads_loss.detach()
        return self.w[0] * (1 - similarity) + self.w[1] * scores_loss + heads_loss + verdict_loss

    def _judge(self, view: torch.Tensor, dropout: float = _HEAD_DROPOUT) -> torch.Tensor:
        standardised = (view - view.mean(dim=0)) / (view.std(dim=0) + _HEAD_LEAST_SPREAD)
        return self.heads(_HEAD_INPUT_SCALE * functional.dropout(standardised, dropout)).float()


def _log_loss(logits: torch.Tensor, answers: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Summed over classes, and averaged over windows."""
    total = functional.binary_cross_entropy_with_logits(logits, answers, weight, reduction="sum")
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
        return self.naming(batch, outputs) + self.teaching(net, batch, outputs)
