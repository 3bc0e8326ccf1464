"""A tuned model, with what changed for each label and what the audio can prove."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from ....errors import AedstreamError
from ....model.decoders import logit
from ....model.model import Model
from .candidates import OFF, PRESENT, Candidates
from .choice import choose, usual_recall
from .tally import Silenced, Tally

CONFIDENCE = 0.95


class Change(NamedTuple):
    before: float
    after: float


@dataclass(frozen=True)
class LabelOutcome:
    """threshold is None for a label that tune leaves as it is. The counts are as in Tally."""

    label: str
    threshold: Change | None
    is_off: bool
    n_false: Change
    n_true: int
    n_found: Change
    n_mistakes: int
    n_repeated: Change

    @property
    def usual_recall_ratio(self) -> float:
        """What such a change of threshold does to a typical label's recall: after, over before."""
        if self.is_off:
            return 0.0
        if not self.threshold:
            return 1.0
        before, after = usual_recall(logit(self.threshold))
        return float(after / before)


@dataclass(frozen=True)
class Outcome:
    """trials holds the tally's trial that the model matches, for each of its labels."""

    model: Model
    trials: np.ndarray
    labels: Sequence[LabelOutcome]
    silenced: Sequence[Silenced]
    days: float
    wanted_per_day: float

    @property
    def n_false(self) -> Change:
        before = sum(label.n_false.before for label in self.labels)
        return Change(before, sum(label.n_false.after for label in self.labels))

    @property
    def most_per_day(self) -> float:
        """The highest rate of false alarms that leaving so few in this audio allows."""
        return most_events(round(self.n_false.after)) / self.days

    @property
    def needed_days(self) -> float:
        """The least audio that can show that the wanted rate is met."""
        return most_events(0) / self.wanted_per_day

    @property
    def is_met(self) -> bool:
        return self.n_false.after / self.days <= self.wanted_per_day

    @property
    def turned_off(self) -> list[str]:
        return [label.label for label in self.labels if label.is_off]

    @property
    def raised_and_kept(self) -> list[str]:
        """Those with false alarms that tune may not change."""
        return [x.label for x in self.labels if x.n_false.after and not x.threshold]

    @property
    def raised_though_tuned(self) -> list[str]:
        return [x.label for x in self.labels if x.n_false.after and x.threshold]


def most_events(n_counted: int) -> float:
    """The upper bound on a Poisson mean, at CONFIDENCE. It is 3 when none was counted."""
    return float(gammaincinv(n_counted + 1, CONFIDENCE))


def tune(candidates: Candidates, tally: Tally, false_alarms_per_day: float) -> Outcome:
    if not tally.days:
        held = "only digital silence" if tally.silent_s else "no ordinary audio"
        raise AedstreamError(f"the data holds {held}; add some hours recorded in the room")
    chosen = choose(candidates, tally, false_alarms_per_day)
    return outcome_of(candidates, tally, chosen, false_alarms_per_day)


def outcome_of(
    candidates: Candidates, tally: Tally, chosen: np.ndarray, false_alarms_per_day: float
) -> Outcome:
    """chosen (class,) holds each class's trial."""
    summary = f"For {false_alarms_per_day:g} false alarms a day, on {24 * tally.days:.1f} hours."
    model = candidates.tuned_model(chosen, summary)

    trials = np.full(len(model.all_labels), PRESENT)
    trials[np.flatnonzero(candidates.tunable)] = chosen[candidates.tunable]
    labels = []
    for label in candidates.labels:
        index = model.all_labels.index(label)
        threshold = None
        if trials[index] != PRESENT:
            before = candidates.model.decoder.thresholds[index]
            threshold = Change(before, model.decoder.thresholds[index])
        both = [PRESENT, trials[index]]
        outcome = LabelOutcome(
            label=label,
            threshold=threshold,
            is_off=trials[index] == OFF,
            n_false=Change(*tally.n_false[both, index].tolist()),
            n_true=int(tally.n_true[index]),
            n_found=Change(*tally.n_found[both, index].tolist()),
            n_mistakes=int(tally.n_mistakes[index]),
            n_repeated=Change(*tally.n_repeated[both, index].tolist()),
        )
        labels.append(outcome)
    return Outcome(model, trials, labels, tally.silenced(trials), tally.days, false_alarms_per_day)
