"""Four ways to run one forest, and the built-in model's forests as tables and as native code."""

import time
from collections.abc import Callable, Sequence

import numpy as np
import treelite
from sklearn.ensemble import RandomForestClassifier

from aedstream import load_model
from aedstream.backends import Backends, native_forests
from aedstream.detector.builder import build
from aedstream.kernels.tree_tables import Predictor
from aedstream.model.forests import Forests
from aedstream.sources.synthesis import demo_scene
from aedstream.text_tables import print_markdown
from aedstream.training.fit.tree_layout import compile_forest


def microseconds(run: Callable[[np.ndarray], object], batches: Sequence[np.ndarray]) -> float:
    """For one batch, on average."""
    run(batches[0])
    began = time.perf_counter()
    for batch in batches:
        run(batch)
    return 1e6 * (time.perf_counter() - began) / len(batches)


def main() -> None:
    model = load_model()
    samples = np.tile(demo_scene()[0], 3)
    rows = build(model, stop_after="nets").push(samples[None])[0]
    # Noisy answers, so that the trees have something to grow on.
    answers = np.random.default_rng(0).logistic(size=len(rows)) < rows[:, 0] - rows[:, 0].mean()
    fitted = RandomForestClassifier(24, max_depth=12, max_leaf_nodes=96).fit(rows, answers)
    imported = treelite.sklearn.import_model(fitted)
    forest = compile_forest(fitted, np.arange(rows.shape[1]), np.array([True]))
    native_forests.build(Forests(forest, ()))
    began = time.perf_counter()
    native_forests.build(model.forests)
    print(f"Compiling what the cache lacked took {time.perf_counter() - began:.0f} s")
    alone = Predictor(forest)
    tables = build(model, start_from="forests", stop_after="forests")
    backends = Backends(forests=native_forests.NativeForests)
    native = build(model, start_from="forests", stop_after="forests", backends=backends)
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
    single_rows = np.split(rows[:400], 400)
    large_batches = [rows[:1024]] * 10
    results = []
    for name, run in runs.items():
        results.append([name, microseconds(run, single_rows), microseconds(run, large_batches)])
    print_markdown("Forests", ["Executor", "One row, µs", "1,024 rows, µs"], results)


if __name__ == "__main__":
    main()
