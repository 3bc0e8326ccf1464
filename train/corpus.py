"""The training clips: their labels, the validation split, and how often each is drawn."""

import csv
import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

LABELS = (
    "alarm", "applause", "baby_cry", "cat_meow", "cough", "dog_bark", "footsteps", "glass_break",
    "keyboard", "knock", "laugh", "siren", "sneeze", "snore", "speech",
)  # fmt: skip
# No net ever trains on these, so they can measure how well new sounds are taught.
UNTAUGHT = ("can_opening", "church_bells", "crow", "hand_saw", "toilet_flush")
_SYNONYMS = {"laughter": "laugh", "phone": "phone_ring"}
# One whole data set, and one whole home, stand for recordings unlike any in training.
_HELD_OUT_DATASET, _HELD_OUT_HOME = "DCASE 2016 Task 2", "jarbas"
_HELD_OUT_SHARE = 0.2
# All of such a set's clips share one kind of microphone or one room.
_NARROW_DATASETS = ("Donate-a-cry", "DCASE 2016 Task 2")


@dataclass(frozen=True)
class Clip:
    path: Path
    label: str
    seconds: float
    group: str
    dataset: str
    author: str
    licence: str
    source: str


def read_clips(data: Path) -> list[Clip]:
    """Every clip under data/train that data/clips.csv lists."""
    with (data / "clips.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["path"].startswith("train/")]
    clips = []
    for row in rows:
        path = data / row["path"]
        label = _SYNONYMS.get(path.parent.name, path.parent.name)
        credit = (row[key] for key in ("group", "dataset", "author", "licence", "source"))
        clips.append(Clip(path, label, float(row["seconds"]), *credit))
    return clips


def split(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Return (training, validation), with no recording, speaker, room or background in both."""
    groups = defaultdict(set)
    for clip in clips:
        groups[clip.label, clip.dataset].add(clip.group)
    held = {_HELD_OUT_HOME}
    for names in groups.values():
        shuffled = sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())
        held.update(shuffled[: round(_HELD_OUT_SHARE * len(names))])
    training: list[Clip] = []
    validation: list[Clip] = []
    for clip in clips:
        is_held = clip.group in held or clip.dataset == _HELD_OUT_DATASET or clip.label in UNTAUGHT
        (validation if is_held else training).append(clip)
    return training, validation


def balance(clips: Sequence[Clip]) -> np.ndarray:
    """Probabilities under which no data set, and no recording within it, swamps the others."""
    per_group = Counter((clip.dataset, clip.group) for clip in clips)
    per_dataset = Counter(dataset for dataset, _ in per_group)
    weights = np.array(
        [
            min(1, (8 if clip.dataset in _NARROW_DATASETS else 60) / per_dataset[clip.dataset])
            / per_group[clip.dataset, clip.group] ** 0.7
            for clip in clips
        ]
    )
    return weights / weights.sum()
