"""The user's sounds and everyday ones as the built-in trunk hears them, in folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from ...detector.builder import build
from ...kernels.layers import Net, round_weights
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ..data.audio import TrainingAudio
from ..data.augment import N_FOLDS, AugmentedSounds
from ..data.negatives import Negatives
from ..data.scenes import SceneSpec, imitate_microphones
from ..data.targets import Targets, make_targets
from ..fit.cached_scores import SceneRows
from .discriminants import fit_discriminants

_SCENE = SceneSpec(2000, mean_gap_frames=120, target_share=0.75, overlap_share=0.1, snr_db=(3, 32))
_SCENES_PER_LABEL, _SOUNDS_PER_LABEL, _MAX_SCENES = 4, 150, 1000
_PENALTY, _POSITIVE_SHARE, _OWN_WORTH = 1e-2, 0.05, 0.3


def with_outputs(net: Net, weight: np.ndarray, bias: np.ndarray) -> Net:
    """The net's trunk under another last layer."""
    return Net(
        (*net.layers[:-1], replace(net.layers[-1], channels=len(bias))),
        (*net.weights[:-1], round_weights(weight)[:, None, None]),
        (*net.biases[:-1], bias),
    )


class EmbeddingSet:
    """The built-in trunk's outputs on scenes of the user's sounds, and then on negatives."""

    def __init__(
        self, base: Model, negatives: Negatives, material: TrainingAudio, seed: int
    ) -> None:
        rng, spec, net = np.random.default_rng(seed), base.features, base.frontend.nets[0]
        self.bank = AugmentedSounds(material, rng, _SOUNDS_PER_LABEL, strength=1.3)
        executor, n_labels = (
            build(FrontendSpec(spec, (net.trunk(),)), start_from="nets"),
            len(material.labels),
        )
        mixers = [self.bank.mixer([fold]) for fold in range(N_FOLDS)]
        self.scenes: list[SceneRows] = []
        targets, folds = [], []
        n_scenes = min(_MAX_SCENES, N_FOLDS * _SCENES_PER_LABEL * (n_labels + 1))
        for i in tqdm(range(n_scenes), "listening", unit="scene", disable=None):
            scene = mixers[i % N_FOLDS].mix(rng, _SCENE)
            executor.reset()
            rows = executor.push(imitate_microphones(rng, [scene], spec))[0]
            self.scenes.append(
                SceneRows(rows, scene.sounding, scene.unsure, 1 / spec.frame_rate_hz)
            )
            targets.append(make_targets([scene], base.step_frames))
            folds += [i % N_FOLDS] * len(rows)
        self.n_own, self.negatives = len(folds), negatives
        self.rows = np.concatenate([*(s.rows for s in self.scenes), negatives.rows])
        self.targets = Targets.join([*targets, Targets.silent(len(negatives.rows), n_labels)])
        # Whole kinds are held out, as the sounds of a real home will be unknown too.
        kinds = np.unique(negatives.kinds, return_inverse=True)[1]
        self.folds = np.r_[folds, kinds % N_FOLDS]

    def excuse(self, c: int, kinds: Sequence[str]) -> None:
        """Stop counting some kinds of everyday sound against a class."""
        self.targets.unsure[self.n_own :, c] |= np.isin(self.negatives.kinds, kinds)

    def discriminate(
        self,
        answers: np.ndarray,
        counted: np.ndarray,
        positive_share: float = _POSITIVE_SHARE,
        folds: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return weights, biases and each row's out-of-fold logits; arguments are (row, class)."""
        folds = self.folds if folds is None else folds
        # Neighbouring steps are nearly the same.
        used = counted.any(axis=1) & (np.arange(len(self.rows)) % 3 == 0)
        used[self.n_own :] = counted[self.n_own :].any(axis=1)
        used &= np.random.default_rng(0).random(used.size) < np.where(
            answers.any(axis=1), 1, 40_000 / max(1, used.sum())
        )
        within = folds[used, None, None] != np.arange(N_FOLDS + 1)
        yes = np.broadcast_to(answers[used, :, None], (used.sum(), answers.shape[1], N_FOLDS + 1))
        sides = (yes & within & counted[used, :, None], ~yes & within & counted[used, :, None])
        # The bank's rows are unrelated to each other, so each says more than one of ours.
        worth = np.where(np.flatnonzero(used) < self.n_own, np.float32(_OWN_WORTH), 1)[
            :, None, None
        ]
        weights = sum(
            worth * side * np.float32(share / (worth * side).sum(axis=0).clip(1e-3))
            for side, share in zip(sides, (positive_share, 1), strict=True)
        )
        weight, bias = fit_discriminants(
            self.rows[used],
            yes.reshape(len(yes), -1),
            np.reshape(weights, (len(yes), -1)),
            _PENALTY,
        )
        logits = (self.rows @ weight.T + bias).reshape(len(self.rows), -1, N_FOLDS + 1)
        held_out = logits[np.arange(len(self.rows)), :, folds]
        return weight[N_FOLDS :: N_FOLDS + 1], bias[N_FOLDS :: N_FOLDS + 1], held_out
