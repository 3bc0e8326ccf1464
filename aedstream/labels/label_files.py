"""Reads label files: Audacity, Raven, DCASE, RTTM, AudioSet, spreadsheets and our JSON lines."""

import io
import logging
from pathlib import Path
from unicodedata import normalize

import webencodings

from ..errors import AedstreamError
from . import audioset
from .columns import NotLabelsError
from .rows import Row, read_rows
from .spans import Span
from .times import round_time

log = logging.getLogger(__name__)
# About two million rows, which still fit in memory.
MAX_BYTES = 100 << 20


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
    for row in read_rows(path, _read_lines(path), label_column):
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
    if unlabelled:
        _report_unlabelled(table, unlabelled)
    return table


def _report_unlabelled(table: Table, places: list[str]) -> None:
    if not any(table.values()):
        raise AedstreamError(f"{places[0]}: no row has a label; give each event one")
    others = f", like {len(places) - 1} more" if len(places) > 1 else ""
    log.warning("%s has no label, and was left out%s", places[0], others)


def _segment_id(row: Row) -> str:
    """The AudioSet clip that a row is about, if any. Other tables number their segments too."""
    name = row.cells.get("file", row.cells.get("segment", ""))
    signs = [
        "segment" in row.cells,
        audioset.SEGMENT_ID.fullmatch(name) is not None,
        audioset.MACHINE_ID.fullmatch(row.cells.get("label", "")) is not None,
    ]
    # Two suffice, since people add names and drop headers, and spreadsheets spoil ids.
    return name if signs.count(True) >= 2 else ""


def _span(row: Row, where: str) -> Span | None:
    cells = row.cells
    end_role = "offset" if "offset" in cells else "length"
    if not any(cells.get(role) for role in ("onset", end_role, "label")):
        return None
    if cells.get("file") == "":
        raise ValueError("the filename is missing")
    onset_s = row.seconds("onset")
    if end_role == "length":
        offset_s = round_time(onset_s + row.seconds("length"))
    else:
        offset_s = row.seconds("offset")
    if offset_s < onset_s:
        raise ValueError(f"the offset {cells['offset']} is before the onset {cells['onset']}")
    if "within_file" in cells and "file" in cells:  # Raven's times run on through a set of files
        length_s = offset_s - onset_s
        onset_s = row.seconds("within_file")
        offset_s = round_time(onset_s + length_s)
    return Span(onset_s, offset_s, normalize("NFC", cells["label"]), where=where)


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that a spreadsheet's "Unicode text" announces by its byte-order mark."""
    text, _encoding = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    return text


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
