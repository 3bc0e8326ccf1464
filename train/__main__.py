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
from .signals import PATTERNS
from .validation import ValidationScenes

_HOLDOUT_SCHEDULE = Schedule(n_steps=9500, n_scenes=192, learning_rate=5e-3)
_FINAL_SCHEDULE = Schedule(n_steps=11_000, n_scenes=192, learning_rate=3e-3)
_CONTEXT_MINUTES = 60
_CALIBRATION_MINUTES = 200
_SUMMARY = "Everyday sounds in a home. Not a certified safety device."


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m train", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv and train/")
    parser.add_argument("yamnet", type=Path, help="the folder with yamnet.tflite and classes.json")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("build/train"), help="needs 18 GB")
    parser.add_argument("--scale", type=float, default=1, help="0.02 tries every stage in minutes")
    return parser.parse_args()


def main() -> None:
    arguments = _parse_arguments()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    clips = read_clips(arguments.data)
    recipe = Recipe(clips, arguments.yamnet, arguments.work, arguments.scale)

    training, validation = split(clips)
    # Recordings of the targets are too scarce to leave many out of the model that ships.
    added_labels = set(LABELS) - set(MEASURED_ON_VALIDATION)
    final_clips = training + [clip for clip in validation if clip.label in added_labels]
    heads = recipe.heads(training)
    training_sounds = recipe.sounds(Part("training", training, n_files=15, seed=5), heads)
    final_sounds = recipe.sounds(Part("final", final_clips, n_files=20, seed=10), heads)
    held_out = recipe.sounds(Part("validation", validation, 2, seed=2, variety=False), heads)

    holdout_net = recipe.net("holdout", training_sounds, _HOLDOUT_SCHEDULE)
    final_net = recipe.net("final", final_sounds, _FINAL_SCHEDULE, start_from="holdout")
    holdout = recipe.model("holdout", holdout_net, training_sounds)
    final = recipe.model("final", final_net, final_sounds)

    scenes = ValidationScenes(held_out)
    holdout = add_context(with_rates_and_floors(holdout), scenes, recipe.scaled(_CONTEXT_MINUTES))
    final = replace(final, decoder=holdout.decoder, context=holdout.context)
    model = calibrate(final, holdout, scenes, recipe.scaled(_CALIBRATION_MINUTES))
    about = {"summary": _SUMMARY, "credits": write_credits(final_clips)}
    recipe.save_negatives(model, final_sounds, arguments.output.with_name(PATH.name))
    save_model(replace(model, patterns=PATTERNS, about=about), arguments.output)


if __name__ == "__main__":
    main()
