"""Rebuilds the built-in model. Run it again with the same --work folder to resume."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

from aedstream.model.file import save_model
from aedstream.training.data.negatives import PATH
from aedstream.training.fit.net_training import Schedule

from .calibration import calibrate, with_rates_and_floors
from .context import add_context
from .corpus import LABELS, MEASURED_ON_VALIDATION, read_clips, split
from .credits import write_credits
from .recipe import Part, Recipe
from .screening import Screen
from .signals import PATTERNS
from .sound_maker import REINFORCED
from .teacher import AnnotatedSounds
from .validation import ValidationScenes
from .yamnet import Yamnet

_HOLDOUT_SCHEDULE = Schedule(n_steps=5000, learning_rate=5e-3)
_FINAL_SCHEDULE = Schedule(n_steps=15_000)
_REINFORCING_SCHEDULE = Schedule(n_steps=2500, learning_rate=1.2e-3)
_CONTEXT_MINUTES = 60
_CALIBRATION_MINUTES = 200
_SUMMARY = "Everyday sounds in a home. Not a certified safety device."


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m train", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv and train/")
    parser.add_argument("yamnet", type=Path, help="the folder with yamnet.tflite and classes.json")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("build/train"), help="needs 8 GB")
    parser.add_argument("--scale", type=float, default=1, help="0.02 tries every stage in minutes")
    return parser.parse_args()


def main() -> None:
    arguments = _parse_arguments()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    recipe = Recipe(arguments.yamnet, arguments.work, arguments.scale)

    clips = read_clips(arguments.data)
    training, validation = split(clips)
    # Recordings of the targets are too scarce to leave many out of the model that ships.
    added_labels = set(LABELS) - set(MEASURED_ON_VALIDATION)
    final_clips = training + [clip for clip in validation if clip.label in added_labels]
    parts = recipe.sounds(
        [
            Part("training", training, seed=5, per_label=700),
            Part("final", final_clips, seed=10, per_label=700),
            Part("validation", validation, seed=2, per_label=200, variety=False),
            Part("reinforced", training, seed=11, per_label=700, only=REINFORCED),
        ]
    )
    screen = Screen(parts["training"], clips, Yamnet(arguments.yamnet).classes)
    parts = {name: screen.apply(part) for name, part in parts.items()}

    holdout_net = recipe.net("holdout", parts["training"], _HOLDOUT_SCHEDULE)
    holdout = recipe.model("holdout", holdout_net, parts["training"])
    all_sounds = AnnotatedSounds.join([parts["training"], parts["final"]])
    recipe.net("final", all_sounds, _FINAL_SCHEDULE, start_from="holdout")
    all_sounds = AnnotatedSounds.join([all_sounds, parts["reinforced"]])
    final_net = recipe.net("reinforced", all_sounds, _REINFORCING_SCHEDULE, start_from="final")
    final = recipe.model("reinforced", final_net, all_sounds)

    scenes = ValidationScenes(parts["validation"].sounds)
    holdout = add_context(with_rates_and_floors(holdout), scenes, recipe.scaled(_CONTEXT_MINUTES))
    final = replace(final, decoder=holdout.decoder, context=holdout.context)
    model = calibrate(final, holdout, scenes, recipe.scaled(_CALIBRATION_MINUTES))
    about = {"summary": _SUMMARY, "credits": write_credits(final_clips)}
    recipe.save_negatives(model, all_sounds, arguments.output.with_name(PATH.name))
    save_model(replace(model, patterns=PATTERNS, about=about), arguments.output)


if __name__ == "__main__":
    main()
