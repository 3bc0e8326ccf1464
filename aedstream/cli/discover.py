import logging
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import AedstreamError
from ..labels import writers
from ..text_tables import print_table
from . import options
from .detect import expand_paths
from .listening import Failures, as_amount, as_clock, progress_bar

if TYPE_CHECKING:
    from ..training.home.discover.catalogue import Catalogue
    from ..training.home.discover.folders import NamedGroup
    from ..training.home.discover.recordings import Recording

log = logging.getLogger(__name__)


@click.command("discover")
@click.argument("paths", metavar="AUDIO|DIR...", nargs=-1, required=True)
@click.option(
    "-o", "--output", type=options.FOLDER, help="Write a folder of clips here for each group."
)
@click.option("--format", "form", type=click.Choice(["table", "tsv"]), default="table")
@options.model
def command(paths: tuple[str, ...], output: Path | None, form: str, model: Path | None) -> None:
    """Group the sounds that keep coming, in recordings or in a store's clips."""
    if output:
        options.check_writable(next(path for path in (output, *output.parents) if path.exists()))
    failures = Failures()
    recordings = _find_recordings(paths, output, failures)
    if not recordings:
        click.get_current_context().exit(1)

    from ..model.file import load_model
    from ..training.home.discover.catalogue import Catalogue
    from ..training.home.discover.folders import name_groups
    from ..training.home.discover.groups import find_groups

    with closing(Catalogue(load_model(), load_model(model) if model else None)) as catalogue:
        with progress_bar() as progress:
            for recording in recordings:
                try:
                    catalogue.add(recording, progress.update)
                except AedstreamError as error:
                    failures.report(error)
        if not catalogue.recordings:
            failures.exit_if_any()
        groups = name_groups(find_groups(catalogue), catalogue.recordings, output)

    if form == "tsv":
        _print_tsv(groups, catalogue)
    elif groups:
        _print_table(groups, catalogue.recordings)
    _summarise(groups, catalogue)
    if groups and output:
        _write_folders(groups, catalogue, output, failures)
    elif groups and form == "table":
        log.info("to hear them, or to teach one, add -o DIR")
    failures.exit_if_any()


def _find_recordings(
    paths: Sequence[str], output: Path | None, failures: Failures
) -> "list[Recording]":
    """Each is listed once. Clips that an earlier run wrote are left out."""
    from ..store.clips import CLIPS
    from ..store.database import DATABASE
    from ..training.home.discover.recordings import from_file, from_store, is_own_clip

    recordings = []
    for path in paths:
        store = Path(path).parent if Path(path).name == CLIPS else Path(path)
        if path and (store / DATABASE).is_file():
            try:
                recordings += from_store(store)
            except AedstreamError as error:
                failures.report(error)
            continue
        files, failed = expand_paths((path,))
        failures.happened |= failed
        if output and Path(path).resolve() == output.resolve():
            raise AedstreamError(f"{output} holds the recordings; choose another --output")
        # A folder that holds nothing but such clips was given on purpose.
        files = [file for file in files if not is_own_clip(Path(file))] or files
        recordings += map(from_file, files)
    return list({Path(each.path).resolve(): each for each in recordings}.values())


def _print_table(groups: "Sequence[NamedGroup]", recordings: "Sequence[Recording]") -> None:
    rows = []
    for name, group, _ in groups:
        example = group.typical[0]
        rows.append(
            [
                name,
                str(group.sounds.size),
                f"{group.usual_length_s:.1f} s",
                _as_ranges(group.usual_hours(recordings)),
                group.heard_as or "-",
                f"{recordings[example['recording']].path} at {as_clock(example['onset_s'])}",
            ]
        )
    print_table(["group", "count", "length", "hours", "heard as", "example"], rows, "<>><<<")


def _as_ranges(hours: Sequence[int]) -> str:
    """From 0, 7, 8 and 23 to "07-09, 23-01"."""
    from ..training.home.discover.hours import HOURS_A_DAY, as_ranges

    if len(hours) == HOURS_A_DAY:
        return "all day"
    return ", ".join(f"{first:02}-{end:02}" for first, end in as_ranges(hours)) or "-"


def _print_tsv(groups: "Sequence[NamedGroup]", catalogue: "Catalogue") -> None:
    from ..training.home.discover.folders import spans_by_recording

    writers.write_tsv_header(sys.stdout)
    for recording, spans in spans_by_recording(groups, catalogue.recordings):
        writers.write_tsv(sys.stdout, recording.path, spans)


def _summarise(groups: "Sequence[NamedGroup]", catalogue: "Catalogue") -> None:
    heard = f"{catalogue.sounds.size} sounds other than speech in {as_amount(catalogue.seconds)}"
    if groups:
        n_grouped = sum(each.group.sounds.size for each in groups)
        log.info("heard %s, and %d are in these groups", heard, n_grouped)
    else:
        log.info("heard %s, and none kept coming; give it more audio", heard)


def _write_folders(
    groups: "Sequence[NamedGroup]", catalogue: "Catalogue", output: Path, failures: Failures
) -> None:
    from ..training.home.discover.folders import write_folders

    try:
        n_written = write_folders(groups, catalogue, output, failures.report)
    except OSError as error:
        raise AedstreamError(f"{output}: {error.strerror}; choose another --output") from None
    log.info(
        "new folders in %s: %d. Rename those that you want, "
        "and then run `aedstream train %s -o my.aed --keep-built-in`",
        output,
        n_written,
        output,
    )
