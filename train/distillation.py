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

from .bank import LESSON_HOP_FRAMES

_EMBEDDING_SIZE = 1024
_TEMPERATURE = 2.0
_LESSON_STRIDE, _NAME_STRIDE, _ORIGIN_STRIDE = 6, 3, 4
_PRINT_SIZE, _N_RIVALS, _SHARPNESS = 128, 2000, 16


class _Recogniser(nn.Module):
    """Tells which recording a sound was made from. Teaching rests on the detail that this keeps."""

    def __init__(self, sounds: Sequence[Sound]) -> None:
        super().__init__()
        origins = [sound.origin or f"made {i}" for i, sound in enumerate(sounds)]
        names, self._origins = np.unique(origins, return_inverse=True)
        self._asked = np.array([sound.label != "background" for sound in sounds])
        self.project = nn.Linear(DEFAULT_TRUNK[-1].channels, _PRINT_SIZE)
        self.prints = nn.Parameter(0.03 * torch.randn(len(names), _PRINT_SIZE))

    def forward(self, trunk: torch.Tensor, sounds: np.ndarray) -> torch.Tensor:
        asked = self._asked[sounds]
        true = torch.from_numpy(self._origins[sounds[asked]])
        rivals = torch.randint(len(self.prints), (_N_RIVALS,))
        shown, answers = torch.cat([true, rivals]).to(trunk.device).unique(return_inverse=True)
        heard = functional.normalize(self.project(trunk[torch.from_numpy(asked)]).float(), dim=-1)
        likeness = heard @ functional.normalize(self.prints[shown], dim=-1).T
        return functional.cross_entropy(
            _SHARPNESS * likeness.float(), answers[: len(true)], label_smoothing=0.05
        )


class DistillationLoss(AuxiliaryLoss):
    """Predicts the loudest sound's label, its recording, and YAMNet's view of it heard alone."""

    def __init__(self, lessons: Sequence[np.ndarray], sounds: Sequence[Sound]) -> None:
        super().__init__()
        self._counts = np.array([len(rows) for rows in lessons])
        self._firsts = self._counts.cumsum() - self._counts
        self._lessons = torch.from_numpy(np.concatenate(lessons))
        self._mean = self._lessons[::20, :_EMBEDDING_SIZE].float().mean(dim=0)
        names, kinds = np.unique([sound.label for sound in sounds], return_inverse=True)
        self._kinds = torch.from_numpy(kinds)
        self.head = nn.Linear(GLOBAL_SIZE, self._lessons.shape[1])
        self.namer = nn.Linear(GLOBAL_SIZE, len(names))
        self.recogniser = _Recogniser(sounds)

    def forward(
        self, net: BottleneckNet, frames: torch.Tensor, outputs: Outputs, scenes: Sequence[Scene]
    ) -> torch.Tensor:
        general, ends = outputs.general, np.s_[net.step_frames - 1 :: net.step_frames]
        loudest = np.stack([scene.loudest[ends] for scene in scenes])
        position = np.stack([scene.position[ends] for scene in scenes])[:, ::_LESSON_STRIDE]
        sound = loudest[:, ::_LESSON_STRIDE]
        window = np.clip(position // LESSON_HOP_FRAMES - 1, 0, self._counts[sound] - 1)
        lesson = self._lessons[self._firsts[sound] + window].float()
        embedding = (lesson[..., :_EMBEDDING_SIZE] - self._mean).to(general.device)
        scores = (lesson[..., _EMBEDDING_SIZE:] / _TEMPERATURE).softmax(-1).to(general.device)
        guess = self.head(general[:, ::_LESSON_STRIDE]).float()
        similarity = functional.cosine_similarity(guess[..., :_EMBEDDING_SIZE], embedding, dim=-1)
        surprise = -(guess[..., _EMBEDDING_SIZE:].log_softmax(-1) * scores).sum(-1)
        misnaming = functional.cross_entropy(
            self.namer(general[:, ::_NAME_STRIDE]).float().flatten(0, 1),
            self._kinds[loudest[:, ::_NAME_STRIDE].ravel()].to(general.device),
            label_smoothing=0.1,
        )
        mistaking = self.recogniser(
            outputs.trunk[:, ::_ORIGIN_STRIDE], loudest[:, ::_ORIGIN_STRIDE]
        )
        return (3 * (1 - similarity) + 0.5 * surprise).mean() + 0.3 * misnaming + 0.9 * mistaking
