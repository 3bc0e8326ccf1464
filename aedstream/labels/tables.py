"""Reads label files: Audacity, Raven, DCASE, RTTM, spreadsheets' tables and our JSON lines."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

import webencodings

from ..errors import AedstreamError
from .spans import Span

MAX_BYTES = 100 << 20
_MAX_TIME_S = 1e7
_HEADER_WITHIN = 20
_DELIMITERS = "\t;,"
# For each role, the names that its column may have. An earlier group wins over a later one.
_NAMES = {
    "file": ("filename file", "beginfile path filepath recording audio audiofile"),
    "onset": ("onset start starttime", "begin begintime onsettime from"),
    "offset": ("offset end endtime", "stop stoptime offsettime to"),
    "length": ("duration length deltatime",),
    "label": ("eventlabel label", "annotation species class", "event sound category"),
    "within_file": ("fileoffset",),
    "view": ("view",),
}
_RAVEN_OWN = ("selection", "channel", "lowfreqhz", "highfreqhz")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|[.,]\d+)", re.IGNORECASE)
_SECONDS_UNIT = re.compile(r"[\W_](s|secs?|seconds)\W*$", re.IGNORECASE)

# The spans of each file that a table names, or under "" those of a table that names none.
Table = dict[str, list[Span]]
Row = tuple[int, Mapping[str, str]]


class NotLabelsError(AedstreamError):
    """The file does not look like a table of events at all."""


def read_table(path: Path, label_column: str | None = None) -> Table:
    """A row with a filename alone lists a file that has no events."""
    table: Table = {}
    seen = set()
    for line, cells in _read_rows(path, _read_lines(path), label_column):
        where = f"{path}, line {line}"
        try:
            span = _span(cells, where)
        except ValueError as error:
            raise AedstreamError(f"{where}: {error}; correct that row") from None
        name = cells.get("file", "")
        if span or name:
            spans = table.setdefault(name, _Listed(where))
            # Raven lists a selection once for each view.
            if span and not ("view" in cells and (name, span) in seen):
                spans.append(span)
                seen.add((name, span))
    return table


class _Listed(list[Span]):
    """A file's spans, and where the table first names it."""

    def __init__(self, where: str) -> None:
        self.where = where


def first_mention(table: Table, name: str) -> str:
    spans = table[name]
    assert isinstance(spans, _Listed)
    return spans.where


def _span(cells: Mapping[str, str], where: str) -> Span | None:
    onset, label = cells["onset"], cells.get("label", "")
    end = cells["offset"] if "offset" in cells else cells["length"]
    if not (onset or end or label):
        return None
    if not label or cells.get("file") == "":
        raise ValueError("the filename or the label is missing")
    onset_s = _seconds(onset)
    offset_s = _seconds(end) if "offset" in cells else round(onset_s + _seconds(end), 9)
    if offset_s < onset_s:
        raise ValueError(f"the offset {end} is before the onset {onset}")
    if "within_file" in cells and "file" in cells:  # Raven's times run on through a set of files
        first_s = _seconds(cells["within_file"])
        onset_s, offset_s = first_s, round(first_s + offset_s - onset_s, 9)
    return Span(onset_s, offset_s, normalize("NFC", label), where=where)


def _seconds(text: str) -> float:
    if len(text) < 40 and (parts := _TIME.fullmatch(text)):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in parts.groups("0"))
        if (total := round(3600 * hours + 60 * minutes + seconds, 9)) <= _MAX_TIME_S:
            return total
    raise ValueError(f"{text[:40]!r} is not a time in seconds, such as 62.5 or 1:02.5")


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that a spreadsheet's "Unicode text" announces by its byte-order mark."""
    return webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0]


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


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
    except csv.Error:
        return [line]


def _read_rows(path: Path, lines: list[str], label_column: str | None) -> Iterator[Row]:
    """Whichever comes first decides the format: a header, RTTM, JSON, or a pair of times."""
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip(" \t\n;,")]
    for index, (number, line) in enumerate(filled[:_HEADER_WITHIN]):
        if line.startswith('{"'):
            return _json_rows(path, filled[index:])
        if re.match(r"SPEAKER\s+\S+\s+\S+\s+[\d.]+\s", line):
            return _rttm_rows(filled[index:])
        for delimiter in _DELIMITERS:
            cells = _split(line, delimiter)
            if columns := _find_columns(f"{path}, line {number}", cells, label_column):
                return _named_rows(path, lines[number:], number, delimiter, columns)
            if (at := _find_times(cells)) is not None:
                # What stands before is a title, unless it has the look of a row.
                if index and any(_split(filled[index - 1][1], delimiter)[2:]):
                    raise AedstreamError(_no_header(f"{path}, line {filled[index - 1][0]}"))
                return _bare_rows(filled[index:], delimiter, at)
            if len(cells) > 2:
                break
    if filled:
        raise NotLabelsError(_no_header(str(path)))
    return iter(())


