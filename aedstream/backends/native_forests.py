"""Forests as native libraries, built by treelite and tl2cgen into the user's cache."""

import hashlib
import os
import platform
import shutil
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

MAX_NODES = 1_000_000


def to_treelite(forest: Forest) -> treelite.Model:
    """Each tree gives the number of its leaf. Their values as code would take gcc minutes."""
    n = forest.n_trees
    builder = ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=Metadata(int(forest.feature.max()) + 1, "kRegressor", False, n, [1] * n, (1, 1)),
        tree_annotation=TreeAnnotation(n, list(range(n)), [0] * n),
        postprocessor=PostProcessorFunc("identity"),
        base_scores=[0.0] * n,
    )
    numbers = (np.cumsum(forest.is_leaf) - 1).tolist()
    feature, threshold, child = (
        a.tolist() for a in (forest.feature, forest.threshold, forest.child)
    )
    for root in range(n):
        builder.start_tree()
        nodes = [root]
        for node in nodes:
            builder.start_node(node)
            if child[node] == node:
                builder.leaf(float(numbers[node]))
            else:
                nodes += child[node], child[node] + 1
                sides = {"left_child_key": nodes[-2], "right_child_key": nodes[-1]}
                builder.numerical_test(
                    feature[node], threshold[node], default_left=True, opname="<=", **sides
                )
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def library_path(forest: Forest) -> Path:
    digest = hashlib.sha256(f"{tl2cgen.__version__} {platform.machine()} {forest.n_trees}".encode())
    for table in (forest.feature, forest.threshold, forest.child):
        digest.update(table.tobytes())
    return user_cache_path("aedstream") / "forests" / f"{digest.hexdigest()[:32]}.so"


def _hush() -> None:
    """tl2cgen writes advice about every forest straight to these. Its failures are exceptions."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _compile(toolchain: str, forest: Forest) -> Path:
    if not (path := library_path(forest)).exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(path) as fresh:
            tl2cgen.export_lib(to_treelite(forest), toolchain, fresh, options=["-O1"], nthread=1)
    return path


def build(forests: Forests) -> list[Path]:
    """Compile whichever of the forests are not in the cache yet."""
    if (n_nodes := sum(forest.child.size for forest in forests.every())) > MAX_NODES:
        raise AedstreamError(f"{n_nodes} nodes are over the limit of {MAX_NODES}; use the tables")
    if not (toolchain := next(filter(shutil.which, ("gcc", "clang")), None)):
        raise AedstreamError("compiling needs gcc or clang; install one")
    try:
        with ProcessPoolExecutor(None, get_context("spawn"), _hush) as workers:
            built = workers.map(partial(_compile, toolchain), forests.every())
            return list(tqdm(built, total=len(forests.every()), unit="forest", disable=None))
    except (OSError, tl2cgen.TL2cgenError) as error:
        raise AedstreamError(f"cannot compile the forests: {error}") from None


@shared
def _load(forest: Forest) -> tl2cgen.Predictor:
    if not (path := library_path(forest)).exists():
        raise AedstreamError("this model's forests are not compiled; run `aedstream compile` on it")
    return tl2cgen.Predictor(path, nthread=1)


def predict(last: Forest, rows: np.ndarray) -> np.ndarray:
    """A forest's outputs (n_rows, n_outputs), after its earlier ones."""

    def run(forest: Forest, shift: int) -> np.ndarray:
        library = _load(forest)
        inputs = np.ascontiguousarray(rows[:, shift : shift + library.num_feature])
        leaves = library.predict(tl2cgen.DMatrix(inputs)).reshape(len(rows), -1).astype(int)
        return forest.leaves[leaves].sum(1, np.float32) * np.float32(
            1 / LEAF_SCALE / forest.n_trees
        )

    for forest in last.earlier:
        rows = np.column_stack([rows, *(run(forest, shift) for shift in forest.shifts)])
    return run(last, 0)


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
        shape = (*rows.shape[:2], forests.n_classes)
        n_onset_distances, n_offset_distances = forests.n_distances
        scores = ForestScores(
            probability=np.zeros(shape, np.float32),
            onset=np.empty((*shape, n_onset_distances), np.float32),
            offset=np.empty((*shape, n_offset_distances), np.float32),
        )
        activity = predict(forests.background, rows.reshape(-1, rows.shape[2]))
        streams, steps = np.nonzero(activity.reshape(rows.shape[:2]) >= self._gate)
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
            votes = probability >= self._floors[c]
            if votes.any():
                voters = streams[votes], steps[votes], c
                scores.onset[voters] = predict(forests.onset[c], active_rows[votes])
                scores.offset[voters] = predict(forests.offset[c], active_rows[votes])
        return scores
