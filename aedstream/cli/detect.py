import logging
import os
import sys
from pathlib import Path
from typing import Any

import click

from ..errors import AedstreamError
from ..events import Event
from ..labels import writers
from ..labels.spans import Span, spans_of
from ..sinks import wire
from ..sinks.terminal import printable
from . import options

log = logging.getLogger(__name__)


@click.command("detect")
@click.argument("paths", metavar="FILE|DIR...", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "jsonl", "tsv", "audacity", "raven"]),
    default="table",
)
@options.detector
def command(paths: tuple[str, ...], form: str, **settings: Any) -> None:
    """Find the events in audio files, or folders of them."""
    from tqdm import tqdm

    from ..stream import Detector

    files, failed = _expand(paths)
    if form in ("audacity", "raven") and len(files) > 1:
        raise AedstreamError(
            f"{form} labels describe one recording; give one file, or use --format tsv"
        )
    detector = Detector(**settings)
    if form == "tsv":
        writers.write_tsv_header(sys.stdout)
    # Rows on a terminal show the progress themselves.
    quiet = len(files) < 2 or sys.stdout.isatty() or not sys.stderr.isatty()
    needs_heading = True
    for file in tqdm(files, unit="file", disable=quiet, leave=False):
        events: list[Event] = []
        try:
            for event in detector.read(file):
                if form == "jsonl":
                    print(wire.encode(event))
                else:
                    events.append(event)
        except AedstreamError as error:
            log.error("%s", printable(str(error)))
            failed = True
            if not events:
                continue
        if form == "table":
            _print_table(file, spans_of(events), needs_heading)
            needs_heading &= not events
        elif form == "tsv":
            writers.write_tsv(sys.stdout, file, spans_of(events))
        elif form == "audacity":
            writers.write_audacity(sys.stdout, spans_of(events))
        elif form == "raven":
            writers.write_raven(sys.stdout, spans_of(events), detector.model.features.high_hz)
    if form == "table" and needs_heading and not failed:
        log.info("no events were found; a higher --sensitivity finds more")
    sys.exit(int(failed))


def _expand(paths: tuple[str, ...]) -> tuple[list[str], bool]:
    """Return the files, spelled as they were given, and whether a folder had none."""
    from ..sources.files import find_audio

    files, failed = [], False
    for path in paths:
        if not os.path.isdir(path):
            files.append(path)
        elif found := find_audio(Path(path)):
            files += [os.path.join(path, file.relative_to(path)) for file in found]
        else:
            log.error("%s: the folder holds no audio files; check the path", printable(path))
            failed = True
    return files, failed


def _print_table(file: str, spans: list[Span], needs_heading: bool) -> None:
    if spans and needs_heading:
        print(f"{'onset':>9} {'offset':>9}  {'label':<12} confidence  file")
    for span in spans:
        times = f"{span.onset_s:9.2f} {span.offset_s:9.2f}"
        print(printable(f"{times}  {span.label:<12} {span.confidence:10.2f}  {file}"))
