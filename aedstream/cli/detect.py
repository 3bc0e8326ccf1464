import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import AedstreamError
from ..labels import writers
from ..labels.spans import spans_of
from ..messages import wire
from ..messages.events import Event
from ..redaction import looks_like_address
from ..sinks.terminal import printable
from . import options
from .fast_start import skip_linear_algebra

if TYPE_CHECKING:
    from ..detector.detector import Detector, Outcome

log = logging.getLogger(__name__)


@click.command("detect")
@click.argument("paths", metavar="FILE|DIR...", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "jsonl", "tsv", "audacity", "raven"]),
    default="table",
)
@click.option("--plot", type=options.FILE, help="Draw one file's spectrogram, votes and events.")
@click.option(
    "--jobs", type=click.IntRange(0, 1024), default=1, help="Files at once; 0 is one for each core."
)
@click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler whose workers see the files.")
@click.option("--resume", type=options.FILE, help="Keep progress here, and skip what it holds.")
@options.detector
def command(
    paths: tuple[str, ...],
    form: str,
    plot: Path | None,
    jobs: int,
    cluster: str | None,
    resume: Path | None,
    **settings: Any,
) -> None:
    """Find the events in audio files, or folders of them."""
    skip_linear_algebra()
    from ..detector.detector import Detector

    files, failed = expand_paths(paths)
    if len(files) > 1 and (plot or form in ("audacity", "raven")):
        what = "a plot shows" if plot else f"{form} labels describe"
        raise AedstreamError(f"{what} one recording; give one file, or use --format tsv")
    detector = Detector(**settings)
    outcomes: Iterable[Outcome]
    if plot:
        from ..evaluation import plots

        plots.check_target(plot)
        trace = plots.Trace(detector.model)
        detector.watch(trace)
        outcomes = _read_in_turn(detector, files, streaming=False)
    elif jobs != 1 or cluster or resume:
        outcomes = _read_at_once(files, settings, jobs, cluster, resume)
    else:
        outcomes = _read_in_turn(detector, files, streaming=form == "jsonl")
    outcomes = _with_progress(outcomes, len(files))

    printer = _Printer(form, detector.model.features.high_hz)
    for file, events, failure in outcomes:
        if failure:
            log.error("%s", failure)
            failed = True
            if not events:
                continue
        printer.print(file, events)
        if plot:
            plots.save(trace.draw(printable(file), spans_of(events)), plot)
    if failed:
        click.get_current_context().exit(1)
    if form == "table" and not printer.has_rows:
        log.info("no events were found; a higher --sensitivity finds more")


def _read_in_turn(
    detector: "Detector", files: Sequence[str], *, streaming: bool
) -> Iterator["Outcome"]:
    """When streaming, events are printed as they are decided instead of being returned."""
    from ..detector.detector import Outcome

    for file in files:
        events = []
        failure = ""
        try:
            for event in detector.read(file):
                if streaming:
                    print(wire.encode(event))
                else:
                    events.append(event)
        except AedstreamError as error:
            failure = str(error)
        yield Outcome(file, events, failure)


def _read_at_once(
    files: Sequence[str],
    settings: dict[str, Any],
    jobs: int,
    cluster: str | None,
    resume: Path | None,
) -> Iterator["Outcome"]:
    from ..detector.archive import detect_all

    if jobs == 0:
        jobs = os.cpu_count() or 1
    jobs = max(1, min(jobs, len(files)))
    yield from detect_all(files, settings, jobs=jobs, cluster=cluster, resume=resume)


def _with_progress(outcomes: Iterable["Outcome"], n_files: int) -> Iterable["Outcome"]:
    """Rows on a terminal show the progress themselves."""
    if n_files > 1 and sys.stderr.isatty() and not sys.stdout.isatty():
        from tqdm import tqdm

        return tqdm(outcomes, total=n_files, unit="file", leave=False)
    return outcomes


def expand_paths(paths: tuple[str, ...]) -> tuple[list[str], bool]:
    """Return the files, spelled as they were given, and whether any path gave none."""
    from ..sources.files import find_audio

    files = []
    failed = False
    for path in paths:
        if not path:
            log.error("a path is empty; give a file or a folder")
            failed = True
        elif looks_like_address(path):
            log.error("%s: no such file; for a stream, use `aedstream listen --input`", path)
            failed = True
        elif not os.path.isdir(path):
            files.append(path)
        else:
            found = find_audio(Path(path))
            files += [os.path.join(path, file.relative_to(path)) for file in found]
            if not found:
                log.error("%s: the folder holds no audio files; check the path", path)
                failed = True
    return files, failed


class _Printer:
    """Prints each file's events in one of the formats. Raven's selections reach up to high_hz."""

    def __init__(self, form: str, high_hz: float) -> None:
        self.has_rows = False
        self._form = form
        self._high_hz = high_hz
        if form == "tsv":
            writers.write_tsv_header(sys.stdout)

    def print(self, file: str, events: list[Event]) -> None:
        if self._form == "jsonl":
            sys.stdout.writelines(wire.encode(event) + "\n" for event in events)
        elif self._form == "table":
            self._print_rows(file, events)
        elif self._form == "tsv":
            writers.write_tsv(sys.stdout, file, spans_of(events))
        elif self._form == "audacity":
            writers.write_audacity(sys.stdout, spans_of(events))
        elif self._form == "raven":
            writers.write_raven(sys.stdout, spans_of(events), self._high_hz)

    def _print_rows(self, file: str, events: list[Event]) -> None:
        """The widths are fixed, because rows are printed as soon as each file is done."""
        from ..detector.detector import finished

        if events and not self.has_rows:
            print(f"{'onset':>9} {'offset':>9}  {'label':<14} confidence  file")
            self.has_rows = True
        for event in finished(events):
            times = f"{event.onset:9.2f} {event.offset:9.2f}"
            name = event.label
            if event.level_dbfs is not None:
                name += f" {event.level_dbfs:.0f} dBFS"
            print(printable(f"{times}  {name:<14} {event.confidence:10.2f}  {file}"))
