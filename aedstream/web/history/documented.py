"""The documented history API's questions, read from a URL, and its answers, as JSON and CSV."""

import csv
import io
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...errors import AedstreamError
from ...labels.writers import as_text
from ...messages.wire import format_time
from ...reports.spelling import respelled
from ...store.history import HOUR_S, History, Place, Query
from ...store.recent import stored_labels

MAX_PAGE = 1000
_MAX_HOURS = 24 * 31
# SQLite's integers hold any number of this many digits.
_MAX_DIGITS = 18
_FIELDS = (
    "number",
    "time",
    "source",
    "label",
    "confidence",
    "onset",
    "offset",
    "reason",
    "verdict",
    "level_dbfs",
    "level_db_spl",
)


def _parse_time(text: str) -> float:
    if "T" in text:
        text = text.replace(" ", "+")  # an offset's plus, unless escaped, arrives as a space
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _parse_limit(text: str) -> int:
    if not 1 <= int(text) <= MAX_PAGE:
        raise ValueError(text)
    return int(text)


def parse_place(text: str) -> Place:
    time, number = text.split("_")
    return Place(float(time), int(number[:_MAX_DIGITS]))


def _parse_name(text: str) -> str:
    """Raises ValueError if it is not UTF-8."""
    return text.encode().decode()


_PARSERS: dict[str, Callable[[str], Any]] = {
    "label": _parse_name,
    "source": _parse_name,
    "since": _parse_time,
    "until": _parse_time,
    "limit": _parse_limit,
    "before": parse_place,
}


def parse_query(given: Mapping[str, str]) -> Query:
    values = {}
    for key, text in given.items():
        try:
            if text:
                values[key] = _PARSERS[key](text)
        except (KeyError, ValueError, OverflowError):
            raise AedstreamError(
                f"cannot read {key}={text[:60]!r}; there are label, source, since and until "
                f"(ISO 8601), limit (1 to {MAX_PAGE}) and before (an answer's next)"
            ) from None
    return Query(**values)


def with_stored_spelling(query: Query, folder: Path) -> Query:
    if query.label is None:
        return query
    return replace(query, label=respelled(query.label, stored_labels(folder)) or query.label)


def _format_seconds(time_s: float) -> str:
    return format_time(datetime.fromtimestamp(time_s, UTC))


def format_place(place: Place | None) -> str | None:
    return f"{place.time_s!r}_{place.number}" if place else None


def _describe_event(row: sqlite3.Row) -> dict[str, Any]:
    event = {key: row[key] for key in ("run", "id", *_FIELDS)}
    event["time"] = _format_seconds(row["time"])
    event["clip"] = f"/api/events/{row['number']}/clip" if row["clip_bytes"] else None
    return event


def events(history: History, query: Query) -> dict[str, Any]:
    page = history.events(query)
    return {"events": [_describe_event(row) for row in page.rows], "next": format_place(page.next)}


def states(history: History, query: Query) -> dict[str, Any]:
    if query.label is not None:
        raise AedstreamError("a source's state has no label; leave label out")
    page = history.states(query)
    changes = [
        {"time": _format_seconds(row["time"]), "source": row["source"], "state": row["state"]}
        for row in page.rows
    ]
    return {"states": changes, "next": format_place(page.next)}


def hours(history: History, query: Query) -> dict[str, Any]:
    counts = [
        {"hour": _format_seconds(HOUR_S * row["hour"]), "count": row["total"]}
        for row in history.hours(query, _MAX_HOURS)
    ]
    return {"hours": counts}


def csv_parts(history: History, query: Query) -> Iterator[bytes]:
    """A page at a time. The byte-order mark tells a spreadsheet that it is UTF-8."""
    heading = "\ufeff" + ",".join(_FIELDS) + "\r\n"
    query = replace(query, limit=MAX_PAGE)
    while True:
        page = history.events(query)
        out = io.StringIO()
        for row in page.rows:
            event = _describe_event(row)
            cells = [event[key] for key in _FIELDS]
            csv.writer(out).writerow(
                [as_text(cell) if isinstance(cell, str) else cell for cell in cells]
            )
        yield (heading + out.getvalue()).encode()
        if not page.next:
            return
        heading = ""
        query = replace(query, before=page.next)
