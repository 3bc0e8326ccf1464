"""What the History view shows, as a spreadsheet and as a report to print."""

import base64
import csv
import hashlib
import io
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path, PurePath

from aiohttp import web

from ...errors import AedstreamError
from ...labels.writers import as_text
from ...reports import event_csv
from ...reports.printable import html_parts
from ...reports.ranges import whole_nights
from ...reports.report import read_report
from ...store.counted import CountedEvents
from .choices import Choices
from .documented import MAX_PAGE


def csv_parts(folder: Path, choices: Choices) -> Iterator[bytes]:
    """A page at a time, in the columns of `detect --format csv` and two more."""
    events = CountedEvents(folder)
    out = io.StringIO()
    event_csv.write_header(out, with_spl=True, more=["source", "detected_as"])
    before = None
    while True:
        rows, before = events.page(choices.shown(), choices.moment.seen, before, MAX_PAGE)
        csv.writer(out).writerows(_cells(row, choices.zone) for row in rows)
        yield out.getvalue().encode()
        if not before:
            return
        out = io.StringIO()


def _cells(row: sqlite3.Row, zone: tzinfo) -> list[str | float | None]:
    event = event_csv.EventRow(
        time_s=row["time"],
        label=row["counted_label"],
        confidence=row["confidence"],
        level_dbfs=row["level_dbfs"],
        level_db_spl=row["level_db_spl"],
        filename=PurePath(row["recording_name"] or "").name,
        onset=row["onset"],
        offset=row["offset"],
    )
    cells = event_csv.cells_of(event, zone, with_spl=True)
    return [*cells, as_text(row["source"]), as_text(row["label"])]


def report_html(folder: Path, choices: Choices) -> str:
    """It stops at the present, since time to come would read as not listened to."""
    question = choices.question(choices.shown())
    since_s, until_s = question.since_s, question.until_s
    now_s = time.time()
    if since_s is not None and question.by == "night":
        since_s, until_s = whole_nights(since_s, until_s or now_s, choices.zone)
    if until_s is not None:
        until_s = min(until_s, now_s)
    if since_s is not None and since_s >= (until_s or now_s):
        raise AedstreamError(f"no {question.by} has begun in that time; choose another")
    question = replace(question, since_s=since_s, until_s=until_s)
    return "".join(html_parts(read_report(folder, question)))


class ReportResponse(web.Response):
    """Its policy lets its one inline style work, and nothing else."""

    def __init__(self, html: str) -> None:
        super().__init__(text=html, content_type="text/html")
        style = html[html.index("<style>") + len("<style>") : html.index("</style>")]
        digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
        self.policy = (
            f"default-src 'none'; style-src 'sha256-{digest}'; frame-ancestors 'none';"
            " base-uri 'none'; form-action 'none'"
        )


async def add_report_policy(_request: web.Request, response: web.StreamResponse) -> None:
    """It replaces the page's own, so it runs after the guard's headers are added."""
    if isinstance(response, ReportResponse):
        response.headers["Content-Security-Policy"] = response.policy
