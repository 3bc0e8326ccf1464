"""Recall against false alarms on recordings from other sources."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from aedstream.labels.spans import Span
from aedstream.model.model import Model
from aedstream.sources.files import find_audio, read_audio
from train import peer
from train.peer import RATE_HZ
from train.recordings import hear
from train.report import hourly, share, table
from train.teacher import Yamnet

_HOP_S = 0.48
Found = Mapping[str, Sequence[Sequence[Span]]]


def read_padded(folder: Path) -> tuple[dict[str, list[np.ndarray]], float]:
    """Each folder's clips between seconds of faint noise, and the hours of those in none."""
    rng = np.random.default_rng(0)
    clips: dict[str, list[np.ndarray]] = {}
    for path in find_audio(folder):
        before, after = rng.normal(0, 10 ** (-70 / 20), (2, RATE_HZ))
        clips.setdefault(path.parent.name, []).append(
            np.r_[before, read_audio(path, RATE_HZ), after]
        )
    return clips, sum(clip.size / RATE_HZ - 2 for clip in clips["none"]) / 3600


def report(model: Model, yamnet: Yamnet, folder: Path) -> None:
    clips, hours = read_padded(folder)
    labels = sorted(set(clips) - {"none"})

    systems: dict[str, Found] = {
        f"aedstream, sensitivity {sensitivity}": {
            name: [hear(model, clip, sensitivity=sensitivity) for clip in group]
            for name, group in clips.items()
        }
        for sensitivity in (0.5, 0.65, 0.8)
    }
    scores = {
        name: [peer.slide(yamnet, clip, _HOP_S) for clip in group] for name, group in clips.items()
    }
    for level in (0.95, 0.9, 0.8, 0.6):
        systems[f"YAMNet, threshold {level}"] = {
            name: [peer.threshold(rows >= level, list(yamnet.classes), _HOP_S) for rows in group]
            for name, group in scores.items()
        }
    rows = []
    for system, found in systems.items():
        hits = [
            (sum(any(s.label == label for s in spans) for spans in found[label]), len(found[label]))
            for label in labels
        ]
        recall = float(np.mean([count / total for count, total in hits]))
        rows.append(
            [
                system,
                recall,
                hourly(_false_alarms(found).total(), hours),
                *(share(*hit) for hit in hits),
            ]
        )
    table("field", ["System", "Recall", "False alarms an hour", *labels], rows)
    table(
        "field: false alarms at default settings",
        ["Label", "Count"],
        _false_alarms(next(iter(systems.values()))).most_common(),
    )


def _false_alarms(found: Found) -> Counter[str]:
    return Counter(
        span.label for spans in found["none"] for span in spans if span.label != "speech"
    )
