"""Options that several commands share."""

import os
import sys
from collections.abc import Callable
from math import isnan
from pathlib import Path
from typing import Any

import click

from ..errors import AedstreamError
from ..redaction import has_scheme
from ..sinks.terminal import FORMATS


class _LocalPath(click.Path):
    """An empty path would mean the current folder, and a URL would become a folder's name."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        text = os.fspath(value)
        if not text.strip():
            self.fail(f"it is empty; give a {self.name}.", param, ctx)
        if has_scheme(text):
            self.fail(f"{text} is a URL; give a {self.name} on this machine.", param, ctx)
        return super().convert(value, param, ctx)


class _FileStem(_LocalPath):
    """A file's name without its suffix, which a folder may have too."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        path = super().convert(value, param, ctx)
        if os.path.basename(value) in ("", ".", ".."):
            self.fail(f"{value!r} is a folder; give a name, such as hall.", param, ctx)
        return path


PATH = _LocalPath(path_type=Path)
FILE = _LocalPath(dir_okay=False, path_type=Path)
FOLDER = _LocalPath(file_okay=False, path_type=Path)
FILE_STEM = _FileStem(path_type=Path)


class Finite(click.FloatRange):
    """NaN would pass both bounds."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        number = super().convert(value, param, ctx)
        if isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def split_at_commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _split_labels(_context: Any, _option: Any, values: tuple[str, ...]) -> list[str] | None:
    labels = split_at_commas(",".join(values))
    if values and not labels:
        raise click.BadParameter("it names no label.")
    return labels or None


def _split_clips(_context: Any, _option: Any, value: str | None) -> list[str] | None:
    if value is None:
        return None
    labels = split_at_commas(value)
    if not labels:
        raise click.UsageError("--clips names no label; give labels, or none.")
    return [label for label in labels if label != "none"]


def _split_per_label(_context: Any, _option: Any, values: tuple[str, ...]) -> dict[str, float]:
    settings = {}
    items = [item for value in values for item in value.split(",")]
    for item in items:
        label, _, number = item.rpartition("=")
        try:
            settings[label.strip() or "*"] = float(number)
        except ValueError:
            raise click.BadParameter(f"{item!r} is neither a number nor LABEL=NUMBER.") from None
    bare_numbers = [item for item in items if "=" not in item]
    if len(bare_numbers) > 1:
        raise click.BadParameter("give one number for all labels, with a decimal point.")
    return settings


model = click.option("--model", type=PATH, help="A .aed file.  [default: the built-in model]")
labels = click.option(
    "--labels", metavar="A,B", multiple=True, callback=_split_labels, help="Keep only these labels."
)
live_format = click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS)),
    default=lambda: "table" if sys.stdout.isatty() else "jsonl",
    show_default="table in a terminal, else jsonl",
)
clips = click.option(
    "--clips",
    metavar="A,B|none",
    callback=_split_clips,
    help="The labels whose clips to keep.  [default: all but speech, music and running_water]",
)
spl_offset = click.option(
    "--spl-offset",
    "spl_offset_db",
    metavar="DB",
    type=float,
    help="What to add to dBFS to get dB SPL, for a calibrated microphone.",
)
timezone = click.option(
    "--timezone", metavar="ZONE", help="Such as Europe/Paris or +05:30.  [default: this machine's]"
)
_DETECTOR = (
    model,
    labels,
    click.option(
        "--sensitivity",
        metavar="[LABEL=]S",
        multiple=True,
        callback=_split_per_label,
        help="From 0 to 1; higher finds more. Repeat it for single labels.  [default: 0.5]",
    ),
    click.option(
        "--merge-gap",
        "merge_gap_s",
        metavar="[LABEL=]SECONDS",
        multiple=True,
        callback=_split_per_label,
        help="Shorter pauses join into one event.  [default: the model's, 0.3]",
    ),
    click.option(
        "--compute",
        type=click.Choice(["auto", "cpu", "cuda"]),
        default="auto",
        help="Where the nets run.",
    ),
    click.option(
        "--forests",
        type=click.Choice(["table", "native"]),
        default="table",
        help="native uses the library that `aedstream compile` builds.",
    ),
)


def dataset(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say how DATA is read."""
    split = click.option("--split", type=FILE, help="A list of the files to use.")
    column = click.option("--label-column", metavar="NAME", help="In tables with a header.")
    return column(split(command))


def detector(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that Detector takes, under the names that it takes them by."""
    for option in reversed(_DETECTOR):
        command = option(command)
    return command


def check_writable(folder: Path) -> None:
    """Call it before work that may take long."""
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise AedstreamError(f"{folder}: cannot write there; choose another --output")
