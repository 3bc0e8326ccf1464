"""What training tells the user about each label."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor
from typing import NamedTuple

from scipy import special

from ...model.model import Model
from ..data.augment import MIN_FILES_TO_HOLD_OUT, N_FOLDS, AugmentedSounds
from .cached_scores import CachedScores, SceneSpans

# How far sounds are over their background, where recall is reported for quiet and for noise.
QUIET_SNR_DB = (15, 30)
NOISY_SNR_DB = (0, 10)
_GOOD_RECALL = 0.8
_POOR_RECALL = 0.5
# If a busy room may give more than this, false alarms are worth the user's work.
_TOLERABLE_PER_HOUR = 10
# The chance that a rate which was counted lies below its interval, and that it lies above.
_TAIL_SHARE = 0.05
# Two labels are confused if their mix-ups, either way, exceed this share of one's events.
_CONFUSED_SHARE = 0.08
_MAX_NAMED_CONFUSIONS = 3
# From a true label, to what it was taken for, to how often.
Confusion = Mapping[str, Mapping[str, int]]
HEADINGS = (
    "label",
    "events",
    "files",
    "recall",
    "in quiet",
    "in noise",
    "false alarms/h",
    "confused with",
    "advice",
)


class Interval(NamedTuple):
    """Of false alarms an hour. Nothing is known well enough for decimals."""

    low: int
    high: int

    @staticmethod
    def around(low: float, high: float) -> "Interval":
        return Interval(floor(low), ceil(high))

    @staticmethod
    def of_count(count: int, hours: float) -> "Interval":
        """The exact one for a Poisson rate."""
        fewest = special.gammaincinv(count, _TAIL_SHARE) if count else 0
        most = special.gammaincinv(count + 1, 1 - _TAIL_SHARE)
        return Interval.around(fewest / hours, most / hours)

    def __str__(self) -> str:
        return f"{self.low} to {self.high}"


@dataclass(frozen=True)
class LabelReport:
    """A figure is None where it was not measured, as recall is where nothing could be held out."""

    label: str
    n_events: int
    n_recordings: int
    recall: float | None
    false_alarms_per_hour: Interval | None
    confused_with: tuple[str, ...]
    advice: str
    recall_in_quiet: float | None = None
    recall_in_noise: float | None = None

    def cells(self) -> list[str]:
        """One for each of HEADINGS."""
        recalls = self.recall, self.recall_in_quiet, self.recall_in_noise
        return [
            self.label,
            str(self.n_events),
            str(self.n_recordings),
            *("-" if recall is None else f"{recall:.2f}" for recall in recalls),
            str(self.false_alarms_per_hour or "-"),
            ", ".join(self.confused_with) or "-",
            self.advice,
        ]


@dataclass(frozen=True)
class Trained:
    model: Model
    reports: Sequence[LabelReport]


class FalseAlarms(NamedTuple):
    """One label's, and the kinds of everyday sound that cause them.

    It cannot be told from same_sounds at all, so per_hour leaves those out.
    """

    per_hour: Interval
    look_alikes: Sequence[str] = ()
    same_sounds: Sequence[str] = ()


def advise(report: LabelReport, false_alarms: FalseAlarms, confused_labels: Sequence[str]) -> str:
    """The worst of a label's figures, and what would mend it."""
    recall = report.recall if report.recall_in_quiet is None else report.recall_in_quiet
    if report.n_recordings < MIN_FILES_TO_HOLD_OUT or recall is None:
        return "provisional: record it at least 3 times, from different places"
    if recall < _GOOD_RECALL and confused_labels:
        return f"mixed up with {confused_labels[0]}: record more of both"
    if recall < _POOR_RECALL:
        return "mostly missed, even in quiet: record more examples, or raise --sensitivity"
    if false_alarms.same_sounds:
        return f"any {false_alarms.same_sounds[0]} may raise it, besides these false alarms"
    if false_alarms.per_hour.high > _TOLERABLE_PER_HOUR:
        causes = " and ".join(false_alarms.look_alikes) or "your everyday sounds"
        return f"a busy room may raise it: record {causes} into background/"
    if recall < _GOOD_RECALL:
        return "sometimes missed: record more examples"
    if report.recall_in_noise is not None and report.recall_in_noise < _POOR_RECALL:
        return "mostly missed in noise: put the microphone nearer to it"
    if report.n_recordings < N_FOLDS:
        return "good; 5 recordings would be safer"
    return "enough examples"


def _recall(label: str, scenes: Iterable[SceneSpans]) -> float | None:
    """The share of its true events that one of its found events overlaps."""
    is_found = []
    for scene in scenes:
        is_found += [span.overlaps_any(scene.found) for span in scene.true if span.label == label]
    return sum(is_found) / len(is_found) if is_found else None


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
    is_noisy: Sequence[bool] = (),
) -> list[LabelReport]:
    """Without expected false alarms for each label, they are counted in the held-out scenes.

    is_noisy says of each scene whether it was mixed at NOISY_SNR_DB, or else at QUIET_SNR_DB.
    """
    figures = held_out.score(model).figures()
    scenes = list(held_out.spans(model))
    quiet_scenes = [scenes[i] for i, noisy in enumerate(is_noisy) if not noisy]
    noisy_scenes = [scenes[i] for i, noisy in enumerate(is_noisy) if noisy]
    audio = sounds.audio
    reports = []
    for c, label in enumerate(audio.labels):
        if expected:
            false_alarms = expected[label]
        else:
            count = figures["labels"].get(label, {}).get("false_alarms", 0)
            false_alarms = FalseAlarms(Interval.of_count(count, held_out.hours))
        confused = _confused_labels(label, audio.labels, figures["confusion"])
        kinds = [f"({kind})" for kind in (*false_alarms.same_sounds, *false_alarms.look_alikes)]
        report = LabelReport(
            label=label,
            n_events=len(audio.event_lengths(c)),
            n_recordings=audio.n_files(c),
            recall=None,
            false_alarms_per_hour=false_alarms.per_hour,
            confused_with=(*confused, *kinds)[:_MAX_NAMED_CONFUSIONS],
            advice="",
        )
        if sounds.can_hold_out(c):
            report = replace(
                report,
                recall=_recall(label, scenes),
                recall_in_quiet=_recall(label, quiet_scenes),
                recall_in_noise=_recall(label, noisy_scenes),
            )
        reports.append(replace(report, advice=advise(report, false_alarms, confused)))
    return reports
