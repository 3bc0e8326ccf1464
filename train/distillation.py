"""Side tasks that make the net keep more about a sound than the built-in labels need."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from aedstream.training.data.scenes import Scene
from aedstream.training.data.sounds import Sound
from aedstream.training.fit.forests import GLOBAL_SIZE
from aedstream.training.fit.net_training import AuxiliaryLoss
from aedstream.training.fit.nets import DEFAULT_TRUNK, BottleneckNet, Outputs

from .teacher import TEACHER_HOP_FRAMES, AnnotatedSounds
from .yamnet import EMBEDDING_SIZE

# Each task's weight in the loss. YAMNet's view is its embedding and its scores.
_EMBEDDING_WEIGHT = 6
_SCORES_WEIGHT = 0.5
_LABEL_WEIGHT = 0.3
_ORIGIN_WEIGHT = 0.9
# Each task is set at every so many steps.
_TEACHER_STRIDE = 6
_LABEL_STRIDE = 3
_ORIGIN_STRIDE = 4
# Softens YAMNet's scores, so that those below the top one count too.
_TEMPERATURE = 2.0
# YAMNet's mean embedding is taken over every so many windows.
_MEAN_STRIDE = 20
_FINGERPRINT_SIZE = 128
# A batch's recordings are told from this many random ones, rather than from all.
_N_RANDOM_ORIGINS = 1000
# Turns a cosine into a logit.
_COSINE_SCALE = 16


class _OriginLoss(nn.Module):
    """Tells which recording a sound was made from. Teaching rests on the detail that this keeps.

    prints (recording, value) is a learned fingerprint of each.
    """

    def __init__(self, sounds: Sequence[Sound]) -> None:
        super().__init__()
        origins = [sound.origin for sound in sounds]
        names, self._origin_of_sound = np.unique(origins, return_inverse=True)
        self._has_origin = np.array(origins) != ""
        self.project = nn.Linear(DEFAULT_TRUNK[-1].channels, _FINGERPRINT_SIZE)
        self.prints = nn.Parameter(0.03 * torch.randn(len(names), _FINGERPRINT_SIZE))

    def forward(self, trunk: torch.Tensor, loudest: np.ndarray) -> torch.Tensor:
        """trunk is (scene, step, channel), and loudest (scene, step) indexes the sounds."""
        is_counted = self._has_origin[loudest]
        true_origins = torch.from_numpy(self._origin_of_sound[loudest[is_counted]])
        random_origins = torch.randint(len(self.prints), (_N_RANDOM_ORIGINS,))
        origins = torch.cat([true_origins, random_origins]).to(trunk.device)
        candidates, places = origins.unique(return_inverse=True)
        answers = places[: len(true_origins)]

        projected = self.project(trunk[torch.from_numpy(is_counted)]).float()
        directions = functional.normalize(projected, dim=-1)
        # (counted step, candidate)
        cosines = directions @ functional.normalize(self.prints[candidates], dim=-1).T
        logits = _COSINE_SCALE * cosines.float()
        return functional.cross_entropy(logits, answers, label_smoothing=0.05)


class DistillationLoss(AuxiliaryLoss):
    """Predicts the loudest sound's label, its recording, and YAMNet's view of that sound alone.

    The names of its modules are keys in a work folder's checkpoints.
    """

    def __init__(self, annotated: AnnotatedSounds) -> None:
        super().__init__()
        self._n_windows = np.array([len(outputs) for outputs in annotated.teacher_outputs])
        self._first_windows = self._n_windows.cumsum() - self._n_windows
        # (window, value), one sound after another
        self._teacher_outputs = torch.from_numpy(np.concatenate(annotated.teacher_outputs))
        embeddings = self._teacher_outputs[::_MEAN_STRIDE, :EMBEDDING_SIZE]
        self._mean_embedding = embeddings.float().mean(dim=0)
        labels = [sound.label for sound in annotated.sounds]
        names, label_of_sound = np.unique(labels, return_inverse=True)
        self._label_of_sound = torch.from_numpy(label_of_sound)
        self.head = nn.Linear(GLOBAL_SIZE, self._teacher_outputs.shape[1])
        self.namer = nn.Linear(GLOBAL_SIZE, len(names))
        self.recogniser = _OriginLoss(annotated.sounds)

    def forward(
        self, net: BottleneckNet, frames: torch.Tensor, outputs: Outputs, scenes: Sequence[Scene]
    ) -> torch.Tensor:
        step_ends = slice(net.step_frames - 1, None, net.step_frames)
        # Both are (scene, step).
        loudest = np.stack([scene.loudest[step_ends] for scene in scenes])
        position = np.stack([scene.position[step_ends] for scene in scenes])

        steps = np.s_[:, ::_TEACHER_STRIDE]
        teacher_loss = self._teacher_loss(outputs.general[steps], loudest[steps], position[steps])
        steps = np.s_[:, ::_LABEL_STRIDE]
        label_loss = self._label_loss(outputs.general[steps], loudest[steps])
        steps = np.s_[:, ::_ORIGIN_STRIDE]
        origin_loss = self.recogniser(outputs.trunk[steps], loudest[steps])
        return teacher_loss + _LABEL_WEIGHT * label_loss + _ORIGIN_WEIGHT * origin_loss

    def _teacher_loss(
        self, bottleneck: torch.Tensor, loudest: np.ndarray, position: np.ndarray
    ) -> torch.Tensor:
        window = np.clip(position // TEACHER_HOP_FRAMES - 1, 0, self._n_windows[loudest] - 1)
        # Both teacher and student are (scene, step, value).
        teacher = self._teacher_outputs[self._first_windows[loudest] + window].float()
        embedding = (teacher[..., :EMBEDDING_SIZE] - self._mean_embedding).to(bottleneck.device)
        scores = (teacher[..., EMBEDDING_SIZE:] / _TEMPERATURE).softmax(-1).to(bottleneck.device)
        student = self.head(bottleneck).float()
        similarity = functional.cosine_similarity(student[..., :EMBEDDING_SIZE], embedding, dim=-1)
        cross_entropy = -(student[..., EMBEDDING_SIZE:].log_softmax(-1) * scores).sum(-1)
        return (_EMBEDDING_WEIGHT * (1 - similarity) + _SCORES_WEIGHT * cross_entropy).mean()

    def _label_loss(self, bottleneck: torch.Tensor, loudest: np.ndarray) -> torch.Tensor:
        logits = self.namer(bottleneck).float().flatten(0, 1)
        answers = self._label_of_sound[loudest.ravel()].to(bottleneck.device)
        return functional.cross_entropy(logits, answers, label_smoothing=0.1)
