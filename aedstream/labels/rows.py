"""Recognises a label file's format, and gives its rows in one form whatever that is."""

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import AedstreamError
from .columns import Column, NotLabelsError, find_columns
from .times import match_time, parse_time

# No title is longer than this many lines.
_HEADER_WITHIN = 20
_DELIMITERS = "\t;,"
# The types of line in NIST's RTTM format.
_RTTM_TYPES = (
    "SPEAKER",
    "SPKR-INFO",
    "SEGMENT",
    "NOSCORE",
    "NO_RT_METADATA",
    "LEXEME",
    "NON-LEX",
    "NON-SPEECH",
    "FILLER",
    "EDIT",
    "IP",
    "SU",
    "CB",
    "A/P",
)
_RTTM_LINE = re.compile(rf"\s*({'|'.join(_RTTM_TYPES)})\s+\S+\s+\S+\s+([\d.]+|<NA>)\s")
_RTTM_COLUMNS = {"file": Column(1), "onset": Column(3), "length": Column(4), "label": Column(7)}


class _Line(NamedTuple):
    number: int
    text: str


class Row(NamedTuple):
    """number is its line in the file. cells and columns are by role, such as "onset"."""

    number: int
    cells: Mapping[str, str]
    columns: Mapping[str, Column]

    def seconds(self, role: str) -> float:
        unit_s = self.columns[role].unit_s if role in self.columns else 1
        return parse_time(self.cells[role], unit_s)


def _split(text: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter), [])]
    except csv.Error:
        return [text]


def _has_content(text: str) -> bool:
    is_rttm_comment = text.startswith(";; ")
    return bool(text.strip(" \t\n;,")) and not is_rttm_comment


def read_rows(path: Path, texts: list[str], label_column: str | None) -> Iterator[Row]:
    """Whichever comes first decides the format: a header, RTTM, JSON, or a pair of times."""
    lines = [_Line(number, text) for number, text in enumerate(texts, 1) if _has_content(text)]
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
                if index:
                    _check_is_title(path, lines[index - 1], delimiter)
                return _bare_rows(lines[index:], delimiter, onset_place)
            if len(cells) > 2:
                break  # this is the line's delimiter, so the others need no trying
    if lines:
        raise NotLabelsError(_no_header(str(path)))
    return iter(())


def _check_is_title(path: Path, line: _Line, delimiter: str) -> None:
    """What stands before the first pair of times is a title, unless it has the look of a row."""
    cells = _split(line.text, delimiter)
    if any(cells[2:]):
        raise AedstreamError(_no_header(f"{path}, line {line.number}"))


def _no_header(where: str) -> str:
    return f"{where}: no header row or times; name the columns onset, offset (in seconds) and label"


def _find_times(cells: Sequence[str]) -> int | None:
    """Where a row with no header has its onset: first, or after a filename and maybe a scene."""
    for place in range(min(3, len(cells) - 1)):
        if match_time(cells[place]) and match_time(cells[place + 1]):
            return place
    return None


def _pick(number: int, cells: Sequence[str], columns: Mapping[str, Column]) -> Row:
    by_role = {
        role: cells[column.place].strip() if column.place < len(cells) else ""
        for role, column in columns.items()
    }
    return Row(number, by_role, columns)


def _named_rows(
    path: Path, texts: list[str], n_before: int, delimiter: str, columns: Mapping[str, Column]
) -> Iterator[Row]:
    reader = csv.reader(texts, delimiter=delimiter, strict=True)
    try:
        for cells in reader:
            yield _pick(n_before + reader.line_num, cells, columns)
    except csv.Error as error:
        where = f"{path}, line {n_before + reader.line_num}"
        raise AedstreamError(f"{where}: {error}; correct that row") from None


def _bare_rows(lines: Sequence[_Line], delimiter: str, onset_place: int) -> Iterator[Row]:
    columns = {
        "onset": Column(onset_place),
        "offset": Column(onset_place + 1),
        "label": Column(onset_place + 2),
    }
    if onset_place:
        columns["file"] = Column(0)
    for line in lines:
        if not line.text.startswith("\\"):  # Audacity's range of frequencies
            yield _pick(line.number, _split(line.text, delimiter), columns)


def _rttm_rows(path: Path, lines: Sequence[_Line]) -> Iterator[Row]:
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


def _json_rows(path: Path, lines: Sequence[_Line]) -> Iterator[Row]:
    keys = {"file": "source", "onset": "onset", "offset": "offset", "label": "label"}
    for line in lines:
        try:
            event = json.loads(line.text)
            if event["phase"] == "end":
                yield Row(line.number, {role: str(event[key]) for role, key in keys.items()}, {})
        except (ValueError, LookupError, TypeError, RecursionError):
            raise AedstreamError(f"{path}, line {line.number}: not an event; correct it") from None
