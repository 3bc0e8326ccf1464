"""The process that retrains for the page. It prints what each folder raised before and after."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..detector.detector import detect
from ..errors import AedstreamError
from ..labels.dataset import BACKGROUND, DENIAL, Recording, read_dataset, respell
from ..labels.spans import label_key
from ..model.file import load_model, save_model
from ..model.model import Model
from ..store.models import TAUGHT_ON_THE_PAGE
from ..training.fit.report import Trained
from ..training.presets import train
from ..training.settings import Teach

# Listening comes first.
_NICENESS = 10


def _learnable(
    recordings: Sequence[Recording], base: Model, own_labels: Container[str]
) -> list[Recording]:
    """Other sources' models may have other labels, and a pattern cannot learn.

    A label that the user taught before a pattern took its name is still learnt.
    """
    named = {*base.labels, *(recording.label for recording in recordings)}
    kept = []
    for recording in recordings:
        label = (recording.label or "").removeprefix(DENIAL)
        is_fixed = label in base.pattern_labels and label not in own_labels
        if label in named and not is_fixed:
            kept.append(recording)
    return kept


def _n_raising(label: str, paths: Sequence[Path], model: Model) -> int:
    """How many of the clips raise an event with this label."""
    if label not in model.all_labels:
        return 0
    return sum(bool(detect(path, model, labels=[label])) for path in paths)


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


def main(
    corrections: str, base_path: str, current_path: str, output: str, *own_labels: str
) -> None:
    """own_labels are those that the user taught to an earlier version of the base."""
    base = load_model(base_path)
    current = load_model(current_path)
    recordings = _learnable(respell(read_dataset(Path(corrections)), base.labels), base, own_labels)
    trained = train(recordings, Teach(), Path(output).parent, base=base)
    own_keys = {label_key(label) for label in own_labels}
    with_examples = {recording.label for recording in recordings}
    taught = []
    for label in trained.model.labels:
        is_still_own = label_key(label) in own_keys and label in with_examples
        if is_still_own or label not in base.labels:
            taught.append(label)
    about = {**trained.model.about, TAUGHT_ON_THE_PAGE: "\n".join(taught)}
    save_model(replace(trained.model, about=about), output)
    print(json.dumps(_compare(recordings, current, trained)))


if __name__ == "__main__":
    os.nice(_NICENESS)
    try:
        main(*sys.argv[1:])
    except AedstreamError as error:
        sys.exit(str(error))
