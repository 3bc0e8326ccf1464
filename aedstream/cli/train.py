import logging
import shutil
from pathlib import Path
from typing import Any

import click

from ..errors import AedstreamError
from ..text_tables import print_table
from . import options

log = logging.getLogger(__name__)
_PRESETS = ("scratch", "xia-bs", "xia-es", "xia-cs-g", "xia-cs-e", "yu-deep-forest")


def _split_band(_context: Any, _option: Any, text: str | None) -> tuple[float, float] | None:
    if not text:
        return None
    try:
        low, high = map(float, text.replace(",", "-").split("-"))
    except ValueError:
        raise click.BadParameter("give two frequencies in Hz, such as 8000-14000.") from None
    return low, high


@click.command("train")
@click.argument("data", nargs=-1, required=True, type=options.PATH)
@click.option("-o", "--output", required=True, type=options.FILE, help="The .aed file to write.")
@click.option("--finetune", is_flag=True, help="Train the net too. Needs torch, and minutes.")
@click.option("--preset", type=click.Choice(_PRESETS), help="Train another design, from nothing.")
@click.option("--keep-built-in", is_flag=True, help="Keep the built-in labels beside the new ones.")
@click.option(
    "--keep", type=options.FILE, metavar="MODEL", help="Keep this model's labels instead."
)
@options.dataset
@click.option(
    "--settings", "settings_file", type=options.FILE, help="TOML that overrides a preset's values."
)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0)
@click.option("--steps", type=int, help="Of net training, for --finetune and scratch.")
@click.option("--sample-rate", "sample_rate_hz", type=int, metavar="HZ", help="For presets.")
@click.option("--band", "band_hz", metavar="LOW-HIGH", callback=_split_band, help="For scratch.")
@click.option("--step", "step_ms", type=float, metavar="MS", help="Between decisions, for scratch.")
def command(
    data: tuple[Path, ...],
    output: Path,
    finetune: bool,
    preset: str | None,
    keep_built_in: bool,
    keep: Path | None,
    label_column: str | None,
    split: Path | None,
    settings_file: Path | None,
    seed: int,
    **given: Any,
) -> None:
    """Make a model from DATA: a folder for each label, or recordings with label files."""
    if finetune and preset:
        raise click.UsageError("--finetune and --preset exclude each other.")
    if keep and keep_built_in:
        raise click.UsageError("--keep and --keep-built-in exclude each other.")
    options.check_writable(output.parent)

    from ..labels.dataset import choose, read_dataset
    from ..model.file import load_model, save_model
    from ..training.settings import choose_settings

    given = {name: value for name, value in given.items() if value is not None}
    if not preset:
        preset = "finetune" if finetune else "teach"
    settings = choose_settings(preset, settings_file, **given)
    recordings = []
    for path in data:
        recordings += read_dataset(path, label_column)
    if split:
        recordings = choose(recordings, split, "train")
    base = load_model(keep) if keep or keep_built_in else None

    from ..training.fit.report import HEADINGS
    from ..training.home.discover.folders import without_unnamed_groups
    from ..training.presets import train

    work = output.with_name(f".{output.name}.progress")
    try:
        trained = train(without_unnamed_groups(recordings), settings, work, base=base, seed=seed)
        save_model(trained.model, output)
    except OSError as error:
        raise AedstreamError(f"{error.filename or output}: {error.strerror}") from None
    shutil.rmtree(work, ignore_errors=True)
    print_table(HEADINGS, [report.cells() for report in trained.reports], "<>>>>>><<")
    if base is None:
        log.info(
            "the model has only these labels; train with --keep-built-in to keep the built-in "
            "ones too, such as smoke_alarm"
        )
    log.info("wrote %s; try `aedstream listen --model %s`", output, output)
