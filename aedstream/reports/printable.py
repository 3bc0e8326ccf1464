"""A report as one HTML file, with a chart and a table for each label and nothing to fetch."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from math import ceil
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from . import words
from .report import Report, Row

# As many names as fit under a chart.
_MAX_TICKS = 7
_ROUND_STEPS = (1, 2, 5)
_MAX_GRID_LINES = 5


class Chart(NamedTuple):
    """Two SVG paths, in a box that is one wide for each period and one high."""

    bars: str
    unheard: str
    grid_counts: Sequence[int]
    ticks: Sequence[tuple[int, str]]


class Section(NamedTuple):
    """table_rows is HTML, and holds only dates and figures."""

    label: str
    summary: str
    chart: Chart
    table_rows: str


def round_counts(most: int) -> list[int]:
    """Round numbers from zero up to at least most."""
    scale = 1
    while True:
        for step in _ROUND_STEPS:
            n_lines = max(1, ceil(most / (step * scale)))
            if n_lines <= _MAX_GRID_LINES:
                return [line * step * scale for line in range(n_lines + 1)]
        scale *= 10


def _chart(rows: Sequence[Row]) -> Chart:
    grid_counts = round_counts(max(row.total.count for row in rows))
    bars = []
    unheard = []
    for index, row in enumerate(rows):
        if row.total.count:
            height = row.total.count / grid_counts[-1]
            bars.append(f"M{index}.15 1v-{height:.4f}h.7V1z")
        missed = 1 - (row.listened_s or 0) / row.period.length_s
        if missed > 0.005:
            unheard.append(f"M{index} 0v{missed:.3f}h1V0z")
    every = ceil(len(rows) / _MAX_TICKS)
    ticks = [(index, rows[index].period.name) for index in range(0, len(rows), every)]
    return Chart("".join(bars), "".join(unheard), grid_counts, ticks)


def _summary(rows: Sequence[Row]) -> str:
    count = sum(row.total.count for row in rows)
    lasted = words.duration(sum(row.total.seconds for row in rows))
    length_s = sum(row.period.length_s for row in rows)
    listened_s = sum(row.listened_s or 0 for row in rows)
    summary = f"{count:,} {'bout' if count == 1 else 'bouts'}, lasting {lasted} in all."
    if listened_s:
        return f"{summary} Listened for {words.listened_share(listened_s, length_s)}."
    return f"{summary} There is no record of listening in this time."


def _table_rows(rows: Sequence[Row]) -> str:
    """A template would take seconds over a year of hours."""
    lines = []
    for row in rows:
        cells = [_spaced(row.period.name), *words.figures(row)]
        lines.append("<tr><td>" + "<td>".join(cells))
    return "\n".join(lines)


def _spaced(period_name: str) -> str:
    return period_name.replace("T", " ")


def html_parts(report: Report) -> Iterator[str]:
    sections = []
    if report.periods:
        for label in report.labels:
            rows = report.rows_of(label)
            name = label or "any sound"
            sections.append(Section(name, _summary(rows), _chart(rows), _table_rows(rows)))
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made = datetime.now(report.question.zone)
    template = environment.get_template("report.html.jinja")
    return template.generate(report=report, sections=sections, made=made, words=words)
