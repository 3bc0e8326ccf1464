"""Rebuilds the built-in model. Run it again with the same --work folder to resume."""

import argparse
import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from aedstream.model.file import load_model, save_model
from aedstream.model.model import Model
from aedstream.training.data.negatives import PATH, save_negatives
from aedstream.training.data.scenes import ANY, Mixer, SceneSpec
from aedstream.training.data.sounds import Sound
from aedstream.training.fit.forests import add_forests
from aedstream.training.fit.net_training import Schedule, fit_net
from aedstream.training.fit.nets import DEFAULT_TRUNK, BottleneckNet

from .bank import SPEC, BankMaker, consult
from .corpus import LABELS, Clip, read_clips, split
from .credits import write_credits
from .distillation import DistillationLoss
from .fit_model import calibrate, collect_negatives
from .signals import PATTERNS
from .storage import load_bank, save_bank
from .teacher import Yamnet

_SCENE = SceneSpec(narrow_share=0.2)
_SUMMARY = "Everyday sounds in a home. Not a certified safety device."


class Recipe:
    """Each stage leaves a file in work, and is skipped if that file is there."""

    def __init__(self, yamnet: Path, work: Path, scale: float) -> None:
        self._yamnet, self._work, self._scale = Yamnet(yamnet), work, scale
        work.mkdir(parents=True, exist_ok=True)

    def scaled(self, count: int) -> int:
        return max(2, round(count * self._scale))

    def bank(
        self, name: str, clips: Sequence[Clip], seed: int, per_label: int, *, variety: bool
    ) -> tuple[list[Sound], list[np.ndarray]]:
        path = self._work / f"{name}.npz"
        if not path.exists():
            sounds = BankMaker(clips, seed, variety=variety).make(self.scaled(per_label))
            save_bank(path, *consult(sounds, self._yamnet))
        return load_bank(path)

    def model(
        self,
        name: str,
        clips: Sequence[Clip],
        banks: dict[int, int],
        schedule: Schedule,
        start_from: str = "",
    ) -> Model:
        """banks maps seeds to sounds a label. Making them in parts takes less memory."""
        path = self._work / f"{name}.aed"
        if not path.exists():
            parts = [
                self.bank(f"{name}-{seed}", clips, seed, size, variety=True)
                for seed, size in banks.items()
            ]
            sounds = [sound for part, _ in parts for sound in part]
            mixer = Mixer(sounds, (*LABELS, ANY), SPEC)
            torch.manual_seed(0)
            module = BottleneckNet(DEFAULT_TRUNK, len(mixer.labels), dropout=0.2)
            lessons = [lesson for _, part in parts for lesson in part]
            distillation = DistillationLoss(lessons, sounds)
            if start_from:
                saved = torch.load(self._work / f"{start_from}.pt", "cpu", weights_only=True)
                # The labels and recordings to be told apart differ between the stages.
                kept = {
                    key: value
                    for key, value in saved["modules"].items()
                    if "namer" not in key and "prints" not in key
                }
                torch.nn.ModuleList([module, distillation]).load_state_dict(kept, strict=False)
            schedule = replace(schedule, n_steps=self.scaled(schedule.n_steps), scene=_SCENE)
            fit_net(module, distillation, mixer, schedule, self._work / f"{name}.pt")
            net, plan = module.export(), replace(_SCENE, target_share=0.6)
            negatives = collect_negatives(net, sounds, self.scaled(950))
            save_negatives(negatives, net, self._work / f"{name}-negatives.npz")
            model = add_forests(net, mixer, plan, self.scaled(900), seed=5)
            save_model(replace(model, patterns=PATTERNS), path)
        return load_model(path)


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
    trial = recipe.model("trial", training, {3: 600, 4: 750}, Schedule(9000, learning_rate=5e-3))
    # Recordings of the targets are too scarce to leave any out of the model that ships.
    everything = training + [clip for clip in validation if clip.label in LABELS]
    final = recipe.model(
        "final", everything, {10: 850, 11: 850}, Schedule(32000), start_from="trial"
    )
    plain, _ = recipe.bank("validation", validation, 2, 100, variety=False)
    varied, _ = recipe.bank("validation-varied", validation, 3, 150, variety=True)
    model = calibrate(final, trial, plain, varied, recipe.scaled(200))
    about = {"summary": _SUMMARY, "credits": write_credits(everything)}
    save_model(replace(model, about=about), arguments.output)
    shutil.copy(arguments.work / "final-negatives.npz", arguments.output.with_name(PATH.name))


if __name__ == "__main__":
    main()
