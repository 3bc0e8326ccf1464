"""Reads DCASE-style tables: a filename, onset, offset and event label in each row."""

import csv
import re
from pathlib import Path
from unicodedata import normalize

from ..errors import AedstreamError
from .spans import Span

MAX_BYTES = 100 << 20
_COLUMNS = (
    {"filename", "file"},
    {"onset", "start", "starttime"},
    {"offset", "end", "endtime"},
    {"eventlabel", "label"},
)
_HEADER_WITHIN = 20
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+[.,]?\d*(?:e[-+]?\d+)?|[.,]\d+)", re.IGNORECASE)
_MAX_TIME_S = 1e7


def read_table(path: Path) -> dict[str, list[Span]]:
    """Return each file's spans. A row with a filename alone lists a file that has none."""
    lines = _read_lines(path)
    first, delimiter, columns = _find_header(path, lines)
    table: dict[str, list[Span]] = {}
    rows = csv.reader(lines[first + 1 :], delimiter=delimiter, strict=True)
    try:
        for row in rows:
            name, onset, offset, label = (row[i].strip() if i < len(row) else "" for i in columns)
            if onset or offset or label:
                if not name or not label:
                    raise ValueError("the filename or the label is missing")
                span = Span(_seconds(onset), _seconds(offset), normalize("NFC", label))
                if span.offset_s < span.onset_s:
                    raise ValueError(f"the offset {offset} is before the onset {onset}")
                table.setdefault(name, []).append(span)
            elif name:
                table.setdefault(name, [])
    except (ValueError, csv.Error) as error:
        raise AedstreamError(
            f"{path}, line {first + 1 + rows.line_num}: {error}; correct that row"
        ) from None
    return table


def _read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise AedstreamError(f"{path}: the table is over {MAX_BYTES >> 20} MB; split it")
        with path.open(encoding="utf-8-sig") as file:
            return file.readlines()
    except OSError as error:
        raise AedstreamError(
            f"{path}: {error.strerror}; a table of events is needed there"
        ) from None
    except UnicodeDecodeError:
        raise AedstreamError(f"{path}: the text is not UTF-8; save it as UTF-8") from None


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[int]]:
    """Return the header's line, its delimiter, and the place of each of our columns."""
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in "\t;,":
            # Case, spacing, quotes and a unit such as "(s)" do not matter.
            names = [re.sub(r"\(s\w*\)|[\W_]", "", cell).lower() for cell in line.split(delimiter)]
            places = [[i for i, name in enumerate(names) if name in known] for known in _COLUMNS]
            if all(len(found) == 1 for found in places):
                return number, delimiter, [found[0] for found in places]
    raise AedstreamError(
        f"{path}: no header row was found; "
        "name the columns filename, onset, offset and event_label, once each"
    )


def _seconds(text: str) -> float:
    if parts := _TIME.fullmatch(text):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in parts.groups("0"))
        if (total := 3600 * hours + 60 * minutes + seconds) <= _MAX_TIME_S:
            return total
    raise ValueError(f"{text!r} is not a time in seconds, such as 62.5 or 1:02.5")
