from pathlib import Path

import click

from . import options


@click.command("compile")
@click.argument("path", metavar="[MODEL]", required=False, type=options.PATH)
@options.model
def command(path: Path | None, model: Path | None) -> None:
    """Build a model's forests into native code, in your cache, for `--forests native`."""
    from ..backends import require
    from ..model.file import load_model

    require("tl2cgen", "compiling", "native")
    from ..backends.native_forests import build

    libraries = set(build(load_model(path or model).forests))
    megabytes = sum(library.stat().st_size for library in libraries) / 1e6
    folder = next(iter(libraries)).parent
    print(f"{len(libraries)} libraries, {megabytes:.1f} MB, in {folder}")
