"""The stages that make the built-in model. Each leaves a file, and is skipped if that is there."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import torch

from aedstream.kernels.layers import Net
from aedstream.model.file import load_model, save_model
from aedstream.model.model import Model
from aedstream.training.data.negatives import save_negatives
from aedstream.training.data.scenes import ANY, Mixer, SceneSpec
from aedstream.training.fit.forests import add_forests
from aedstream.training.fit.net_training import Schedule, fit_net
from aedstream.training.fit.nets import DEFAULT_TRUNK, BottleneckNet

from .corpus import LABELS, Clip
from .distillation import DistillationLoss
from .library import SPEC
from .negatives import collect_negatives
from .sound_maker import SoundMaker, SynthesisTable
from .storage import load_sounds, save_sounds
from .teacher import AnnotatedSounds, annotate
from .yamnet import Yamnet

_NET_SCENE = SceneSpec(narrow_share=0.25)
_FOREST_SCENE = replace(_NET_SCENE, target_share=0.6)
_PEAK_WEIGHT = 0.15
_DROPOUT = 0.2
_N_FOREST_SCENES = 1100
_N_NEGATIVE_SCENES = 950
# Each needs about 6 GB.
_N_PROCESSES = 2


class Part(NamedTuple):
    """A batch of sounds, with per_label from the clips of each target.

    If only is given, the batch has those synthetic sounds and no others.
    """

    name: str
    clips: Sequence[Clip]
    seed: int
    per_label: int
    variety: bool = True
    only: SynthesisTable = ()


def _make_part(part: Part, yamnet: Path, path: Path) -> None:
    maker = SoundMaker(part.clips, part.seed, variety=part.variety)
    sounds = (
        maker.synthesise(part.only, part.per_label) if part.only else maker.make(part.per_label)
    )
    save_sounds(path, annotate(sounds, Yamnet(yamnet)))


def _mixer(annotated: AnnotatedSounds) -> Mixer:
    return Mixer(annotated.sounds, (*LABELS, ANY), SPEC)


def _load_what_fits(modules: torch.nn.Module, weights: Mapping[str, torch.Tensor]) -> None:
    """The shapes of some weights depend on which recordings they were trained on."""
    wanted = modules.state_dict()
    fitting = {key: value for key, value in weights.items() if value.shape == wanted[key].shape}
    modules.load_state_dict(fitting, strict=False)


class Recipe:
    """scale multiplies every count of sounds, steps and scenes."""

    def __init__(self, yamnet: Path, work: Path, scale: float) -> None:
        self._yamnet = yamnet
        self._work = work
        self._scale = scale
        work.mkdir(parents=True, exist_ok=True)

    def scaled(self, count: int) -> int:
        return max(2, round(count * self._scale))

    def sounds(self, parts: Sequence[Part]) -> dict[str, AnnotatedSounds]:
        """By the name of each part."""
        paths = {part.name: self._work / f"{part.name}.npz" for part in parts}
        with ProcessPoolExecutor(_N_PROCESSES, get_context("spawn")) as pool:
            jobs = []
            for part in parts:
                if not paths[part.name].exists():
                    scaled = part._replace(per_label=self.scaled(part.per_label))
                    jobs.append(pool.submit(_make_part, scaled, self._yamnet, paths[part.name]))
            for job in jobs:
                job.result()
        return {name: load_sounds(path) for name, path in paths.items()}

    def model(self, name: str, net: Net, annotated: AnnotatedSounds) -> Model:
        """An uncalibrated one."""
        path = self._work / f"{name}.aed"
        if not path.exists():
            n_scenes = self.scaled(_N_FOREST_SCENES)
            save_model(add_forests(net, _mixer(annotated), _FOREST_SCENE, n_scenes, seed=5), path)
        return load_model(path)

    def save_negatives(self, model: Model, annotated: AnnotatedSounds, path: Path) -> None:
        net = model.frontend.nets[0]
        negatives = collect_negatives(net, annotated.sounds, self.scaled(_N_NEGATIVE_SCENES))
        save_negatives(negatives, net, path)

    def net(
        self, name: str, annotated: AnnotatedSounds, schedule: Schedule, start_from: str = ""
    ) -> Net:
        """start_from names an earlier net to go on from."""
        torch.manual_seed(0)
        mixer = _mixer(annotated)
        net = BottleneckNet(DEFAULT_TRUNK, len(mixer.labels), dropout=_DROPOUT)
        distillation = DistillationLoss(annotated)
        if start_from:
            saved = torch.load(self._work / f"{start_from}.pt", "cpu", weights_only=True)
            _load_what_fits(torch.nn.ModuleList([net, distillation]), saved["modules"])
        n_steps = self.scaled(schedule.n_steps)
        schedule = replace(schedule, n_steps=n_steps, scene=_NET_SCENE, peak_weight=_PEAK_WEIGHT)
        fit_net(net, distillation, mixer, schedule, self._work / f"{name}.pt")
        return net.export()
