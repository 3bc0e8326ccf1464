import json
from pathlib import Path
from typing import Any

import click

from ..labels.spans import spans_of
from ..sinks.terminal import printable
from . import options

_COLUMNS = {
    "reference_events": ("events", "d"),
    "estimated_events": ("found", "d"),
    "event_precision": ("precision", ".2f"),
    "event_recall": ("recall", ".2f"),
    "event_f": ("event F", ".3f"),
    "segment_f": ("segment F", ".3f"),
    "segment_er": ("ER", ".3f"),
    "onset_error_ms": ("onset ms", ".0f"),
    "offset_error_ms": ("offset ms", ".0f"),
    "alert_delay_ms": ("delay ms", ".0f"),
}


@click.command("evaluate")
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--estimate",
    type=click.Path(path_type=Path),
    help="Score this table, such as `detect --format tsv` writes, instead of a model.",
)
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
@options.detector
def command(data: Path, estimate: Path | None, form: str, **settings: Any) -> None:
    """Score a model on DATA, a folder of audio with a reference.tsv."""
    from ..evaluation.folder import read_estimate, read_reference, score

    if estimate and any(settings[name] for name in ("model", "sensitivity", "merge_gap_s")):
        raise click.UsageError("--estimate takes no --model, --sensitivity or --merge-gap.")
    reference = read_reference(data, with_audio=not estimate)
    if estimate:
        table = read_estimate(estimate, data, reference)
        figures = score(reference, lambda file: table.get(file, []), (), settings["labels"])
    else:
        from ..stream import Detector

        detector = Detector(**settings)
        figures = score(
            reference,
            lambda file: spans_of(detector.read(file)),
            detector.labels,
            settings["labels"],
        )
    print(json.dumps(figures, indent=2) if form == "json" else _table(figures))


def _table(figures: dict[str, Any]) -> str:
    rows = [["label", *(heading for heading, _ in _COLUMNS.values())]]
    for label, values in [*figures["labels"].items(), ("overall", figures)]:
        cells = (
            "-" if values[key] is None else format(values[key], spec)
            for key, (_, spec) in _COLUMNS.items()
        )
        rows.append([printable(label), *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
