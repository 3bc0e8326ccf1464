"""Forests as native libraries, built by treelite and tl2cgen into the user's cache."""

import hashlib
import os
import platform
import shutil
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import tl2cgen
import treelite
from platformdirs import user_cache_path
from tqdm import tqdm
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from ..errors import AedstreamError
from ..kernels.sharing import shared
from ..kernels.trees import LEAF_SCALE, Forest
from ..model.forests import Forests, ForestScores
from ..model.model import Model
from ..safe_files import replacing

# Larger models are refused, because the time to compile grows with the number of nodes.
MAX_NODES = 1_000_000


def to_treelite(forest: Forest) -> treelite.Model:
    """Each tree gives the number of its leaf. Their values as code would take gcc minutes."""
    n_trees = forest.n_trees
    # To treelite, this is a regression with one target for each tree.
    metadata = Metadata(
        num_feature=int(forest.feature.max()) + 1,
        task_type="kRegressor",
        average_tree_output=False,
        num_target=n_trees,
        num_class=[1] * n_trees,
        leaf_vector_shape=(1, 1),
    )
    builder = ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=metadata,
        tree_annotation=TreeAnnotation(n_trees, list(range(n_trees)), [0] * n_trees),
        postprocessor=PostProcessorFunc("identity"),
        base_scores=[0.0] * n_trees,
    )
    leaf_numbers = np.cumsum(forest.is_leaf) - 1
    for root in range(n_trees):
        _add_tree(builder, forest, root, leaf_numbers)
    return builder.commit()


def _add_tree(builder: ModelBuilder, forest: Forest, root: int, leaf_numbers: np.ndarray) -> None:
    builder.start_tree()
    waiting = deque([root])
    while waiting:
        node = waiting.popleft()
        left = int(forest.child[node])
        builder.start_node(node)
        if left == node:  # a leaf points to itself
            builder.leaf(float(leaf_numbers[node]))
        else:
            right = left + 1
            builder.numerical_test(
                int(forest.feature[node]),
                float(forest.threshold[node]),
                default_left=True,
                opname="<=",
                left_child_key=left,
                right_child_key=right,
            )
            waiting.extend([left, right])
        builder.end_node()
    builder.end_tree()


def library_path(forest: Forest) -> Path:
    digest = hashlib.sha256(f"{tl2cgen.__version__} {platform.machine()} {forest.n_trees}".encode())
    for table in (forest.feature, forest.threshold, forest.child):
        digest.update(table.tobytes())
    return user_cache_path("aedstream") / "forests" / f"{digest.hexdigest()[:32]}.so"


def _discard_output() -> None:
    """tl2cgen writes advice about every forest straight to these. Its failures are exceptions."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _compile(toolchain: str, forest: Forest) -> Path:
    path = library_path(forest)
    if not path.exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(path) as fresh:
            tl2cgen.export_lib(to_treelite(forest), toolchain, fresh, options=["-O1"], nthread=1)
    return path


def build(forests: Forests) -> list[Path]:
    """Compile whichever of the forests are not in the cache yet."""
    every_forest = forests.every()
    n_nodes = sum(forest.child.size for forest in every_forest)
    if n_nodes > MAX_NODES:
        raise AedstreamError(f"{n_nodes} nodes are over the limit of {MAX_NODES}; use the tables")
    toolchains = [name for name in ("gcc", "clang") if shutil.which(name)]
    if not toolchains:
        raise AedstreamError("compiling needs gcc or clang; install one")
    try:
        with ProcessPoolExecutor(
            mp_context=get_context("spawn"), initializer=_discard_output
        ) as workers:
            built = workers.map(partial(_compile, toolchains[0]), every_forest)
            return list(tqdm(built, total=len(every_forest), unit="forest", disable=None))
    except (OSError, tl2cgen.TL2cgenError) as error:
        raise AedstreamError(f"cannot compile the forests: {error}") from None


@shared
def _load(forest: Forest) -> tl2cgen.Predictor:
    path = library_path(forest)
    if not path.exists():
        raise AedstreamError("this model's forests are not compiled; run `aedstream compile` on it")
    return tl2cgen.Predictor(path, nthread=1)


def _predict_one(forest: Forest, rows: np.ndarray, first_column: int) -> np.ndarray:
    """The mean of the trees' leaves, (row, output), for the columns from first_column on."""
    library = _load(forest)
    inputs = np.ascontiguousarray(rows[:, first_column : first_column + library.num_feature])
    leaf_numbers = library.predict(tl2cgen.DMatrix(inputs)).reshape(len(rows), -1)  # (row, tree)
    leaves = forest.leaves[leaf_numbers.astype(int)]  # (row, tree, output)
    scale = np.float32(1 / LEAF_SCALE / forest.n_trees)
    return leaves.sum(axis=1, dtype=np.float32) * scale


def predict(forest: Forest, rows: np.ndarray) -> np.ndarray:
    """A forest's outputs (row, output). Its earlier forests first add theirs to the rows."""
    for earlier in forest.earlier:
        outputs = [_predict_one(earlier, rows, shift) for shift in earlier.shifts]
        rows = np.column_stack([rows, *outputs])
    return _predict_one(forest, rows, 0)


class NativeForests:
    """Asks the same forests as the table kernel does, each for all of its rows at once."""

    def __init__(self, model: Model, classes: Sequence[int]) -> None:
        self._forests = model.forests
        self._classes = classes
        self._gate = np.float32(model.decoder.gate)
        self._floors = np.array(model.decoder.vote_floors, np.float32)
        for forest in model.forests.every():
            _load(forest)

    def push(self, rows: np.ndarray) -> ForestScores:
        forests = self._forests
        n_streams, n_steps, n_columns = rows.shape
        shape = (n_streams, n_steps, forests.n_classes)
        n_onset_distances, n_offset_distances = forests.n_distances
        scores = ForestScores(
            probability=np.zeros(shape, np.float32),
            onset=np.empty((*shape, n_onset_distances), np.float32),
            offset=np.empty((*shape, n_offset_distances), np.float32),
        )
        activity = predict(forests.background, rows.reshape(-1, n_columns))
        streams, steps = np.nonzero(activity.reshape(n_streams, n_steps) >= self._gate)
        if not steps.size:
            return scores
        active_rows = rows[streams, steps]
        if forests.exclusive:
            rivals = predict(forests.category[0], active_rows)
        for c in self._classes:
            if forests.exclusive:
                probability = np.where(rivals.argmax(axis=1) == c, rivals[:, c], 0)
            else:
                probability = predict(forests.category[c], active_rows)[:, 0]
            scores.probability[streams, steps, c] = probability
            is_voting = probability >= self._floors[c]
            if is_voting.any():
                voters = streams[is_voting], steps[is_voting], c
                scores.onset[voters] = predict(forests.onset[c], active_rows[is_voting])
                scores.offset[voters] = predict(forests.offset[c], active_rows[is_voting])
        return scores