def _no_header(where: str) -> str:
    return f"{where}: no header row or times; name the columns onset, offset (in seconds) and label"


def _plain(name: str) -> str:
    """Case, spacing, quotes and a unit of seconds do not matter."""
    return re.sub(r"[\W_]", "", _SECONDS_UNIT.sub("", normalize("NFC", name[:200]))).casefold()


def _find_columns(where: str, cells: Sequence[str], label_column: str | None) -> dict[str, int]:
    names, places = [_plain(cell) for cell in cells], {}
    for role, groups in _NAMES.items():
        for group in groups:
            if found := [i for i, name in enumerate(names) if name in group.split()]:
                places[role] = found
                break
    if "onset" not in places or not places.keys() & {"offset", "length"}:
        return {}
    taken = {i for role, found in places.items() if role != "label" for i in found}
    others = [i for i, name in enumerate(names) if name and i not in taken]
    others = [i for i in others if names[i] not in _RAVEN_OWN]
    if label_column:
        places["label"] = [i for i, name in enumerate(names) if name == _plain(label_column)]
    elif "view" in places:  # in Raven, people name their own column
        places.setdefault("label", others)
    if len(places.get("label", ())) != 1:
        choices = ", ".join(cells[i] for i in others[:20]) or "a column that you add"
        raise AedstreamError(
            f"{where}: which column holds the label? Pass --label-column with {choices}"
        )
    for role, found in places.items():
        if len(found) > 1:
            raise AedstreamError(f"{where}: several columns could be the {role}; rename the others")
    return {role: found[0] for role, found in places.items()}


def _find_times(cells: Sequence[str]) -> int | None:
    """Where a row with no header has its onset: first, or after a filename and maybe a scene."""
    is_time = [len(cell) < 40 and bool(_TIME.fullmatch(cell)) for cell in cells[:4]]
    return next((at for at in range(len(is_time) - 1) if is_time[at] and is_time[at + 1]), None)


def _pick(row: Sequence[str], columns: Mapping[str, int]) -> dict[str, str]:
    return {role: row[i].strip() if i < len(row) else "" for role, i in columns.items()}


def _named_rows(
    path: Path, lines: list[str], n_before: int, delimiter: str, columns: Mapping[str, int]
) -> Iterator[Row]:
    rows = csv.reader(lines, delimiter=delimiter, strict=True)
    try:
        for row in rows:
            yield n_before + rows.line_num, _pick(row, columns)
    except csv.Error as error:
        where = f"{path}, line {n_before + rows.line_num}"
        raise AedstreamError(f"{where}: {error}; correct that row") from None


def _bare_rows(lines: Sequence[tuple[int, str]], delimiter: str, at: int) -> Iterator[Row]:
    columns = {"onset": at, "offset": at + 1, "label": at + 2} | ({"file": 0} if at else {})
    for number, line in lines:
        if not line.startswith("\\"):  # Audacity's range of frequencies
            yield number, _pick(_split(line, delimiter), columns)


def _rttm_rows(lines: Sequence[tuple[int, str]]) -> Iterator[Row]:
    for number, line in lines:
        if line.startswith("SPEAKER"):
            yield number, _pick(line.split(), {"file": 1, "onset": 3, "length": 4, "label": 7})


def _json_rows(path: Path, lines: Sequence[tuple[int, str]]) -> Iterator[Row]:
    keys = {"file": "source", "onset": "onset", "offset": "offset", "label": "label"}
    for number, line in lines:
        try:
            event = json.loads(line)
            if event["phase"] == "end":
                yield number, {role: str(event[key]) for role, key in keys.items()}
        except (ValueError, LookupError, TypeError, RecursionError):
            raise AedstreamError(f"{path}, line {number}: not an event; correct it") from None
