"""Prints the events of files in each of detect's formats."""

import io
import sys
from collections.abc import Sequence
from datetime import tzinfo

from ..labels import writers
from ..labels.spans import spans_of
from ..messages import wire
from ..messages.events import Event
from ..reports import event_csv
from ..sinks.terminal import printable

FORMATS = ("table", "jsonl", "csv", "tsv", "audacity", "raven")
WITH_TIMES = ("table", "jsonl", "csv")


class Printer:
    """Raven's selections reach up to high_hz. Without a zone, times are this machine's."""

    def __init__(self, form: str, high_hz: float, zone: tzinfo | None, *, with_spl: bool) -> None:
        self._form = form
        self._high_hz = high_hz
        self._zone = zone
        self._with_spl = with_spl
        self._heading = ""
        if form == "tsv":
            writers.write_tsv_header(sys.stdout)
        elif form == "csv":
            assert isinstance(sys.stdout, io.TextIOWrapper)
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
            event_csv.write_header(sys.stdout, with_spl=with_spl)

    @property
    def has_rows(self) -> bool:
        """Of a table."""
        return bool(self._heading)

    def print(self, file: str, events: Sequence[Event]) -> None:
        from ..detector.detector import finished

        if self._form == "jsonl":
            sys.stdout.writelines(wire.encode(event) + "\n" for event in events)
        elif self._form == "table":
            for event in finished(events):
                self._print_row(file, event)
        elif self._form == "csv":
            rows = (_as_row(file, event) for event in finished(events))
            event_csv.write_rows(sys.stdout, rows, self._zone, with_spl=self._with_spl)
        elif self._form == "tsv":
            writers.write_tsv(sys.stdout, file, spans_of(events))
        elif self._form == "audacity":
            writers.write_audacity(sys.stdout, spans_of(events))
        elif self._form == "raven":
            writers.write_raven(sys.stdout, spans_of(events), self._high_hz)

    def _print_row(self, file: str, event: Event) -> None:
        """The widths are fixed, because rows are printed as soon as each file is done."""
        heading = f"{'onset':>9} {'offset':>9}  {'label':<14} confidence   dBFS"
        row = f"{event.onset:9.2f} {event.offset:9.2f}  {event.label:<14} {event.confidence:10.2f}"
        row += f" {_as_cell(event.level_dbfs):>6}"
        if self._with_spl:
            heading += "  dB SPL"
            row += f" {_as_cell(event.level_db_spl):>7}"
        if event.time:
            heading = f"{'time':<19} {heading}"
            row = f"{event.time.astimezone(self._zone):%Y-%m-%d %H:%M:%S} {row}"
        if heading != self._heading:
            print(f"{heading}  file")
            self._heading = heading
        print(printable(f"{row}  {file}"))


def _as_cell(level_db: float | None) -> str:
    return "" if level_db is None else f"{level_db:.1f}"


def _as_row(file: str, event: Event) -> event_csv.EventRow:
    return event_csv.EventRow(
        time_s=event.time.timestamp() if event.time else None,
        label=event.label,
        confidence=event.confidence,
        level_dbfs=event.level_dbfs,
        level_db_spl=event.level_db_spl,
        filename=file,
        onset=event.onset,
        offset=event.offset,
    )
