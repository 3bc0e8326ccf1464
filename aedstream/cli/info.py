from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..sinks.terminal import printable
from . import options

if TYPE_CHECKING:
    from ..model.model import Model
    from ..model.templates import Template


@click.command("info")
@click.argument("path", metavar="[MODEL]", required=False, type=options.PATH)
@options.model
@click.option("--credits", "show_credits", is_flag=True, help="Print who made its training audio.")
def command(path: Path | None, model: Path | None, show_credits: bool) -> None:
    """Describe a model: by default, the built-in one."""
    from ..model.file import BUILT_IN, load_model
    from ..web.teach.training_record import RECORD

    path = path or model or BUILT_IN
    loaded = load_model(path)
    about = dict(loaded.about)
    credits = about.pop("credits", "This model carries no credits.")
    about.pop(RECORD, None)  # it is for the page
    if show_credits:
        print(*map(printable, credits.splitlines()), sep="\n")
        return
    facts = about | _describe(loaded, path)
    for name, text in facts.items():
        print(printable(f"{name:<9} {text}"))


def _describe(model: "Model", path: Path) -> dict[str, str]:
    spec = model.features
    nets = model.frontend.nets
    forests = model.forests.every()
    multiply_adds = sum(net.multiply_adds(spec.frame_shape[0]) for net in nets)
    thresholds = dict(zip(model.labels, model.decoder.thresholds, strict=True))
    for label in model.template_labels:
        del thresholds[label]
    sample_ms = 1000 / spec.sample_rate_hz
    return {
        "file": f"{path} ({path.stat().st_size / 1e6:.1f} MB)",
        "labels": ", ".join(model.all_labels),
        "optional": ", ".join(model.optional_labels) or "none",
        "audio": f"{spec.sample_rate_hz} Hz; it hears {spec.low_hz:g} to {spec.high_hz:g} Hz",
        "features": f"{prod(spec.frame_shape)} values ({spec.kind}) from {spec.n_bands} mel bands "
        f"over {spec.window_samples * sample_ms:g} ms, every {spec.hop_samples * sample_ms:g} ms",
        "nets": f"{len(nets)}, with {multiply_adds / 1e6:.2f} M "
        f"multiply-adds every {model.step_samples * sample_ms:g} ms",
        "forests": f"{len(forests)}, with {sum(forest.n_trees for forest in forests)} trees",
        "decoder": f"{model.decoder.kind}, with a merge gap of {model.decoder.merge_gap_s:g} s",
        "threshold": ", ".join(
            f"{label} {threshold:.3f}" for label, threshold in thresholds.items()
        )
        or "none",
        "templates": ", ".join(_describe_template(model, each) for each in model.templates)
        or "none",
    }


def _describe_template(model: "Model", template: "Template") -> str:
    spec = template.spec
    length_s = (spec.offset_frame - spec.onset_frame) / model.features.frame_rate_hz
    return f"{spec.label} {spec.threshold:.3f} ({length_s:.1f} s)"
