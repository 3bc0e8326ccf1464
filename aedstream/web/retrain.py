"""The process that retrains for the page. It prints what each folder raised before and after."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..detector.detector import detect
from ..errors import AedstreamError
from ..labels.dataset import BACKGROUND, DENIAL, Recording, read_dataset, respell
from ..model.file import load_model, save_model
from ..model.model import Model
from ..store.models import TAUGHT_ON_THE_PAGE
from ..training.fit.report import Trained
from ..training.presets import train
from ..training.settings import Teach

# Listening comes first.
_NICENESS = 10


def _learnable(recordings: Sequence[Recording], base: Model) -> list[Recording]:
    """Other sources' models may have other labels, and a pattern cannot learn."""
    named = {*base.labels, *(recording.label for recording in recordings)}
    kept = []
    for recording in recordings:
        label = (recording.label or "").removeprefix(DENIAL)
        if label in named and label not in base.pattern_labels:
            kept.append(recording)
    return kept


def _n_raising(label: str, paths: Sequence[Path], model: Model) -> int:
    """How many of the clips raise an event with this label."""
    return sum(any(event.label == label for event in detect(path, model)) for path in paths)


def _compare(
    recordings: Sequence[Recording], current: Model, trained: Trained
) -> list[dict[str, Any]]:
    folders = defaultdict(list)
    for recording in recordings:
        if recording.label and recording.label != BACKGROUND:
            folders[recording.label].append(recording.path)
    reports = {report.label: report for report in trained.reports}
    results = []
    for folder, paths in folders.items():
        label = folder.removeprefix(DENIAL)
        report = reports.get(folder)
        results.append(
            {
                "folder": folder,
                "clips": len(paths),
                "before": _n_raising(label, paths, current),
                "after": _n_raising(label, paths, trained.model),
                "expected": report.recall if report else None,
                "advice": report.advice if report else None,
            }
        )
    return results


def main(corrections: str, base_path: str, current_path: str, output: str) -> None:
    base = load_model(base_path)
    current = load_model(current_path)
    recordings = _learnable(respell(read_dataset(Path(corrections)), base.labels), base)
    trained = train(recordings, Teach(), Path(output).parent, base=base)
    taught = "\n".join(label for label in trained.model.labels if label not in base.labels)
    about = {**trained.model.about, TAUGHT_ON_THE_PAGE: taught}
    save_model(replace(trained.model, about=about), output)
    print(json.dumps(_compare(recordings, current, trained)))


if __name__ == "__main__":
    os.nice(_NICENESS)
    try:
        main(*sys.argv[1:])
    except AedstreamError as error:
        sys.exit(str(error))
