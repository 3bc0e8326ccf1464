"""YAMNet as its users run it: a sliding window and one threshold for all classes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from aedstream.labels.energy import find_spans
from aedstream.labels.spans import Span
from aedstream.model.decoders import MERGE_GAP_S

from .yamnet import WINDOW_SAMPLES, Yamnet

RATE_HZ = 16000


class Thresholding(NamedTuple):
    """An event's scores reach threshold for min_s. Its onset and offset are then moved back."""

    threshold: float
    min_s: float = 0
    onset_shift_s: float = 0
    offset_shift_s: float = 0


def windows(samples: np.ndarray, hop_s: float) -> Iterator[np.ndarray]:
    """Window n ends at (n + 1) * hop_s."""
    hop = round(hop_s * RATE_HZ)
    padded = np.pad(samples, (WINDOW_SAMPLES - hop, 0))
    for start in range(0, padded.size - WINDOW_SAMPLES + 1, hop):
        yield padded[start : start + WINDOW_SAMPLES]


def sliding_scores(yamnet: Yamnet, samples: np.ndarray, hop_s: float) -> np.ndarray:
    """Shaped (window, label)."""
    return np.array([list(yamnet.scores(window).values()) for window in windows(samples, hop_s)])


def spans_above(
    scores: np.ndarray, labels: Sequence[str], hop_s: float, rule: Thresholding
) -> list[Span]:
    """From scores (window, label) to events."""
    gap_windows = max(1, round(MERGE_GAP_S / hop_s))
    min_windows = max(1, round(rule.min_s / hop_s))
    spans = []
    for label, is_above in zip(labels, rule.threshold <= scores.T, strict=True):
        for first, last in find_spans(is_above, gap_windows).tolist():
            if last - first < min_windows:
                continue
            onset_s = max(0, (first + 1) * hop_s - rule.onset_shift_s)
            offset_s = max(onset_s + hop_s, last * hop_s - rule.offset_shift_s)
            started_s = (first + min_windows) * hop_s
            ended_s = (last + gap_windows) * hop_s
            spans.append(Span(onset_s, offset_s, label, started_s, ended_s))
    return spans
