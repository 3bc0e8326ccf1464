"""Values over time, one row a step, and the taps that take them from a pipeline as it runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from ..errors import AedstreamError
from ..model.model import Model
from ..model.papers import XiaDecoderSpec, YuDecoderSpec

TIME_DECIMALS = 6


@dataclass(frozen=True, eq=False)
class Curves:
    """values is (row, column). Each row lasts from its onset to its offset, in seconds.

    Each row begins where the one before it ends. Scores have a label for each column, so that
    curves["cough"] is one label's. Embeddings have no labels.
    """

    onset: np.ndarray
    offset: np.ndarray
    values: np.ndarray
    labels: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, label: str) -> np.ndarray:
        if label not in self.labels:
            choices = ", ".join(self.labels) or "none, so use values"
            raise AedstreamError(f"no column is named {label!r}; the labels are {choices}")
        return self.values[:, self.labels.index(label)]

    @staticmethod
    def join(pieces: Iterable["Curves"]) -> "Curves":
        """One stream's pieces, of which there must be at least one, end to end."""
        pieces = list(pieces)
        return Curves(
            onset=np.concatenate([piece.onset for piece in pieces]),
            offset=np.concatenate([piece.offset for piece in pieces]),
            values=np.concatenate([piece.values for piece in pieces]),
            labels=pieces[0].labels,
        )


Receiver = Callable[[Curves], None]


class Tap:
    """Makes a row for each step of one stream, and hands rows to receive once they are final.

    A kind of tap provides _take. Steps count from the last flush, and times go on across it.
    """

    # The rows that are not final, or not yet released, and the latest row that was made.
    _held: np.ndarray
    _last_row: np.ndarray
    # The stream's length, once it has ended.
    _n_stream_samples: int | None

    def __init__(
        self, model: Model, receive: Receiver, n_columns: int, labels: tuple[str, ...] = ()
    ) -> None:
        self._model = model
        self._receive = receive
        self._n_columns = n_columns
        self._labels = labels
        self._origin_samples = 0
        self.reset()

    def empty(self) -> Curves:
        """No rows, with the right columns."""
        no_values = np.empty((0, self._n_columns), np.float32)
        return Curves(np.empty(0), np.empty(0), no_values, self._labels)

    def push(self, outputs: Mapping[str, Any]) -> None:
        """Take every stage's output for one block."""
        self._n_steps += outputs["nets"].shape[1]
        first_unsettled_step = self._take(outputs)
        if self._n_stream_samples is None:
            self._release(first_unsettled_step)

    def end_stream(self, n_waiting_samples: int) -> None:
        """The stream ends this far into the next step. What is pushed from now on is padding."""
        self._n_stream_samples = self._n_steps * self._model.step_samples + n_waiting_samples

    def flush(self, ends: Mapping[str, np.ndarray]) -> None:
        """Take each deciding stage's last decisions, release the other rows, and reset."""
        assert self._n_stream_samples is not None
        n_steps = ceil(self._n_stream_samples / self._model.step_samples)
        # The padding may be too short for the last, partial step to get a row of its own.
        n_missing = max(0, n_steps - self._first_held_step - len(self._held))
        self._held = np.concatenate([self._held, np.tile(self._last_row, (n_missing, 1))])
        self._release(n_steps)
        self._origin_samples += self._n_stream_samples
        self.reset()

    def _take(self, outputs: Mapping[str, Any]) -> int:
        """Hold a block's rows, and return the first step whose row may yet change."""
        raise NotImplementedError

    def _finish(self, rows: np.ndarray, first_step: int) -> np.ndarray:
        """A last change to rows as they leave."""
        return rows

    def reset(self) -> None:
        self._n_steps = 0
        self._n_stream_samples = None
        self._first_held_step = 0
        self._held = np.empty((0, self._n_columns), np.float32)
        self._last_row = np.zeros(self._n_columns, np.float32)
        self._n_rows_to_drop = 0
        if isinstance(self._model.decoder, XiaDecoderSpec | YuDecoderSpec):
            # In the papers' models a step is one frame, and a row describes an earlier one.
            self._n_rows_to_drop = self._model.decoder.lag_frames

    def _hold(self, rows: np.ndarray) -> None:
        self._last_row = rows[-1].copy()
        self._held = np.concatenate([self._held, rows[self._n_rows_to_drop :]])
        self._n_rows_to_drop = max(0, self._n_rows_to_drop - len(rows))

    def _release(self, up_to_step: int) -> None:
        first_step = self._first_held_step
        n_rows = min(up_to_step - first_step, len(self._held))
        if n_rows <= 0:
            return
        rows = self._finish(self._held[:n_rows].copy(), first_step)
        self._held = self._held[n_rows:]
        self._first_held_step += n_rows

        edges = np.arange(first_step, first_step + n_rows + 1) * self._model.step_samples
        if self._n_stream_samples is not None:
            edges = np.minimum(edges, self._n_stream_samples)
        edges_s = (self._origin_samples + edges) / self._model.features.sample_rate_hz
        edges_s = edges_s.round(TIME_DECIMALS)
        self._receive(Curves(edges_s[:-1], edges_s[1:], rows, self._labels))


class EmbeddingTap(Tap):
    """Gives the rows that the forests read."""

    def __init__(self, model: Model, receive: Receiver) -> None:
        super().__init__(model, receive, model.frontend.n_columns)

    def _take(self, outputs: Mapping[str, Any]) -> int:
        self._hold(outputs["nets"][0])
        return self._n_steps
