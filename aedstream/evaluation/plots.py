"""Pictures of one recording's votes, and of a model's mistakes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from ..detector.spectrum import MelSpectrum
from ..errors import AedstreamError
from ..labels.spans import Span
from ..model.forests import ForestScores
from ..model.model import Model

# Longer recordings are drawn at a coarser step, so that memory stays fixed.
_MAX_COLUMNS = 4000
# The spectrogram shows this much below its peak.
_RANGE_DB = 70
# Keeps the logarithm of silence finite.
_POWER_FLOOR = 1e-12
_TICKED_BANDS = slice(4, None, 11)
# tab20 alternates dark and light shades. The dark ones are used first.
_COLOURS = [*mpl.colormaps["tab20"](range(0, 20, 2)), *mpl.colormaps["tab20"](range(1, 20, 2))]
_GREY = "0.75"
# A cell with more than this share of the largest count is too dark for black text.
_DARK_SHARE = 0.4
mpl.rcParams["text.parse_math"] = False  # labels are text, whatever dollar signs they hold


def check_target(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
        raise AedstreamError(f"{path}: give a .png, .svg or .pdf file in a folder that exists")


def save(figure: Figure, path: Path) -> None:
    try:
        figure.savefig(path, dpi=110)
    except OSError as error:
        raise AedstreamError(f"{path}: {error.strerror}; choose another place") from None


def _join_pairs(columns: np.ndarray, join: np.ufunc) -> None:
    """Squeeze the columns into the first half of their array, and clear the second."""
    half = len(columns) // 2
    columns[:half] = join(columns[::2], columns[1::2])
    columns[half:] = 0


class Trace:
    """Watches a pipeline, and keeps the peak spectrum and the summed votes of each column."""

    def __init__(self, model: Model) -> None:
        self._model = model
        # The spectrogram has a hop of its own. Frames are always the model's.
        self._display = model.features.for_display()
        self._spectrum = MelSpectrum(self._display)
        self._n_display_hops = 0
        self._n_frames = 0
        self._column_frames = 1
        self._centres_hz = self._display.band_edges_hz()[1:-1]
        # (column, band)
        self._power = np.zeros((_MAX_COLUMNS, self._centres_hz.size), np.float32)
        # (column, class)
        self._onset_votes = np.zeros((_MAX_COLUMNS, len(model.labels)))
        self._offset_votes = np.zeros((_MAX_COLUMNS, len(model.labels)))
        self._probability = np.zeros((_MAX_COLUMNS, len(model.labels)))
        self._has_votes = any(model.decoder.n_distances)

    def __call__(self, samples: np.ndarray, scores: ForestScores) -> None:
        """Take one stream's samples, (1, sample), and the scores that they led to."""
        first_frame = self._n_frames
        self._n_frames += samples.shape[1] // self._model.features.hop_samples
        while self._n_frames >= self._column_frames * _MAX_COLUMNS:
            self._widen_columns()
        self._add_spectrum(samples)
        if self._has_votes:
            self._add_votes(scores, first_frame)
        else:
            probability = scores.probability[0].repeat(self._model.step_frames, axis=0)
            frames = first_frame + np.arange(len(probability))
            np.maximum.at(self._probability, frames // self._column_frames, probability)

    def _widen_columns(self) -> None:
        self._column_frames *= 2
        _join_pairs(self._power, np.maximum)
        _join_pairs(self._probability, np.maximum)
        _join_pairs(self._onset_votes, np.add)
        _join_pairs(self._offset_votes, np.add)

    def _add_spectrum(self, samples: np.ndarray) -> None:
        power = self._spectrum.push(samples)[0]  # (hop, band)
        hops = self._n_display_hops + np.arange(len(power))
        self._n_display_hops += len(power)
        frames = hops * self._display.hop_samples // self._model.features.hop_samples
        np.maximum.at(self._power, frames // self._column_frames, power)

    def _add_votes(self, scores: ForestScores, first_frame: int) -> None:
        decoder = self._model.decoder
        probability = scores.probability[0]  # (step, class)
        # A voter is a step and a class that reach the floor.
        steps, classes = np.nonzero(probability >= np.array(decoder.vote_floors, np.float32))
        voted_at = first_frame + (steps + 1) * self._model.step_frames

        def add(votes: np.ndarray, distributions: np.ndarray, ages: Mapping[int, int]) -> None:
            """distributions is (voter, distance), and ages gives distances in frames."""
            weights = distributions[:, list(ages)] * probability[steps, classes, None]
            frames = voted_at[:, None] - np.array(list(ages.values()), int)
            columns = (frames // self._column_frames).clip(0, _MAX_COLUMNS - 1)
            np.add.at(votes, (columns, classes[:, None]), weights)

        onset_ages, offset_ages = decoder.vote_ages()
        add(self._onset_votes, scores.onset[0, steps, classes], onset_ages)
        add(self._offset_votes, scores.offset[0, steps, classes], offset_ages)

    @property
    def _n_columns(self) -> int:
        return max(1, self._n_frames // self._column_frames)

    @property
    def _column_s(self) -> float:
        return self._column_frames / self._model.features.frame_rate_hz

    def draw(self, title: str, spans: Sequence[Span]) -> Figure:
        labels = list(dict.fromkeys(span.label for span in spans))
        colours = {label: _COLOURS[index % len(_COLOURS)] for index, label in enumerate(labels)}
        if self._has_votes:
            curves = {"onset votes": self._onset_votes, "offset votes": self._offset_votes}
        else:
            curves = {"probability": self._probability}
        heights_inches = [3, *[1.3] * len(curves), 0.4 + 0.25 * len(labels)]
        figure = Figure((13, sum(heights_inches) + 1), layout="constrained")
        spectrogram, *panels, events = figure.subplots(
            len(heights_inches), sharex=True, height_ratios=heights_inches
        )
        duration_s = self._n_columns * self._column_s

        self._draw_spectrogram(spectrogram, duration_s)
        spectrogram.set_title(title)
        for axes, (name, values) in zip(panels, curves.items(), strict=True):
            self._draw_curves(axes, values, colours)
            axes.set_ylabel(name)
        panels[0].set_title("Grey labels raised no event", loc="right", size=8, color="0.4")
        _draw_events(events, spans, colours)
        events.set(xlabel="seconds", xlim=(0, duration_s))
        return figure

    def _draw_spectrogram(self, axes: Axes, duration_s: float) -> None:
        level_db = 10 * np.log10(self._power[: self._n_columns].T + _POWER_FLOOR)
        n_bands = self._centres_hz.size
        axes.imshow(
            level_db,
            "magma",
            aspect="auto",
            origin="lower",
            extent=(0, duration_s, 0, n_bands),
            vmin=level_db.max() - _RANGE_DB,
        )
        bands = np.arange(n_bands)[_TICKED_BANDS]
        axes.set_yticks(bands + 0.5, [f"{hz / 1000:.1f}" for hz in self._centres_hz[bands]])
        axes.set_ylabel("kHz")

    def _draw_curves(
        self, axes: Axes, values: np.ndarray, colours: Mapping[str, ColorType]
    ) -> None:
        """A label that raised no event has no colour, and is drawn behind the others."""
        times_s = np.arange(self._n_columns) * self._column_s
        for c, label in enumerate(self._model.labels):
            colour = colours.get(label, _GREY)
            zorder = 3 if label in colours else 2
            axes.plot(times_s, values[: self._n_columns, c], color=colour, lw=1, zorder=zorder)


def _draw_events(axes: Axes, spans: Sequence[Span], colours: Mapping[str, ColorType]) -> None:
    """A row of bars for each label, from the top down."""
    labels = list(colours)
    for span in spans:
        axes.barh(
            labels.index(span.label),
            width=span.offset_s - span.onset_s,
            height=0.7,
            left=span.onset_s,
            color=colours[span.label],
            edgecolor=colours[span.label],
        )
    axes.set_yticks(range(len(labels)), labels)
    n_rows = max(1, len(labels))
    axes.set_ylim(n_rows - 0.5, -0.5)


def draw_scores(figures: Mapping[str, Any], curve: Sequence[Mapping[str, Any]]) -> Figure:
    """A confusion matrix, and recall against false alarms if there is a curve."""
    labels = list(figures["labels"])
    side_inches = max(5.5, 2.5 + 0.36 * (len(labels) + 1))
    if curve:
        figure = Figure((side_inches + 6, side_inches), layout="constrained")
        matrix_axes, curve_axes = figure.subplots(1, 2, width_ratios=[side_inches, 5.5])
        _draw_curve(curve_axes, curve)
    else:
        figure = Figure((side_inches, side_inches), layout="constrained")
        matrix_axes = figure.subplots()
    _draw_confusion(matrix_axes, labels, figures["confusion"])
    return figure


def _draw_confusion(
    axes: Axes, labels: Sequence[str], confusion: Mapping[str, Mapping[str, int]]
) -> None:
    names = [*labels, ""]  # the last stands for no event
    counts = np.zeros((len(names), len(names)), int)  # (true label, found label)
    for row, true_label in enumerate(names):
        found = confusion.get(true_label, {})
        counts[row] = [found.get(name, 0) for name in names]
    axes.imshow(np.sqrt(counts), "Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if count > _DARK_SHARE * counts.max() else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour, size=8)
    axes.set_xticks(range(len(names)), [*labels, "(missed)"], rotation=90)
    axes.set_yticks(range(len(names)), [*labels, "(nothing)"])
    axes.set(title="Events, by overlap", xlabel="found as", ylabel="truly")


def _draw_curve(axes: Axes, curve: Sequence[Mapping[str, Any]]) -> None:
    false_alarms = [point["false_alarms_per_hour"] or 0 for point in curve]
    recalls = [point["event_recall"] or 0 for point in curve]
    axes.plot(false_alarms, recalls, "o-", clip_on=False)
    for point, x, y in zip(curve, false_alarms, recalls, strict=True):
        axes.annotate(f"{point['sensitivity']:g}", (x, y), (6, -12), textcoords="offset points")
    axes.set(xlabel="false alarms an hour", ylabel="event recall", ylim=(0, 1), xlim=(0, None))
    axes.set_title("By sensitivity")
    axes.grid(alpha=0.3)
