"""Spans as the rows of label files."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

from .spans import Span

_FORMULA_SIGNS = ("=", "+", "-", "@")
_RAVEN_HEADER = (
    "Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)",
    "High Freq (Hz)", "Annotation",
)  # fmt: skip


def _write(out: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(out, delimiter="\t", lineterminator="\n").writerows(rows)


def _cells(span: Span) -> tuple[str, str, str]:
    # A leading space keeps a spreadsheet from running the text, and readers strip it.
    label = " " * span.label.startswith(_FORMULA_SIGNS) + span.label
    return f"{span.onset_s:.3f}", f"{span.offset_s:.3f}", label


def write_tsv_header(out: TextIO) -> None:
    _write(out, [("filename", "onset", "offset", "event_label")])


def write_tsv(out: TextIO, filename: str, spans: Sequence[Span]) -> None:
    """A file without events gets a row of its own, as in DESED."""
    filename = "./" * filename.startswith(_FORMULA_SIGNS) + filename
    _write(out, [(filename, *_cells(span)) for span in spans] or [(filename, "", "", "")])


def write_audacity(out: TextIO, spans: Sequence[Span]) -> None:
    _write(out, map(_cells, spans))


def write_raven(out: TextIO, spans: Sequence[Span], high_hz: float) -> None:
    _write(out, [_RAVEN_HEADER])
    for number, (onset, offset, label) in enumerate(map(_cells, spans), start=1):
        _write(out, [(number, "Spectrogram 1", 1, onset, offset, 0.0, high_hz, label)])
