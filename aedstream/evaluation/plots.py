"""Pictures of one recording's votes, and of a model's mistakes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from ..detector.spectrum import MelSpectrum
from ..errors import AedstreamError
from ..labels.spans import Span
from ..model.forests import ForestScores
from ..model.model import Model

# Longer recordings are drawn at a coarser step, so that memory stays fixed.
_MAX_COLUMNS = 4000
_COLOURS = [*mpl.colormaps["tab20"](range(0, 20, 2)), *mpl.colormaps["tab20"](range(1, 20, 2))]
mpl.rcParams["text.parse_math"] = False  # labels are text, whatever dollar signs they hold


def check_target(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
        raise AedstreamError(f"{path}: give a .png, .svg or .pdf file in a folder that exists")


def save(figure: Figure, path: Path) -> None:
    try:
        figure.savefig(path, dpi=110)
    except OSError as error:
        raise AedstreamError(f"{path}: {error.strerror}; choose another place") from None


class Trace:
    """Watches a pipeline, and keeps the peak spectrum and the mean votes of each column."""

    def __init__(self, model: Model) -> None:
        self._model, self._spec = model, model.features.for_display()
        self._mel, self._n_hops = MelSpectrum(self._spec), 0
        self._column_frames, self._n_frames = 1, 0
        self._power = np.zeros((_MAX_COLUMNS, 64), np.float32)
        self._votes = np.zeros((_MAX_COLUMNS, 2, len(model.labels)))

    def __call__(self, samples: np.ndarray, ballots: ForestScores) -> None:
        model, first = self._model, self._n_frames
        self._n_frames += samples.shape[1] // model.features.hop_samples
        while self._n_frames >= self._column_frames * _MAX_COLUMNS:
            self._column_frames *= 2
            for table, join in ((self._power, np.maximum), (self._votes, np.add)):
                table[: _MAX_COLUMNS // 2] = join(table[::2], table[1::2])
                table[_MAX_COLUMNS // 2 :] = 0
        power = self._mel.push(samples)[0]
        frames = (self._n_hops + np.arange(len(power))) * self._spec.hop_samples
        np.maximum.at(
            self._power, frames // model.features.hop_samples // self._column_frames, power
        )
        self._n_hops += len(power)

        probability = ballots.probability[0]
        steps, classes = np.nonzero(probability >= np.array(model.decoder.vote_floors, np.float32))
        now = first + (steps + 1) * model.step_frames
        for side, ages in enumerate(model.decoder.vote_ages()):
            distributions = (ballots.onset, ballots.offset)[side][0, steps, classes]
            weights = distributions[:, list(ages)] * probability[steps, classes, None]
            frames = now[:, None] - np.array(list(ages.values()), int)
            columns = (frames // self._column_frames).clip(0, _MAX_COLUMNS - 1)
            np.add.at(self._votes, (columns, np.array(side), classes[:, None]), weights)

    def draw(self, title: str, spans: Sequence[Span]) -> Figure:
        n_columns = max(1, self._n_frames // self._column_frames)
        column_s = self._column_frames / self._model.features.frame_rate_hz
        labels = list(dict.fromkeys(span.label for span in spans))
        heights = [3, 1.3, 1.3, 0.4 + 0.25 * len(labels)]
        figure = Figure((13, sum(heights) + 1), layout="constrained")
        top, *middle, bottom = figure.subplots(4, sharex=True, height_ratios=heights)
        level_db = 10 * np.log10(self._power[:n_columns].T + 1e-12)
        extent = 0, n_columns * column_s, 0, 64
        top.imshow(
            level_db,
            "magma",
            aspect="auto",
            origin="lower",
            extent=extent,
            vmin=level_db.max() - 70,
        )
        centres_khz = self._spec.band_edges_hz()[1:-1] / 1000
        top.set_yticks(np.arange(4, 64, 11) + 0.5, [f"{khz:.1f}" for khz in centres_khz[4::11]])
        top.set(title=title, ylabel="kHz")
        colours = {label: _COLOURS[i % len(_COLOURS)] for i, label in enumerate(labels)}
        for side, (axes, name) in enumerate(zip(middle, ("onset", "offset"), strict=True)):
            axes.set_ylabel(f"{name} votes")
            for label, votes in zip(
                self._model.labels, self._votes[:n_columns, side].T, strict=True
            ):
                style = colours.get(label, "0.75")
                times_s = np.arange(n_columns) * column_s
                axes.plot(times_s, votes, color=style, lw=1, zorder=2 + (label in colours))
        for span in spans:
            place = labels.index(span.label), span.offset_s - span.onset_s, 0.7, span.onset_s
            bottom.barh(*place, color=colours[span.label], edgecolor=colours[span.label])
        middle[0].set_title("Grey votes raised no event", loc="right", size=8, color="0.4")
        bottom.set_yticks(range(len(labels)), labels)
        bottom.set(xlabel="seconds", xlim=extent[:2], ylim=(max(1, len(labels)) - 0.5, -0.5))
        return figure


def draw_scores(figures: Mapping[str, Any], curve: Sequence[Mapping[str, Any]]) -> Figure:
    """A confusion matrix, and recall against false alarms if there is a curve."""
    confusion = figures["confusion"]
    names = [*figures["labels"], ""]
    counts = np.array([[confusion.get(a, {}).get(b, 0) for b in names] for a in names])
    side = max(5.5, 2.5 + 0.36 * len(names))
    figure = Figure((side + 6 * bool(curve), side), layout="constrained")
    ratios = [side, 5.5][: 1 + bool(curve)]
    left, *right = figure.subplots(1, len(ratios), squeeze=False, width_ratios=ratios)[0]
    left.imshow(np.sqrt(counts), "Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if count > 0.4 * counts.max() else "black"
            left.text(column, row, count, ha="center", va="center", color=colour, size=8)
    left.set_xticks(range(len(names)), [*names[:-1], "(missed)"], rotation=90)
    left.set_yticks(range(len(names)), [*names[:-1], "(nothing)"])
    left.set(title="Events, by overlap", xlabel="found as", ylabel="truly")
    for axes in right:
        points = [(p["false_alarms_per_hour"] or 0, p["event_recall"] or 0) for p in curve]
        axes.plot(*zip(*points, strict=True), "o-", clip_on=False)
        for point, at in zip(curve, points, strict=True):
            axes.annotate(f"{point['sensitivity']:g}", at, (6, -12), textcoords="offset points")
        axes.set(xlabel="false alarms an hour", ylabel="event recall", ylim=(0, 1), xlim=(0, None))
        axes.set_title("By sensitivity")
        axes.grid(alpha=0.3)
    return figure
