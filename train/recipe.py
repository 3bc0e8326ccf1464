"""The stages that make the built-in model. Each leaves a file, and is skipped if that is there."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from aedstream.kernels.layers import Net
from aedstream.model.file import load_model, save_model
from aedstream.model.model import Model
from aedstream.safe_files import replacing
from aedstream.training.data.negatives import save_negatives
from aedstream.training.data.scenes import ANY, Mixer, SceneSpec, imitate_microphones
from aedstream.training.data.sounds import Sound
from aedstream.training.fit.forests import add_forests
from aedstream.training.fit.net_training import Schedule, fit_net
from aedstream.training.fit.nets import DEFAULT_TRUNK, BottleneckNet

from .corpus import LABELS, Clip
from .distillation import DistillationLoss
from .heads import Heads
from .library import SPEC, preload
from .negatives import collect_negatives
from .rounding import round_with_care
from .screening import Screen
from .sound_maker import SoundMaker
from .storage import load_sounds, save_sounds
from .teacher import Teacher
from .yamnet import Yamnet

_NET_SCENE = SceneSpec(narrow_share=0.33)
_FOREST_SCENE = replace(_NET_SCENE, target_share=0.6)
_PEAK_WEIGHT = 0.15
_WARPED_SHARE = 0.25
_DROPOUT = 0.2
_LEAST_SCENES = 8
_N_ROUNDING_SCENES = 100
_N_FOREST_SCENES = 1100
_N_NEGATIVE_SCENES = 950
# One process makes this many sounds from the clips of each target, and the rest in proportion.
_PER_LABEL = 100
_HEADS_PER_LABEL = 200


class Part(NamedTuple):
    """n_files of sounds from these clips. With variety, they are altered and joined by others."""

    name: str
    clips: Sequence[Clip]
    n_files: int
    seed: int
    variety: bool = True


def typical_frames(sounds: Sequence[Sound]) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(7)
    mixer = _mixer(sounds)
    for _ in range(_N_ROUNDING_SCENES):
        yield imitate_microphones(rng, [mixer.mix(rng, _NET_SCENE)], SPEC)


def _mixer(sounds: Sequence[Sound]) -> Mixer:
    return Mixer(sounds, (*LABELS, ANY), SPEC)


class Recipe:
    """clips are all that there are. scale multiplies every count of sounds, steps and scenes."""

    def __init__(self, clips: Sequence[Clip], yamnet: Path, work: Path, scale: float) -> None:
        self._clips = clips
        self._yamnet = yamnet
        self._work = work
        self._scale = scale
        work.mkdir(parents=True, exist_ok=True)

    def scaled(self, count: int) -> int:
        return max(2, round(count * self._scale))

    def heads(self, training: Sequence[Clip]) -> Heads:
        """Those that screen the sounds."""
        path = self._work / "heads.npy"
        if not path.exists():
            sounds = SoundMaker(training, [0], variety=True).make(self.scaled(_HEADS_PER_LABEL))
            heads = Heads(self._clips).fit(sounds, Yamnet(self._yamnet))
            with replacing(path) as partial:
                np.save(partial, heads.weights)
        return Heads(self._clips, np.load(path))

    def sounds(self, part: Part, heads: Heads) -> list[Sound]:
        """Made on every core."""
        paths = [self._work / f"{part.name}-{number}.npz" for number in range(part.n_files)]
        missing = [(number, path) for number, path in enumerate(paths) if not path.exists()]
        if missing:
            preload(part.clips)
            with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
                jobs = [pool.submit(self._make_file, part, heads, *each) for each in missing]
                for job in jobs:
                    job.result()
        return [sound for path in paths for sound in load_sounds(path)]

    def _make_file(self, part: Part, heads: Heads, number: int, path: Path) -> None:
        # Threads do not survive a fork, and the other cores are busy.
        torch.set_num_threads(1)
        maker = SoundMaker(part.clips, [part.seed, number], variety=part.variety)
        screen = Screen(Yamnet(self._yamnet), heads, self._clips)
        save_sounds(path, list(screen.apply(maker.make(self.scaled(_PER_LABEL)))))

    def net(
        self, name: str, sounds: Sequence[Sound], schedule: Schedule, start_from: str = ""
    ) -> Net:
        """start_from names an earlier net to go on from."""
        torch.manual_seed(0)
        mixer = _mixer(sounds)
        net = BottleneckNet(DEFAULT_TRUNK, len(mixer.labels), dropout=_DROPOUT)
        origins = [str(clip.path) for clip in self._clips]
        distillation = DistillationLoss(net, Teacher(self._yamnet), sounds, origins)
        if start_from:
            saved = torch.load(self._work / f"{start_from}.pt", "cpu", weights_only=True)
            torch.nn.ModuleList([net, distillation]).load_state_dict(saved["modules"])
        schedule = replace(
            schedule,
            n_steps=self.scaled(schedule.n_steps),
            n_scenes=max(_LEAST_SCENES, self.scaled(schedule.n_scenes)),
            scene=_NET_SCENE,
            warped_share=_WARPED_SHARE,
            peak_weight=_PEAK_WEIGHT,
        )
        fit_net(net, distillation, mixer, schedule, self._work / f"{name}.pt")
        return round_with_care(net.export(), typical_frames(sounds))

    def model(self, name: str, net: Net, sounds: Sequence[Sound]) -> Model:
        """An uncalibrated one."""
        path = self._work / f"{name}.aed"
        if not path.exists():
            n_scenes = self.scaled(_N_FOREST_SCENES)
            save_model(add_forests(net, _mixer(sounds), _FOREST_SCENE, n_scenes, seed=5), path)
        return load_model(path)

    def save_negatives(self, model: Model, sounds: Sequence[Sound], path: Path) -> None:
        net = model.frontend.nets[0]
        negatives = collect_negatives(net, sounds, self.scaled(_N_NEGATIVE_SCENES))
        save_negatives(negatives, net, path)
