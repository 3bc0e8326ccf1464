"""What training tells the user about each label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...model.model import Model
from ..data.augment import MIN_FILES_TO_HOLD_OUT, N_FOLDS, AugmentedSounds
from .cached_scores import CachedScores

_GOOD_RECALL = 0.8
# Two labels are confused if their mix-ups, either way, exceed this share of one's events.
_CONFUSED_SHARE = 0.08
_MAX_NAMED_CONFUSIONS = 3
# From a true label, to what it was taken for, to how often.
Confusion = Mapping[str, Mapping[str, int]]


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


class FalseAlarms(NamedTuple):
    """One label's, and the everyday sounds that cause them."""

    per_hour: float | None
    causes: Sequence[str] = ()


def _advise(n_recordings: int, recall: float | None, confused: Sequence[str]) -> str:
    if n_recordings < MIN_FILES_TO_HOLD_OUT or recall is None:
        return "provisional: record it at least 3 times, from different places"
    if recall >= _GOOD_RECALL:
        return "enough examples" if n_recordings >= N_FOLDS else "good; 5 recordings would be safer"
    if confused:
        return f"needs more examples, as does {confused[0]}"
    return "needs more examples"


def _recall(label: str, confusion: Confusion) -> float | None:
    taken_for = confusion.get(label, {})
    n_events = sum(taken_for.values())
    return taken_for.get(label, 0) / n_events if n_events else None


def _confused_labels(label: str, labels: Sequence[str], confusion: Confusion) -> list[str]:
    """The most confused comes first."""
    taken_for = confusion.get(label, {})
    n_events = sum(taken_for.values())
    n_mix_ups = {}
    for other in labels:
        count = taken_for.get(other, 0) + confusion.get(other, {}).get(label, 0)
        if other != label and count > _CONFUSED_SHARE * n_events:
            n_mix_ups[other] = count
    return sorted(n_mix_ups, key=lambda other: -n_mix_ups[other])


def report_labels(
    model: Model,
    held_out: CachedScores,
    sounds: AugmentedSounds,
    expected: Mapping[str, FalseAlarms] | None = None,
) -> list[LabelReport]:
    """Without an expected rate for each label, false alarms are counted in the held-out scenes."""
    figures = held_out.score(model).figures()
    audio = sounds.audio
    reports = []
    for c, label in enumerate(audio.labels):
        if expected:
            false_alarms = expected[label]
        else:
            false_alarms = FalseAlarms(
                figures["labels"].get(label, {}).get("false_alarms_per_hour")
            )
        recall = _recall(label, figures["confusion"]) if sounds.can_hold_out(c) else None
        confused = _confused_labels(label, audio.labels, figures["confusion"])
        names = tuple(dict.fromkeys([*confused, *false_alarms.causes]))
        n_recordings = audio.n_files(c)
        report = LabelReport(
            label=label,
            n_events=len(audio.event_lengths(c)),
            n_recordings=n_recordings,
            recall=recall,
            false_alarms_per_hour=false_alarms.per_hour,
            confused_with=names[:_MAX_NAMED_CONFUSIONS],
            advice=_advise(n_recordings, recall, confused),
        )
        reports.append(report)
    return reports
