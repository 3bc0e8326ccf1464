import json
import logging
from pathlib import Path
from typing import Any

import click

from ..labels.spans import label_key
from ..text_tables import print_table
from . import options

log = logging.getLogger(__name__)
_COLUMNS = {
    "reference_events": ("events", "d"),
    "estimated_events": ("found", "d"),
    "event_precision": ("precision", ".2f"),
    "event_recall": ("recall", ".2f"),
    "event_f": ("event F", ".3f"),
    "event_er": ("ER", ".2f"),
    "segment_f": ("segment F", ".3f"),
    "segment_er": ("ER", ".3f"),
    "aed_ac": ("AED-AC", ".2f"),
    "aed_er": ("AED-ER", ".2f"),
    "false_alarms_per_hour": ("false/h", ".1f"),
    "onset_error_ms": ("onset ms", ".0f"),
    "offset_error_ms": ("offset ms", ".0f"),
    "alert_delay_ms": ("delay ms", ".0f"),
}
_CURVE = (0.2, 0.35, 0.5, 0.65, 0.8, 0.9)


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
@options.dataset
@options.detector
def command(
    data: Path,
    estimate: Path | None,
    form: str,
    collar: float,
    segment: float,
    plot: Path | None,
    label_column: str | None,
    split: Path | None,
    **settings: Any,
) -> None:
    """Score a model on DATA: recordings with label files, or a folder for each label."""
    from ..detector.detector import Detector
    from ..evaluation import scoring
    from ..evaluation.metrics import Scorer
    from ..labels.dataset import choose, read_dataset, read_estimate
    from ..model.features import RelativeMelSpec

    if estimate and any(settings[name] for name in ("model", "sensitivity", "merge_gap_s")):
        raise click.UsageError("--estimate takes no --model, --sensitivity or --merge-gap.")
    if plot:
        from ..evaluation import plots

        plots.check_target(plot)
    everything = read_dataset(data, label_column, estimate=estimate)
    recordings = choose(everything, split, "test") if split else everything
    known: tuple[str, ...] = ()
    if estimate:
        recordings = scoring.with_spans(recordings, RelativeMelSpec())
        found = [read_estimate(estimate, data, everything, label_column)]
        durations_s = scoring.stated_lengths(recordings)
    else:
        first = Detector(**settings)
        others: list[dict[str, Any]] = [
            {"model": first.model, "sensitivity": s} for s in _CURVE * bool(plot)
        ]
        recordings, known = scoring.with_spans(recordings, first.model.features), first.labels
        found, durations_s = scoring.hear(
            recordings, [first, *(Detector(**settings | other) for other in others)]
        )
    figures, *curve = (
        scoring.score(
            recordings, each, durations_s, Scorer(collar, segment), known, settings["labels"]
        )
        for each in found
    )
    keys = {label_key(label) for label in known}
    if known and (unknown := [x for x in figures["labels"] if label_key(x) not in keys]):
        log.warning("the model lacks these labels, so they are misses: %s", ", ".join(unknown))
    if form == "json":
        print(json.dumps(figures, indent=2))
    else:
        rows = [*figures["labels"].items(), ("overall", figures)]
        print_table(["label", *(name for name, _ in _COLUMNS.values())], map(_row, rows))
    if plot:
        points = [point | {"sensitivity": s} for s, point in zip(_CURVE, curve, strict=False)]
        plots.save(plots.draw_scores(figures, points), plot)


def _row(item: tuple[str, dict[str, Any]]) -> list[str]:
    label, values = item
    return [label] + [
        "-" if values[key] is None else format(values[key], spec)
        for key, (_, spec) in _COLUMNS.items()
    ]
