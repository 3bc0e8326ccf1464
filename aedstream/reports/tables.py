"""A report as columns of text, and as CSV."""

import csv
from typing import TextIO

from ..labels.writers import as_text
from ..sinks.terminal import printable
from ..text_tables import print_table
from . import words
from .report import Report

_CSV_COLUMNS = ("period", "label", "count", "seconds", "max_level_dbfs", "listened_s")


def print_report(report: Report) -> None:
    print(printable(words.title(report)), end="\n\n")
    headings = [report.question.by, "label", "count", "seconds", "loudest", "listened"]
    lines = [[row.period.name, row.label or "any", *words.figures(row)] for row in report.rows]
    print_table(headings, lines, align="<<")
    print("", *words.notes(report), sep="\n")


def write_csv(out: TextIO, report: Report) -> None:
    """The byte-order mark tells a spreadsheet that it is UTF-8."""
    is_calibrated = report.is_calibrated
    out.write("\ufeff")
    writer = csv.writer(out)
    writer.writerow([*_CSV_COLUMNS, "max_level_db_spl"] if is_calibrated else _CSV_COLUMNS)
    cells_of = {label: as_text(label) for label in report.labels}
    for period, label, total, listened_s in report.rows:
        cells = [period.name, cells_of[label], total.count, round(total.seconds, 2)]
        cells += [total.max_level_dbfs, None if listened_s is None else round(listened_s, 1)]
        if is_calibrated:
            cells.append(total.max_level_db_spl)
        writer.writerow(cells)
