"""The Teach view's list: the examples of each label, and what the listening models made of them."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from ...detector.detector import Detector
from ...labels.dataset import BACKGROUND, DENIAL
from ...labels.spans import label_key
from ...model.model import Model
from ...store.models import TAUGHT_ON_THE_PAGE, taught_labels
from ..examples import Example, learnable
from ..live.board import describe_label
from .training_record import digest_of, record_of
from .training_words import title_of


def configured_labels(model: Model) -> list[str]:
    """Those that it had before the page taught it any."""
    taught = taught_labels(model)
    return [label for label in model.labels if label not in taught]


def _kind_of(label: str, models: Sequence[Model]) -> str:
    if label == BACKGROUND:
        return "background"
    if label.startswith(DENIAL):
        return "mistake"
    if any(label in (*configured_labels(model), *model.pattern_labels) for model in models):
        return "built_in"
    return "own"


def _group(examples: Sequence[Example], models: Sequence[Model]) -> dict[str, list[Example]]:
    """By label, spelt as the models spell it. One that they were taught may have none left."""
    known = [label for model in models for label in model.all_labels]
    spelt = [BACKGROUND, *known, *(DENIAL + label for label in known)]
    spellings = {label_key(label): label for label in spelt}
    taught = [label for model in models for label in taught_labels(model)]
    groups: dict[str, list[Example]] = {label: [] for label in taught}
    for example in examples:
        label = spellings.setdefault(label_key(example.label), example.label)
        groups.setdefault(label, []).append(example)
    return groups


def describe_taught(
    examples: Sequence[Example], detectors: Mapping[str, Detector]
) -> dict[str, Any]:
    """detectors are by source. A model of 0.3.0 or before has no record of what it learnt."""
    models = list({id(each.model): each.model for each in detectors.values()}.values())
    records = [record for record in map(record_of, models) if record]
    learnt_keys = {key for record in records for key in record.example_keys}
    explanations = ChainMap(*(record.explanations for record in records))
    is_unrecorded = not records and any(TAUGHT_ON_THE_PAGE in model.about for model in models)
    groups = _group(examples, models)
    with_examples = [label for label in groups if groups[label]]
    can_learn: set[str] = set()
    for model in models:
        can_learn |= learnable(with_examples, configured_labels(model), model.pattern_labels)

    def describe_example(example: Example) -> dict[str, Any]:
        return {
            "folder": example.folder,
            "name": example.name,
            "saved": example.saved_s,
            "is_learnt": None if is_unrecorded else example.key in learnt_keys,
        }

    described = []
    for label, members in groups.items():
        facts = {
            "name": title_of(label),
            "kind": _kind_of(label, models),
            "can_learn": label in can_learn,
            "examples": [describe_example(example) for example in members],
            "result": msgspec.to_builtins(explanations.get(digest_of(label))),
            "sources": [name for name, each in detectors.items() if label in each.labels],
        }
        described.append(describe_label(label) | facts)
    described.sort(key=lambda group: (group["kind"] != "own", group["name"]))
    return {
        "groups": described,
        "trained": max((record.trained_s for record in records), default=None),
        "n_deleted": len(learnt_keys - {example.key for example in examples}),
    }
