"""The model card's PSDS, beside YAMNet's.

YAMNet's window is a second long, so its scores need lining up too. For each scenario, its
filter and shift are those that do best on scenes mixed from the recipe's validation clips.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

import aedstream
from aedstream.evaluation.psds import measure_psds
from aedstream.labels.energy import GAP_FRAMES, find_spans
from aedstream.labels.spans import Span
from aedstream.model.model import Model
from aedstream.text_tables import print_markdown
from train import peer
from train.corpus import LABELS, read_clips, split
from train.library import SPEC
from train.peer import RATE_HZ
from train.recordings import Recordings
from train.sound_maker import SoundMaker
from train.validation import ValidationScenes
from train.yamnet import Yamnet

_SCENARIOS = ("psds1", "psds2")
_VALIDATION_MINUTES = 24
_SOUNDS_PER_LABEL = 20
# The built-in model's step, which is twelve times as often as YAMNet's makers run it.
_HOP_S = 0.04
# A minimum undoes the widening that a long window causes, and a maximum bridges gaps.
_FILTERS = {
    "median": ndimage.median_filter,
    "mean": ndimage.uniform_filter,
    "minimum": ndimage.minimum_filter,
    "maximum": ndimage.maximum_filter,
}
_FILTER_WINDOWS = (1, 11, 17, 25, 37, 51, 75, 101)
_SHIFTS_WINDOWS = (2, 4, 6, 8, 10, 12, 14)
# The office set's names for the labels that both systems have.
_OFFICE_LABELS = {
    "cough": "cough",
    "keyboard": "keyboard",
    "knock": "knock",
    "laughter": "laugh",
    "speech": "speech",
}


class Alignment(NamedTuple):
    """Scores are filtered over n_windows, and then moved back from their windows' ends."""

    filter: str
    n_windows: int
    shift_windows: int

    def __str__(self) -> str:
        shift_s = self.shift_windows * _HOP_S
        return f"{self.filter} over {self.n_windows * _HOP_S:.2f} s, moved back {shift_s:.2f} s"

    def apply(self, scores: np.ndarray, labels: Sequence[str]) -> aedstream.Curves:
        """scores is (window, label), and goes on past the recording for the longest shift."""
        filtered = _FILTERS[self.filter](scores, size=(self.n_windows, 1))
        n_rows = len(scores) - max(_SHIFTS_WINDOWS)
        edges_s = (np.arange(n_rows + 1) * _HOP_S).round(6)
        values = filtered[self.shift_windows :][:n_rows].round(4)
        return aedstream.Curves(edges_s[:-1], edges_s[1:], values, tuple(labels))


class Peer:
    """YAMNet's scores on some recordings."""

    def __init__(self, yamnet: Yamnet, recordings: Recordings) -> None:
        self._labels = list(yamnet.classes)
        self._reference = recordings.reference
        n_padding = round(max(_SHIFTS_WINDOWS) * _HOP_S * RATE_HZ)
        self._scores = {
            path: peer.sliding_scores(yamnet, np.pad(samples, (0, n_padding)), _HOP_S)
            for path, samples in recordings.audio.items()
        }
        self._figures: dict[Alignment, dict[str, Any]] = {}

    def figures(self, alignment: Alignment) -> dict[str, Any]:
        if alignment not in self._figures:
            curves = {path: alignment.apply(s, self._labels) for path, s in self._scores.items()}
            self._figures[alignment] = measure_psds(curves, self._reference)
        return self._figures[alignment]

    def best_alignment(self, scenario: str) -> Alignment:
        grid = map(Alignment._make, product(_FILTERS, _FILTER_WINDOWS, _SHIFTS_WINDOWS))
        return max(grid, key=lambda alignment: self.figures(alignment)[scenario])


def _validation_scenes(data: Path) -> Recordings:
    _, clips = split(read_clips(data))
    sounds = list(SoundMaker(clips, [2, 0], variety=False).make(_SOUNDS_PER_LABEL))
    reference = {}
    audio = {}
    for number, scene in enumerate(ValidationScenes(sounds).home(_VALIDATION_MINUTES)):
        spans = []
        for label, sounding in zip(LABELS, scene.sounding.T, strict=False):
            times_s = find_spans(sounding, GAP_FRAMES) / SPEC.frame_rate_hz
            spans += [Span(onset_s, offset_s, label) for onset_s, offset_s in times_s.tolist()]
        reference[Path(str(number))] = spans
        audio[Path(str(number))] = scene.samples
    return Recordings(reference, audio)


def _with_labels(recordings: Recordings, names: Mapping[str, str]) -> Recordings:
    """Keep only the events whose labels are in names, and rename them."""
    reference = {
        path: [replace(span, label=names[span.label]) for span in spans if span.label in names]
        for path, spans in recordings.reference.items()
    }
    return Recordings(reference, recordings.audio)


def _our_figures(model: Model, recordings: Recordings, labels: Sequence[str]) -> dict[str, Any]:
    curves = {
        path: aedstream.scores(samples, model, sample_rate_hz=RATE_HZ, labels=labels)
        for path, samples in recordings.audio.items()
    }
    return measure_psds(curves, recordings.reference)


def _cells(figures: Mapping[str, Any], scenario: str) -> list[str]:
    """The PSDS, and the mean of the labels' own."""
    mean = np.mean([values[scenario] for values in figures["labels"].values()])
    return [f"{figures[scenario]:.3f}", f"{mean:.3f}"]


def report(model: Model, yamnet: Yamnet, data: Path) -> None:
    labels = list(yamnet.classes)
    same_names = {label: label for label in labels}
    validation = Peer(yamnet, _with_labels(_validation_scenes(data), same_names))
    chosen = {scenario: validation.best_alignment(scenario) for scenario in _SCENARIOS}
    choices = [[key, each, validation.figures(each)[key]] for key, each in chosen.items()]
    print_markdown("YAMNet's alignment", ["Scenario", "Choice", "On validation"], choices)

    rows = []
    for name, names in (("home", same_names), ("office", _OFFICE_LABELS)):
        recordings = _with_labels(Recordings.read(data / "test" / name), names)
        ours = _our_figures(model, recordings, labels)
        theirs = Peer(yamnet, recordings)
        our_row = [name, "aedstream"]
        their_row = [name, "YAMNet"]
        for scenario, alignment in chosen.items():
            our_row += _cells(ours, scenario)
            their_row += _cells(theirs.figures(alignment), scenario)
        rows += [our_row, their_row]
    headings = ["Set", "System", "PSDS1", "Labels' mean", "PSDS2", "Labels' mean"]
    print_markdown("PSDS", headings, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv, train/ and test/")
    parser.add_argument("yamnet", type=Path, help="the folder with yamnet.tflite and classes.json")
    parser.add_argument("--model", type=Path, help="default: the built-in one")
    arguments = parser.parse_args()
    yamnet = Yamnet(arguments.yamnet, keep_tensors=False)
    report(aedstream.load_model(arguments.model), yamnet, arguments.data)


if __name__ == "__main__":
    main()
