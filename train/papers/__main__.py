"""Runs both papers' systems on the office data. Run it again with the same --work to resume."""

import argparse
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from aedstream.text_tables import print_markdown

from . import rivals
from .runs import Result, Runs

_SEEDS = (0, 1, 2)
_GLOBAL_SIZES = (5, 10, 20, 50, 100, 200)
_CATEGORY_SIZES = (20, 60, 100, 200)
# CS_E has this size, so its runs serve the sweep too.
_DEFAULT_CATEGORY_SIZE = 100
# Figures from this size up are times and speeds, shown as whole numbers.
_WHOLE_FROM = 5
_COLUMNS = {
    "aed_er": "AED-ER",
    "aed_ac": "AED-AC",
    "segment_er": "Segment ER",
    "segment_f": "Segment F",
    "event_f": "Event F",
    "alert_delay_ms": "Delay, ms",
    "speed": "Times real time",
    "training_s": "Training, CPU s",
}
# The first column of each group of Xia's features.
_GROUP_STARTS = {
    "bands": 0,
    "first derivatives": 16,
    "second derivatives": 32,
    "other": 48,
    "bottleneck": 60,
}


class System(NamedTuple):
    run: Callable[[int], Result]
    seeds: Sequence[int]


def list_systems(runs: Runs) -> dict[str, System]:
    """Each has three seeds, or one where a run takes over five minutes."""
    quick = {
        "BS": partial(runs.xia, "xia-bs"),
        "ES": partial(runs.xia, "xia-es"),
        "BS20": partial(runs.xia, "xia-bs", pca=20),
        "ES20": partial(runs.xia, "xia-es", pca=20),
        "CS_G": partial(runs.xia, "xia-cs-g"),
        "CS_E": partial(runs.xia, "xia-cs-e"),
        "RFR": partial(runs.xia, "xia-bs", rival=rivals.regression_forests),
        "SVM": partial(runs.xia, "xia-bs", rival=rivals.support_vectors),
        "CS_E-SVM": partial(runs.xia, "xia-cs-e", rival=rivals.support_vectors),
        "Yu's MLP": partial(runs.yu, "mlp"),
        "Yu's CNN": partial(runs.yu, "cnn"),
        "Ours, taught": partial(runs.default_design, "teach"),
    }
    slow: dict[str, Callable[[int], Result]] = {
        "Yu's forest": partial(runs.yu, "forest"),
        "Deep forest": partial(runs.yu, "cascade"),
        "Ours, fine-tuned": partial(runs.default_design, "finetune"),
        "Ours, from scratch": partial(runs.default_design, "scratch"),
        "YAMNet": runs.yamnet,
    }
    systems = {name: System(run, _SEEDS) for name, run in quick.items()}
    systems |= {name: System(run, _SEEDS[:1]) for name, run in slow.items()}
    return systems


def summarise(results: Sequence[Result], key: str) -> str | None:
    """The mean, and for a score half of the seeds' range."""
    values = [result[key] for result in results if result.get(key) is not None]
    if not values:
        return None
    mean = np.mean(values)
    if max(values) >= _WHOLE_FROM:
        return f"{mean:.0f}"
    if len(values) == 1:
        return f"{mean:.3f}"
    return f"{mean:.3f} ±{np.ptp(values) / 2:.3f}"


def draw_importance(results: Mapping[str, Sequence[Result]], path: Path) -> None:
    figure = Figure((11, 5), layout="constrained")
    for axes, name in zip(figure.subplots(2), ("CS_G", "CS_E"), strict=True):
        shares = 100 * np.mean([result["importance"] for result in results[name]], axis=0)
        starts = list(_GROUP_STARTS.values())
        ends = [*starts[1:], len(shares)]
        for group, first, end in zip(_GROUP_STARTS, starts, ends, strict=True):
            label = f"{group}: {shares[first:end].mean():.2f} each"
            axes.bar(range(first + 1, end + 1), shares[first:end], label=label)
        axes.set(title=f"{name}'s onset and offset forests", ylabel="Gini importance, %")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    axes.set_xlabel("feature")
    figure.savefig(path, dpi=100)


def run_seeds(runs: Runs, name: str, system: System) -> list[Result]:
    return [runs.once(name, seed, system.run) for seed in system.seeds]


def report_global_sizes(runs: Runs) -> None:
    row: list[object] = ["Frame accuracy"]
    for size in _GLOBAL_SIZES:
        system = System(partial(runs.global_bottleneck, size), _SEEDS)
        row.append(summarise(run_seeds(runs, f"G{size}", system), "accuracy"))
    print_markdown("CS_G", ["Bottleneck", *map(str, _GLOBAL_SIZES)], [row])


def report_category_sizes(runs: Runs) -> None:
    by_size = []
    for size in _CATEGORY_SIZES:
        name = "CS_E" if size == _DEFAULT_CATEGORY_SIZE else f"CS_E{size}"
        system = System(partial(runs.xia, "xia-cs-e", bottleneck=size), _SEEDS)
        by_size.append(run_seeds(runs, name, system))
    rows = []
    for key in ("aed_er", "event_f"):
        cells = [summarise(results, key) for results in by_size]
        rows.append([_COLUMNS[key], *cells])
    print_markdown("CS_E", ["Bottleneck", *map(str, _CATEGORY_SIZES)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m train.papers", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with train/office and test/office")
    parser.add_argument("yamnet", type=Path, help="the folder with yamnet.tflite and classes.json")
    parser.add_argument("--work", type=Path, default=Path("build/papers"))
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    runs = Runs(arguments.data, arguments.yamnet, arguments.work)

    results = {}
    rows = []
    for name, system in list_systems(runs).items():
        results[name] = run_seeds(runs, name, system)
        cells = [summarise(results[name], key) for key in _COLUMNS]
        rows.append([name, *cells])
    print_markdown("Systems", ["System", *_COLUMNS.values()], rows)
    draw_importance(results, arguments.work / "importance.png")
    report_global_sizes(runs)
    report_category_sizes(runs)
    print("\nLevels in each cascade:", results["Deep forest"][0]["levels"])
    print("Microseconds for one frame:", runs.once("one frame", 0, runs.one_frame))


if __name__ == "__main__":
    main()
