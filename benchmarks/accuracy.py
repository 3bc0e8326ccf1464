"""Every figure in the model card, beside YAMNet's."""

import argparse
from pathlib import Path

from aedstream import load_model
from train.yamnet import Yamnet

from . import field, held_out, scenes, situations, warning_signals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv, train/ and test/")
    parser.add_argument("yamnet", type=Path, help="the folder with yamnet.tflite and classes.json")
    parser.add_argument("--model", type=Path, help="default: the built-in one")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    yamnet = Yamnet(arguments.yamnet)
    scenes.report(model, yamnet, arguments.data / "test")
    field.report(model, yamnet, arguments.data / "test" / "field")
    field.report(model, yamnet, arguments.data / "validation")
    held_out.report(model, arguments.data)
    situations.report(model, arguments.data)
    warning_signals.report(model, arguments.data)


if __name__ == "__main__":
    main()
