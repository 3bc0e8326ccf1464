import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ..labels.spans import label_key
from ..text_tables import print_table
from . import options

if TYPE_CHECKING:
    from ..detector.detector import Detector

log = logging.getLogger(__name__)


class _Column(NamedTuple):
    key: str
    heading: str
    number_format: str


_COLUMNS = (
    _Column("reference_events", "events", "d"),
    _Column("estimated_events", "found", "d"),
    _Column("event_precision", "precision", ".2f"),
    _Column("event_recall", "recall", ".2f"),
    _Column("event_f", "event F", ".3f"),
    _Column("event_er", "ER", ".2f"),
    _Column("segment_f", "segment F", ".3f"),
    _Column("segment_er", "ER", ".3f"),
    _Column("aed_ac", "AED-AC", ".2f"),
    _Column("aed_er", "AED-ER", ".2f"),
    _Column("false_alarms_per_hour", "false/h", ".1f"),
    _Column("onset_error_ms", "onset ms", ".0f"),
    _Column("offset_error_ms", "offset ms", ".0f"),
    _Column("alert_delay_ms", "delay ms", ".0f"),
    _Column("psds1", "PSDS1", ".3f"),
    _Column("psds2", "PSDS2", ".3f"),
)
# --plot draws recall against false alarms at each of these.
_CURVE_SENSITIVITIES = (0.2, 0.35, 0.5, 0.65, 0.8, 0.9)


@click.command("evaluate")
@click.argument("data", type=options.PATH)
@click.option(
    "--estimate",
    type=options.PATH,
    help="Score this label file, or folder of them, instead of a model.",
)
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
@click.option(
    "--collar", type=options.Finite(0, 60), default=0.2, help="Seconds by which onsets may differ."
)
@click.option("--segment", type=options.Finite(0.01, 3600), default=1.0, help="Seconds a segment.")
@click.option("--plot", type=options.FILE, help="Draw confusions, and recall against false alarms.")
@click.option("--psds", is_flag=True, help="Add the PSDS, in both of DCASE's scenarios.")
@options.dataset
@options.detector
def command(
    data: Path,
    estimate: Path | None,
    form: str,
    collar: float,
    segment: float,
    plot: Path | None,
    psds: bool,
    label_column: str | None,
    split: Path | None,
    **settings: Any,
) -> None:
    """Score a model on DATA: recordings with label files, or a folder for each label."""
    from ..backends import require
    from ..evaluation import scoring
    from ..evaluation.metrics import Scorer
    from ..labels.dataset import choose, read_dataset, read_estimate
    from ..model.features import RelativeMelSpec

    if estimate and any(settings[name] for name in ("model", "sensitivity", "merge_gap_s")):
        raise click.UsageError("--estimate takes no --model, --sensitivity or --merge-gap.")
    if psds and estimate:
        raise click.UsageError("--psds needs a model's scores, so it takes no --estimate.")
    if psds:
        require("sed_scores_eval", "--psds", "psds")
    if plot:
        from ..evaluation import plots

        plots.check_target(plot)
    everything = read_dataset(data, label_column, estimate=estimate)
    recordings = choose(everything, split, "test") if split else everything
    model_labels: tuple[str, ...] = ()
    if estimate:
        recordings = scoring.with_spans(recordings, RelativeMelSpec())
        estimates: Sequence[scoring.SpansByFile] = [
            read_estimate(estimate, data, everything, label_column)
        ]
        durations_s = scoring.stated_lengths(recordings)
    else:
        detectors = _make_detectors(settings, _CURVE_SENSITIVITIES if plot else ())
        model_labels = detectors[0].model.all_labels
        recordings = scoring.with_spans(recordings, detectors[0].model.features)
        estimates, durations_s, curves = scoring.detect_in(recordings, detectors, with_scores=psds)

    scores = []
    for found in estimates:
        scorer = Scorer(collar, segment)
        scores.append(
            scoring.score(recordings, found, durations_s, scorer, model_labels, settings["labels"])
        )
    figures, *curve = scores
    if psds:
        scoring.add_psds(figures, recordings, curves, model_labels, settings["labels"])
    if model_labels:
        _warn_of_missing_labels(figures["labels"], detectors[0])
    _print(figures, form)
    if plot:
        for point, sensitivity in zip(curve, _CURVE_SENSITIVITIES, strict=False):
            point["sensitivity"] = sensitivity
        plots.save(plots.draw_scores(figures, curve), plot)


def _make_detectors(settings: dict[str, Any], sensitivities: Sequence[float]) -> "list[Detector]":
    """The one that the options describe, and then one more for each sensitivity."""
    from ..detector.detector import Detector

    first = Detector(**settings)
    detectors = [first]
    alike: dict[str, Any] = settings | {"model": first.model, "labels": first.labels}
    for sensitivity in sensitivities:
        changed: dict[str, Any] = alike | {"sensitivity": sensitivity}
        detectors.append(Detector(**changed))
    return detectors


def _warn_of_missing_labels(scored: Sequence[str], detector: "Detector") -> None:
    known_keys = {label_key(label) for label in detector.model.all_labels}
    reported_keys = {label_key(label) for label in detector.labels}
    missing = [label for label in scored if label_key(label) not in known_keys]
    left_out = [label for label in scored if label_key(label) in known_keys - reported_keys]
    if left_out:
        log.warning("these are misses unless --labels names them: %s", ", ".join(left_out))
    if missing:
        log.warning("the model lacks these labels, so they are misses: %s", ", ".join(missing))


def _print(figures: dict[str, Any], form: str) -> None:
    if form == "json":
        print(json.dumps(figures, indent=2))
        return
    columns = [column for column in _COLUMNS if column.key in figures]
    headings = ["label"] + [column.heading for column in columns]
    rows = [_row(label, values, columns) for label, values in figures["labels"].items()]
    rows.append(_row("overall", figures, columns))
    print_table(headings, rows)


def _row(label: str, values: dict[str, Any], columns: Sequence[_Column]) -> list[str]:
    cells = [label]
    for column in columns:
        value = values[column.key]
        cells.append("-" if value is None else format(value, column.number_format))
    return cells
