"""The credits that a model carries for the audio that it was trained on."""

from collections import defaultdict
from collections.abc import Iterable

from .corpus import Clip

_PREAMBLE = """\
This model was trained on the recordings below, cut, filtered and mixed, and on synthetic sounds.
YAMNet (Google, Apache-2.0) served as a teacher. ESC-50, UrbanSound8K and Kitchen20 are
non-commercial as collections; only clips whose own source is CC0 or CC BY were used.
"""


def write_credits(clips: Iterable[Clip]) -> str:
    """One line for each author, licence and source, under its data set."""
    lines = defaultdict(set)
    for clip in clips:
        lines[clip.dataset].add(f"  {clip.author}, {clip.licence}, {clip.source}")
    sections = ("\n".join([dataset, *sorted(lines[dataset])]) for dataset in sorted(lines))
    return "\n".join([_PREAMBLE, *sections])
