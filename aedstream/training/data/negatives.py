"""Everyday sounds as embeddings of the built-in net, for users who have no negatives."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ...errors import AedstreamError
from ...kernels.layers import Net
from ...labels.spans import label_key
from ...model.file import BUILT_IN

PATH = BUILT_IN.with_name("negatives.npz")
# Each value is stored in six bits, between these percentiles of its column.
_TOP_LEVEL = 63
_RANGE_PERCENTILES = (0.01, 99.99)
# A word this long names the same sound as any that begins with it, as laugh does laughter.
_MIN_STEM_LETTERS = 5
# A home holds far more of these than of farm animals, alarms and odd instruments.
_COMMON_KINDS = (
    "breathing",
    "breaths",
    "brushing_teeth",
    "chainsaw",
    "chopping",
    "clatter",
    "clock_tick",
    "crockery",
    "cupboard",
    "dishes",
    "door",
    "drawer",
    "drinking_sipping",
    "engine",
    "footsteps",
    "frying",
    "household",
    "keyboard",
    "keys",
    "machine",
    "microwave",
    "mouse_click",
    "other",
    "pounding",
    "pouring_water",
    "power_tool",
    "programme",
    "rummage",
    "running_water",
    "speech",
    "strokes",
    "swarm",
    "vacuum_cleaner",
    "washing_machine",
    "washing_up",
    "water_drops",
)
_COMMON_WEIGHT = 10


@dataclass(frozen=True)
class Negatives:
    """rows (row, column) is what enters the net's last layer, at unrelated moments of busy scenes.

    kinds names the loudest sound at each, and active (row, built-in class) marks the targets.
    """

    rows: np.ndarray
    kinds: np.ndarray
    active: np.ndarray

    @cached_property
    def commonness(self) -> np.ndarray:
        """How much each row counts in a busy home. The mean is 1."""
        weights = np.where(np.isin(self.kinds, _COMMON_KINDS), _COMMON_WEIGHT, 1)
        return weights / weights.mean()

    def holding(self, kinds: Sequence[str], classes: Sequence[str]) -> np.ndarray:
        """Mark the rows that hold any of these kinds. The first classes name active's columns.

        A class counts under a louder sound too, and when it is the background, as music may be.
        """
        is_wanted = np.isin(classes[: self.active.shape[1]], kinds)
        is_active = self.active[:, is_wanted].any(axis=1)
        return np.isin(self.kinds, kinds) | is_active

    def akin_to(self, label: str) -> list[str]:
        """The kinds that a label may name."""
        return [kind for kind in np.unique(self.kinds).tolist() if is_akin(kind, label)]


def is_akin(kind: str, label: str) -> bool:
    """Whether a label may name this kind: Laughter, dog or "back door", but not "machine beep"."""
    kind_words = label_key(kind).split("_")
    label_words = label_key(label).split("_")
    if "".join(label_words) in (kind_words[0], "".join(kind_words)):
        return True
    short, long = sorted((kind_words[-1], label_words[-1]), key=len)
    return short == long or (len(short) >= _MIN_STEM_LETTERS and long.startswith(short))


def _fingerprint(net: Net) -> str:
    return hashlib.sha256(b"".join(weight.tobytes() for weight in net.weights[:-1])).hexdigest()


def save_negatives(negatives: Negatives, net: Net, path: Path) -> None:
    low, high = np.percentile(negatives.rows, _RANGE_PERCENTILES, axis=0).astype(np.float32)
    step = np.maximum(high - low, 1e-6) / _TOP_LEVEL
    levels = np.round((negatives.rows - low) / step).clip(0, _TOP_LEVEL).astype(np.uint8)
    names, kinds = np.unique(negatives.kinds, return_inverse=True)
    np.savez_compressed(
        path,
        net=_fingerprint(net),
        levels=levels.T.copy(),
        low=low,
        step=step,
        names=names,
        kinds=kinds.astype(np.uint8),
        active=negatives.active,
    )


def load_negatives(net: Net, path: Path = PATH) -> Negatives:
    with np.load(path, allow_pickle=False) as arrays:
        if arrays["net"] != _fingerprint(net):
            raise AedstreamError(f"{path} belongs to another model; install aedstream again")
        rows = np.ascontiguousarray(arrays["levels"].T * arrays["step"] + arrays["low"])
        return Negatives(rows, arrays["names"][arrays["kinds"]], arrays["active"])
