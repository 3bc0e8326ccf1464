"""Recall of the labels that the test sets lack, on real clips that no net trained on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aedstream.messages.events import UNCLAIMED
from aedstream.model.model import Model
from aedstream.sources.files import find_audio, read_audio
from aedstream.text_tables import print_markdown
from train.corpus import MEASURED_ON_VALIDATION, UNTAUGHT, Clip, read_clips, split
from train.intervals import share
from train.peer import RATE_HZ
from train.recordings import detect_spans

from .audio import in_a_room, read_labelled

_N_ROOMS_PER_CLIP = 4
_LONGEST_SAMPLES = 10 * RATE_HZ


def _count_found(model: Model, clips: Sequence[np.ndarray], label: str) -> str:
    n_found = sum(bool(detect_spans(model, clip, labels=[label])) for clip in clips)
    return share(n_found, len(clips))


def report(model: Model, data: Path) -> None:
    rng = np.random.default_rng(0)
    _, held_out = split(read_clips(data))
    rooms = read_labelled(held_out, "rooms")
    rows = []
    for label in MEASURED_ON_VALIDATION:
        clips = read_labelled(held_out, label)
        if (data / "validation" / label).is_dir():
            clips += [read_audio(path, RATE_HZ) for path in find_audio(data / "validation" / label)]
        clips = [clip[:_LONGEST_SAMPLES] for clip in clips]
        as_recorded = [in_a_room(rng, clip, [np.ones(1)]) for clip in clips]
        in_rooms = [in_a_room(rng, clip, rooms) for clip in clips * _N_ROOMS_PER_CLIP]
        rows.append([label, *(_count_found(model, c, label) for c in (as_recorded, in_rooms))])
    print_markdown("Held-out clips", ["Label", "As recorded", "Through rooms"], rows)
    _report_unclaimed(model, held_out, rooms)


def _report_unclaimed(model: Model, held_out: Sequence[Clip], rooms: Sequence[np.ndarray]) -> None:
    """The first kind should raise the label, and the others should not."""
    rng = np.random.default_rng(0)
    rows = []
    for kinds in (UNTAUGHT, ("speech",), ("roomtone",)):
        clips = [clip[:_LONGEST_SAMPLES] for clip in read_labelled(held_out, *kinds)]
        if kinds != ("roomtone",):
            clips = [in_a_room(rng, clip, rooms) for clip in clips]
        rows.append([", ".join(kinds), _count_found(model, clips, UNCLAIMED)])
    print_markdown(f"Clips that raise {UNCLAIMED}", ["Kind", "Share"], rows)
