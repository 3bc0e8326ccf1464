"""Spans as the rows of label files."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

from .spans import Span

_FORMULA_SIGNS = ("=", "+", "-", "@")
_RAVEN_HEADER = (
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Annotation",
)


def _write(out: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(out, delimiter="\t", lineterminator="\n").writerows(rows)


def as_text(cell: str, guard: str = "'") -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    if cell.lstrip().startswith(_FORMULA_SIGNS):
        return guard + cell
    return cell


def _format_time(time_s: float) -> str:
    """To the millisecond, or to the microsecond if a fine time step needs that."""
    return f"{time_s:.6f}".removesuffix("000")


def _cells(span: Span) -> tuple[str, str, str]:
    label = as_text(span.label, " ")  # readers strip a leading space
    return _format_time(span.onset_s), _format_time(span.offset_s), label


def write_tsv_header(out: TextIO) -> None:
    _write(out, [("filename", "onset", "offset", "event_label")])


def write_tsv(out: TextIO, filename: str, spans: Sequence[Span]) -> None:
    """A file without events gets a row of its own, as in DESED."""
    filename = as_text(filename, "./")
    if spans:
        _write(out, [(filename, *_cells(span)) for span in spans])
    else:
        _write(out, [(filename, "", "", "")])


def write_audacity(out: TextIO, spans: Sequence[Span]) -> None:
    _write(out, map(_cells, spans))


def write_raven(out: TextIO, spans: Sequence[Span], high_hz: float) -> None:
    _write(out, [_RAVEN_HEADER])
    for number, span in enumerate(spans, start=1):
        onset, offset, label = _cells(span)
        _write(out, [(number, "Spectrogram 1", 1, onset, offset, 0.0, high_hz, label)])
