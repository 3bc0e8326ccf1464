"""Four ways to run one forest, and the built-in model's forests as tables and as native code."""

import time
from collections.abc import Callable

import numpy as np
import treelite
from sklearn.ensemble import RandomForestClassifier

from aedstream import load_model
from aedstream.backends import Backends, native_forests
from aedstream.detector.builder import build
from aedstream.kernels.tree_tables import Predictor
from aedstream.model.forests import Forests
from aedstream.sources.synthesis import demo_scene
from aedstream.training.fit.tree_layout import compile_forest
from train.report import table


def microseconds(run: Callable[[np.ndarray], object], rows: np.ndarray) -> list[object]:
    """For one row at a time, and for 1,024 at once."""
    times_us: list[object] = []
    for batches in (np.split(rows[:400], 400), [rows[:1024]] * 10):
        run(batches[0])
        began = time.perf_counter()
        for batch in batches:
            run(batch)
        times_us.append(1e6 * (time.perf_counter() - began) / len(batches))
    return times_us


def main() -> None:
    model = load_model()
    rows = build(model, stop_after="nets").push(np.tile(demo_scene()[0], 3)[None])[0]
    answers = np.random.default_rng(0).logistic(size=len(rows)) < rows[:, 0] - rows[:, 0].mean()
    fitted = RandomForestClassifier(24, max_depth=12, max_leaf_nodes=96).fit(rows, answers)
    imported = treelite.sklearn.import_model(fitted)
    forest = compile_forest(fitted, np.arange(rows.shape[1]), np.array([True]))
    native_forests.build(Forests(forest, ()))
    began = time.perf_counter()
    native_forests.build(model.forests)
    print(f"Compiling what the cache lacked took {time.perf_counter() - began:.0f} s")
    alone = Predictor(forest)
    tables, native = (
        build(model, start_from="forests", stop_after="forests", backends=Backends(forests=backend))
        for backend in (None, native_forests.NativeForests)
    )
    runs: dict[str, Callable[[np.ndarray], object]] = {
        "One forest: table kernel": alone.predict,
        "One forest: tl2cgen": lambda batch: native_forests.predict(forest, batch),
        "One forest: treelite.gtil": lambda batch: treelite.gtil.predict(
            imported, batch, nthread=1
        ),
        "One forest: scikit-learn": fitted.predict_proba,
        "Built-in model: table kernel": lambda batch: tables.push(batch[None]),
        "Built-in model: tl2cgen": lambda batch: native.push(batch[None]),
    }
    results = [[name, *microseconds(run, rows)] for name, run in runs.items()]
    table("Forests", ["Executor", "One row, µs", "1,024 rows, µs"], results)


if __name__ == "__main__":
    main()
