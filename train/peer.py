"""YAMNet as its users run it: a sliding window and one threshold for all classes."""

from collections.abc import Sequence

import numpy as np

from aedstream.labels.energy import find_spans
from aedstream.labels.spans import Span
from aedstream.model.decoders import MERGE_GAP_S

from .teacher import WINDOW_SAMPLES, Yamnet

RATE_HZ = 16000


def slide(yamnet: Yamnet, samples: np.ndarray, hop_s: float) -> np.ndarray:
    """Scores shaped (window, label); window n ends at (n + 1) * hop_s."""
    hop = round(hop_s * RATE_HZ)
    padded = np.pad(samples, (WINDOW_SAMPLES - hop, 0))
    starts = range(0, padded.size - WINDOW_SAMPLES + 1, hop)
    return np.array(
        [list(yamnet.scores(padded[at : at + WINDOW_SAMPLES]).values()) for at in starts]
    )


def threshold(
    above: np.ndarray,
    labels: Sequence[str],
    hop_s: float,
    *,
    min_steps: int = 1,
    shifts_s: tuple[float, float] = (0, 0),
) -> list[Span]:
    """Runs of steps that are above a threshold, with onsets and offsets moved back by shifts_s."""
    gap_steps, spans = max(1, round(MERGE_GAP_S / hop_s)), []
    for label, column in zip(labels, above.T, strict=True):
        for first, last in find_spans(column, gap_steps).tolist():
            if last - first >= min_steps:
                onset_s = max(0, (first + 1) * hop_s - shifts_s[0])
                offset_s = max(onset_s + hop_s, last * hop_s - shifts_s[1])
                spans.append(
                    Span(
                        onset_s,
                        offset_s,
                        label,
                        (first + min_steps) * hop_s,
                        (last + gap_steps) * hop_s,
                    )
                )
    return spans
