"""Plays long files through a model's stages, and keeps their events in a few bytes each."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ...detector.steps import flush_padding, new_queue, take_steps
from ...model.model import Model
from ...sources.files import read_blocks

# tune calls dozens of decoders for each block, so a file's blocks are long.
_BLOCK_SAMPLES = 1 << 18
# Silence is judged in parts of this length.
_SILENCE_SAMPLES = 1 << 16
# label is an index into the model's all_labels.
EVENT = np.dtype(
    [
        ("label", np.int16),
        ("onset_s", np.float64),
        ("offset_s", np.float64),
        ("confidence", np.float32),
    ]
)


class Steps:
    """Yields blocks (1, n_samples) of whole steps: all that a detector's stages get from a stream.

    It takes mono blocks at the model's rate. seconds is how much has been read, and silent_s how
    much of that was digital silence.
    """

    def __init__(self, blocks: Iterable[np.ndarray], model: Model) -> None:
        self._blocks = blocks
        self._model = model
        self.seconds = 0.0
        self.silent_s = 0.0

    def __iter__(self) -> Iterator[np.ndarray]:
        rate_hz = self._model.features.sample_rate_hz
        queue = new_queue(self._model.step_samples, n_streams=1)
        for block in self._blocks:
            self.seconds += block.size / rate_hz
            for first in range(0, block.size, _SILENCE_SAMPLES):
                part = block[first : first + _SILENCE_SAMPLES]
                if part.min() == part.max():
                    self.silent_s += part.size / rate_hz
            steps = take_steps(queue, np.ascontiguousarray(block[None], np.float32))
            if steps.size:
                yield steps
        last_steps = take_steps(queue, flush_padding(self._model, queue.last))
        if last_steps.size:
            yield last_steps


def file_steps(path: str | Path, model: Model) -> Steps:
    return Steps(read_blocks(path, model.features.sample_rate_hz, None, _BLOCK_SAMPLES), model)


class EventLog:
    """Takes one stream's DECISION records, and keeps the events that have ended."""

    def __init__(self, model: Model) -> None:
        self._frame_s = 1 / model.features.frame_rate_hz
        self._records = bytearray()

    def add(self, decisions: np.ndarray) -> None:
        if not decisions.size:
            return
        ends = decisions[decisions["is_end"]]
        events = np.empty(ends.size, EVENT)
        events["label"] = ends["label"]
        events["onset_s"] = ends["onset"] * self._frame_s
        events["offset_s"] = ends["offset"] * self._frame_s
        events["confidence"] = ends["confidence"]
        self._records += events.tobytes()

    def take(self) -> np.ndarray:
        """Return EVENT records, and start afresh."""
        events = np.frombuffer(self._records, EVENT)
        self._records = bytearray()
        return events


def overlaps_any(records: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Mark the records that share some time with any of the others. Both have EVENT's times."""
    n_begun_before_end = np.searchsorted(np.sort(others["onset_s"]), records["offset_s"], "left")
    n_ended_by_start = np.searchsorted(np.sort(others["offset_s"]), records["onset_s"], "right")
    return n_begun_before_end > n_ended_by_start
