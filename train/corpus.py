"""The training clips: their labels, the validation split, and how often each is drawn."""

import csv
import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aedstream.messages.events import UNCLAIMED

LABELS = (
    "alarm",
    "applause",
    "baby_cry",
    "beep",
    "cat_meow",
    "cough",
    "dog_bark",
    "doorbell",
    "footsteps",
    "glass_break",
    "keyboard",
    "knock",
    "laugh",
    "music",
    "phone_ring",
    "running_water",
    "siren",
    "sneeze",
    "snore",
    "speech",
)
# The model has one more class, which hears any distinct sound.
CLASSES = (*LABELS, UNCLAIMED)
# The test sets have none of these, so no net trains on their validation clips, which measure them.
MEASURED_ON_VALIDATION = ("beep", "doorbell", "music", "phone_ring", "running_water")
# These have so few clips that all are held out, and the net learns from synthetic sounds alone.
_SYNTHETIC_ONLY = ("beep", "doorbell")
# No net ever trains on these, so they can measure how well new sounds are taught.
UNTAUGHT = ("can_opening", "church_bells", "crow", "hand_saw", "toilet_flush")
_SYNONYMS = {"appliance_beep": "beep", "laughter": "laugh", "phone": "phone_ring"}
# A jingle at least this long is a tune, and so music.
_TUNE_S = 4.5
# One whole data set, and one whole home, stand for recordings unlike any in training.
_HELD_OUT_DATASET = "DCASE 2016 Task 2"
_HELD_OUT_HOME = "jarbas"
_HELD_OUT_SHARE = 0.2
# All of such a set's clips share one kind of microphone or one room.
_NARROW_DATASETS = ("Donate-a-cry", "DCASE 2016 Task 2", "Keystroke Datasets")
# A data set is drawn from no more often than one with this many recordings.
_MAX_GROUPS = 60
_MAX_NARROW_GROUPS = 8
# A clip's weight falls with this power of the number of clips from its recording.
_GROUP_SIZE_POWER = 0.7


@dataclass(frozen=True)
class Clip:
    """Clips of one recording, speaker or room share a group."""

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
        if label == "jingle" and float(row["seconds"]) >= _TUNE_S:
            label = "music"
        clip = Clip(
            path=path,
            label=label,
            seconds=float(row["seconds"]),
            group=row["group"],
            dataset=row["dataset"],
            author=row["author"],
            licence=row["licence"],
            source=row["source"],
        )
        clips.append(clip)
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
        is_label_held = clip.label in (*UNTAUGHT, *_SYNTHETIC_ONLY)
        if is_label_held or clip.group in held or clip.dataset == _HELD_OUT_DATASET:
            validation.append(clip)
        else:
            training.append(clip)
    return training, validation


def draw_probabilities(clips: Sequence[Clip]) -> np.ndarray:
    """Probabilities under which no data set, and no recording within it, swamps the others."""
    n_clips = Counter((clip.dataset, clip.group) for clip in clips)
    n_groups = Counter(dataset for dataset, _ in n_clips)
    weights = np.empty(len(clips))
    for i, clip in enumerate(clips):
        max_groups = _MAX_NARROW_GROUPS if clip.dataset in _NARROW_DATASETS else _MAX_GROUPS
        dataset_weight = min(1, max_groups / n_groups[clip.dataset])
        weights[i] = dataset_weight / n_clips[clip.dataset, clip.group] ** _GROUP_SIZE_POWER
    return weights / weights.sum()
