"""What every stage of the signal path can do.

Arrays are shaped (stream, time, ...), so one microphone is a batch of one.
"""

from typing import Any

import numpy as np

# A start or an end. Times are frame boundaries since the last reset; label is an index.
DECISION = np.dtype(
    [
        ("stream", np.int64),
        ("label", np.int64),
        ("is_end", np.bool_),
        ("onset", np.int64),
        ("offset", np.int64),
        ("decided", np.int64),
        ("confidence", np.float64),
    ]
)
NO_DECISIONS = np.empty(0, DECISION)


class Stage:
    """It owns its state, and its output never depends on how its input was cut into blocks.

    reads names the stage whose output it takes, or is "samples". push is then given the outputs
    of any stages in also_reads.
    """

    reads: str
    also_reads: tuple[str, ...] = ()

    def push(self, block: Any) -> Any:
        """Take one or more whole steps."""
        raise NotImplementedError

    def reset(self) -> None:
        """Begin a new stream."""


class DecidingStage(Stage):
    """A stage whose output is DECISION records, in the order in which they were made."""

    def flush(self) -> np.ndarray:
        """End every open event, and reset."""
        raise NotImplementedError

    def open_events(self) -> list[tuple[int, int]]:
        """(stream, label) for each event that has started and not ended."""
        raise NotImplementedError

    def take_over(self, old: Any, labels: dict[int, int]) -> None:
        """Go on from where another stage of this kind is, as at a reload.

        labels maps the index of each label that goes on to its index in old's model.
        """
        raise NotImplementedError


def in_order(decisions: list[np.ndarray]) -> np.ndarray:
    """Join several stages' or blocks' decisions, by when they were made."""
    if not any(map(len, decisions)):
        return NO_DECISIONS
    joined = np.concatenate(decisions)
    return joined[np.argsort(joined["decided"], kind="stable")]
