"""What training tells the user about each label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...detector.options import DetectionOptions
from ...model.model import Model
from ..data.augment import AugmentedSounds
from .cached_scores import CachedScores


@dataclass(frozen=True)
class LabelReport:
    """recall is None where nothing could be held out."""

    label: str
    n_events: int
    n_recordings: int
    recall: float | None
    false_alarms_per_hour: float | None
    confused_with: tuple[str, ...]
    advice: str


@dataclass(frozen=True)
class Trained:
    model: Model
    reports: Sequence[LabelReport]


def _advise(n_recordings: int, recall: float | None, rivals: Sequence[str]) -> str:
    if n_recordings < 3 or recall is None:
        return "provisional: record it at least 3 times, from different places"
    if recall >= 0.8:
        return "enough examples" if n_recordings >= 5 else "good; 5 recordings would be safer"
    return f"needs more examples, as does {rivals[0]}" if rivals else "needs more examples"


def report_labels(
    model: Model,
    held_out: CachedScores,
    bank: AugmentedSounds,
    everyday: Mapping[str, tuple[float, Sequence[str]]] | None = None,
) -> list[LabelReport]:
    """everyday gives each label's false alarms an hour on other sounds, and those sounds' names."""
    figures, material, reports = (
        held_out.score(model, DetectionOptions()).figures(),
        bank.material,
        [],
    )
    for c, label in enumerate(material.labels):
        row = figures["confusion"].get(label, {})
        own, n_files = figures["labels"].get(label, {}), material.n_files(c)
        total = sum(row.values())
        recall = row.get(label, 0) / total if total and bank.n_groups[c] > 1 else None
        mixed = {
            other: row.get(other, 0) + figures["confusion"].get(other, {}).get(label, 0)
            for other in material.labels
            if other != label
        }
        rivals = sorted((x for x in mixed if mixed[x] > 0.08 * total), key=lambda x: -mixed[x])
        per_hour, kinds = (everyday or {}).get(label, (own.get("false_alarms_per_hour"), ()))
        names = tuple(dict.fromkeys([*rivals, *kinds]))[:3]
        advice = _advise(n_files, recall, rivals)
        n_events = len(material.lengths(c))
        reports.append(LabelReport(label, n_events, n_files, recall, per_hour, names, advice))
    return reports
