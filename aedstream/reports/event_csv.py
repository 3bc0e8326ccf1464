"""Events as CSV that a spreadsheet opens as it is."""

import csv
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple, TextIO

from ..labels.writers import as_text

# Without it, Excel reads UTF-8 as the system's old encoding.
_BYTE_ORDER_MARK = "\ufeff"


class EventRow(NamedTuple):
    """From a detector or a store. time_s is the onset in Unix seconds, if that is known."""

    time_s: float | None
    label: str
    confidence: float
    level_dbfs: float | None
    level_db_spl: float | None
    filename: str
    onset: float
    offset: float | None


def write_header(out: TextIO, *, with_spl: bool, more: Iterable[str] = ()) -> None:
    """more names the columns that the caller adds to each row."""
    levels = ["level_dbfs", "level_db_spl"] if with_spl else ["level_dbfs"]
    out.write(_BYTE_ORDER_MARK)
    names = ["time", "date", "clock", "duration_s", "label", "confidence", *levels]
    csv.writer(out).writerow([*names, "filename", "onset", "offset", *more])


def write_rows(
    out: TextIO, rows: Iterable[EventRow], zone: tzinfo | None, *, with_spl: bool
) -> None:
    """Without a zone, times are this machine's."""
    csv.writer(out).writerows(cells_of(row, zone, with_spl=with_spl) for row in rows)


def cells_of(row: EventRow, zone: tzinfo | None, *, with_spl: bool) -> list[str | float | None]:
    """The names are guarded as in a label file, so that the CSV reads back as one."""
    levels = [row.level_dbfs, row.level_db_spl] if with_spl else [row.level_dbfs]
    duration_s = None if row.offset is None else round(row.offset - row.onset, 6)
    return [
        *_time_cells(row.time_s, zone),
        duration_s,
        as_text(row.label, " "),
        row.confidence,
        *levels,
        as_text(row.filename, "./"),
        row.onset,
        row.offset,
    ]


def _time_cells(time_s: float | None, zone: tzinfo | None) -> list[str]:
    if time_s is None:
        return ["", "", ""]
    time = datetime.fromtimestamp(time_s, UTC).astimezone(zone)
    return [time.isoformat(timespec="milliseconds"), f"{time:%Y-%m-%d}", f"{time:%H:%M:%S}"]
