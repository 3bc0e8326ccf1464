"""Everyday sounds as the built-in net hears them, for users who have no negatives of their own."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import AedstreamError
from ...kernels.layers import Net
from ...labels.spans import label_key
from ...model.file import BUILT_IN

PATH = BUILT_IN.with_name("negatives.npz")
_LEVELS = 63


@dataclass(frozen=True)
class Negatives:
    """rows is what enters the net's last layer, at unrelated moments of busy scenes.

    kinds names the loudest sound at each, and active (row, built-in class) marks the targets.
    """

    rows: np.ndarray
    kinds: np.ndarray
    active: np.ndarray


def is_akin(kind: str, label: str) -> bool:
    """Whether a label may name this kind: Laughter, dog or "back door", but not "machine beep"."""
    known, given = label_key(kind).split("_"), label_key(label).split("_")
    short, long = sorted((known[-1], given[-1]), key=len)
    return short == long or given == known[:1] or (len(short) >= 5 and long.startswith(short))


def _fingerprint(net: Net) -> str:
    return hashlib.sha256(b"".join(weight.tobytes() for weight in net.weights[:-1])).hexdigest()


def save_negatives(negatives: Negatives, net: Net, path: Path) -> None:
    low, high = np.percentile(negatives.rows, [0.01, 99.99], axis=0).astype(np.float32)
    step = np.maximum(high - low, 1e-6) / _LEVELS
    names, kinds = np.unique(negatives.kinds, return_inverse=True)
    np.savez_compressed(
        path,
        net=_fingerprint(net),
        levels=np.round((negatives.rows - low) / step).clip(0, _LEVELS).astype(np.uint8).T.copy(),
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
