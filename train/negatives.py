"""Collects the negatives that ship beside the built-in model."""

from collections.abc import Sequence

import numpy as np

from aedstream.detector.builder import build
from aedstream.kernels.layers import Net
from aedstream.model.frontend import FrontendSpec
from aedstream.training.data.negatives import Negatives
from aedstream.training.data.scenes import Mixer, SceneSpec, imitate_microphones
from aedstream.training.data.sounds import Sound
from aedstream.training.data.targets import make_targets

from .corpus import LABELS
from .library import SPEC

_BUSY = SceneSpec(
    n_frames=2000,
    mean_gap_frames=40,
    target_share=0.35,
    overlap_share=0.1,
    snr_db=(5, 45),
    narrow_share=0.1,
)
_ROWS_PER_SCENE = 32


def collect_negatives(net: Net, sounds: Sequence[Sound], n_scenes: int) -> Negatives:
    """The net's embeddings at random steps of busy scenes."""
    rng = np.random.default_rng(6)
    mixer = Mixer(sounds, LABELS, SPEC)
    frontend = FrontendSpec(SPEC, (net.trunk(),))
    trunk = build(frontend, start_from="nets")
    step_frames = frontend.step_frames
    labels = np.array([sound.label for sound in sounds])
    rows = []
    kinds = []
    active = []
    for _ in range(n_scenes):
        scene = mixer.mix(rng, _BUSY)
        trunk.reset()
        embeddings = trunk.push(imitate_microphones(rng, [scene], SPEC, _BUSY.narrow_share))[0]
        steps = rng.choice(len(embeddings), _ROWS_PER_SCENE, replace=False)
        last_frames = (steps + 1) * step_frames - 1
        rows.append(embeddings[steps])
        kinds.append(labels[scene.loudest[last_frames]])
        active.append(make_targets([scene], step_frames).active[0, steps])
    return Negatives(np.concatenate(rows), np.concatenate(kinds), np.concatenate(active))
