"""Rebuilds the built-in model. Run it again with the same --work folder to resume."""

import argparse
import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from aedstream.kernels.layers import Net
from aedstream.model.file import load_model, save_model
from aedstream.model.model import Model
from aedstream.training.data.negatives import PATH, save_negatives
from aedstream.training.data.scenes import ANY, Mixer, SceneSpec
from aedstream.training.fit.forests import add_forests
from aedstream.training.fit.net_training import Schedule, fit_net
from aedstream.training.fit.nets import DEFAULT_TRUNK, BottleneckNet

from .calibration import calibrate
from .corpus import LABELS, Clip, read_clips, split
from .credits import write_credits
from .distillation import DistillationLoss, transferable
from .negatives import collect_negatives
from .signals import PATTERNS
from .sound_maker import SPEC, SoundMaker
from .storage import load_sounds, save_sounds
from .teacher import AnnotatedSounds, annotate
from .yamnet import Yamnet

# What each model's files are called in the work folder.
_HOLDOUT = "trial"
_FINAL = "final"
_NET_SCENE = SceneSpec(narrow_share=0.2)
_FOREST_SCENE = replace(_NET_SCENE, target_share=0.6)
_N_FOREST_SCENES = 900
_N_NEGATIVE_SCENES = 950
_CALIBRATION_MINUTES = 200
_SUMMARY = "Everyday sounds in a home. Not a certified safety device."


class Recipe:
    """Each stage leaves a file in work, and is skipped if that file is there."""

    def __init__(self, yamnet: Path, work: Path, scale: float) -> None:
        self._yamnet = Yamnet(yamnet)
        self._work = work
        self._scale = scale
        work.mkdir(parents=True, exist_ok=True)

    def scaled(self, count: int) -> int:
        return max(2, round(count * self._scale))

    def sounds(
        self, name: str, clips: Sequence[Clip], *, seed: int, per_label: int, variety: bool
    ) -> AnnotatedSounds:
        path = self._work / f"{name}.npz"
        if not path.exists():
            sounds = SoundMaker(clips, seed, variety=variety).make(self.scaled(per_label))
            save_sounds(path, annotate(sounds, self._yamnet))
        return load_sounds(path)

    def model(
        self,
        name: str,
        clips: Sequence[Clip],
        per_label_by_seed: dict[int, int],
        schedule: Schedule,
        start_from: str = "",
    ) -> Model:
        """The sounds are made in one part for each seed, which takes less memory."""
        path = self._work / f"{name}.aed"
        if path.exists():
            return load_model(path)
        annotated = AnnotatedSounds([], [])
        for seed, count in per_label_by_seed.items():
            part = self.sounds(f"{name}-{seed}", clips, seed=seed, per_label=count, variety=True)
            annotated.sounds.extend(part.sounds)
            annotated.teacher_outputs.extend(part.teacher_outputs)
        mixer = Mixer(annotated.sounds, (*LABELS, ANY), SPEC)
        net = self._fit_net(name, annotated, mixer, schedule, start_from)
        negatives = collect_negatives(net, annotated.sounds, self.scaled(_N_NEGATIVE_SCENES))
        save_negatives(negatives, net, self.negatives_path(name))
        model = add_forests(net, mixer, _FOREST_SCENE, self.scaled(_N_FOREST_SCENES), seed=5)
        save_model(replace(model, patterns=PATTERNS), path)
        return load_model(path)

    def negatives_path(self, name: str) -> Path:
        return self._work / f"{name}-negatives.npz"

    def _fit_net(
        self,
        name: str,
        annotated: AnnotatedSounds,
        mixer: Mixer,
        schedule: Schedule,
        start_from: str,
    ) -> Net:
        torch.manual_seed(0)
        net = BottleneckNet(DEFAULT_TRUNK, len(mixer.labels), dropout=0.2)
        distillation = DistillationLoss(annotated)
        if start_from:
            saved = torch.load(self._work / f"{start_from}.pt", "cpu", weights_only=True)
            modules = torch.nn.ModuleList([net, distillation])
            modules.load_state_dict(transferable(saved["modules"]), strict=False)
        schedule = replace(schedule, n_steps=self.scaled(schedule.n_steps), scene=_NET_SCENE)
        fit_net(net, distillation, mixer, schedule, self._work / f"{name}.pt")
        return net.export()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m train", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv and train/")
    parser.add_argument("yamnet", type=Path, help="the folder with yamnet.tflite and classes.json")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("build/train"), help="needs 12 GB")
    parser.add_argument("--scale", type=float, default=1, help="0.02 tries every stage in minutes")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    recipe = Recipe(arguments.yamnet, arguments.work, arguments.scale)

    training, validation = split(read_clips(arguments.data))
    holdout_schedule = Schedule(n_steps=9000, learning_rate=5e-3)
    holdout = recipe.model(_HOLDOUT, training, {3: 600, 4: 750}, holdout_schedule)
    # Recordings of the targets are too scarce to leave any out of the model that ships.
    final_clips = training + [clip for clip in validation if clip.label in LABELS]
    final_schedule = Schedule(n_steps=32000)
    final = recipe.model(_FINAL, final_clips, {10: 850, 11: 850}, final_schedule, _HOLDOUT)

    plain = recipe.sounds("validation", validation, seed=2, per_label=100, variety=False)
    varied = recipe.sounds("validation-varied", validation, seed=3, per_label=150, variety=True)
    minutes = recipe.scaled(_CALIBRATION_MINUTES)
    model = calibrate(final, holdout, plain.sounds, varied.sounds, minutes)
    about = {"summary": _SUMMARY, "credits": write_credits(final_clips)}
    save_model(replace(model, about=about), arguments.output)
    shutil.copy(recipe.negatives_path(_FINAL), arguments.output.with_name(PATH.name))


if __name__ == "__main__":
    main()
