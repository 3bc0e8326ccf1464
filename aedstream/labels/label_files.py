"""Reads label files: Audacity, Raven, DCASE, RTTM, AudioSet, spreadsheets and our JSON lines."""

import csv
import io
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import webencodings

from ..errors import AedstreamError
from . import audioset
from .columns import Column, NotLabelsError, find_columns
from .spans import Span

log = logging.getLogger(__name__)
# About two million rows, which still fit in memory.
MAX_BYTES = 100 << 20
# Four months. A larger number is a date or a count of samples.
_MAX_TIME_S = 1e7
_MAX_TIME_CHARS = 40
# Rounding to nanoseconds hides the error of adding floats.
_DIGITS = 9
# No title is longer than this many lines.
_HEADER_WITHIN = 20
_DELIMITERS = "\t;,"
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|[.,]\d+)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
# The types of line in NIST's RTTM format.
_RTTM_TYPES = (
    "SPEAKER", "SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX",
    "NON-SPEECH", "FILLER", "EDIT", "IP", "SU", "CB", "A/P",
)  # fmt: skip
_RTTM_LINE = re.compile(rf"\s*({'|'.join(_RTTM_TYPES)})\s+\S+\s+\S+\s+([\d.]+|<NA>)\s")
_RTTM_COLUMNS = {"file": Column(1), "onset": Column(3), "length": Column(4), "label": Column(7)}


class _Line(NamedTuple):
    number: int
    text: str


class _Row(NamedTuple):
    """cells and columns are by role."""

    number: int
    cells: Mapping[str, str]
    columns: Mapping[str, Column]

    def seconds(self, role: str) -> float:
        unit_s = self.columns[role].unit_s if role in self.columns else 1
        return _seconds(self.cells[role], unit_s)


class Table(dict[str, list[Span]]):
    """The spans of each file that a table names, or under "" those of a table that names none."""

    def __init__(self) -> None:
        super().__init__()
        # The file and line at which each name first appears.
        self.first_mentions: dict[str, str] = {}
        self.is_audioset = False


def read_table(path: Path, label_column: str | None = None) -> Table:
    """A row with a filename alone lists a file that has no events."""
    table = Table()
    selections = set()
    unlabelled = []
    for row in _read_rows(path, _read_lines(path), label_column):
        where = f"{path}, line {row.number}"
        try:
            span = _span(row, where)
        except ValueError as error:
            raise AedstreamError(f"{where}: {error}; correct that row") from None
        segment_id = _segment_id(row)
        if segment_id:
            table.is_audioset = True
        elif table.is_audioset and span:
            raise AedstreamError(f"{where}: the segment id is missing or damaged; correct that row")
        name = segment_id or row.cells.get("file", "")
        if not (span or name):
            continue
        table.first_mentions.setdefault(name, where)
        spans = table.setdefault(name, [])
        if span is None or (name, span) in selections:
            continue
        if not span.label:
            unlabelled.append(where)
            continue
        spans.append(span)
        if "view" in row.cells:  # Raven lists a selection once for each view
            selections.add((name, span))
    if unlabelled and not any(table.values()):
        raise AedstreamError(f"{unlabelled[0]}: no row has a label; give each event one")
    if unlabelled:
        others = f", like {len(unlabelled) - 1} more" if unlabelled[1:] else ""
        log.warning("%s has no label, and was left out%s", unlabelled[0], others)
    return table


def _segment_id(row: _Row) -> str:
    """The AudioSet clip that a row is about, if any. Other tables number their segments too."""
    name = row.cells.get("file", row.cells.get("segment", ""))
    signs = [
        "segment" in row.cells,
        audioset.SEGMENT_ID.fullmatch(name),
        audioset.MACHINE_ID.fullmatch(row.cells.get("label", "")),
    ]
    # Two suffice, since people add names and drop headers, and spreadsheets spoil ids.
    return name if len(list(filter(None, signs))) >= 2 else ""


def _span(row: _Row, where: str) -> Span | None:
    cells = row.cells
    end_role = "offset" if "offset" in cells else "length"
    if not any(cells.get(role) for role in ("onset", end_role, "label")):
        return None
    if cells.get("file") == "":
        raise ValueError("the filename is missing")
    onset_s = row.seconds("onset")
    offset_s = row.seconds(end_role)
    if end_role == "length":
        offset_s = round(onset_s + offset_s, _DIGITS)
    if offset_s < onset_s:
        raise ValueError(f"the offset {cells['offset']} is before the onset {cells['onset']}")
    if "within_file" in cells and "file" in cells:  # Raven's times run on through a set of files
        length_s = offset_s - onset_s
        onset_s = row.seconds("within_file")
        offset_s = round(onset_s + length_s, _DIGITS)
    return Span(onset_s, offset_s, normalize("NFC", cells["label"]), where=where)


def _time_parts(text: str) -> re.Match[str] | None:
    return _TIME.fullmatch(text) if len(text) < _MAX_TIME_CHARS else None


