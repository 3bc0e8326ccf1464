import logging
import sys
from pathlib import Path
from typing import get_args

import click

from ..local_time import zone_named
from ..reports.periods import DEFAULT_NIGHT, WHOLE_DAY, By, parse_bound, parse_night
from . import options

log = logging.getLogger(__name__)


@click.command("report")
@click.argument("store", type=options.PATH)
@click.option("--by", type=click.Choice(get_args(By)), default="day")
@click.option("--night", metavar="FROM-TO", default=DEFAULT_NIGHT, help="For --by night.")
@options.labels
@click.option("--source", metavar="NAME", help="Count only what this source heard.")
@click.option("--since", metavar="TIME", help="A date, or a date and a time.")
@click.option("--until", metavar="TIME", help="Up to, and not including, this date or time.")
@options.timezone
@click.option("--format", "form", type=click.Choice(["table", "csv", "html"]), default="table")
def command(
    store: Path,
    by: By,
    night: str,
    labels: list[str] | None,
    source: str | None,
    since: str | None,
    until: str | None,
    timezone: str | None,
    form: str,
) -> None:
    """Count a store's events by hour, day or night."""
    from ..reports import tables, words
    from ..reports.report import Question, make_report

    zone = zone_named(timezone)
    night_span = parse_night(night)
    span = night_span if by == "night" else WHOLE_DAY
    since_s = parse_bound(since, zone, span) if since else None
    until_s = parse_bound(until, zone, span) if until else None
    report = make_report(store, Question(zone, by, night_span, labels, source, since_s, until_s))
    if form == "html":
        from ..reports.printable import html_parts

        sys.stdout.buffer.writelines(part.encode() for part in html_parts(report))
    elif form == "csv":
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
        tables.write_csv(sys.stdout, report)
        for note in words.notes(report):
            log.info("%s", note)
    elif report.periods:
        tables.print_report(report)
    if not report.periods:
        log.info("the store holds nothing from any %s in that time", by)
