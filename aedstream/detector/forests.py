"""The forests stage: rows to each class's probability, and how far away its boundaries are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..backends import ForestBackend, ForestExecutor
from ..kernels.cache import kernel, lean_kernel
from ..kernels.sharing import shared
from ..kernels.tree_tables import (
    Scratch,
    TreeTables,
    join_forests,
    load_row,
    new_scratch,
    predict_row,
)
from ..model.forests import Forests, ForestScores
from ..model.model import Model
from .stage import Stage

# The forests' places in the tables, which follow Forests.in_order.
_BACKGROUND = 0
_FIRST_CATEGORY = 1


class ForestState(NamedTuple):
    """Nothing here changes. classes lists those to score; the others stay at 0."""

    tables: TreeTables
    n_onset_distances: int
    n_offset_distances: int
    exclusive: bool
    classes: np.ndarray
    gate: np.float32
    floors: np.ndarray


@lean_kernel
def _score_step(
    state: ForestState, scratch: Scratch, scores: ForestScores, stream: int, step: int
) -> None:
    """Fill in one step of scores, from the loaded row. Each forest spares the next most work."""
    tables = state.tables
    n_classes = state.floors.size
    first_onset = _FIRST_CATEGORY + (1 if state.exclusive else n_classes)
    first_offset = first_onset + n_classes
    outputs = scratch.outputs
    predict_row(tables, _BACKGROUND, scratch, outputs)
    if outputs[0] < state.gate:
        return
    winner = 0
    if state.exclusive:
        predict_row(tables, _FIRST_CATEGORY, scratch, outputs)
        for c in range(n_classes):
            if outputs[c] > outputs[winner]:
                winner = c
    for c in state.classes:
        if not state.exclusive:
            predict_row(tables, _FIRST_CATEGORY + c, scratch, outputs)
            probability = outputs[0]
        elif c == winner:
            probability = outputs[c]
        else:
            continue
        scores.probability[stream, step, c] = probability
        if probability >= state.floors[c]:
            predict_row(tables, first_onset + c, scratch, scores.onset[stream, step, c])
            predict_row(tables, first_offset + c, scratch, scores.offset[stream, step, c])


@kernel
def advance_forests(state: ForestState, rows: np.ndarray) -> ForestScores:
    """Score rows (n_streams, n_steps, n_columns)."""
    n_streams, n_steps, n_columns = rows.shape
    n_classes = state.floors.size
    probability = np.zeros((n_streams, n_steps, n_classes), np.float32)
    onset = np.empty((n_streams, n_steps, n_classes, state.n_onset_distances), np.float32)
    offset = np.empty((n_streams, n_steps, n_classes, state.n_offset_distances), np.float32)
    scores = ForestScores(probability, onset, offset)
    scratch = new_scratch(state.tables, n_columns)
    for stream in range(n_streams):
        for step in range(n_steps):
            load_row(rows[stream, step], scratch)
            _score_step(state, scratch, scores, stream, step)
    return scores


@shared
def _tables_of(forests: Forests) -> TreeTables:
    return join_forests(forests.in_order())


class TableForests:
    """The default executor: every forest in one table, run by one kernel."""

    def __init__(self, model: Model, classes: Sequence[int]) -> None:
        forests = model.forests
        n_onset_distances, n_offset_distances = forests.n_distances
        self.state = ForestState(
            tables=_tables_of(forests),
            n_onset_distances=n_onset_distances,
            n_offset_distances=n_offset_distances,
            exclusive=forests.exclusive,
            classes=np.array(classes, np.int64),
            gate=np.float32(model.decoder.gate),
            floors=np.array(model.decoder.vote_floors, np.float32),
        )

    def push(self, rows: np.ndarray) -> ForestScores:
        return advance_forests(self.state, rows)


class ForestStage(Stage):
    """Scores only the given classes. backend replaces the table executor."""

    reads = "nets"

    def __init__(
        self, model: Model, classes: Sequence[int], backend: ForestBackend | None = None
    ) -> None:
        self._n_columns = model.frontend.n_columns
        self.executor: ForestExecutor = (backend or TableForests)(model, classes)

    def push(self, rows: np.ndarray) -> ForestScores:
        if rows.shape[2] != self._n_columns:
            raise ValueError(f"rows must have {self._n_columns} columns, got {rows.shape}")
        return self.executor.push(np.ascontiguousarray(rows, np.float32))