def _seconds(text: str, unit_s: float) -> float:
    if unit_s < 1 and _THOUSANDS.fullmatch(text):
        raise ValueError(f"the comma in {text!r} ms may mark thousands or decimals")
    parts = _time_parts(text)
    if parts:
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in parts.groups("0"))
        if ":" not in text:
            seconds *= unit_s
        total_s = round(3600 * hours + 60 * minutes + seconds, _DIGITS)
        if total_s <= _MAX_TIME_S:
            return total_s
    raise ValueError(f"{text[:_MAX_TIME_CHARS]!r} is not a time in seconds, such as 62.5 or 1:02.5")


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that a spreadsheet's "Unicode text" announces by its byte-order mark."""
    return webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0]


def read_display_names(path: Path) -> dict[str, str]:
    return audioset.parse_names("".join(_read_lines(path)))


def _read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise AedstreamError(f"{path}: the table is over {MAX_BYTES >> 20} MB; split it")
        return io.StringIO(read_text(path), newline=None).readlines()
    except OSError as error:
        raise AedstreamError(
            f"{path}: {error.strerror}; a table of events is needed there"
        ) from None
    except UnicodeDecodeError:
        raise NotLabelsError(f"{path}: the text is not UTF-8; save it as UTF-8") from None


def _split(text: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter), [])]
    except csv.Error:
        return [text]


def _read_rows(path: Path, texts: list[str], label_column: str | None) -> Iterator[_Row]:
    """Whichever comes first decides the format: a header, RTTM, JSON, or a pair of times."""
    lines = [
        _Line(number, text)
        for number, text in enumerate(texts, 1)
        if text.strip(" \t\n;,") and not text.startswith(";; ")  # a comment in RTTM
    ]
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        if line.text.startswith('{"'):
            return _json_rows(path, lines[index:])
        if _RTTM_LINE.match(line.text):
            return _rttm_rows(path, lines[index:])
        for delimiter in _DELIMITERS:
            cells = _split(line.text, delimiter)
            columns = find_columns(f"{path}, line {line.number}", cells, label_column)
            if columns:
                return _named_rows(path, texts[line.number :], line.number, delimiter, columns)
            onset_place = _find_times(cells)
            if onset_place is not None:
                # What stands before is a title, unless it has the look of a row.
                if index and any(_split(lines[index - 1].text, delimiter)[2:]):
                    raise AedstreamError(_no_header(f"{path}, line {lines[index - 1].number}"))
                return _bare_rows(lines[index:], delimiter, onset_place)
            if len(cells) > 2:
                break
    if lines:
        raise NotLabelsError(_no_header(str(path)))
    return iter(())


def _no_header(where: str) -> str:
    return f"{where}: no header row or times; name the columns onset, offset (in seconds) and label"


def _find_times(cells: Sequence[str]) -> int | None:
    """Where a row with no header has its onset: first, or after a filename and maybe a scene."""
    for place in range(min(3, len(cells) - 1)):
        if _time_parts(cells[place]) and _time_parts(cells[place + 1]):
            return place
    return None


def _pick(number: int, cells: Sequence[str], columns: Mapping[str, Column]) -> _Row:
    by_role = {
        role: cells[column.place].strip() if column.place < len(cells) else ""
        for role, column in columns.items()
    }
    return _Row(number, by_role, columns)


def _named_rows(
    path: Path, texts: list[str], n_before: int, delimiter: str, columns: Mapping[str, Column]
) -> Iterator[_Row]:
    reader = csv.reader(texts, delimiter=delimiter, strict=True)
    try:
        for cells in reader:
            yield _pick(n_before + reader.line_num, cells, columns)
    except csv.Error as error:
        where = f"{path}, line {n_before + reader.line_num}"
        raise AedstreamError(f"{where}: {error}; correct that row") from None


def _bare_rows(lines: Sequence[_Line], delimiter: str, onset_place: int) -> Iterator[_Row]:
    roles = enumerate(("onset", "offset", "label"), onset_place)
    columns = {role: Column(place) for place, role in roles}
    if onset_place:
        columns["file"] = Column(0)
    for line in lines:
        if not line.text.startswith("\\"):  # Audacity's range of frequencies
            yield _pick(line.number, _split(line.text, delimiter), columns)


def _rttm_rows(path: Path, lines: Sequence[_Line]) -> Iterator[_Row]:
    """Only a speaker's turn is an event. A line of another type just lists its file."""
    for line in lines:
        fields = line.text.split()
        if not fields or fields[0].startswith((";", "#")):
            continue
        if fields[0] not in _RTTM_TYPES:
            raise AedstreamError(f"{path}, line {line.number}: not an RTTM line; correct it")
        if fields[0] != "SPEAKER":
            yield _pick(line.number, fields[:2], _RTTM_COLUMNS)
            continue
        # Two fields follow the name, which some writers leave spaces in.
        speaker = " ".join(fields[7:-2] or fields[7:8])
        if speaker == "<NA>":
            speaker = "speech"
        yield _pick(line.number, [*fields[:7], speaker], _RTTM_COLUMNS)


def _json_rows(path: Path, lines: Sequence[_Line]) -> Iterator[_Row]:
    keys = {"file": "source", "onset": "onset", "offset": "offset", "label": "label"}
    for line in lines:
        try:
            event = json.loads(line.text)
            if event["phase"] == "end":
                yield _Row(line.number, {role: str(event[key]) for role, key in keys.items()}, {})
        except (ValueError, LookupError, TypeError, RecursionError):
            raise AedstreamError(f"{path}, line {line.number}: not an event; correct it") from None
